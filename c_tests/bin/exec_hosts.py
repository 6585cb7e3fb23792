"""Packaged hosts give the same output under `jitney exec` as without it.

Each runs with the default options, and with thresholds so low that its code changes while it runs. Those that need a
large package or a long build run under THOROUGH.
"""

import math
import os
import re
import tempfile
import unittest

from support.harness import BUILD, JITNEY, PYTHON, ROOT, ScratchTest, attempt, run

HOSTS = ROOT / "c_tests/bin/hosts"
DEBIANS_PYTHON = "/usr/bin/python3"
thorough = unittest.skipUnless(os.getenv("THOROUGH"), "slow")


def results(output):
    """Each line is a name and some numbers."""
    return {name: [float(value) for value in values] for name, *values in map(str.split, output.splitlines())}


class Hosts(ScratchTest):
    def check(self, *command, tolerance=0.0, **variables):
        """Returns the home folder of the last run, where a host may have left its cache."""
        expected = results(run(*command, env=os.environ | variables | {"HOME": tempfile.mkdtemp(dir=self.folder)}))
        self.assertTrue(expected)
        for options in [[], ["--tier-threshold=2"]]:
            home = tempfile.mkdtemp(dir=self.folder)
            actual = attempt(JITNEY, "exec", "--stats", *options, *command, env=os.environ | variables | {"HOME": home})
            self.assertEqual(actual.returncode, 0, actual.stderr)
            self.assertTrue(re.search(r"^jitney: [1-9]\d* modules compiled", actual.stderr, re.M), actual.stderr)
            self.compare(results(actual.stdout), expected, tolerance)
        return home

    def compare(self, actual, expected, tolerance):
        self.assertEqual(list(actual), list(expected))
        for name in expected:
            for index, (ours, theirs) in enumerate(zip(actual[name], expected[name], strict=True)):
                is_close = math.isclose(ours, theirs, rel_tol=tolerance, abs_tol=tolerance)
                self.assertTrue(is_close, f"{name}[{index}] is {ours}, and with LLVM {theirs}")

    def test_faust(self):
        # All its arithmetic has fast-math flags, so the last bits may differ.
        self.check(DEBIANS_PYTHON, HOSTS / "faust_synthesizer.py", tolerance=1e-6)

    def test_lli(self):
        for major in [14, 22]:
            flags = ["-std=c++17", "-O1", "-Wall", "-Wextra", "-Werror", "-c", "-emit-llvm"]
            run(f"clang++-{major}", *flags, HOSTS / "word_counts.cpp", "-o", "program.bc")
            self.check(f"lli-{major}", "--jit-kind=mcjit", "--relocation-model=pic", "program.bc")

    def test_drjit(self):
        command = [PYTHON, HOSTS / "drjit_kernels.py"]
        library = {"DRJIT_LIBLLVM_PATH": run("llvm-config-22", "--libfiles").strip()}
        home = self.check(*command, tolerance=1e-5, **library)
        # It copies its kernels out of the JIT and stores them, so they must run without Jitney.
        cached, fresh = (run(*command, env=os.environ | library | {"HOME": it}) for it in [home, str(self.folder)])
        self.compare(results(cached), results(fresh), 1e-5)

    @thorough
    def test_openvdb_ax(self):
        self.check(DEBIANS_PYTHON, HOSTS / "openvdb_sphere.py")

    @thorough
    def test_inkwell(self):
        environment = os.environ | {"LLVM_SYS_221_PREFIX": run("llvm-config-22", "--prefix").strip()}
        built = BUILD / "inkwell"
        run("cargo", "build", "--locked", "--target-dir", built, cwd=HOSTS / "inkwell", env=environment)
        self.check(built / "debug/tape")


unittest.main()
