"""The baseline compiler takes every module of a Mesa, a Halide, a Numba and a PostgreSQL run.

The first three also run on its code, and must give what they give on LLVM's. Each is tried for a recent CPU,
and under THOROUGH for older ones too. With JITNEY_KEEP, the modules and their options stay in that folder.
"""

import math
import os
import shutil
import sys
import unittest
from pathlib import Path

from compile.baseline.common import HERE, OPTIONS, BaselineTest
from support.harness import JITNEY, ROOT, attempt, run

sys.path.append(str(ROOT / "benches"))
from postgresql_server import INLINED, OPTIMIZED, UNOPTIMIZED, running_server  # noqa: E402

HOSTS = HERE / "hosts"
DEBIANS_PYTHON = "/usr/bin/python3"
COMPILE = [str(JITNEY), "compile", *OPTIONS]
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
QUERIES = """
    SELECT region, count(*), sum(quantity * price), avg(weight), max(note)
        FROM orders JOIN customers ON customers.id = customer WHERE quantity > 2 GROUP BY region ORDER BY region;
    SELECT sum(CASE WHEN quantity IN (1, 3, 5) THEN sqrt(weight::float8) ELSE id % 7 END), count(DISTINCT customer)
        FROM orders WHERE note LIKE '%1%' OR coalesce(price, 0) BETWEEN 5 AND 50;
    SELECT id::int8 * quantity, date '2000-01-01' + id::int, rank() OVER (ORDER BY weight)
        FROM orders ORDER BY 1 LIMIT 3;"""


def results(output):
    """Each line is a name and some numbers."""
    return {name: [float(value) for value in values] for name, *values in map(str.split, output.splitlines())}


class Hosts(BaselineTest):
    def build_substitute(self, major):
        config = f"llvm-config-{major}"
        flags = ["-isystem", run(config, "--includedir").strip(), *run(config, "--ldflags", "--libs").split()]
        run("g++", "-shared", "-fPIC", *WARNINGS, HOSTS / "substitute.cpp", *flags, "-o", "substitute.so")

    def check(self, command, variable, targets, fewest_modules, tolerance=0):
        """Runs a host on each compiler's code, with an environment variable set to each target, or unset for None."""
        for target in targets if os.getenv("THOROUGH") else targets[:1]:
            with self.subTest(target):
                folder = self.folder / (target or "host")
                folder.mkdir()
                environment = os.environ | ({variable: target} if target else {})
                expected = results(run(*command, env=environment))
                environment |= {"LD_PRELOAD": str(self.folder / "substitute.so"), "COMPILE": " ".join(COMPILE)}
                actual = attempt(*command, env=environment, cwd=folder)
                modules = sorted(folder.glob("*.bc"))
                refused = [module for module in modules if not module.with_suffix(".o").exists()]
                self.assertEqual(len(refused), 0, "".join(it.with_suffix(".errors").read_text() for it in refused))
                self.assertEqual(actual.returncode, 0, actual.stderr)
                self.assertGreaterEqual(len(modules), fewest_modules)
                self.compare(results(actual.stdout), expected, tolerance)

    def compare(self, actual, expected, tolerance):
        """All three hosts let a compiler fuse or reorder floating-point operations, so the last bits may differ."""
        self.assertTrue(expected)
        self.assertEqual(list(actual), list(expected))
        for name in expected:
            for index, (ours, theirs) in enumerate(zip(actual[name], expected[name], strict=True)):
                is_close = math.isclose(ours, theirs, rel_tol=1e-5, abs_tol=tolerance)
                self.assertTrue(is_close, f"{name}[{index}] is {ours}, and with LLVM {theirs}")

    def test_mesa(self):
        self.build_substitute(15)
        run("gcc", *WARNINGS, HOSTS / "mesa.c", "-lOSMesa", "-o", "mesa")
        command = ["env", "MESA_SHADER_CACHE_DISABLE=true", self.folder / "mesa"]
        self.check(command, "GALLIUM_OVERRIDE_CPU_CAPS", [None, "sse2", "sse4.1", "avx"], fewest_modules=6, tolerance=1)

    def test_halide(self):
        self.build_substitute(14)
        # Left to itself, Halide 14 takes some CPUs for others, and makes code that they cannot run.
        targets = ["x86-64-linux-sse41-avx-avx2-f16c-fma", "x86-64-linux", "x86-64-linux-sse41"]
        self.check([DEBIANS_PYTHON, HOSTS / "halide_pipelines.py"], "HL_JIT_TARGET", targets, fewest_modules=6)

    def test_numba(self):
        self.build_substitute(14)
        self.check(
            [DEBIANS_PYTHON, HOSTS / "numba_functions.py"], "NUMBA_CPU_NAME", [None, "generic"], fewest_modules=6
        )

    def test_postgresql(self):
        with running_server(None) as server:
            server.create_tables()
            for settings in (UNOPTIMIZED, OPTIMIZED, INLINED):
                server.sql(QUERIES, settings | {"jit_dump_bitcode": "on"})
            # These are the modules as they go to the code generator, whether or not they were optimized.
            modules = [Path(shutil.copy(module, ".")) for module in server.folder.glob("data/*.optimized.bc")]
        self.assertGreaterEqual(len(modules), 9)
        for module in modules:
            run(*COMPILE, "--cpu=native", module, "-o", "module.o")


unittest.main()
