"""The hosts' own test suites give the same verdicts under `jitney exec` as without it. They run under THOROUGH."""

import os
import re
import sys
import unittest
from collections import Counter
from pathlib import Path

from support.harness import JITNEY, ROOT, ScratchTest, attempt

EXEC = [JITNEY, "exec", "--stats", "--"]
SAMPLE = ["/usr/bin/python3", "-B", ROOT / "c_tests/bin/hosts/unittest_sample.py"]

PIGLIT = Path("/usr/lib/x86_64-linux-gnu/piglit")
PIGLIT_VARIABLES = {
    "PIGLIT_PLATFORM": "surfaceless_egl",
    "PIGLIT_SOURCE_DIR": str(PIGLIT),
    "LD_LIBRARY_PATH": str(PIGLIT / "lib"),
    "LIBGL_ALWAYS_SOFTWARE": "1",
    "MESA_SHADER_CACHE_DISABLE": "true",
}
SHADERS_PER_FOLDER, SHADERS_PER_PROCESS = 60, 40

LLVMLITE = {f"llvmlite.tests.test_{name}": 1000 for name in ["binding", "ir", "llvmpy", "refprune", "valuerepr"]}
NUMBA_SUBJECTS = """array_exprs array_reductions cfunc closure codegen complex ctypes dictobject dispatcher exceptions
    extending func_lifetime function_type generators gil globals jitclasses mathlib nrt operators random recursion
    serialize try_except typedlist unicode usecases"""
# How many tests to take of each. The first have `parallel=True` or `cache=True`.
NUMBA = {
    "test_parfors.TestParfors": 10,
    "test_parfors.TestPrangeBasic": 5,
    "test_parfors_caching": 4,
    "test_caching": 10,
    "npyufunc.test_caching": 3,
    "npyufunc.test_gufunc": 4,
    "npyufunc.test_parallel_ufunc_issues": 3,
} | {f"test_{name}": 4 for name in NUMBA_SUBJECTS.split()}
# These read the module's IR, and expect LLVM's code generator to have expanded the vector reductions in it.
# Jitney leaves a module as it was.
READ_CHANGED_IR = {f"numba.tests.test_parfors.TestPrangeBasic.test_prange{number}" for number in ["05", "18"]}


def shader_tests():
    """An even sample of each extension's and each version's, since a few of those have most of the tests."""
    folders = [PIGLIT / "tests/shaders", *PIGLIT.glob("tests/spec/*"), *PIGLIT.glob("generated_tests/spec/*")]
    for folder in sorted(folders):
        tests = sorted(test for test in folder.rglob("*.shader_test") if "linker" not in test.parts)
        yield from tests[:: len(tests) // SHADERS_PER_FOLDER + 1]


def run_piglit(prefix):
    """Returns each test's verdict, and all that was printed on standard error."""
    waiting, verdicts, errors = list(shader_tests()), {}, ""
    while batch := waiting[:SHADERS_PER_PROCESS]:
        command = [*prefix, PIGLIT / "bin/shader_runner", *batch, "-auto", "-fbo", "-report-subtests"]
        result = attempt(*command, env=os.environ | PIGLIT_VARIABLES, errors="replace")
        found = re.findall(r'^PIGLIT: {"subtest": {".*" : "(\w+)"}}', result.stdout, re.MULTILINE)
        # Some tests end the process, and the rest of their batch then goes in the next.
        if len(found) < len(batch):
            ending = re.search(r'^PIGLIT: {"result": "(\w+)"', result.stdout, re.MULTILINE)
            found.append(ending[1] if ending else f"status {result.returncode}")
        verdicts |= zip(batch, found, strict=False)
        waiting, errors = waiting[len(found) :], errors + result.stderr
    return verdicts, errors


def run_unit_tests(prefix, counts):
    verdicts, errors = {}, ""
    for name, count in counts.items():
        result = attempt(*prefix, *SAMPLE, name, str(count), env=os.environ | {"SUBPROC_TEST": "1"}, errors="replace")
        verdicts |= re.findall(r"^verdict (.*) (\w+)$", result.stdout, re.MULTILINE)
        verdicts[name] = f"status {result.returncode}"
        errors += result.stderr
    return verdicts, errors


def run_llvmlite(prefix):
    return run_unit_tests(prefix, LLVMLITE)


def run_numba(prefix):
    return run_unit_tests(prefix, {f"numba.tests.{name}": count for name, count in NUMBA.items()})


@unittest.skipUnless(os.getenv("THOROUGH"), "slow")
class Suites(ScratchTest):
    def check(self, run_suite, fewest_passes, fewest_modules):
        (expected, _), (actual, errors) = run_suite([]), run_suite(EXEC)
        modules = sum(map(int, re.findall(r"^jitney: (\d+) modules compiled", errors, re.MULTILINE)))
        print(f"{dict(Counter(actual.values()))}, {modules} modules", file=sys.stderr)
        changed = {test for test in expected if actual.get(test) != expected[test]}
        self.assertEqual({test: actual.get(test) for test in changed - READ_CHANGED_IR}, {})
        self.assertEqual(errors.count("in assert_fastmath\n"), len(changed))
        self.assertGreaterEqual(Counter(actual.values())["pass"], fewest_passes)
        self.assertGreaterEqual(modules, fewest_modules)

    def test_piglit(self):
        self.check(run_piglit, fewest_passes=1500, fewest_modules=3000)

    def test_llvmlite(self):
        self.check(run_llvmlite, fewest_passes=300, fewest_modules=10)

    def test_numba(self):
        self.check(run_numba, fewest_passes=100, fewest_modules=500)


unittest.main()
