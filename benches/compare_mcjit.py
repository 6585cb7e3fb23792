"""Runs Debian's Mesa, Halide and Numba on MCJIT and under `jitney exec`, with every cache off."""

import argparse
import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from compare import duration, heading, row, verdict

HOSTS = Path(__file__).resolve().parents[1] / "c_tests/mcjit/hosts"
DEBIANS_PYTHON = ["/usr/bin/python3", "-B"]
# Left to itself, Halide 14 takes some CPUs for others, and makes code that they cannot run.
SETTINGS = {"MESA_SHADER_CACHE_DISABLE": "true", "HL_JIT_TARGET": "x86-64-linux-sse41-avx-avx2-f16c-fma"}


@dataclass
class Run:
    first: float
    """The host's own figure for its first round of work."""
    ends: list[float]
    """The seconds from the start of the process to the end of each round."""

    def warm(self) -> float:
        """The median round of the last quarter."""
        last = self.ends[-max(2, len(self.ends) // 4) :]
        return statistics.median(after - before for before, after in zip(last, last[1:], strict=False))


def measure(command: list[str]) -> Run:
    start = time.monotonic()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | SETTINGS).stdout
    first, *ends = map(float, output.split())
    return Run(first, [end - start for end in ends])


def worst_length(stock: list[Run], ours: list[Run]) -> tuple[float, float]:
    """The two times at the number of rounds where Jitney does worst."""
    count = min(len(run.ends) for run in stock + ours)
    pairs = [
        (statistics.median(run.ends[index] for run in stock), statistics.median(run.ends[index] for run in ours))
        for index in range(count)
    ]
    return max(pairs, key=lambda pair: pair[1] / pair[0])


def show(title: str, stock: float, ours: float, gain: float | None = None) -> None:
    if gain:
        judged = f"{stock / ours:.2f}× sooner", verdict(f"{gain:g}×", stock / ours >= gain)
    else:
        judged = f"{ours / stock:.2f}× the time", verdict("at most 1.1×", ours / stock <= 1.1)
    row(title, duration(stock * 1e6), duration(ours * 1e6), *judged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=3, help="how many runs to take the median of")
    parser.add_argument("--seconds", default="3", help="how long each run goes on after its first result")
    parser.add_argument("--host", action="append", help="Mesa, Halide or Numba, in place of all three")
    options = parser.parse_args()
    mesa = str(options.build.resolve() / "mesa_frames")
    subprocess.run(["gcc", "-O2", HOSTS / "mesa.c", "-lOSMesa", "-o", mesa], check=True)
    hosts = [
        ("Mesa", [mesa], "the first frame", 2),
        ("Halide", [*DEBIANS_PYTHON, str(HOSTS / "halide_pipelines.py")], "five pipelines' first results", 1.6),
        ("Numba", [*DEBIANS_PYTHON, str(HOSTS / "numba_functions.py")], "time inside the engine", 6),
    ]
    jitney = [str(options.build / "stage/bin/jitney"), "exec", "--"]
    heading("Workload", "MCJIT", "Jitney", "Ratio", "Target")
    for name, command, first, gain in hosts:
        if options.host and name not in options.host:
            continue
        # They take turns, so that a slow spell of the machine falls on both.
        runs = [measure([*prefix, *command, options.seconds]) for _ in range(options.rounds) for prefix in ([], jitney)]
        stock, ours = runs[::2], runs[1::2]
        firsts = [statistics.median(run.first for run in side) for side in (stock, ours)]
        rounds = [statistics.median(run.warm() for run in side) for side in (stock, ours)]
        show(f"{name}: {first}", firsts[0], firsts[1], gain)
        show(f"{name}: warm", rounds[0], rounds[1])
        show(f"{name}: the whole run, at its worst length", *worst_length(stock, ours))


if __name__ == "__main__":
    main()
