"""Measures the way from bitcode or text to running code, against LLVM's reader and ORC."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

from compare import ORC_SETUPS, duration, heading, medians, row, verdict


def compare_first_calls(build: Path, rounds: int) -> None:
    bitcode, text = (build / f"inputs/selftest.{form}" for form in ("bc", "ll"))
    workloads: list[tuple[str, list[str | Path], tuple[str, ...], int]] = [
        ("SQLite's bitcode", ["bytes", bitcode], ORC_SETUPS, 12),
        ("The same with Jitney's second thread", ["bytes-threaded", bitcode], ORC_SETUPS, 12),
        ("SQLite as text", ["bytes", text], ORC_SETUPS, 10),
        ("A small module as text", ["small-text", "3000"], ORC_SETUPS, 15),
        ("One function of SQLite's bitcode, lazily", ["lazy", bitcode], ("default",), 30),
    ]
    heading("From bytes to the first call, -O0", "LLVM's reader and ORC", "Jitney", "Sooner by", "Target")
    for title, arguments, setups, target in workloads:
        programs = [["jitneybench"], *(["orcbench", setup] for setup in setups)]
        commands: list[list[str | Path]] = [[build / "benches" / name, *rest, *arguments] for name, *rest in programs]
        # Jitney's runs are short, so one slow spell of the machine can cover most of a few.
        ours, *theirs = (figures["us"] for figures in medians(commands, 3 * rounds))
        ratio = min(theirs) / ours
        row(title, duration(min(theirs)), duration(ours), f"{ratio:.1f}×", verdict(f"{target}×", ratio >= target))


def measure_llvm_module(build: Path, rounds: int) -> None:
    commands: list[list[str | Path]] = [
        [build / "benches/jitneybench", "module", build / "inputs/selftest.bc", is_checked] for is_checked in "10"
    ]
    heading("Without the time that LLVM takes to free it", "Checked", "Unchecked")
    row("SQLite as an `LLVMModuleRef`", *(duration(figures["us"]) for figures in medians(commands, rounds)))


def compare_sizes(build: Path, rounds: int) -> None:
    def peak_mib(*command: str | Path) -> float:
        result = subprocess.run(["time", "--format=%M", *command, "select 6 * 7"], capture_output=True, check=True)
        assert result.stdout == b"42\n"
        return int(result.stderr) / 1024

    program = build / "inputs/sql.bc"
    ours = statistics.median(
        peak_mib(build / "stage/bin/jitney", "run", "--compiler=baseline", program, "--") for _ in range(rounds)
    )
    theirs = statistics.median(peak_mib("lli-22", "-O0", program) for _ in range(rounds))
    heading("Size", "Measured", "Target")
    shown = f"{ours:.1f} MiB, {theirs / ours:.1f}× less than `lli -O0`'s {theirs:.0f} MiB"
    row("Peak memory of `jitney run --compiler baseline` on SQLite", shown, verdict("5×", theirs / ours >= 5))
    with tempfile.NamedTemporaryFile(dir=build) as copy:
        subprocess.run(["strip", build / "stage/lib/libjitney.so", "-o", copy.name], check=True)
        megabytes = Path(copy.name).stat().st_size / 1e6
    row("`libjitney.so`, stripped", f"{megabytes:.2f} MB", verdict("under 4 MB", megabytes < 4))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5, help="how many runs to take the median of")
    options = parser.parse_args()
    compare_first_calls(options.build, options.rounds)
    measure_llvm_module(options.build, options.rounds)
    compare_sizes(options.build, options.rounds)


if __name__ == "__main__":
    main()
