"""Measures a small function from text to its first call in Rust, against inkwell's engine and cranelift-jit."""

import argparse
import os
from pathlib import Path

from compare import duration, heading, medians, row, verdict

# Each has its target, and the set-ups of which the best is shown.
PEERS = [
    ("inkwell", 15, ["one-engine", "engine-each"]),
    ("cranelift", 1, ["single_pass arena", "single_pass system", "backtracking arena", "backtracking system"]),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5, help="runs to take the median of")
    options = parser.parse_args()
    program = options.build / "rust-bench/release/compare-rust"
    backend = options.build.resolve() / "stage/lib/jitney/llvm-22.so"
    os.environ.pop("JITNEY_LLVM_BACKEND", None)
    heading("Rust: a small function to its first call", "Peer's best", "Jitney", "With a back end", "Target")
    for title, workload in (("An expression", "expression"), ("A loop", "loop")):
        for peer, target, setups in PEERS:
            count = "500" if peer == "inkwell" else "2000"
            jitney: list[str | Path] = [program, workload, count, "jitney"]
            commands: list[list[str | Path]] = [
                jitney,
                ["env", f"JITNEY_LLVM_BACKEND={backend}", *jitney],
                *([program, workload, count, peer, *setup.split()] for setup in setups),
            ]
            alone, tiered, *theirs = (figures["us"] for figures in medians(commands, options.rounds))
            best, setup = min(zip(theirs, setups, strict=True))
            ours = (f"{duration(time)}, {best / time:.1f}×" for time in (alone, tiered))
            goal = verdict(f"{target}×", best / max(alone, tiered) >= target)
            row(title, f"{peer}: {duration(best)} ({setup})", *ours, goal)


if __name__ == "__main__":
    main()
