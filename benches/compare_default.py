"""Measures small IR to its first call with default options, against ORC at its default level."""

import argparse
from pathlib import Path

from compare import ORC_SETUPS, duration, heading, medians, row, verdict

TARGET = 30
DEFAULT_LEVEL = "2"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5, help="half of the runs to take the median of")
    options = parser.parse_args()
    benches = options.build / "benches"
    heading("A small module to its first call, default options", "ORC's best", "Jitney", "Sooner by", "Target")
    for title, workload in (("As text", "small-text"), ("As an `LLVMModuleRef`", "small-ir")):
        commands: list[list[str | Path]] = [
            [benches / "jitneybench", workload, "1000", "1"],
            *([benches / "orcbench", setup, workload, "1000", DEFAULT_LEVEL] for setup in ORC_SETUPS),
        ]
        # Jitney's runs are short, so one slow spell of the machine can cover most of a few.
        ours, *theirs = (figures["us"] for figures in medians(commands, 2 * options.rounds))
        ratio = min(theirs) / ours
        row(title, duration(min(theirs)), duration(ours), f"{ratio:.1f}×", verdict(f"{TARGET}×", ratio >= TARGET))


if __name__ == "__main__":
    main()
