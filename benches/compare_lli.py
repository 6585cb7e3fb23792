"""Compares `jitney run`, with default options, with `lli` on SQLite, as whole processes, and draws the plot."""

import argparse
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from code_programs import CODE, UNOPTIMIZED, programs, whole_module_and_library
from compare import duration, heading, row, verdict

Command = Sequence[str | Path]
# When each step has ended, in seconds since the process was started.
Curve = list[float]

LLI_SETUPS = [["-O0", f"--jit-kind={kind}"] for kind in ("orc", "orc-lazy", "mcjit")]
STEPS = 1500
# The colours, and the grey of the text, have a contrast of at least 3:1 with both white and near-black.
GREY = "#777f88"


class Engine(NamedTuple):
    title: str
    colour: str


def link_main(source: Path, module: Path, output: Path) -> Path:
    subprocess.run(["clang-22", *UNOPTIMIZED, "-fPIC", "-c", "-emit-llvm", source, "-o", output], check=True)
    subprocess.run(["llvm-link-22", output, module, "-o", output.with_suffix(".whole.bc")], check=True)
    return output.with_suffix(".whole.bc")


def microseconds(command: Command) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return 1e6 * (time.perf_counter() - start)


def compare_first_result(build: Path, scratch: Path, rounds: int) -> None:
    (main := scratch / "main.c").write_text("int selftest(void); int main(void) { return selftest(); }")
    module = link_main(main, build / "inputs/sqlite-tiered.bc", scratch / "main.bc")
    commands: list[Command] = [[build / "stage/bin/jitney", "run"], *(["lli-22", *setup] for setup in LLI_SETUPS)]
    times = [[microseconds([*command, module]) for command in commands] for _ in range(rounds)]
    ours, *theirs = (statistics.median(column) for column in zip(*times, strict=True))
    best, setup = min(zip(theirs, LLI_SETUPS, strict=True))
    heading("As a whole process", "`lli`'s best", "`jitney run`", "Sooner by", "Target")
    peer, ratio = f"{duration(best)} (`{' '.join(setup)}`)", best / ours
    row("SQLite's bitcode to its result", peer, duration(ours), f"{ratio:.1f}×", verdict("6×", ratio >= 6))


def measure_curve(command: Command) -> Curve:
    start = time.monotonic()
    return [float(word) - start for word in subprocess.check_output([*command, "sqlite", str(STEPS)]).split()]


def measure_curves(build: Path, scratch: Path) -> dict[Engine, Curve]:
    """`lli` runs no passes, so at -O2 it gets bitcode that is optimized already."""
    (sqlite,) = (program for program in programs(build / "inputs") if program.name == "sqlite")
    module, library = whole_module_and_library(sqlite, build / "inputs/code")
    whole = link_main(CODE / "progress.c", module, scratch / "progress.bc")
    optimized, native = scratch / "optimized.bc", scratch / "native"
    subprocess.run(["opt-22", "-O2", whole, "-o", optimized], check=True)
    subprocess.run(["clang-22", "-O2", CODE / "progress.c", library, "-o", native], check=True)
    return {
        Engine("Native, built beforehand", "#1a9468"): measure_curve([native]),
        Engine("lli -O0", "#c26a00"): measure_curve(["lli-22", "-O0", whole]),
        Engine("lli -O2", "#c4569b"): measure_curve(["lli-22", "-O2", optimized]),
        Engine("Jitney", "#2f7fe0"): measure_curve([build / "stage/bin/jitney", "run", whole, "--"]),
    }


def draw(curves: dict[Engine, Curve]) -> str:
    left, right, top, bottom = 56, 704, 56, 336
    least = min(curve[0] for curve in curves.values()) / 1.3
    most = max(curve[-1] for curve in curves.values()) * 1.3

    def x(steps: float) -> float:
        return left + (right - left) * math.log(steps) / math.log(STEPS)

    def y(seconds: float) -> float:
        return bottom - (bottom - top) * math.log(seconds / least) / math.log(most / least)

    def text(x: float, y: float, content: str, anchor: str = "middle") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{content}</text>'

    def line(points: list[tuple[float, float]], colour: str, style: str = 'stroke-width="2.5"') -> str:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-linejoin="round" {style}/>'

    parts = [text(8, 18, "Seconds from the start of the process, on a log scale. Lower is better.", "start")]
    parts.append(text((left + right) / 2, bottom + 42, "Rounds of an SQLite workload done, on a log scale"))
    round_numbers = [digit * 10.0**power for power in range(-3, 5) for digit in (1, 3)]
    for seconds in (number for number in round_numbers if least <= number <= most):
        parts.append(line([(left, y(seconds)), (right, y(seconds))], GREY, 'stroke-opacity="0.35"'))
        parts.append(text(left - 8, y(seconds) + 4, f"{seconds:g}", "end"))
    for steps in (number for number in round_numbers if 1 <= number <= STEPS):
        parts.append(line([(x(steps), bottom), (x(steps), bottom + 5)], GREY, ""))
        parts.append(text(x(steps), bottom + 20, f"{steps:g}"))
    key, shown = left, sorted({round(STEPS ** (index / 80)) for index in range(81)})
    for engine, curve in curves.items():
        parts.append(line([(x(steps), y(curve[steps - 1])) for steps in shown], engine.colour))
        parts += [line([(key, 38), (key + 22, 38)], engine.colour), text(key + 28, 42, engine.title, "start")]
        key += 56 + 7 * len(engine.title)
    frame = f'viewBox="0 0 720 388" width="720" font-family="sans-serif" font-size="13" fill="{GREY}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder, with the inputs that scripts/bench.sh makes")
    parser.add_argument("--rounds", type=int, default=7, help="how many runs to take the median of")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="also draw time against work done")
    options = parser.parse_args()
    build = options.build.resolve()
    with tempfile.TemporaryDirectory(dir=build) as scratch:
        compare_first_result(build, Path(scratch), options.rounds)
        if options.plot:
            curves = measure_curves(build, Path(scratch))
            options.plot.write_text(draw(curves))
            marks = (1, 10, 100, STEPS)
            heading("Until so many rounds are done", *(f"{mark:,}" for mark in marks))
            for engine, curve in curves.items():
                row(engine.title, *(duration(1e6 * curve[mark - 1]) for mark in marks))


if __name__ == "__main__":
    main()
