"""What version 1 of tiered code costs, and that nothing hot stays in it."""

import os
import resource
import sys
import unittest

from compile.baseline.programs import UNOPTIMIZED, ProgramTest
from support.harness import JITNEY, ROOT, attempt, run, without_advice

sys.path.append(str(ROOT / "benches"))
from large_ir import constructors, nested_loops, program  # noqa: E402

EAGER = ["--tier-threshold", "5", "--no-background"]
NEVER = ["--tier-threshold", "1000000000"]

# `FAST` is 1 only where passes have run with its callee in reach.
PROBE = "static int is_known(int x) { return __builtin_constant_p(x); }\n#define FAST is_known(1)\n"


class Test(ProgramTest):
    def output(self, *arguments, **options):
        result = attempt(JITNEY, "run", *arguments, **options)
        self.assertEqual((result.returncode, without_advice(result.stderr)), (42, ""), arguments)
        return result.stdout


class Costs(Test):
    def test_llvm_is_not_loaded_while_nothing_is_hot(self):
        source = """#include <stdio.h>
            #include <string.h>
            int main(void) {
              int has_llvm = 0;
              for (volatile int i = 0; i < 100; i++);
              FILE *maps = fopen("/proc/self/maps", "r");
              for (char line[999]; fgets(line, sizeof line, maps);) has_llvm |= !!strstr(line, "libLLVM");
              return printf("%d", has_llvm), 42;
            }"""
        program = self.ir("program.c", source)
        for lazy in [[], ["--lazy"]]:
            self.assertEqual(self.output(*lazy, *NEVER, program), "0")
        self.assertEqual(self.output("--compiler", "llvm", program), "1")

    def test_frames_are_no_larger_than_without_counters(self):
        source = """int printf(const char *, ...);
            static volatile int rounds;
            static char *walk(int depth, long a, long b, double c) {
              long sum = 0, table[3] = {a, b, depth};
              for (int i = 0; i < rounds; i++)
                for (int j = 0; j < rounds; j++) sum += table[j] * a + b * c;
              char *deepest = depth ? walk(depth - 1, a + 1, b ^ sum, c * 2) : (char *)__builtin_frame_address(0);
              while (rounds) sum += a * b + c;
              return deepest + sum;
            }
            int main(void) { return printf("%ld", (walk(0, 1, 2, 3) - walk(100, 1, 2, 3)) / 100), 42; }"""
        for flags in (UNOPTIMIZED, ["-O1"]):
            program = self.ir("program.c", source, *flags)
            plain, counted = (int(self.output(*way, program)) for way in (["--compiler", "baseline"], NEVER))
            self.assertTrue(16 < counted <= plain, (counted, plain))

    def test_a_site_that_is_due_takes_one_word_of_stack(self):
        source = """#include <stdio.h>
            #include <string.h>
            #include <ucontext.h>
            static unsigned char stack[1 << 16];
            static volatile long rounds;
            static void spin(void) { for (long i = 0; i < rounds; i++); }
            static long depth(long count) {
              static ucontext_t outside, inside;
              rounds = count, memset(stack, 0x5a, sizeof stack), getcontext(&inside);
              inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack}, inside.uc_link = &outside;
              makecontext(&inside, spin, 0), swapcontext(&outside, &inside);
              long untouched = 0;
              while (stack[untouched] == 0x5a) untouched++;
              return sizeof stack - untouched;
            }
            int main(void) { return depth(0), printf("%ld", depth(1000000)), 42; }"""
        # At -O0 no continuation comes, which would have a frame of its own.
        program = self.ir("program.c", source, "-O0")
        plain, counted = (int(self.output(*way, program)) for way in (["--compiler", "baseline"], []))
        self.assertLessEqual(counted, plain + 8)

    def check_linear(self, shape):
        # The check of the register allocator is not linear.
        environment = {name: value for name, value in os.environ.items() if name != "JITNEY_CHECK_ALLOCATION"}

        def cost(size):
            file = self.ir("program.ll", program(shape(size)))
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            run(JITNEY, "run", "--no-fallback", *NEVER, file, env=environment)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, after.ru_maxrss

        (few, _), (many, kib) = cost(10_000), cost(100_000)
        self.assertLess(many, 30 * few + 0.5)
        self.assertLess(kib, 1 << 20)

    def test_nested_loops_take_linear_time(self):
        self.check_linear(nested_loops)

    def test_constructors_take_linear_time(self):
        self.check_linear(constructors)


