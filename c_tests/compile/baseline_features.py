"""The baseline compiler gives each function the CPU features that LLVM would."""

import re
import unittest
from pathlib import Path

from compile.baseline.common import LLVM
from support.harness import JITNEY, ScratchTest, attempt, run

BASELINE = ["--compiler", "baseline", "--no-fallback"]
MAIN = "define i32 @main() %s { ret i32 42 }\n"


def listed(text, *options):
    """The features in the note of the saved object."""
    Path("in.ll").write_text(text)
    run(JITNEY, "compile", "in.ll", "-O0", "-o", "out.o", *options)
    run("objcopy", "--dump-section", ".note.jitney=note", "out.o")
    return set(Path("note").read_bytes()[20:].decode().split("\0")) - {""}


class Features(ScratchTest):
    # Older versions differ in details, such as what AVX-512's half precision implies.
    @unittest.skipIf(LLVM < 22, "the table has what LLVM 22 knows")
    def test_each_cpu(self):
        names = re.search(
            r"valid target CPU values are: (.*)", attempt("clang-22", "-march=x", "-xc", "-E", "-").stderr
        )
        for cpu in ["native", "generic", *names[1].split(", ")]:
            with self.subTest(cpu):
                self.assertEqual(listed(MAIN % "", "--cpu", cpu, *BASELINE), listed(MAIN % "", "--cpu", cpu))

    def test_attributes_and_options_together(self):
        other = 'define void @other() "target-cpu"="haswell" "target-features"="+xop" { ret void }'
        for attributes in ["", '"target-cpu"="nehalem"', '"target-cpu"="x86-64" "target-features"="+avx2,+bmi"']:
            for options in [[], ["--cpu", "core2"], ["--features=-sse4.2,+lzcnt"], ["--cpu", "k8", "--features=+fma"]]:
                for text in [MAIN % attributes, MAIN % attributes + other]:
                    with self.subTest(text=text, options=options):
                        self.assertEqual(listed(text, *options, *BASELINE), listed(text, *options))

    def test_options_that_ask_for_too_much(self):
        lacked = "avx512f" if " xop " in Path("/proc/cpuinfo").read_text() else "xop"
        Path("in.ll").write_text(MAIN % "")
        for mode in [[], ["--lazy"]]:
            result = attempt(JITNEY, "run", "in.ll", *BASELINE, *mode, f"--features=+{lacked}")
            self.assertEqual(result.returncode, 125)
            self.assertRegex(result.stderr, f"CPU features that this machine lacks: .*{lacked}")
        self.assertIn("'z80'", attempt(JITNEY, "run", "in.ll", *BASELINE, "--cpu", "z80").stderr)

    def test_a_function_that_asks_for_more_is_the_programs_to_guard(self):
        Path("in.ll").write_text(MAIN % "" + 'define void @special() "target-features"="+xop,+avx512f" { ret void }')
        for options in [[], ["--cpu", "x86-64"]]:
            self.assertEqual(attempt(JITNEY, "run", "in.ll", *BASELINE, *options).returncode, 42)

    def test_a_choice_of_cpu_needs_no_llvm(self):
        Path("in.ll").write_text(MAIN % "")
        for options, is_loaded in [(["--cpu", "x86-64-v2", "--features=+bmi"], False), (["--features=+xsave"], True)]:
            result = attempt("env", "LD_DEBUG=files", JITNEY, "run", "in.ll", *BASELINE, *options)
            self.assertEqual((result.returncode, "libLLVM" in result.stderr), (42, is_loaded))


unittest.main()
