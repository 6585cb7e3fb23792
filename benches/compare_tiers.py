"""Measures tiered, lazy and replaced code, and prints the tables of docs/performance.md."""

import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path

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


def at_most(ratio: float, target: float) -> tuple[str, str]:
    return f"{ratio:.2f}×", verdict(f"at most {target}×", ratio <= target)


def whole_process(build: Path, *arguments: str | Path) -> tuple[float, float]:
    """The microseconds and the peak KiB of one `jitney run`, which must succeed."""
    jitney, start = build / "stage/bin/jitney", time.perf_counter()
    _, ending, usage = os.wait4(os.posix_spawn(jitney, (jitney, "run", *arguments), os.environ), 0)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5, help="how many short runs to take the median of")
    parser.add_argument("--cold", action="store_true", help="measure only what version 1 costs")
    options = parser.parse_args()
    compare_whole_processes(options.build, options.rounds)
    compare_counters(options.build)
    compare_memory(options.build)
    check_linearity(options.build)
    if options.cold:
        return
    compare_starts(options.build, options.rounds)
    compare_one_loop(options.build)
    compare_lazy_code(options.build, options.rounds)
    check_replacement(options.build)


if __name__ == "__main__":
    main()
