"""The Python package against llvmlite and ctypes. Run it with a Python that has the wheel and llvmlite installed."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from compare import duration, heading, medians, row, verdict

PEERS = ("mcjit", "rtdyld", "jitlink")


def command(*arguments: str) -> list[str | Path]:
    return [sys.executable, Path(__file__).with_name("python_jits.py"), *arguments]


def microseconds(arguments: list[str | Path]) -> float:
    start = time.perf_counter()
    subprocess.run(arguments, check=True)
    return 1e6 * (time.perf_counter() - start)


def compare(title: str, ours: float, theirs: dict[str, float], target: int, is_time: bool = True) -> None:
    best = min(theirs, key=theirs.__getitem__)
    shown = [duration(it) if is_time else f"{it:,.0f} bytes" for it in (theirs[best], ours)]
    ratio = theirs[best] / ours
    row(title, f"{shown[0]} ({best})", shown[1], f"{ratio:.1f}×", verdict(f"{target}×", ratio >= target))


def main() -> None:
    heading("Python", "The peer's best", "Jitney", "Ratio", "Target")
    engines = ("jitney", *PEERS)
    rounds = [[microseconds(command(engine, "first")) for engine in ("nothing", *engines)] for _ in range(41)]
    own, *others = (statistics.median(times[index] - times[0] for times in rounds) for index in range(1, 5))
    compare("Import, compile and call, beyond Python's start", own, dict(zip(PEERS, others, strict=True)), 5)

    ours, *theirs = medians([command(engine, "2000") for engine in engines], 3)
    peers = dict(zip(PEERS, theirs, strict=True))
    compare("Each further function, from text to a result", ours["us"], {it: peers[it]["us"] for it in peers}, 15)
    compare("Memory for each live function", ours["bytes"], {it: peers[it]["bytes"] for it in peers}, 10, is_time=False)

    (calls,) = medians([command("jitney", "calls")], 5)
    compare("A call with two scalars", calls["jitney"], {it: calls[it] for it in ("cfunctype", "pyfunctype")}, 3)
    ratio = calls["builtin"] / calls["jitney"]
    row(
        "The same against `math.copysign`",
        duration(calls["builtin"]),
        duration(calls["jitney"]),
        f"{ratio:.1f}×",
        "none",
    )

    few, many = medians([command("jitney", count) for count in ("10000", "100000")], 3)
    growth = many["us"] / few["us"]
    goal = verdict("at most 1.5×", growth <= 1.5)
    row(
        "Each of 100,000 functions against each of 10,000",
        duration(few["us"]),
        duration(many["us"]),
        f"{growth:.2f}×",
        goal,
    )


if __name__ == "__main__":
    main()
