"""Measures tiered, lazy and replaced code, prints the tables of docs/performance.md, and draws its plot."""

import argparse
import math
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from compare import duration, heading, medians, row, run, verdict
from large_ir import constructors, nested_loops, program

PROGRAMS = (("SQLite", "sqlite"), ("Lua", "lua"))

ONE_LOOP = """
#include <stdio.h>
#include <stdlib.h>
static unsigned long next(unsigned long x) { x ^= x << 13; x ^= x >> 7; return x ^ x << 17; }
int main(int argc, char **argv) {
  unsigned long rounds = atol(argv[1]), state = 88172645463325252, counts[256] = {0};
  double sum = 0;
  for (unsigned long i = 0; i < rounds; i++) {
    state = next(state);
    counts[state & 255]++;
    sum += (int)(state >> 40) * 0.5;
  }
  printf("%lu %lu %a", state, counts[7], sum);
}
"""


class Engine(NamedTuple):
    name: str
    title: str
    seconds: int  # How long it runs once it has code.
    colour: str


# The colours, and the grey of the text, have a contrast of at least 3:1 with both white and near-black.
GREY = "#777f88"
ENGINES = (
    Engine("baseline", "Baseline", 5, "#c26a00"),
    Engine("llvm-O2", "LLVM -O2", 4, "#1a9468"),
    Engine("orc-O2", "ORC, after the -O2 passes", 4, "#c4569b"),
    Engine("tiered", "Tiered", 30, "#2f7fe0"),
)

# Seconds since the module was added, and runs a second.
Curve = list[tuple[float, float]]


def at_most(ratio: float, target: float) -> tuple[str, str]:
    return f"{ratio:.2f}×", verdict(f"at most {target}×", ratio <= target)


def whole_process(build: Path, *arguments: str | Path) -> tuple[float, float]:
    """The microseconds and the peak KiB of one `jitney run`, which must succeed."""
    jitney, start = build / "stage/bin/jitney", time.perf_counter()
    _, ending, usage = os.wait4(os.posix_spawn(jitney, [jitney, "run", *arguments], os.environ), 0)
    if os.waitstatus_to_exitcode(ending) != 0:
        raise SystemExit(f"jitney run failed with {arguments}")
    return 1e6 * (time.perf_counter() - start), usage.ru_maxrss


def compare_whole_processes(build: Path, rounds: int) -> None:
    """The two take turns, and neighbouring runs are compared."""
    main = build / "inputs/selftest-main.o"
    source = "int selftest(void); int main(void) { return selftest(); }"
    subprocess.run(["clang-22", "-c", "-x", "c", "-", "-o", main], input=source, text=True, check=True)
    heading("From bitcode to the result, whole process", "`--compiler baseline`", "Tiered", "Ratio", "Target")
    for title, name in PROGRAMS:
        files = main, build / f"inputs/{name}-tiered.bc"
        pairs = [
            [whole_process(build, "--compiler", compiler, *files)[0] for compiler in ("baseline", "tiered")]
            for _ in range(3 * rounds)
        ]
        times = (duration(statistics.median(column)) for column in zip(*pairs, strict=True))
        row(title, *times, *at_most(statistics.median(ours / theirs for theirs, ours in pairs), 1.25))


def compare_counters(build: Path) -> None:
    heading("Run time of cold code", "Without counters", "With", "Ratio", "Target")
    for title, name in PROGRAMS:
        it = run([build / "benches/tierbench", "counters", build / f"inputs/{name}-tiered.bc"])
        row(title, duration(it["plain_us"]), duration(it["us"]), *at_most(it["ratio"], 1.1))


def compare_memory(build: Path) -> None:
    baseline, tiered = (run([build / "benches/tierbench", "modules", it, "20000"]) for it in ("baseline", "tiered"))
    heading("20,000 modules of one line", "Baseline", "Tiered", "Target")
    each = (f"{it['each']:,.0f} B" for it in (baseline, tiered))
    row("Each, live", *each, verdict("at most 2 KB", tiered["each"] <= 2048))
    left = (f"{it['left'] / 1e6:.1f} MB" for it in (baseline, tiered))
    row("Left once all are removed", *left, verdict("at most 10 MB", tiered["left"] <= 10e6))


