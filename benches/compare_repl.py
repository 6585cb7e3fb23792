"""Compares redefinition with LLJIT, and the 500th user of some templates with the first. See replbench.c."""

import argparse
import subprocess
from pathlib import Path

from compare import duration, heading, medians, row, verdict


def size(count: float) -> str:
    return f"{count:,.0f} bytes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake build folder")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    bench, bitcode = options.build / "benches/replbench", options.build / "benches/templates.bc"

    ways = {"jitney": "100000", "lljit": "1000", "lljit-none": "1000"}
    ours, *peers = medians([[bench, "redefine", way, count] for way, count in ways.items()], options.rounds)
    heading("Redefine a small function and call it", "`LLJIT`", "Jitney", "Ratio", "Target")
    for title, peer in zip(["At `LLJIT`'s default level", "At level none"], peers, strict=True):
        ratio = peer["us"] / ours["us"]
        row(title, duration(peer["us"]), duration(ours["us"]), f"{ratio:.0f}× sooner", verdict("20×", ratio >= 20))

    flags = ["-std=c++17", "-O2", "-Xclang", "-disable-llvm-passes", "-Wall", "-Wextra", "-Werror", "-c", "-emit-llvm"]
    subprocess.run(["clang++-22", *flags, Path(__file__).with_name("templates.cpp"), "-o", bitcode], check=True)
    (it,) = medians([[bench, "templates", bitcode, "500"]], options.rounds)
    heading("A module that uses the same templates", "The first", "The 500th", "Ratio", "Target")
    for title, unit, show in [("Time to its result", "us", duration), ("Code kept", "bytes", size)]:
        first, last = it[f"first_{unit}"], it[f"last_{unit}"]
        row(title, show(first), show(last), f"1/{first / last:.1f}", verdict("1/5", first >= 5 * last))


if __name__ == "__main__":
    main()
