"""Each program in programs/ must do, however it is tiered, what it does when the system linker links it.

A program is NAME.c or NAME.cpp with any files NAME.*.c, and exits with 42. Each of its VARIANTS runs EAGER and in two
of the OTHER_WAYS, or in all of them if JITNEY_EXHAUSTIVE is set. A line `// without: OPTION...` leaves out the ways
with those options. A way with a cache runs twice.
"""

import itertools
import os
import re
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.harness import CLANG, EXECUTOR, JITNEY, ROOT, ScratchTest, attempt, run, runnable, without_advice

UNOPTIMIZED = ["-O2", "-Xclang", "-disable-llvm-passes"]
VARIANTS = [[*level, *debug] for debug in ([], ["-g"]) for level in (["-O0"], UNOPTIMIZED, ["-O2"])]

EAGER = ["--tier-threshold", "2", "--no-background"]
OTHER_WAYS = [
    [],
    ["--tier-threshold", "1", "--no-background"],
    ["--cache-dir", "cache", *EAGER],
    ["--lazy"],
    ["--tier-threshold", "7", "--no-background"],
    ["--tier-threshold", "2"],
    ["--lazy", *EAGER],
    ["--tier-threshold", "35", "--no-background"],
    ["--executor", EXECUTOR, *EAGER],
    ["--lazy", "--compiler", "llvm"],
]


def outcome(*command):
    result = attempt("timeout", "--signal=KILL", "60", *runnable(*command))
    return result.returncode, result.stdout, result.stderr


class Programs(ScratchTest):
    maxDiff = None

    def check(self, program):
        sources = [program, *program.parent.glob(f"{program.stem}.*.c")]
        run(CLANG, "-Wall", "-Wextra", "-Werror", *sources, "-lstdc++", "-lm", "-o", "oracle")
        expected = outcome("./oracle")
        self.assertEqual(expected[0], 42)

        without = " ".join(re.findall(r"^// without: (.*)", program.read_text(), re.MULTILINE)).split()
        first, *others = (way for way in [EAGER, *OTHER_WAYS] if not set(way) & set(without))
        turns = itertools.cycle(others)
        count = len(others) if "JITNEY_EXHAUSTIVE" in os.environ else min(2, len(others))
        ways_by_variant = [[first, *itertools.islice(turns, count)] for _ in VARIANTS]

        def run_variant(flags, ways):
            files = [f"{source.name}{''.join(flags)}.bc" for source in sources]
            for source, file in zip(sources, files, strict=True):
                run(CLANG, *flags, "-c", "-emit-llvm", source, "-o", file)
            again = [way for way in ways if "--cache-dir" in way]
            return [(flags, way, outcome(JITNEY, "run", *way, *files)) for way in [*ways, *again]]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for flags, way, actual in itertools.chain(*pool.map(run_variant, VARIANTS, ways_by_variant)):
                with self.subTest(flags=flags, way=way):
                    status, output, errors = actual
                    errors = without_advice(errors) if "-O0" in flags else errors
                    self.assertEqual((status, output, errors), expected)


for path in (ROOT / "c_tests/tier/programs").glob("*.c*"):
    if len(path.suffixes) == 1:
        setattr(Programs, f"test_{path.stem}", lambda self, path=path: self.check(path))


class Labels(ScratchTest):
    """What clang does not emit from C."""

    TABLE = "@table = internal constant [2 x i8*] [i8* blockaddress(@{0}, %again), i8* blockaddress(@{0}, %end)]"

    def check(self, text):
        Path("program.ll").write_text(text)
        for way in [EAGER, *OTHER_WAYS]:
            self.assertEqual(outcome(JITNEY, "run", *way, "program.ll"), (42, "", ""), way)

    def test_a_pointer_into_the_table_is_live_in_a_hot_loop(self):
        self.check(
            self.TABLE.format("main")
            + """
            define i32 @main(i32 %argc) {
            entry:
              %zero = sub i32 %argc, 1
              %base = getelementptr [2 x i8*], [2 x i8*]* @table, i32 0, i32 %zero
              br label %head
            head:
              %round = phi i32 [0, %entry], [%next, %again]
              %is_last = icmp eq i32 %round, 42
              %index = zext i1 %is_last to i64
              %place = getelementptr i8*, i8** %base, i64 %index
              %label = load i8*, i8** %place
              indirectbr i8* %label, [label %again, label %end]
            again:
              %next = add i32 %round, 1
              br label %head
            end:
              ret i32 %round
            }"""
        )

    def test_another_function_reads_the_table(self):
        self.check(
            self.TABLE.format("jump")
            + """
            define i32 @jump(i8* %label) noinline {
            entry:
              indirectbr i8* %label, [label %again, label %end]
            again:
              ret i32 0
            end:
              ret i32 42
            }
            define i32 @main(i32 %argc) {
              %place = getelementptr [2 x i8*], [2 x i8*]* @table, i32 0, i32 %argc
              %label = load i8*, i8** %place
              %result = call i32 @jump(i8* %label)
              ret i32 %result
            }"""
        )


