"""A Jitney on x86-64 drives an AArch64 executor. NATIVE_JITNEY is that program."""

import os
import unittest
from pathlib import Path

from support.harness import CLANG, EXECUTOR, JITNEY, ROOT, ScratchTest, attempt, run

NATIVE = os.environ["NATIVE_JITNEY"]
PROGRAMS = ROOT / "c_tests/link/programs"
FOR_X86 = [CLANG, "--target=x86_64-linux-gnu"]


class OtherCpu(ScratchTest):
    def check(self, name, compiler, suffix):
        sources = sorted(PROGRAMS.glob(f"{name}.*c*"))
        inputs = [source.name + suffix for source in sources]
        for source, output in zip(sources, inputs, strict=True):
            run(*compiler, "-c", source, "-o", output)
        run(compiler[0], *inputs, "-lstdc++", "-lm", "-o", "oracle")
        expected, actual = attempt("./oracle"), attempt(NATIVE, "run", "--executor", EXECUTOR, *inputs)
        self.assertEqual((actual.returncode, actual.stdout, actual.stderr), (42, expected.stdout, expected.stderr))

    def test_objects(self):
        for name in ["exceptions", "indirect_functions", "thread_locals"]:
            self.check(name, ["gcc", "-O2"], ".o")

    def test_ir(self):
        for name in ["exceptions", "thread_locals"]:
            self.check(name, [CLANG, "-O2", "-fPIC", "-emit-llvm"], ".bc")

    def test_either_cpu_makes_the_same_objects_for_either(self):
        for triple, cpu in [("x86_64-linux-gnu", "x86-64"), ("aarch64-linux-gnu", "generic")]:
            source = PROGRAMS / "thread_locals.c"
            run(CLANG, f"--target={triple}", "-O2", "-fPIC", "-c", "-emit-llvm", source, "-o", "in.bc")
            for jitney, output in [(NATIVE, "native.o"), (JITNEY, "emulated.o")]:
                run(jitney, "compile", "--compiler=baseline", "--target", triple, "--cpu", cpu, "in.bc", "-o", output)
            self.assertEqual(Path("emulated.o").read_bytes(), Path("native.o").read_bytes())

    def test_an_object_that_was_compiled_on_aarch64_runs_on_x86_64(self):
        sources = sorted(PROGRAMS.glob("exceptions.*cpp"))
        for source in sources:
            run(*FOR_X86, "-O2", "-fPIC", "-c", "-emit-llvm", source, "-o", "in.bc")
            run(JITNEY, "compile", "--target", "x86_64-linux-gnu", "in.bc", "-o", f"{source.name}.o")
        self.assertEqual(attempt(NATIVE, "run", *(f"{it.name}.o" for it in sources)).returncode, 42)

    def test_what_only_this_cpus_code_can_be_is_refused(self):
        run(CLANG, "-c", "-emit-llvm", "-xc", "-", "-o", "main.bc", input="int main(void) {}")
        for options in [["--lazy"], ["--compiler", "llvm"]]:
            result = attempt(NATIVE, "run", "--executor", EXECUTOR, *options, "main.bc")
            self.assertEqual(result.returncode, 125)
            self.assertIn("aarch64", result.stderr)

    def test_an_input_for_the_wrong_cpu_gets_an_error_that_names_both(self):
        Path("main.c").write_text("int main(void) {}")
        for compiler, runners in [(FOR_X86, [[JITNEY], [NATIVE, "--executor", EXECUTOR]]), ([CLANG], [[NATIVE]])]:
            for flags in [[], ["-emit-llvm"]]:
                run(*compiler, *flags, "-c", "main.c", "-o", "input")
                for program, *options in runners:
                    result = attempt(program, "run", *options, "input")
                    self.assertEqual(result.returncode, 125)
                    self.assertRegex(result.stderr, "(?i)x86_64.* on aarch64|aarch64.* on x86_64")


unittest.main()