def check_linearity(build: Path) -> None:
    heading("The whole of `jitney run`, tiered", "10,000", "100,000", "Target")
    for title, shape in (("Nested loops", nested_loops), ("Constructors", constructors)):
        costs = []
        for size in (10_000, 100_000):
            (file := build / "inputs/large.ll").write_text(program(shape(size)))
            costs.append(min(whole_process(build, "--no-fallback", file) for _ in range(3)))
        is_linear = all(many <= 15 * few for few, many in zip(*costs, strict=True))
        row(title, *(f"{duration(us)}, {kib / 1024:.0f} MiB" for us, kib in costs), verdict("at most 15×", is_linear))


def compare_starts(build: Path, rounds: int) -> None:
    heading("From adding the parsed module", "Baseline", "Tiered", "Ratio", "Target")
    for title, name in PROGRAMS:
        bench, file = build / "benches/tierbench", build / f"inputs/{name}-tiered.bc"
        baseline, tiered = medians([[bench, "start", engine, file] for engine in ("baseline", "tiered")], rounds)
        for what, figure in (("the address of `selftest`", "address_us"), ("its first result", "result_us")):
            times = baseline[figure], tiered[figure]
            row(f"{title}: to {what}", *map(duration, times), *at_most(times[1] / times[0], 1.5))


def compare_warm_code(build: Path) -> None:
    heading("Run time after warming up", "Warming up", "`clang -O2`", "Tiered", "Ratio", "Target")
    for title, name in PROGRAMS:
        files = (build / f"inputs/{name}-{kind}" for kind in ("tiered.bc", "O2.so"))
        it = run([build / "benches/tierbench", "warm", *files, "0"])
        warming = f"{duration(it['warm_us'])}, {it['compilations']:.0f} compilations"
        warming += "" if it["warm_us"] <= 30e6 else ": **over 30 s**"
        row(title, warming, duration(it["native_us"]), duration(it["us"]), *at_most(it["ratio"], 1.15))


def compare_thresholds(build: Path) -> None:
    heading("Calls that make a function hot", *(f"{title}: warming up, ratio" for title, _ in PROGRAMS))
    for calls in (10, 200, 2_000, 20_000, 200_000, 2_000_000):
        cells = []
        for _, name in PROGRAMS:
            files = (build / f"inputs/{name}-{kind}" for kind in ("tiered.bc", "O2.so"))
            it = run([build / "benches/tierbench", "warm", *files, str(calls)])
            cells.append(f"{duration(it['warm_us'])}, {it['ratio']:.2f}×")
        row(f"{calls:,}", *cells)


def compare_one_loop(build: Path) -> None:
    file = build / "inputs/one-loop.bc"
    flags = ["-O2", "-Xclang", "-disable-llvm-passes", "-c", "-emit-llvm", "-x", "c"]
    subprocess.run(["clang-22", *flags, "-", "-o", file], input=ONE_LOOP, text=True, check=True)
    outputs: dict[int, bytes] = {}

    def microseconds(iterations: int, *options: str) -> float:
        start = time.perf_counter()
        output = subprocess.check_output([build / "stage/bin/jitney", "run", *options, file, "--", str(iterations)])
        elapsed = time.perf_counter() - start
        if outputs.setdefault(iterations, output) != output:
            raise SystemExit(f"the loop's result differs with the options {options}")
        return 1e6 * elapsed

    llvm, sample = ("--compiler", "llvm", "-O2"), 300_000_000
    iterations = round(sample * 5e6 / (microseconds(sample, *llvm) - microseconds(0, *llvm)))
    pairs = [(microseconds(iterations, *llvm), microseconds(iterations)) for _ in range(3)]
    times = (duration(statistics.median(column)) for column in zip(*pairs, strict=True))
    heading("The whole of `jitney run`", "`--compiler llvm -O2`", "Default", "Ratio", "Target")
    row("One long loop in `main`", *times, *at_most(statistics.median(ours / theirs for theirs, ours in pairs), 1.3))


def compare_lazy_code(build: Path, rounds: int) -> None:
    bench = build / "benches/tierbench"
    compilers = {"llvm-O0": "LLVM -O0", "tiered": "Tiered"}
    orc, *ours = medians([[bench, "lazy", engine, "10000", "10"] for engine in ("orc-O0", *compilers)], rounds)
    heading("10,000 functions, ten of them called", "ORC, whole, at -O0", "Lazy", "Sooner by", "Target")
    for title, figures in zip(compilers.values(), ours, strict=True):
        ratio = orc["us"] / figures["us"]
        row(title, duration(orc["us"]), duration(figures["us"]), f"{ratio:.1f}×", verdict("10×", ratio >= 10))
    heading("A lookup and first call among", "1,000 functions", "100,000", "Ratio", "Target")
    for engine, title in compilers.items():
        results = medians([[bench, "lazy", engine, count, "500"] for count in ("1000", "100000")], min(rounds, 3))
        few, many = (figures["call_us"] for figures in results)
        row(title, duration(few), duration(many), *at_most(many / few, 2))


