"""Debian's Mesa, Halide and Numba give on libjitney-mcjit.so what they give on MCJIT, and leave nothing to LLVM.

Each is tried for a recent CPU, and under THOROUGH for older ones too.
"""

import math
import os
import re
import unittest
from pathlib import Path

from support.harness import BUILD, ScratchTest, attempt, run

HOSTS = Path(__file__).with_name("hosts")
DEBIANS_PYTHON = ["/usr/bin/python3", "-B"]
JITNEY = {"LD_PRELOAD": str(BUILD / "stage/lib/libjitney-mcjit.so"), "JITNEY_STATS": "1"}


def targets(variable, *names):
    return [{variable: name} if name else {} for name in (names if os.getenv("THOROUGH") else names[:1])]


class Hosts(ScratchTest):
    def results(self, command, environment):
        """Each line is a name and some numbers. Also gives how many modules Jitney compiled."""
        result = attempt(*command, env=os.environ | environment)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertNotIn("left to LLVM", result.stderr)
        compiled = re.search(r"jitney: (\d+) modules compiled", result.stderr)
        self.assertEqual(bool(compiled), "LD_PRELOAD" in environment, result.stderr)
        lines = map(str.split, result.stdout.splitlines())
        return {name: [float(value) for value in values] for name, *values in lines}, compiled and int(compiled[1])

    def check(self, command, environment, expected, relative=0):
        """Returns how many modules Jitney compiled."""
        actual, compiled = self.results(command, environment)
        self.assertTrue(expected)
        self.assertEqual(list(actual), list(expected))
        for name in expected:
            for index, (ours, theirs) in enumerate(zip(actual[name], expected[name], strict=True)):
                self.assertTrue(
                    math.isclose(ours, theirs, rel_tol=relative), f"{name}[{index}] is {ours}, not {theirs}"
                )
        return compiled

    def test_mesa(self):
        run("gcc", "-Wall", "-Wextra", "-Werror", HOSTS / "mesa.c", "-lOSMesa", "-o", "mesa")
        for number, target in enumerate(targets("GALLIUM_OVERRIDE_CPU_CAPS", None, "sse2", "sse4.1", "avx")):
            with self.subTest(target):
                expected, _ = self.results(["./mesa"], target | {"MESA_SHADER_CACHE_DISABLE": "true"})
                cached = target | {"MESA_SHADER_CACHE_DIR": str(self.folder / f"cache-{number}")}
                cold = self.check(["./mesa"], cached | JITNEY, expected)
                warm = self.check(["./mesa"], cached | JITNEY, expected)
                self.assertLessEqual(warm, cold - 4)
                self.check(["./mesa"], cached, expected)

    # These two let a compiler fuse or reorder floating-point operations, so the last bits may differ.

    def test_halide(self):
        command = [*DEBIANS_PYTHON, HOSTS / "halide_pipelines.py"]
        # Left to itself, Halide 14 takes some CPUs for others, and makes code that they cannot run.
        names = ["x86-64-linux-sse41-avx-avx2-f16c-fma", "x86-64-linux", "x86-64-linux-sse41"]
        for target in targets("HL_JIT_TARGET", *names):
            with self.subTest(target):
                expected, _ = self.results(command, target)
                self.assertGreaterEqual(self.check(command, target | JITNEY, expected, 1e-5), 6)

    def test_numba(self):
        command = [*DEBIANS_PYTHON, HOSTS / "numba_functions.py"]
        for number, target in enumerate(targets("NUMBA_CPU_NAME", None, "generic")):
            with self.subTest(target):
                expected, _ = self.results(command, target)
                cached = target | {"NUMBA_CACHE_DIR": str(self.folder / f"cache-{number}")}
                cold = self.check(command, cached | JITNEY, expected, 1e-5)
                warm = self.check(command, cached | JITNEY, expected, 1e-5)
                self.assertLessEqual(warm, cold - 6)
                self.check(command, cached, expected, 1e-5)


unittest.main()
