"""Packaged hosts of LLJIT do under `jitney exec` what they do without it. MLIR needs THOROUGH."""

import re
import unittest
from pathlib import Path

from ir.common import IS_THOROUGH
from lljit.common import compare, programs
from support.harness import JITNEY, ScratchTest, attempt, run

PROGRAMS = Path(__file__).with_name("programs")
EXEC = [JITNEY, "exec", "--stats", "--tier-threshold", "20", "--"]
REACHED = r"jitney: [1-9]\d* modules compiled"


class Hosts(ScratchTest):
    def test_lli(self):
        cases = []
        for index, source in enumerate(programs()):
            for major in [22, 14] if source.suffix == ".cpp" else [[22, 14][index % 2]]:
                for kind in ["orc", "orc-lazy"]:
                    lli = [f"lli-{major}", f"--jit-kind={kind}"]
                    cases.append((source, f"clang-{major}", lli, EXEC + lli))
        compare(self, cases, ", 0 by LLVM")

    def same_output(self, *command, **options):
        theirs, ours = attempt(*command, **options), attempt(*EXEC, *command, **options)
        errors, *statistics = re.split(r"^(?=jitney: )", ours.stderr, flags=re.MULTILINE)
        without_addresses = [re.sub(r"0x[0-9a-f]+", "", it.stdout) for it in (ours, theirs)]
        self.assertEqual(*without_addresses)
        self.assertEqual((ours.returncode, errors), (theirs.returncode, theirs.stderr))
        self.assertRegex("".join(statistics), REACHED)
        return ours.stdout

    def test_clang_repl(self):
        session = (PROGRAMS / "session.repl").read_text()
        for flags in [[], ["--Xcc=-O2"]][: 1 + IS_THOROUGH]:
            output = self.same_output("clang-repl-22", *flags, input=session)
            self.assertRegex(output, r"(?s)caught negative.*75025.*ended first")

    if IS_THOROUGH:

        def test_mlir_runner(self):
            passes = (
                "convert-linalg-to-loops lower-affine convert-vector-to-scf convert-scf-to-cf convert-vector-to-llvm"
            )
            passes = [f"--{name}" for name in [*passes.split(), "convert-to-llvm", "reconcile-unrealized-casts"]]
            lowered = run("mlir-opt-22", *passes, PROGRAMS / "kernels.mlir")
            libraries = [f"--shared-libs=/usr/lib/llvm-22/lib/libmlir_{it}runner_utils.so.22.1" for it in ("", "c_")]
            for level in ["-O0", "-O3"]:
                output = self.same_output(
                    "mlir-runner-22", level, "--entry-point-result=void", *libraries, input=lowered
                )
                self.assertIn("sizes = [32, 32]", output)


unittest.main()
