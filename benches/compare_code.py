"""Compares the baseline compiler with LLVM's code generator on the same IR: their code's speed, and their own.

Each side's object is run by `jitney run` with the same driver, which times itself, so a run time includes no compiling
or linking. A round measures every pair once. The pairs, and the two sides of each, come in random order, because the
machine has slow spells. A ratio is the median of the rounds' ratios, and no round is left out.
"""

import argparse
import random
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from code_programs import Program, compile_driver, module_and_llvms_object, programs
from compare import duration, heading, row, run, verdict

TABLES = {
    "optimized": "Run time, from optimized IR",
    "unoptimized": "Run time, from `clang -O0`",
    "compile": "Compile time, optimized IR",
}
BASELINE = ["--compiler=baseline", "--no-fallback"]


@dataclass
class Pair:
    """Two ways to do one thing. Each gives the microseconds that it took."""

    title: str
    llvm: Callable[[], float]
    baseline: Callable[[], float]
    target: float
    # Whether the ratio says how many times faster the baseline compiler is, and not how many times slower.
    is_speedup: bool
    rounds: list[tuple[float, float]] = field(default_factory=list)

    def measure(self) -> None:
        times = {side: side() for side in random.sample([self.llvm, self.baseline], 2)}
        self.rounds.append((times[self.llvm], times[self.baseline]))

    def report(self) -> None:
        ratios = [theirs / ours if self.is_speedup else ours / theirs for theirs, ours in self.rounds]
        ratio = statistics.median(ratios)
        times = (duration(statistics.median(side)) for side in zip(*self.rounds, strict=True))
        if self.is_speedup:
            shown, goal = f"{ratio:.2f}× faster", verdict(f"at least {self.target}×", ratio >= self.target)
        else:
            shown, goal = f"{ratio:.2f}× as long", verdict(f"at most {self.target}×", ratio <= self.target)
        row(self.title, *times, shown, f"{min(ratios):.2f} to {max(ratios):.2f}", goal)


def run_time(command: Sequence[str | Path]) -> float:
    return run(command)["us"]


def time_in_phases(command: Sequence[str | Path], *phases: str) -> float:
    report = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    milliseconds = dict(re.findall(r"^ +(\w[\w ]*?) +([\d.]+) ms$", report, re.MULTILINE))
    return sum(1e3 * float(milliseconds[phase]) for phase in phases)


@dataclass
class Bench:
    jitney: Path
    cache: Path
    scratch: Path
    failures: list[str] = field(default_factory=list)

    def run_times(self, program: Program, level: str, theirs: Path, ours: Path) -> list[Pair]:
        driver = compile_driver(program, self.scratch)
        target = 1.5 if level == "-O0" else 1.4 if program.name == "kernels" else 1.3
        pairs = []
        for workload in program.workloads:
            llvm, baseline = (
                partial(run_time, [self.jitney, "run", *driver, it, "--", workload]) for it in (theirs, ours)
            )
            title = workload if workload == program.name else f"{program.name}: {workload}"
            pairs.append(Pair(title, llvm, baseline, target, is_speedup=level == "-O0"))
        return pairs

    def compile_time(self, program: Program, module: Path) -> Pair:
        """The baseline compiler reads as it goes, so its time includes reading the bitcode. LLVM's does not."""
        command: list[str | Path] = [self.jitney, "run", "--stats", "--no-verify", "--no-background"]
        inputs: list[str | Path] = [*compile_driver(program, self.scratch), module, "--", program.workloads[0]]
        only_code_generator = ["--compiler=llvm", "--passes=no-op-module", "--codegen-level=2"]
        llvm = partial(time_in_phases, [*command, *only_code_generator, *inputs], "generating code")
        baseline = partial(time_in_phases, [*command, *BASELINE, *inputs], "reading", "generating code")
        return Pair(program.name, llvm, baseline, 30, is_speedup=True)

    def pairs(self, table: str, program: Program) -> list[Pair]:
        level = "-O0" if table == "unoptimized" else "-O2"
        module, theirs = module_and_llvms_object(program, level, self.cache)
        ours = self.scratch / f"{module.stem}-baseline.o"
        if subprocess.run([self.jitney, "compile", *BASELINE, module, "-o", ours], check=False).returncode != 0:
            self.failures.append(module.name)
            return []
        if table == "compile":
            return [self.compile_time(program, module)]
        return self.run_times(program, level, theirs, ours)


def choose(candidates: list[Program], names: list[str]) -> list[Program]:
    if unknown := set(names) - {name for program in candidates for name in (program.name, *program.workloads)}:
        raise SystemExit(f"No program or workload is called {', '.join(sorted(unknown))}.")
    for program in candidates:
        if names and program.name not in names:
            program.workloads = [workload for workload in program.workloads if workload in names]
    return [program for program in candidates if program.workloads]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5, help="how many pairs of runs to take the median of")
    parser.add_argument("--jitney", type=Path, help="the program to measure, in place of the build's")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES), help="`compile` takes minutes")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="these programs or workloads")
    options = parser.parse_args()
    inputs = options.build.resolve() / "inputs"
    chosen = choose(programs(inputs), options.only)
    with tempfile.TemporaryDirectory(dir=inputs) as scratch:
        bench = Bench(options.jitney or options.build / "stage/bin/jitney", inputs / "code", Path(scratch))
        for table in options.tables:
            pairs = [pair for program in chosen for pair in bench.pairs(table, program)]
            for _ in range(options.rounds):
                for pair in random.sample(pairs, len(pairs)):
                    pair.measure()
            heading(TABLES[table], "LLVM", "The baseline compiler", "Ratio", "Range", "Target")
            for pair in pairs:
                pair.report()
    if bench.failures:
        raise SystemExit(f"The tables lack what did not compile: {', '.join(bench.failures)}.")


if __name__ == "__main__":
    main()
