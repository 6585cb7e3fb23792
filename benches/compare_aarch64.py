"""Compares the baseline compiler with LLVM's code generator for AArch64, on an x86-64 machine.

Compile times are real. Each is of a whole process, from bitcode to an object. QEMU's times say little about any
real CPU, so for the code it counts instructions instead: those of a workload's second step, the C library's included.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from code_programs import CODE, X86_64, compile_driver, compile_module, module_and_llvms_object, programs
from compare import duration, heading, row, run, verdict
from compare_code import BASELINE, choose

AARCH64 = "aarch64-linux-gnu"
COUNTER = CODE / "count_instructions.c"


def process_time(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return 1e6 * (time.perf_counter() - start)


def compare_compile_times(jitney: Path, inputs: Path, rounds: int) -> None:
    heading("Compiling SQLite from `clang -O0`", "`llc -O0`", "The baseline compiler", "Ratio", "Target")
    ratios = {}
    for triple in (X86_64, AARCH64):
        module = inputs / f"sqlite-{triple}.bc"
        if not module.exists():
            compile_module(programs(inputs, triple)[0], ["-O0", "-fPIC"], module)
        commands: list[list[str | Path]] = [
            ["llc-22", "-O0", "-relocation-model=pic", "-filetype=obj"],
            [jitney, "compile", *BASELINE, "--target", triple],
        ]
        times = [[process_time(*it, module, "-o", inputs / "sqlite-timed.o") for it in commands] for _ in range(rounds)]
        ratio = ratios[triple] = statistics.median(theirs / ours for theirs, ours in times)
        least = 0.8 * ratios[X86_64]
        goal = verdict(f"at least {least:.1f}×", ratio >= least) if triple == AARCH64 else ""
        row(triple, *(duration(statistics.median(side)) for side in zip(*times, strict=True)), f"{ratio:.1f}×", goal)


def instructions_in_step(*command: str | Path) -> float:
    return run([*command, "2"])["instructions"] - run([*command, "1"])["instructions"]


def compare_code(jitney: Path, qemu: Path, inputs: Path, names: list[str]) -> None:
    heading("Instructions executed, from optimized IR", "LLVM", "The baseline compiler", "Ratio", "Target")
    with tempfile.TemporaryDirectory(dir=inputs) as scratch:
        plugin, ours = Path(scratch, "count.so"), Path(scratch, "ours.o")
        subprocess.run(["clang-22", "-std=gnu23", "-shared", "-fPIC", COUNTER, "-o", plugin], check=True)
        emulator: list[str | Path] = [qemu, "-L", f"/usr/{AARCH64}", "-cpu", "neoverse-n1", "-plugin", plugin]
        for program in choose(programs(inputs, AARCH64), names):
            module, theirs = module_and_llvms_object(program, "-O2", inputs / "code-aarch64")
            driver = compile_driver(program, Path(scratch), main="repeat.c")
            subprocess.run([jitney, "compile", *BASELINE, "--target", AARCH64, module, "-o", ours], check=True)
            sides = {Path(scratch, "llvm"): theirs, Path(scratch, "baseline"): ours}
            for side, code in sides.items():
                subprocess.run([f"{AARCH64}-gcc", *driver, code, "-lm", "-o", side], check=True, capture_output=True)
            for workload in program.workloads:
                llvm, baseline = counts = [instructions_in_step(*emulator, side, workload) for side in sides]
                title = workload if workload == program.name else f"{program.name}: {workload}"
                goal = verdict("at most 1.4×", baseline <= 1.4 * llvm)
                row(title, *(f"{it / 1e6:.3g} million" for it in counts), f"{baseline / llvm:.2f}× as many", goal)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5, help="how many pairs of compile times to take the median of")
    parser.add_argument("--qemu", type=Path, help="the emulator, in place of the build's")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="just run these programs or workloads")
    options = parser.parse_args()
    jitney, inputs = options.build / "stage/bin/jitney", options.build.resolve() / "inputs"
    qemu = options.qemu or options.build / "conda/qemu/bin/qemu-execve-aarch64"
    if not options.only:
        compare_compile_times(jitney, inputs, options.rounds)
    compare_code(jitney, qemu, inputs, options.only)


if __name__ == "__main__":
    main()
