"""Runs whole programs on a host of LLJIT, with and without Jitney."""

import tempfile

from ir.common import IS_THOROUGH, in_parallel, torture_sources
from support.harness import BUILD, ROOT, attempt

OLD_C = ["-O2", "-std=gnu17", "-Wno-implicit-int", "-Wno-implicit-function-declaration", "-Wno-int-conversion"]
CPP = ["tier/programs/selectors.cpp", "tier/programs/local_copies.cpp", "link/programs/uncaught.cpp"]
MORE_CPP = ["tier/programs/exceptions.cpp", "link/programs/start_and_end.cpp"]
MORE_CPP += ["bin/hosts/word_counts.cpp", "compile/baseline/control.cpp", "compile/baseline/library.cpp"]
# These need frame pointers, print or compare addresses, or as optimized have a `main` that is unreachable.
UNFIT = {"20010122-1.c", "941014-2.c", "pr17377.c", "return-addr.c", "921202-1.c"}
# Our own programs pass with 42.
PASSING = (0, 42)


def programs():
    """Without THOROUGH they are a sample."""
    ours = [ROOT / "c_tests" / name for name in (CPP + MORE_CPP if IS_THOROUGH else CPP)]
    return ours + [it for it in torture_sources()[:: 1 if IS_THOROUGH else 150] if it.name not in UNFIT]


def run_both(case):
    """Gives the two results, or None if the program fails without Jitney."""
    source, clang, stock, with_jitney = case
    flags = OLD_C if source.suffix == ".c" else ["-O1", "-std=c++20"]
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        if attempt(clang, "-w", *flags, "-fPIC", "-c", "-emit-llvm", source, "-o", "ir.bc", cwd=folder).returncode:
            return None
        theirs = attempt("timeout", "20", *stock, "ir.bc", cwd=folder)
        if theirs.returncode not in PASSING:
            return None
        return theirs, attempt("timeout", "60", *with_jitney, "ir.bc", cwd=folder)


def compare(test, cases, sign_of_jitney):
    """Each case has a source, its compiler, and two commands that run bitcode."""
    results = [(case, *both) for case, both in zip(cases, in_parallel(run_both, cases), strict=True) if both]
    print(f"{len(results)} of {len(cases)} runs pass without Jitney")
    differing = [
        f"{case[0].name} under {case[2]}: {ours.returncode} {ours.stderr[-500:]}"
        for case, theirs, ours in results
        if (ours.returncode, ours.stdout) != (theirs.returncode, theirs.stdout)
    ]
    test.assertFalse(differing, "\n".join(differing))
    test.assertGreater(sum(sign_of_jitney in ours.stderr for _, _, ours in results), len(cases) / 2)
