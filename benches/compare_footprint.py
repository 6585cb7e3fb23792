"""Compares the memory that a small module takes on AArch64 with what it takes on x86-64.

It needs the default build, and what `THOROUGH=1 scripts/test-aarch64.sh` leaves in the same folder. The AArch64 side
runs on an emulated machine, whose kernel counts memory as a real one does.
"""

import argparse
import subprocess
from pathlib import Path

from compare import heading, row, run, verdict

MACHINE = Path(__file__).resolve().parents[1] / "c_tests/support/machine.sh"
WORKLOAD = ["small", "50000"]


def bytes_per_module(build: Path, *runner: Path) -> float:
    subprocess.run(["cmake", "--build", build, "--target", "jitneybench"], check=True, stdout=subprocess.DEVNULL)
    return run([*runner, build / "benches/jitneybench", *WORKLOAD])["bytes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    x86_64 = bytes_per_module(build)
    aarch64 = bytes_per_module(build / "aarch64-llvm", MACHINE, build / "aarch64-tools")
    heading("Memory", "x86-64", "AArch64", "Ratio", "Target")
    goal = verdict("within 1.3×", aarch64 <= 1.3 * x86_64)
    row("For each small module", f"{x86_64:.0f} bytes", f"{aarch64:.0f} bytes", f"{aarch64 / x86_64:.2f}×", goal)


if __name__ == "__main__":
    main()