def check_replacement(build: Path) -> None:
    figures = run([build / "benches/tierbench", "replace", "100000"])
    growth = figures["growth"] / 1024
    heading("With a thread calling", "Time for each", "Growth after 10,000", "Target")
    row("100,000 replacements", duration(figures["us"]), f"{growth:.0f} KiB", verdict("flat", growth <= 256))


def measure_curve(build: Path, engine: Engine) -> Curve:
    """Steps up from zero when there is code. Later points average longer stretches, of up to a second."""
    file = build / "inputs/sqlite-tiered.bc"
    starts = [
        us / 1e6 for us in run([build / "benches/tierbench", "curve", engine.name, file, str(engine.seconds)]).values()
    ]
    curve, first = [], 0
    for last, end in enumerate(starts):
        if (length := end - starts[first]) >= min(1, end / 5):
            curve.append((end - length / 2, (last - first) / length))
            first = last
    return [(starts[0], 0), (starts[0], curve[0][1]), *curve]


def draw(curves: dict[Engine, Curve]) -> str:
    left, right, top, bottom = 56, 704, 56, 316
    earliest = min(curve[0][0] for curve in curves.values()) / 1.5
    latest = max(curve[-1][0] for curve in curves.values()) * 1.5
    highest = max(rate for curve in curves.values() for _, rate in curve) * 1.08
    round_numbers = [digit * 10.0**power for power in range(-3, 5) for digit in (1, 2, 5)]
    step = next(number for number in round_numbers if highest / number <= 6)

    def x(seconds: float) -> float:
        return left + (right - left) * math.log(seconds / earliest) / math.log(latest / earliest)

    def y(rate: float) -> float:
        return bottom - (bottom - top) * rate / highest

    def text(x: float, y: float, content: str, anchor: str = "middle") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{content}</text>'

    def line(points: list[tuple[float, float]], colour: str, style: str = 'stroke-width="2.5"') -> str:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-linejoin="round" {style}/>'

    parts = [text(8, 18, "SQLite's selftest, in runs a second. Dots carry the last measured rate on.", "start")]
    parts.append(text((left + right) / 2, bottom + 42, "Seconds since the parsed module was added (log scale)"))
    for rate in (step * i for i in range(int(highest / step) + 1)):
        parts.append(line([(left, y(rate)), (right, y(rate))], GREY, 'stroke-opacity="0.35"'))
        parts.append(text(left - 8, y(rate) + 4, f"{rate:g}", "end"))
    for seconds in (number for number in round_numbers if earliest <= number <= latest):
        parts.append(line([(x(seconds), bottom), (x(seconds), bottom + 5)], GREY, ""))
        parts.append(text(x(seconds), bottom + 20, f"{seconds:g}"))
    key = left
    for engine, curve in curves.items():
        points = [(x(seconds), y(rate)) for seconds, rate in curve]
        parts.append(line(points, engine.colour))
        parts.append(
            line([points[-1], (right, points[-1][1])], engine.colour, 'stroke-width="2" stroke-dasharray="2 5"')
        )
        parts += [line([(key, 38), (key + 22, 38)], engine.colour), text(key + 28, 42, engine.title, "start")]
        key += 56 + 7 * len(engine.title)
    frame = f'viewBox="0 0 720 368" width="720" font-family="sans-serif" font-size="13" fill="{GREY}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5, help="how many short runs to take the median of")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="also draw SQLite's throughput against time")
    parser.add_argument("--cold", action="store_true", help="measure only what version 1 costs")
    options = parser.parse_args()
    compare_whole_processes(options.build, options.rounds)
    compare_counters(options.build)
    compare_memory(options.build)
    check_linearity(options.build)
    if options.cold:
        return
    compare_starts(options.build, options.rounds)
    compare_warm_code(options.build)
    compare_thresholds(options.build)
    compare_one_loop(options.build)
    compare_lazy_code(options.build, options.rounds)
    check_replacement(options.build)
    if options.plot:
        options.plot.write_text(draw({engine: measure_curve(options.build, engine) for engine in ENGINES}))


if __name__ == "__main__":
    main()
