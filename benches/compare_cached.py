"""Compares the first second of a second run, with a cache, with that of the same program from `clang -O2`.

The second begins just before the process is started, so it includes loading. Both sides count the steps of one
driver, which is in the module. The first run fills an empty cache. Each later run gets its own copy of that, so that
none learns from another.

The sides take turns in random order, and a ratio is the median of the rounds' ratios.
"""

import argparse
import math
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from code_programs import CODE, Program, programs, whole_module_and_library
from compare import heading, row, run, verdict

TITLES = {"sqlite": "SQLite", "lua": "Lua"}
TARGET = 1.05


def steps_in(seconds: float, command: Sequence[str | Path]) -> float:
    return run([*command, str(1e6 * (time.monotonic() + seconds))])["steps"]


def compare(program: Program, options: argparse.Namespace, scratch: Path) -> None:
    module, library = whole_module_and_library(program, options.build.resolve() / "inputs/code")
    timer, native, cache, copy = (scratch / name for name in ("timer.o", "native", "cache", "copy"))
    subprocess.run(["clang-22", "-O2", "-fPIC", "-c", CODE / "timer.c", "-o", timer], check=True)
    subprocess.run(["clang-22", timer, library, "-o", native], check=True)
    files: list[str | Path] = [timer, module, "--", program.name]
    jitney: list[str | Path] = [options.build / "stage/bin/jitney", "run"]
    steps_in(options.first_run, [*jitney, "--cache-dir", cache, *files])
    commands: list[list[str | Path]] = [
        [native, program.name],
        [*jitney, *files],
        [*jitney, "--cache-dir", copy, *files],
    ]
    rounds = []
    for _ in range(options.rounds):
        shutil.copytree(cache, copy)
        steps = {side: steps_in(1, commands[side]) for side in random.sample(range(3), 3)}
        shutil.rmtree(copy)
        rounds.append([steps[side] for side in range(3)])
    ratios = [theirs / cached if cached else math.inf for theirs, _, cached in rounds]
    ratio = statistics.median(ratios)
    counts = (f"{statistics.median(side):.1f}" for side in zip(*rounds, strict=True))
    size = f"{sum(file.stat().st_size for file in cache.iterdir()) / 1e6:.1f} MB"
    shown = f"{ratio:.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
    row(TITLES[program.name], *counts, shown, verdict(f"at most {TARGET}×", ratio <= TARGET), size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder, with the inputs that scripts/bench.sh makes")
    parser.add_argument("--rounds", type=int, default=7, help="how many runs to take the median of")
    parser.add_argument("--first-run", type=float, default=30, metavar="SECONDS", help="how long the first run is")
    parser.add_argument("--only", nargs="+", choices=TITLES, default=list(TITLES), help="these programs")
    options = parser.parse_args()
    heading("Steps in the first second", "`clang -O2`", "No cache", "Second run", "Time for a step", "Target", "Cache")
    for program in programs(options.build / "inputs"):
        if program.name in options.only:
            with tempfile.TemporaryDirectory(dir=options.build.resolve()) as scratch:
                compare(program, options, Path(scratch))


if __name__ == "__main__":
    main()
