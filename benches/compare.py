"""Runs each workload on ORC's three set-ups and on Jitney, and prints the tables of docs/performance.md."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import large_ir

ORC_SETUPS = ("default", "rtdyld", "slab")

Figures = dict[str, float]


def run(command: Sequence[str | Path]) -> Figures:
    words = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    return {name: float(value) for name, value in zip(words[::2], words[1::2], strict=True)}


def medians(commands: Sequence[Sequence[str | Path]], rounds: int) -> list[Figures]:
    """The commands take turns, so that a slow spell of the machine falls on all of them."""
    results = [[run(command) for command in commands] for _ in range(rounds)]
    return [
        {name: statistics.median(result[name] for result in runs) for name in runs[0]}
        for runs in zip(*results, strict=True)
    ]


def duration(microseconds: float) -> str:
    for unit, scale in (("s", 1e6), ("ms", 1e3), ("µs", 1.0)):
        if microseconds >= scale:
            return f"{microseconds / scale:.3g} {unit}"
    return f"{microseconds * 1e3:.3g} ns"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def verdict(target: str, is_met: bool) -> str:
    return target if is_met else f"{target}: **missed**"


def compare_with_orc(build: Path, rounds: int) -> None:
    inputs = build / "inputs"
    workloads: list[tuple[str, list[str | Path], int]] = [
        ("Add, link and call a small object", ["small", "10000"], 12),
        ("The same, and remove it", ["churn", "10000"], 10),
        ("Look up a linked symbol", ["lookup", "1"], 25),
        ("Link SQLite", ["object", inputs / "selftest.o"], 5),
        ("Link SQLite with a section per function", ["object", inputs / "selftest-sections.o"], 25),
        ("Create a session, link one object, destroy it", ["session", "200"], 2),
        ("Small IR module to its first call, -O0", ["small-ir", "3000"], 10),
        ("SQLite's IR to its first call, -O0", ["ir", inputs / "selftest.bc"], 6),
    ]
    heading("Workload", "ORC's best", "Jitney's API", "ORC's API on Jitney", "Target")
    for title, arguments, target in workloads:
        programs = [["jitneybench"], ["orcbench_swapped", "default"], *(["orcbench", setup] for setup in ORC_SETUPS)]
        commands: list[list[str | Path]] = [[build / "benches" / name, *rest, *arguments] for name, *rest in programs]
        # These runs are short, so one slow spell of the machine can cover most of a few.
        own, swapped, *theirs = (figures["us"] for figures in medians(commands, 3 * rounds))
        best, setup = min(zip(theirs, ORC_SETUPS, strict=True))
        goal = verdict(f"{target}×", best / max(own, swapped) >= target)
        ours = (f"{duration(time)}, {best / time:.1f}×" for time in (own, swapped))
        row(title, f"{duration(best)} ({setup})", *ours, goal)


def check_scale(build: Path, rounds: int) -> None:
    def measure(*workloads: str) -> list[Figures]:
        return medians([[build / "benches/jitneybench", *workload.split()] for workload in workloads], rounds)

    def cost_ratio(title: str, first: Figures, second: Figures, figure: str = "us") -> None:
        ratio = first[figure] / second[figure]
        row(title, f"{duration(first[figure])}, {ratio:.2f}×", verdict("at most 2×", ratio <= 2))

    heading("Jitney alone", "Measured", "Target")
    # Neighbouring runs are compared, since a core's speed can change by half from one second to the next.
    pairs = ([run([build / "benches/jitneybench", "lookup", threads]) for threads in "12"] for _ in range(3 * rounds))
    speedup = statistics.median(one["us"] / two["us"] for one, two in pairs)
    row("Lookups by two threads, against one", f"{speedup:.2f}×", verdict("at least 1.6×", speedup >= 1.6))
    few, private, million = measure("small 10000", "private 10000", "small 1000000")
    swapped = run([build / "benches/orcbench_swapped", "default", "small", "1000000"])
    for title, figures in (("A million live modules", million), ("The same through ORC's API", swapped)):
        size, mappings = figures["bytes"], figures["mappings"]
        row(f"{title}: memory for each", f"{size:.0f} bytes", verdict("at most 1,024", size <= 1024))
        row(f"{title}: mappings in all", f"{mappings:.0f}", verdict("at most 1,000", mappings <= 1000))
    cost_ratio("A million live modules: time for each, against 10,000", million, few)
    cost_ratio("Private modules of one name: time for each, against public ones", private, few)
    growth = measure("churn 1000000")[0]["growth"] / 1024
    row("A million add-and-remove rounds: growth after 10,000", f"{growth:.0f} KiB", verdict("flat", growth <= 256))
    short, long, longer = measure("chain 2000", "chain 20000", "chain 200000")
    cost_ratio("A chain of 20,000 modules: time for each, against 2,000", long, short)
    cost_ratio("A chain of 200,000 modules: time for each, against 20,000", longer, long)
    ten, many, cold = measure("unwind 10 10", "unwind 100000 10", "unwind 100000 100000")
    for what, figure in (("throw", "throw_us"), ("removal", "remove_us")):
        cost_ratio(f"A {what} in ten modules among 100,000, against ten alone", many, ten, figure)
        shown = f"{duration(cold[figure])}, {cold[figure] / ten[figure]:.2f}×"
        row(f"A {what} in any of the 100,000, so with cold caches", shown, "none")


def check_baseline_scale(build: Path, rounds: int) -> None:
    shapes = [
        ("Blocks in a function", large_ir.blocks),
        ("Live values in a function", large_ir.live_values),
        ("Values that are live across as many blocks", large_ir.values_across_blocks),
        ("Phis in a block", large_ir.phis),
        ("Cases of a switch", large_ir.cases),
        ("Promotable allocas, over as many blocks", large_ir.allocas),
        ("Nested loops", large_ir.nested_loops),
        ("Functions in a module", large_ir.functions),
    ]
    counts = (10_000, 100_000)
    heading("The baseline compiler, for each of", *(f"{count:,}" for count in counts), "Target")
    for title, shape in shapes:
        files = [build / f"inputs/{shape.__name__}-{count}.ll" for count in counts]
        for file, count in zip(files, counts, strict=True):
            file.write_text("\n".join(shape(count)))
        results = medians([[build / "benches/jitneybench", "ir", file, "1"] for file in files], rounds)
        few, many = ((it["us"] / n, 1024 * it["peak_kib"] / n) for it, n in zip(results, counts, strict=True))
        shown = (f"{duration(time)}, {size:.0f} bytes" for time, size in (few, many))
        row(title, *shown, verdict("at most 2×", many[0] <= 2 * few[0] and many[1] <= 2 * few[1]))


def compare_start_up(build: Path) -> None:
    def microseconds(*command: str) -> float:
        start = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(command[0], command, os.environ), 0)
        elapsed = time.perf_counter() - start
        assert os.waitstatus_to_exitcode(status) == 42
        return 1e6 * elapsed

    with tempfile.TemporaryDirectory(dir=build) as folder:
        program, jitney = f"{folder}/main", str(build / "stage/bin/jitney")
        Path(f"{program}.c").write_text("int main(void) { return 42; }")
        subprocess.run(["gcc", "-O2", "-c", f"{program}.c", "-o", f"{program}.o"], check=True)
        subprocess.run(["gcc", f"{program}.o", "-o", program], check=True)
        pairs = [(microseconds(program), microseconds(jitney, "run", f"{program}.o")) for _ in range(501)]
    native, ours = map(statistics.median, zip(*pairs, strict=True))
    extra = statistics.median(jitted - linked for linked, jitted in pairs)
    heading("As a whole process", "Native", "`jitney run`", "Longer by", "Target")
    shown = map(duration, (native, ours, extra))
    row("An object whose `main` only returns", *shown, verdict("at most 2 ms", extra <= 2000))


def compare_cache(build: Path, rounds: int) -> None:
    def seconds(level: str, folder: str) -> float:
        files = [build / "inputs/sql.o", build / "inputs/sqlite-tiered.bc"]
        command = [build / "stage/bin/jitney", "run", "--compiler", "llvm", level, "--cache-dir", folder, *files]
        start = time.perf_counter()
        assert subprocess.run([*map(str, command), "--", "select 6 * 7"], stdout=subprocess.PIPE).stdout == b"42\n"
        return time.perf_counter() - start

    def cold_and_warm(level: str) -> tuple[float, float]:
        with tempfile.TemporaryDirectory(dir=build) as folder:
            return seconds(level, folder), statistics.median(seconds(level, folder) for _ in range(rounds))

    heading(
        "SQLite from bitcode to a query's result, as a whole process", "Cold cache", "Warm cache", "Ratio", "Target"
    )
    for level, runs, target in (("-O0", rounds, 3), ("-O2", 1, 50)):
        cold, warm = map(statistics.median, zip(*(cold_and_warm(level) for _ in range(runs)), strict=True))
        times = (duration(1e6 * cold), duration(1e6 * warm))
        row(f"`--compiler llvm {level}`", *times, f"{cold / warm:.0f}×", verdict(f"{target}×", cold / warm >= target))


def compare_thread_locals(build: Path, rounds: int) -> None:
    ways = [
        ("`-fPIC`, in a shared library", "counter.so", "0"),
        ("`-fPIC`, under Jitney", "counter-pic.o", "0"),
        ("gcc's default, in a reserve", "counter.o", "1"),
        ("gcc's default, rewritten", "counter.o", "0"),
    ]
    bench = build / "benches/jitneybench"
    results = medians([[bench, "thread-local", build / "inputs" / file, reserve] for _, file, reserve in ways], rounds)
    heading("A call that increments a thread-local", "Time", "Against the shared library")
    for (title, *_), figures in zip(ways, results, strict=True):
        row(title, duration(figures["us"]), f"{figures['us'] / results[0]['us']:.2f}×")


def compare_executors(build: Path, rounds: int) -> None:
    executors: list[str | Path] = [build / "stage/bin/jitney-executor", "llvm-jitlink-executor-22"]
    workloads = [
        ("A call's round trip", "call 20000", "us", 2),
        ("Reserve, initialize and release", "memory 5000", "us", 3),
        ("Start and exit", "start 100", "us", 1),
        ("Resident memory after 1,000 modules", "memory 1000", "resident_kib", 1),
    ]
    heading("Executor", "LLVM's", "Jitney's", "Ratio", "Target")
    for title, workload, figure, target in workloads:
        commands = [[build / "benches/wirebench", executor, *workload.split()] for executor in executors]
        ours, theirs = (figures[figure] for figures in medians(commands, rounds))
        shown = [duration(value) if figure == "us" else f"{value / 1024:.1f} MiB" for value in (theirs, ours)]
        row(title, *shown, f"{theirs / ours:.1f}×", verdict(f"{target}×", theirs / ours >= target))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5, help="how many runs to take the median of")
    options = parser.parse_args()
    compare_with_orc(options.build, options.rounds)
    check_scale(options.build, options.rounds)
    check_baseline_scale(options.build, options.rounds)
    compare_start_up(options.build)
    compare_cache(options.build, options.rounds)
    compare_thread_locals(options.build, options.rounds)
    compare_executors(options.build, options.rounds)


if __name__ == "__main__":
    main()