class Options(ScratchTest):
    KNOWN = "static int known(int x) { return __builtin_constant_p(x); }"

    def outcome(self, source, *options):
        run(CLANG, *UNOPTIMIZED, "-c", "-emit-llvm", "-x", "c", "-", "-o", "program.bc", input=source)
        return outcome(JITNEY, "run", *options, "program.bc")

    def test_by_default_main_starts_unoptimized_and_its_loop_is_replaced(self):
        source = self.KNOWN + "int main(void) { volatile long slow = 0; while (!known(3)) slow++; return 41 + !!slow; }"
        for options in [[], ["--compiler", "tiered"], ["--lazy"], ["--executor", EXECUTOR]]:
            self.assertEqual(self.outcome(source, *options), (42, "", ""), options)

    def test_a_forked_child_is_optimized_too(self):
        source = """int fork(void), wait(int *);
            int main(void) { int status; if (fork()) return wait(&status) > 0 && !status ? 42 : 1;
                             for (volatile long slow = 0; !known(3);) slow++; }"""
        self.assertEqual(self.outcome(self.KNOWN + source), (42, "", ""))

    def test_optnone_gets_one_note_with_the_flags_to_use(self):
        source = """int usleep(int); int f(void) { return 1; } int g(void) { return 2; }
            int main(void) { for (int i = 0; i < 300000; i++) f(), g(), i % 1000 || usleep(1000); return 42; }"""
        run(CLANG, "-O0", "-c", "-emit-llvm", "-x", "c", "-", "-o", "program.bc", input=source)
        for options in [[], ["--no-background"], ["--executor", EXECUTOR]]:
            status, _, errors = outcome(JITNEY, "run", *options, "program.bc")
            self.assertEqual((status, len(errors.splitlines())), (42, 1), errors)
            self.assertRegex(errors, "optnone.*clang -O2 -Xclang -disable-llvm-passes")
        for options in [["-O0"], ["--compiler", "baseline"]]:
            self.assertEqual(outcome(JITNEY, "run", *options, "program.bc"), (42, "", ""))
        errors = outcome(JITNEY, "run", "--stats", "--no-background", "program.bc")[2]
        self.assertEqual(sorted(re.findall(r"hot but stuck +'(.*)': it is marked optnone", errors)), ["f", "g", "main"])

    def test_the_statistics_name_a_function_that_a_memory_limit_holds_back(self):
        source = """#include <sys/resource.h>
            int main(void) { setrlimit(RLIMIT_AS, &(struct rlimit){MOST, MOST});
                             for (volatile int i = 0; i < 50000000; i++) {} return 42; }"""
        self.assertEqual(self.outcome(source.replace("MOST", "1 << 20")), (42, "", ""))
        status, _, errors = self.outcome(source.replace("MOST", "300 << 20"), "--stats")
        self.assertEqual(status, 42)
        self.assertRegex(errors, "hot but stuck +'main': .*limit of memory")

    def test_the_threshold_is_the_number_of_slow_rounds(self):
        source = self.KNOWN + "int main(void) { int slow = 0; while (slow < 99 && !known(3)) slow++; return slow; }"
        self.assertIn(self.outcome(source, "--tier-threshold", "20", "--no-background")[0], (19, 20, 21))
        self.assertIn("threshold", self.outcome(source, "--tier-threshold", "0")[2])

    def test_the_optimizer_does_not_take_a_static_function_for_the_c_librarys(self):
        source = """int printf(const char *, ...); static int putchar(int c) { return c; }
            void end_line(void) { printf("\\n"); }
            int main(void) { for (int i = 0; i < 9; i++) end_line(); return putchar(42); }"""
        self.assertEqual(self.outcome(source, *EAGER), (42, "\n" * 9, ""))

    def test_a_lazy_program_fails_only_at_the_call_that_needs_a_missing_symbol(self):
        source = """long write(int, const void *, unsigned long); int missing(void);
            int needy(void) { return missing(); }
            int main(int argc, char **argv) { write(1, "ran", 3); return CALLS ? needy() : 42; }"""
        for where in [[], ["--executor", EXECUTOR]]:
            self.assertEqual(self.outcome(source.replace("CALLS", "argc > 1"), "--lazy", *where), (42, "ran", ""))
            status, output, errors = self.outcome(source.replace("CALLS", "argc"), "--lazy", *where)
            self.assertEqual((status, output), (125, "ran"))
            self.assertIn("'missing'", errors)


unittest.main()
