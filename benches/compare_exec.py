"""Prints what `jitney exec` costs a program that has no JIT."""

import argparse
import os
import statistics
import time
from pathlib import Path

from compare import duration, heading, row, verdict

TARGET_MICROSECONDS = 2000


def microseconds(command: list[str]) -> float:
    """From starting a command to having its status."""
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0)
    elapsed = time.perf_counter() - start
    if status:
        raise SystemExit(f"{command} failed")
    return elapsed * 1e6


def compare(title: str, prefix: list[str], command: list[str], rounds: int, processes: int = 1) -> None:
    # The two take turns, so that a slow spell of the machine falls on both.
    turns = [(microseconds(command) / processes, microseconds(prefix + command) / processes) for _ in range(rounds)]
    plain, ours = (statistics.median(times) for times in zip(*turns, strict=True))
    cost = statistics.median(after - before for before, after in turns)
    row(title, duration(plain), duration(ours), duration(cost), verdict("under 2 ms", cost < TARGET_MICROSECONDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--rounds", type=int, default=500, help="how many pairs of runs to take the median of")
    options = parser.parse_args()
    prefix = [str(options.build / "stage/bin/jitney"), "exec", "--"]
    heading("A program with no JIT", "Alone", "Under `jitney exec`", "Cost", "Target")
    compare("`true`", prefix, ["/bin/true"], options.rounds)
    compare("Python's start", prefix, ["/usr/bin/python3", "-c", "import ctypes"], options.rounds)
    children = ["/bin/sh", "-c", "/bin/true;" * 200]
    compare("Each of a shell's 200 children", prefix, children, options.rounds // 20 + 1, processes=200)


if __name__ == "__main__":
    main()