class NothingStaysSlow(Test):
    """Each `main` is entered once, and returns 42 only if its hot code has ended up optimized."""

    def check(self, source, name="program.c", *flags, ways=(EAGER, ["--lazy", *EAGER])):
        program = self.ir(name, PROBE + source, *UNOPTIMIZED, *flags)
        for way in ways:
            self.output(*way, program)

    def test_a_loop_after_setjmp(self):
        self.check("""#include <setjmp.h>
            static jmp_buf back;
            int main(int argc, char **argv) {
              volatile int fast = 0;
              int base = argc + 40;
              if (setjmp(back)) return base + fast;
              for (int i = 0;; i++) {
                fast = FAST;
                if (i == 50) longjmp(back, 1);
              }
            }""")

    def test_a_loop_over_variable_arguments(self):
        self.check("""#include <stdarg.h>
            static int sum(int count, ...) {
              va_list list;
              va_start(list, count);
              double total = 0;
              int fast = 0;
              while (count--) total += va_arg(list, int), total += va_arg(list, double), fast = FAST;
              return va_end(list), total + fast;
            }
            int main(void) { return sum(10, 1, .5, 2, .5, 3, .5, 4, .5, 5, .5, 6, .5, 7, .5, 8, .5, 0, .5, 0, .5); }""")

    def test_a_loop_that_asks_for_its_frame(self):
        self.check("""int main(void) {
              void *frame = __builtin_frame_address(0), *caller = __builtin_return_address(0);
              int same = 0, fast = 0;
              for (int i = 0; i < 41; i++)
                same += frame == __builtin_frame_address(0) && caller == __builtin_return_address(0), fast = FAST;
              return same + fast;
            }""")

    def test_a_loop_with_two_ways_in(self):
        self.check("""int main(int argc, char **argv) {
              int count = 0, fast = 0;
              if (argc == 1) goto second;
            first:
              fast = FAST;
            second:
              if (++count < 41) goto first;
              return count + fast;
            }""")

    def test_an_interpreter_with_a_table_of_labels(self):
        self.check("""int main(void) {
              static void *const steps[] = {&&add, &&probe, &&end};
              int count = 0, fast = 0;
              goto *steps[count];
            add:
              count++;
              goto *steps[1];
            probe:
              fast = FAST;
              goto *steps[count < 41 ? 0 : 2];
            end:
              return count + fast;
            }""")

    def test_a_loop_whose_function_returns_a_structure(self):
        self.check("""struct Large { long count, unused[3], fast; };
            __attribute__((noinline)) static struct Large make(int limit) {
              struct Large result = {0};
              while (result.count < limit) result.count++, result.fast = FAST;
              return result;
            }
            int main(void) { struct Large it = make(41); return it.count + it.fast; }""")

    def test_a_loop_in_a_catch_clause(self):
        source = """int main() {
              try { throw 41; } catch (char) { return 1; } catch (int limit) {
                int count = 0, fast = 0;
                while (count < limit) count++, fast = FAST;
                return count + fast;
              }
            }"""
        self.check(source, "program.cpp")

    def test_a_loop_that_is_always_inlined(self):
        source = """__attribute__((always_inline)) static inline int spin(int limit) {
              int count = 0, fast = 0;
              while (count < limit) count++, fast = FAST;
              return count + fast;
            }
            int main(void) { return spin(41); }"""
        self.check(source, ways=[EAGER])

    def test_a_static_function_that_is_marked_used(self):
        source = """__attribute__((used, noinline)) static int marked(void) { return FAST; }
            int main(void) { int fast = 0; for (int i = 0; i < 20; i++) fast = marked(); return 41 + fast; }"""
        self.check(source, ways=[EAGER])

    def test_threaded_code_is_optimized_from_the_start(self):
        source = """static void *volatile next;
            static int run(void) { next = &&end; goto *next; end: return 41 + FAST; }
            int main(void) { return FAST ? 1 : run(); }"""
        self.check(source, ways=[NEVER])

    def test_a_coroutine_is_optimized_from_the_start_with_its_callees(self):
        if os.environ["CLANG"] == "clang-14":
            return self.skipTest("its coroutines do not suit this C++ library")
        source = """#include <coroutine>
            struct Generator {
              struct promise_type {
                int value;
                Generator get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
                std::suspend_always initial_suspend() { return {}; }
                std::suspend_always final_suspend() noexcept { return {}; }
                std::suspend_always yield_value(int x) { value = __builtin_constant_p(x); return {}; }
                void return_void() {}
                void unhandled_exception() {}
              };
              std::coroutine_handle<promise_type> handle;
            };
            static Generator ones() { for (;;) co_yield 7; }
            int main() {
              Generator generator = ones();
              int sum = 0, fast = 0;
              for (int i = 0; i < 41; i++)
                generator.handle.resume(), sum += generator.handle.promise().value, fast = FAST;
              return generator.handle.destroy(), sum + fast;
            }"""
        self.check(source, "program.cpp", "-std=c++20", ways=[EAGER])


unittest.main()
