"""Compares warm code under default options with what `clang -O2` makes of the same bitcode. See warmbench.c."""

import argparse
from pathlib import Path

from code_programs import whole_module_and_library, whole_programs
from compare import duration, heading, row, run, verdict
from compare_code import choose


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="these programs or workloads")
    options = parser.parse_args()
    inputs = options.build.resolve() / "inputs"
    heading("Run time once warm", "Warming up", "`clang -O2`", "Jitney", "Ratio", "Target")
    for program in choose(whole_programs(inputs), options.only):
        files = whole_module_and_library(program, inputs / "code")
        target = 1 / 1.15 if program.name == "sqlite" else 1.03
        for workload in program.workloads:
            it = run([options.build / "benches/warmbench", *files, workload])
            title = workload if workload == program.name else f"{program.name}: {workload}"
            warming = f"{duration(it['warm_us'])}, {it['compilations']:.0f} pieces"
            goal = verdict(f"at most {target:.2f}×", it["ratio"] <= target)
            row(title, warming, duration(it["native_us"]), duration(it["us"]), f"{it['ratio']:.2f}× as long", goal)


if __name__ == "__main__":
    main()
