"""With no LLVM, GCC's torture programs run from clang's bitcode and text. A program counts if it runs right natively.

Without THOROUGH, only every fortieth is tried.
"""

import collections
import os
import re
import subprocess
import tempfile
from pathlib import Path

from ir.common import IS_THOROUGH, in_parallel, torture_sources
from support.cross import execute
from support.harness import BUILD, JITNEY, runnable

FLAGS = ["-w", "-std=gnu17", "-fPIC", "-Wno-implicit-int", "-Wno-implicit-function-declaration", "-Wno-int-conversion"]
# No back end can be loaded, whichever are installed.
NO_LLVM = dict(os.environ, JITNEY_LLVM_BACKEND=str(BUILD / "none"))


def attempt(*command, **options):
    try:
        return execute(runnable(*command, cwd=options["cwd"]), capture_output=True, timeout=20, **options)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, -1, b"", b"it timed out")


def try_program(case):
    """Gives, for each form, nothing if it runs and otherwise why not."""
    source, level = case
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        steps = [
            ["clang-22", level, *FLAGS, "-emit-llvm", "-c", source, "-o", "ir.bc"],
            ["llvm-dis-22", "ir.bc"],
            ["clang-22", "-fuse-ld=lld", "ir.bc", "-fPIC", "-lm", "-o", "native"],
            ["./native"],
        ]
        if any(attempt(*step, cwd=folder).returncode for step in steps):
            return []
        # Its behaviour is undefined, and natively it only happens to fall into code that returns.
        if re.search(rb"@main\(.*\n  unreachable\n", Path(folder, "ir.ll").read_bytes()):
            return []
        outcomes = []
        for form in ("bc", "ll"):
            result = attempt(JITNEY, "run", "--compiler=baseline", f"ir.{form}", cwd=folder, env=NO_LLVM)
            said = result.stderr.decode(errors="replace")
            refusal = re.search(r"does not take (.*?)(, in |\n)", said) if result.returncode == 125 else None
            fault = refusal[1] if refusal else f"WRONG: {source.name} gave {result.returncode} {said[:200]}"
            outcomes.append((f"{level} {form}", fault if result.returncode else None))
        return outcomes


def main():
    sources = torture_sources()
    cases = [(source, level) for source in sources[:: 1 if IS_THOROUGH else 40] for level in ("-O0", "-O2")]
    faults = collections.defaultdict(list)
    for outcomes in in_parallel(try_program, cases):
        for variant, fault in outcomes:
            faults[variant].append(fault)
    for variant, all_of_them in faults.items():
        print(f"{variant}: {all_of_them.count(None)} of {len(all_of_them)} run")
        print(
            *(f"  {count}: {fault}" for fault, count in collections.Counter(filter(None, all_of_them)).items()),
            sep="\n",
        )
    assert len(faults) == 4
    for variant, all_of_them in faults.items():
        assert not any(fault and fault.startswith("WRONG") for fault in all_of_them)
        share = 0.9 if not IS_THOROUGH else 0.99 if variant.startswith("-O2") else 0.95
        assert all_of_them.count(None) >= share * len(all_of_them)


main()
