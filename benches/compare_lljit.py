"""Compares hosts of ORC's C++ LLJIT with and without Jitney: lli, the calculator, mlir-runner and clang-repl."""

import argparse
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from code_programs import CODE, programs, whole_module_and_library
from compare import duration, heading, medians, row, verdict
from compare_lli import link_main

Command = list[str | Path]
# In microseconds, without Jitney and with it.
Pair = tuple[float, float]

SESSION = Path(__file__).parents[1] / "c_tests/lljit/programs/session.repl"
MLIR_PASSES = ["convert-linalg-to-loops", "convert-scf-to-cf", "convert-to-llvm", "reconcile-unrealized-casts"]
MLIR_RUNNER: Command = ["mlir-runner-22", "-O3", "--entry-point-result=void"]
MLIR_RUNNER += ["--shared-libs=/usr/lib/llvm-22/lib/libmlir_c_runner_utils.so.22.1"]
REPL_LOOP = """#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>
long work() { std::vector<unsigned> v(200000); unsigned x = 1; for (auto &it : v) it = x = x * 69069 + 1; \
std::sort(v.begin(), v.end()); return v[1000]; }
volatile long sink;
for (int i = 0; i < 150; i++) { auto start = std::chrono::steady_clock::now(); sink = work(); \
printf("%f\\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()); }
"""


def output_of(command: Command, text: str = "") -> str:
    return subprocess.run(command, input=text, check=False, capture_output=True, text=True).stdout


def whole_process(command: Command, text: str = "") -> float:
    start = time.perf_counter()
    if not output_of(command, text):
        raise SystemExit(f"{command} printed nothing")
    return 1e6 * (time.perf_counter() - start)


