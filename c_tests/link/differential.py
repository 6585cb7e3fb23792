"""Each program in programs/ must do under `jitney run` what it does when the system linker links it,
both in process and in our executor.

A program is NAME.c or NAME.cpp with any files NAME.*.c or NAME.*.cpp, and exits with 42. It is built in each of the
ways in VARIANTS. A line `// flags: ...` adds compiler flags, and `// without: FLAG` leaves out the variants that the
system linker refuses. IR goes through every compiler, and the baseline one must take it unless a line
`// needs LLVM: ...` says why not. A program that calls `fork` is not run lazily in the executor, whose child cannot
ask for code. Name programs on the command line to run only those.
"""

import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from support.harness import (
    BUILD,
    CLANG,
    EMULATOR,
    EXECUTOR,
    HAS_LLVM,
    IS_X86,
    JITNEY,
    ROOT,
    attempt,
    run,
    thinned,
    without_advice,
)

VARIANTS = [
    "gcc -O0",
    "gcc -O2 -g -ffunction-sections -fdata-sections",
    "gcc -O2 -fPIC -fno-plt",
    "gcc -O0 -fno-pic",
    "gcc -O2 -fno-pic",
    "gcc -O2 -fno-pic -mcmodel=large",
    f"{CLANG} -O0 -fPIC -g -ffunction-sections -fdata-sections",
    f"{CLANG} -O2",
    f"{CLANG} -O2 -fno-pic",
]
if IS_X86:
    VARIANTS += [
        "gcc -O2 -fPIC -mtls-dialect=gnu2",
        "gcc -O0 -fPIC -mcmodel=large",
        f"{CLANG} -O2 -fPIC -mcmodel=large",
    ]
else:
    VARIANTS += [
        "gcc -O2 -fpic -mtls-dialect=trad -mbranch-protection=standard",
        "gcc -O2 -mcmodel=large -fno-pic -mtls-size=48 -mbranch-protection=pac-ret+leaf+b-key",
        f"{CLANG} -O2 -fno-pic -mcmodel=large -mbranch-protection=standard",
    ]
if HAS_LLVM:
    VARIANTS += [f"{CLANG} -O0 -g -emit-llvm", f"{CLANG} -O2 -fPIC -emit-llvm"]
AT_ONCE = ["--tier-threshold", "2", "--no-background"]


def directive(sources, name):
    return " ".join(re.findall(rf"^// {name}: (.*)", sources[0].read_text(), re.MULTILINE)).split()


def crashes_clang(sources, variant):
    """For AArch64 it has no thread-locals of other files in the large code model."""
    return not IS_X86 and variant.startswith(CLANG) and "=large" in variant and sources[0].name.startswith("thread_")


def check(sources, variant):
    """Returns what is wrong, if anything."""
    compiler, *flags = [*variant.split(), *directive(sources, "flags")]
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        objects = [f"{source.name}.{'bc' if '-emit-llvm' in flags else 'o'}" for source in sources]
        for source, output in zip(sources, objects, strict=True):
            run(compiler, *flags, "-Wall", "-Wextra", "-Werror", "-c", source, "-o", output, cwd=folder)
        link_flags = ["-no-pie"] if "-fno-pic" in flags else []
        run(compiler, *link_flags, *objects, "-lstdc++", "-lm", "-latomic", "-o", "oracle", cwd=folder)
        expected = attempt("./oracle", cwd=folder)
        ways = [[], ["--executor", EXECUTOR]]
        if "-emit-llvm" in flags:
            strictness = [] if directive(sources, "needs LLVM") else ["--no-fallback"]
            compilers = [["--compiler", "llvm"], ["--compiler", "baseline", *strictness], [*AT_ONCE, "--lazy"]]
            ways += [[*way, *options] for way in ways for options in compilers] + [AT_ONCE]
        if "fork()" in sources[0].read_text():
            ways = [way for way in ways if not {"--lazy", "--executor"} <= set(way)]
            # QEMU fails an assertion if a child starts a thread, as tiering does, and its parent had one.
            if EMULATOR and "-emit-llvm" in flags:
                ways = [way for way in ways if "--compiler" in way]
        actual = [attempt(JITNEY, "run", *way, *objects, cwd=folder) for way in ways]
    expected, *actual = [(it.returncode, it.stdout, without_advice(it.stderr)) for it in (expected, *actual)]
    if expected[0] == 42 and set(actual) == {expected}:
        return None
    return f"{sources[0].name} with {variant}\n  system: {expected}\n  jitney: {actual}"


def main():
    programs = {}
    for source in sorted((ROOT / "c_tests/link/programs").glob("*.c*"), key=lambda path: (len(path.suffixes), path)):
        programs.setdefault(source.name.split(".")[0], []).append(source)
    cases = [(programs[name], variant) for name in sys.argv[1:] or programs for variant in VARIANTS]
    cases = [case for case in cases if not set(directive(case[0], "without")) & set(case[1].split())]
    cases = thinned((case for case in cases if not crashes_clang(*case)), 5)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = [failure for failure in pool.map(lambda case: check(*case), cases) if failure]
    print(*failures, f"{len(cases) - len(failures)} of {len(cases)} agree", sep="\n")
    sys.exit(bool(failures) or not cases)


main()
