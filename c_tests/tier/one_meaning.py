"""Whatever is tied to one copy of a function stays right, and results do not change, however a program is tiered."""

import unittest
from pathlib import Path

from compile.baseline.common import LLVM, PTR
from compile.baseline.programs import UNOPTIMIZED, ProgramTest
from support.harness import IS_X86, JITNEY, attempt

EAGER = ["--tier-threshold", "3", "--no-background"]
TIERED_WAYS = [EAGER, ["--lazy", *EAGER]]
WAYS = [*TIERED_WAYS, ["--lazy", "--compiler", "baseline"], ["--lazy", "--compiler", "llvm"]]


class Test(ProgramTest):
    def check_ways(self, file, ways=WAYS):
        for way in ways:
            result = attempt(JITNEY, "run", *way, file)
            self.assertEqual((result.returncode, result.stdout, result.stderr), (42, "", ""), way)


class OneCopy(Test):
    def check_c(self, source, *flags):
        self.check(self.ir("program.c", source, *UNOPTIMIZED, *flags), oracle=["-O0"], ways=WAYS)

    def test_data_that_assembly_defines_is_not_copied(self):
        self.check_c(r"""
            __attribute__((noinline)) static long ticket(void) {
              long *count;
              __asm__ volatile(".pushsection .data; .balign 8; 7: .quad 0; .popsection;"
            #ifdef __x86_64__
                               "lea 7b(%%rip), %0"
            #else
                               "adrp %0, 7b; add %0, %0, :lo12:7b"
            #endif
                               : "=r"(count));
              return ++*count;
            }
            static long take(void) { return ticket(); }
            int main(void) { long sum = 0; for (int i = 0; i < 20; i++) sum += take(); return sum == 210 ? 42 : 1; }""")

    def test_assembly_adds_to_a_section_once(self):
        self.check_c(r"""
            extern const char __start_marks[], __stop_marks[];
            __attribute__((noinline)) void mark(void) {
              __asm__ volatile(".pushsection marks, \"a\"; .byte 6; .popsection");
            }
            static long count(void) { return __stop_marks - __start_marks; }
            int main(void) {
              int sum = 0;
              for (int i = 0; i < 7; i++) mark(), sum += count() * *__start_marks;
              return sum;
            }""")

    def test_a_symbol_that_assembly_defines_is_found_by_other_functions(self):
        self.check_c(r"""
            extern int defined_within;
            __attribute__((noinline)) void define(void) {
              __asm__ volatile(".pushsection .data; .globl defined_within; defined_within: .long 0; .popsection");
            }
            static void bump(void) { defined_within += 2; }
            int main(void) { for (int i = 0; i < 21; i++) bump(), define(); return defined_within; }""")

    def test_a_function_in_a_section_of_its_own_runs_there(self):
        self.check_c("""
            extern char __start_own[], __stop_own[];
            __attribute__((noinline)) char *caller(void) { return __builtin_return_address(0); }
            __attribute__((section("own"), noinline)) char *where(void) { char *volatile it = caller(); return it; }
            int main(void) {
              int sum = 0;
              for (int i = 0; i < 42; i++) sum += where() > __start_own && where() < __stop_own;
              return sum;
            }""")

    def test_data_before_and_at_the_entry(self):
        if LLVM < 15:
            return self.skipTest("its pointers are opaque")
        program = """
            define i32 @before() prefix i32 19 { ret i32 1 }
            ; A jump over two bytes.
            define i32 @at() prologue <{i8, i8, i16}> <{i8 235, i8 2, i16 21}> { ret i32 1 }
            @pointers = global [2 x ptr] [ptr @before, ptr @at]
            define i32 @sum() {
              %f = load volatile ptr, ptr @pointers
              %g = load volatile ptr, ptr getelementptr (ptr, ptr @pointers, i64 1)
              %prefix = getelementptr i8, ptr %f, i64 -4
              %prologue = getelementptr i8, ptr %g, i64 2
              %a = load i32, ptr %prefix
              %short = load i16, ptr %prologue
              %b = zext i16 %short to i32
              %c = call i32 %f()
              %d = call i32 %g()
              %ab = add i32 %a, %b
              %cd = add i32 %c, %d
              %sum = add i32 %ab, %cd
              ret i32 %sum
            }"""
        self.check_ways(self.ir("program.ll", program + repeat("call i32 @sum()")))

    def test_checked_indirect_calls(self):
        if LLVM < 16:
            return self.skipTest("clang has no KCFI")
        source = """static int two(void) { return 2; } int (*volatile chosen)(void) = two;
            int main(void) { int sum = 0; for (int i = 0; i < 21; i++) sum += chosen(); return sum; }"""
        self.check_c(source, "-fsanitize=kcfi")

    def test_a_label_that_only_another_function_names(self):
        program = f"""
            @kept = global {PTR} null
            define internal i32 @labelled() {{
            entry:
              br label %place
            place:
              ret i32 42
            }}
            define i32 @note() {{
              store volatile {PTR} blockaddress(@labelled, %place), {PTR}{"*" * (LLVM < 15)} @kept
              %result = call i32 @labelled()
              ret i32 %result
            }}"""
        self.check_ways(self.ir("program.ll", program + repeat("call i32 @note()")))

    def test_a_stack_map_lists_the_code_that_runs(self):
        if LLVM < 15:
            return self.skipTest("its pointers are opaque")
        # The map has a header of 16 bytes, one function of 24, and a record whose offset follows its id.
        program = """
            @__LLVM_StackMaps = external global i8
            declare void @llvm.experimental.stackmap(i64, i32, ...)
            declare ptr @llvm.returnaddress(i32)
            define ptr @caller() noinline {
              %address = call ptr @llvm.returnaddress(i32 0)
              ret ptr %address
            }
            define ptr @mapped() noinline {
              %address = call ptr @caller()
              call void (i64, i32, ...) @llvm.experimental.stackmap(i64 1, i32 0)
              ret ptr %address
            }
            define i32 @compare() {
              %pointer = call ptr @mapped()
              %actual = ptrtoint ptr %pointer to i64
              %start = load i64, ptr getelementptr (i8, ptr @__LLVM_StackMaps, i64 16)
              %distance = sub i64 %actual, %start
              %is_near = icmp ult i64 %distance, 64
              %result = select i1 %is_near, i32 42, i32 1
              ret i32 %result
            }"""
        self.check_ways(self.ir("program.ll", program + repeat("call i32 @compare()")))

    def test_globals_that_have_no_names(self):
        program = """
            @0 = weak global i32 22
            @1 = global i32 0
            define weak i32 @2() {
              %old = load i32, i32* @1
              %new = add i32 %old, 1
              store i32 %new, i32* @1
              %base = load i32, i32* @0
              %sum = add i32 %base, %new
              ret i32 %sum
            }"""
        self.check_ways(self.ir("program.ll", program + repeat("call i32 @2()")))


