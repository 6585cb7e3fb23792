"""Recursion that fills most of a stack natively fits in that stack on the baseline compiler's code too."""

import unittest

from compile.baseline.common import HERE, BaselineTest
from support.harness import CLANG, run

STACK = 1 << 20
FILLED = 0.75


class Recursion(BaselineTest):
    def check(self, native_flags, ir_flags=()):
        command = [CLANG, "-Wall", "-Wextra", "-Werror", *native_flags, HERE / "recursion.c"]
        run(*command, "-pthread", "-o", "oracle")
        run(*command, *ir_flags, "-c", "-emit-llvm")
        for shape in ("arrays", "spills", "cases"):
            with self.subTest(shape):
                native, ours = int(run("./oracle", shape)), int(self.jitney("recursion.bc", "--", shape))
                arguments = [shape, str(int(FILLED * STACK / native)), str(STACK)]
                sizes = f"a frame has {ours} bytes, and natively {native}"
                self.assertEqual(
                    self.jitney("recursion.bc", "--", *arguments, where=sizes), run("./oracle", *arguments)
                )

    def test_optimized(self):
        self.check(["-O2"])

    def test_optimized_with_a_stack_protector(self):
        self.check(["-O2", "-fstack-protector-strong"])

    def test_not_yet_optimized(self):
        self.check(["-O2"], ["-Xclang", "-disable-llvm-passes"])

    def test_never_optimized(self):
        self.check(["-O0"])


unittest.main()