def when_warm(seconds: list[float]) -> float:
    """The median of the last third."""
    return 1e6 * statistics.median(seconds[-(len(seconds) // 3) :])


def matrix_products(sizes: range, repeats: int) -> str:
    """MLIR in LLVM's dialect, with a function for each size. It prints the seconds of each round of calls."""
    functions, calls = [], []
    for size in sizes:
        kind = f"memref<{size}x{size}xf32>"
        functions.append(f"""func.func @product{size}(%a: {kind}, %c: {kind}) attributes {{no_inline}} {{
            linalg.matmul ins(%a, %a : {kind}, {kind}) outs(%c : {kind})  return }}""")
        calls.append(f"""%a{size} = memref.alloc() : {kind}  %c{size} = memref.alloc() : {kind}
            linalg.fill ins(%half : f32) outs(%a{size} : {kind})  linalg.fill ins(%half : f32) outs(%c{size} : {kind})
            func.call @product{size}(%a{size}, %c{size}) : ({kind}, {kind}) -> ()
            memref.dealloc %a{size} : {kind}  memref.dealloc %c{size} : {kind}""")
    text = f"""func.func private @rtclock() -> f64  {" ".join(functions)}
        func.func @main() {{
          %half = arith.constant 0.5 : f32
          %0 = arith.constant 0 : index  %1 = arith.constant 1 : index  %end = arith.constant {repeats} : index
          scf.for %round = %0 to %end step %1 {{
            %start = func.call @rtclock() : () -> f64  {" ".join(calls)}
            %now = func.call @rtclock() : () -> f64  %time = arith.subf %now, %start : f64  vector.print %time : f64 }}
          return }}"""
    return output_of(["mlir-opt-22", *(f"--{name}" for name in MLIR_PASSES)], text)


class Comparison:
    def __init__(self, build: Path, rounds: int) -> None:
        self.build, self.rounds = build, rounds
        self.prefix: Command = [build / "stage/bin/jitney", "exec", "--"]
        self.warm: list[tuple[str, Pair]] = []

    def both(self, measure: Callable[[Command], float], rounds: int | None = None) -> Pair:
        """`measure` gets what to put before its command. The two take turns."""
        turns = [(measure([]), measure(self.prefix)) for _ in range(rounds or self.rounds)]
        return statistics.median(it[0] for it in turns), statistics.median(it[1] for it in turns)

    def sooner(self, title: str, pair: Pair, target: int | None = None) -> None:
        ratio = pair[0] / pair[1]
        row(title, *map(duration, pair), f"{ratio:.1f}×", verdict(f"{target}×", ratio >= target) if target else "")

    def optimized_sqlite(self) -> Path:
        (sqlite,) = (program for program in programs(self.build / "inputs") if program.name == "sqlite")
        module, _ = whole_module_and_library(sqlite, self.build / "inputs/code")
        optimized = module.with_name("sqlite-progress-O2.bc")
        if not optimized.exists() or optimized.stat().st_mtime < module.stat().st_mtime:
            with tempfile.TemporaryDirectory(dir=self.build) as scratch:
                whole = link_main(CODE / "progress.c", module, Path(scratch, "progress.bc"))
                subprocess.run(["opt-22", "-O2", whole, "-o", optimized], check=True)
        return optimized

    def lli(self) -> None:
        command: Command = ["lli-22", self.optimized_sqlite(), "sqlite"]

        def warm(prefix: Command) -> float:
            ends = [float(word) for word in output_of([*prefix, *command, "450"]).split()]
            return when_warm([end - start for start, end in zip(ends, ends[1:], strict=False)])

        first = self.both(lambda prefix: whole_process([*prefix, *command, "1"]), rounds=3)
        self.sooner("`lli` on SQLite's optimised bitcode, whole process", first, 10)
        self.warm.append(("`lli`: a round of SQLite's workload", self.both(warm, rounds=1)))

    def calculator(self) -> None:
        def times(lines: list[str]) -> list[Pair]:
            output = output_of([self.build / "benches/calculator"], "\n".join(lines))
            return [(float(a), float(b)) for a, b in re.findall(r"(\d+) us on LLVM, +(\d+) us on Jitney", output)]

        def median(pairs: list[Pair]) -> Pair:
            return statistics.median(it[0] for it in pairs), statistics.median(it[1] for it in pairs)

        session = (Path(__file__).parents[1] / "examples/calculator/session.txt").read_text().splitlines()
        self.sooner("The calculator: a line to its result", median(times(session * 200)), 8)
        self.warm.append(("The calculator: `fib(32)`", median(times(session + ["fib(32)"] * 60)[-20:])))

    def host(self, name: str, command: Command, text: str) -> None:
        def materializing(prefix: Command) -> float:
            timer = f"LD_PRELOAD={self.build}/benches/liblljit_timer.so"
            return float(output_of(["env", timer, *prefix, *command], text).split("materializing_us")[1])

        self.sooner(f"`{name}`: code generator and linker", self.both(materializing), 8)
        self.sooner(f"`{name}`: whole process", self.both(lambda prefix: whole_process([*prefix, *command], text)))

    def warm_host(self, title: str, command: Command, text: str) -> None:
        def measure(prefix: Command) -> float:
            return when_warm([float(it) for it in re.findall(r"\d+\.\d+", output_of([*prefix, *command], text))])

        self.warm.append((title, self.both(measure, rounds=1)))

    def memory(self) -> None:
        command: Command = [self.build / "benches/lljitbench"]
        theirs, ours = (it["bytes"] for it in medians([command, [*self.prefix, *command]], 1))
        heading("Memory", "LLVM", "Jitney", "Smaller by", "Target")
        sizes = (f"{size:,.0f} B" for size in (theirs, ours))
        row("A small live module", *sizes, f"{theirs / ours:.1f}×", verdict("5×", theirs >= 5 * ours))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder, with the inputs that scripts/bench.sh makes")
    parser.add_argument("--rounds", type=int, default=3, help="how many runs to take the median of")
    options = parser.parse_args()
    comparison = Comparison(options.build.resolve(), options.rounds)
    heading("Hosts of `LLJIT`", "LLVM", "Jitney", "Sooner by", "Target")
    comparison.lli()
    comparison.calculator()
    comparison.host("mlir-runner", MLIR_RUNNER, matrix_products(range(20, 50), 1))
    comparison.host("clang-repl", ["clang-repl-22"], SESSION.read_text())
    comparison.warm_host("`mlir-runner`: a matrix product", MLIR_RUNNER, matrix_products(range(192, 193), 400))
    comparison.warm_host("`clang-repl -O2`: a sort", ["clang-repl-22", "--Xcc=-O2"], REPL_LOOP)
    heading("Warm", "LLVM", "Jitney", "Jitney takes", "Target")
    for title, (theirs, ours) in comparison.warm:
        row(title, duration(theirs), duration(ours), f"{ours / theirs:.2f}×", verdict("1.1×", ours <= 1.1 * theirs))
    comparison.memory()


if __name__ == "__main__":
    main()
