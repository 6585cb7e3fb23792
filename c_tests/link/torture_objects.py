"""GCC's torture programs run under Jitney as objects, if they do when the system linker links them.

They take turns with the ways to build them. Without THOROUGH, only every thirteenth is tried.
"""

import sys
import tempfile

from ir.common import IS_THOROUGH, in_parallel, torture_sources
from support.harness import BUILD, JITNEY, attempt

OLD_C = ["-w", "-std=gnu17", "-Wno-implicit-int", "-Wno-implicit-function-declaration", "-Wno-int-conversion"]
VARIANTS = ["gcc -O0", "gcc -O2 -fno-pic", "gcc -O2 -fPIC", "gcc -O1 -fno-pic -mcmodel=large", "clang-22 -O2 -fPIC"]


def try_program(case):
    """Gives nothing if the program does not count, and otherwise what went wrong, which may be empty."""
    index, source = case
    variant = VARIANTS[index % len(VARIANTS)]
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        if attempt(*variant.split(), *OLD_C, "-c", source, "-o", "program.o", cwd=folder).returncode:
            return None
        result = attempt(JITNEY, "run", "program.o", cwd=folder)
        if result.returncode == 0:
            return ""
        oracle = [["gcc", "-no-pie", "-Wl,-z,noexecstack", "program.o", "-lm"], ["./a.out"]]
        if any(attempt(*step, cwd=folder).returncode for step in oracle):
            return None
        return f"{source.name} with {variant} gave {result.returncode}: {result.stderr[:300]}"


cases = list(enumerate(torture_sources()))[:: 1 if IS_THOROUGH else 13]
outcomes = [it for it in in_parallel(try_program, cases) if it is not None]
print(*filter(None, outcomes), f"{outcomes.count('')} of {len(outcomes)} run", sep="\n")
sys.exit(any(outcomes) or len(outcomes) < 0.9 * len(cases))
