"""Measures what demanding hosts use: llvmlite's objects, parallel compiles, an inlinable runtime, an expression JIT."""

import argparse
import os
import statistics
import sys
from pathlib import Path

from compare import duration, heading, medians, row, run, verdict

BENCHES = Path(__file__).parent
LLVMLITE_ENGINES = {"mcjit": "MCJIT", "rtdyld": "ORC with RuntimeDyld", "jitlink": "ORC with JITLink"}


def compare_with_llvmlite(build: Path, rounds: int) -> None:
    os.environ.update(LD_LIBRARY_PATH=str(build / "stage/lib"), PYTHONPATH=str(BENCHES.parent / "examples"))
    # Python's own allocator keeps a megabyte or two of the objects that stood for the kernels.
    os.environ.update(PYTHONMALLOC="malloc")
    program = [sys.executable, "-B", str(BENCHES / "llvmlite_kernels.py")]
    ours, *theirs = medians([[*program, engine, "10000"] for engine in ("jitney", *LLVMLITE_ENGINES)], rounds)
    heading("Each of 10,000 kernels from llvmlite", *LLVMLITE_ENGINES.values(), "Jitney", "Ratio", "Target")
    for title, figure in (("Time to link", "us"), ("Memory", "bytes"), ("Memory once it is dropped", "left_bytes")):
        values = [engine[figure] for engine in (*theirs, ours)]
        shown = (duration(value) if figure == "us" else f"{value:,.0f} bytes" for value in values)
        if figure == "left_bytes":
            row(title, *shown, "", verdict("returned", ours[figure] <= ours["bytes"] / 10))
        else:
            ratio = min(values[:-1]) / values[-1]
            row(title, *shown, f"{ratio:.1f}×", verdict("5×", ratio >= 5))


def check_compiles(build: Path, rounds: int) -> None:
    bench = build / "benches/hostbench"
    heading("Compiling with LLVM", "Measured", "Target")
    # Neighbouring runs are compared, since a core's speed can change by half from one second to the next.
    pairs = [[run([bench, "parallel", workers])["us"] for workers in "01"] for _ in range(2 * rounds)]
    speedup = statistics.median(one / two for one, two in pairs)
    shown = f"{duration(statistics.median(two for _, two in pairs))}, {speedup:.2f}×"
    row("Sixteen equal modules on two cores, against one", shown, verdict("at least 1.6×", speedup >= 1.6))
    small, large = (it["us"] for it in medians([[bench, "inlinable", size] for size in ("100", "100000")], rounds))
    shown = f"{duration(large)}, {large / small:.2f}×"
    title = "A module that inlines from a runtime of 100,000 functions, against 100"
    row(title, shown, verdict("flat", large <= 1.2 * small))
    growth = run([build / "benches/expressions", build / "inputs/runtime.bc", "100000", "llvm"])["growth_kib"]
    title = "The expression JIT over 100,000 expressions: growth after 10,000"
    row(title, f"{growth:.0f} KiB", verdict("flat", growth <= 1024))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5, help="how many runs to take the median of")
    options = parser.parse_args()
    compare_with_llvmlite(options.build, options.rounds)
    check_compiles(options.build, options.rounds)


if __name__ == "__main__":
    main()