def repeat(call):
    """A `main` that returns the result of the twentieth call."""
    return f"""
        define i32 @main() {{
        entry:
          br label %again
        again:
          %round = phi i32 [1, %entry], [%next, %again]
          %result = {call}
          %next = add i32 %round, 1
          %is_last = icmp eq i32 %round, 20
          br i1 %is_last, label %end, label %again
        end:
          ret i32 %result
        }}"""


class Rounding(Test):
    """Each function is first called cold. It must give the same once optimized, or inlined with constant arguments."""

    def check_steady(self, functions, calls, *flags):
        source = f"""#include <math.h>
            #include <stdio.h>
            #include <string.h>
            static int is_optimized(int x) {{ return __builtin_constant_p(x); }}
            {functions}
            static int evaluate(double *results) {{
              double all[] = {{{", ".join(calls)}}};
              memcpy(results, all, sizeof all);
              return is_optimized(1);
            }}
            int main(void) {{
              static double first[{len(calls)}], now[{len(calls)}];
              int status = evaluate(first) ? 1 : 2;
              for (int round = 0; round < 20; round++) {{
                if (evaluate(now)) status = 42;
                for (int i = 0; i < {len(calls)}; i++)
                  if (memcmp(first + i, now + i, 8)) return printf("%d: %a, at first %a", i, now[i], first[i]);
              }}
              return status;
            }}"""
        self.check_ways(self.ir("program.c", source, *UNOPTIMIZED, *flags), TIERED_WAYS)

    def test_a_product_and_a_sum(self):
        functions = """typedef float Four __attribute__((vector_size(16))); volatile double tenth = 0.1;
            static double cross(double a, double b) { return a * b - b * a; }
            static double lanes(float a) { Four x = {a, a, a, a}, y = x * 7; return (x * y - y * x)[2]; }"""
        calls = ["cross(0.1, 0.7)", "cross(tenth, 0.7)", "lanes(0.1f)", "lanes(tenth)"]
        cpus = ["x86-64", "x86-64-v3"] if " fma " in Path("/proc/cpuinfo").read_text() else ["x86-64"]
        for cpu in cpus if IS_X86 else ["armv8-a"]:
            self.check_steady(functions, calls, f"-march={cpu}")

    def test_the_maths_library(self):
        # For some of these the library is not correctly rounded, as folding and rewriting are.
        sines = " + ".join(f"(double)sinf({n * 0.37:.2f}f) + coshf({n / 100}f)" for n in range(1, 200))
        search = f"static double sum_of_sines(void) {{ return {sines}; }}"
        search += """
            volatile double step = 0.7310585;
            static double sum_of_powers(void) {
              unsigned long hash = 0, bits;
              for (int i = 1; i < 20000; i++) {
                double x = i * step, y = pow(x, 2) + pow(x, -1) + pow(8, x / 1000) + pow(10, x / 1000);
                memcpy(&bits, &y, 8), hash = hash * 31 + bits;
              }
              return hash >> 12;
            }"""
        for flags in ([], ["-fno-math-errno"]):
            self.check_steady(search, ["sum_of_sines()", "sum_of_powers()"], *flags)


unittest.main()
