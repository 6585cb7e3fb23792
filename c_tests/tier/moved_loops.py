"""A program keeps its results, its stack and its hardening when a loop moves or a function gets a new body."""

import resource
import signal
import unittest
from pathlib import Path

from compile.baseline.programs import UNOPTIMIZED, ProgramTest
from support.harness import CLANG, JITNEY, attempt, run

# `FAST` is 1 only where passes have run with its callee in reach.
PROBE = "static int is_known(int x) { return __builtin_constant_p(x); }\n#define FAST is_known(1)\n"


def limit_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))


class Test(ProgramTest):
    def expect(self, program, *arguments, status=42, says=""):
        for lazy in [[], ["--lazy"]]:
            command = [
                JITNEY,
                "run",
                "--no-background",
                "--tier-threshold=20000",
                "--stats",
                *lazy,
                program,
                *arguments,
            ]
            result = attempt(*command, preexec_fn=limit_stack)
            self.assertEqual(result.returncode, status, (lazy, result.stderr))
            self.assertIn(says, result.stderr)


class Results(Test):
    CATCHER = """static volatile int first = 2;
        __attribute__((noinline)) void fail(int kind) { if (kind == 0) throw 'a'; if (kind == 1) throw 1L; throw 1.0; }
        static int count() {
          int chars = 0, longs = 0, doubles = 0, fast = 0;
          for (int i = 0; i < 60000; i++) {
            fast = first + FAST;
            try { if (i % 100 == 0) fail(i < 10000 ? 0 : i < 30000 ? 1 : 2); }
            catch (char) { chars++; } catch (long) { longs++; } catch (double) { doubles++; }
          }
          return chars == 100 && longs == 200 && doubles == 300 ? 39 + fast : 1;
        }"""

    def test_a_catch_clause_within_another_gets_its_own_type(self):
        main = """int main() {
              try { fail(first); }
              catch (char) { return 2; } catch (long) { return 3; } catch (double) { return count(); }
            }"""
        inlined = self.CATCHER.replace("static int count", "__attribute__((always_inline)) static inline int count")
        program = self.ir("program.cpp", "#define FAST 1\n" + inlined + main, "-O2")
        self.expect(program, says="the number of an exception's type")

    def test_a_loop_that_only_catches_still_moves(self):
        self.expect(self.ir("program.cpp", PROBE + self.CATCHER + "int main() { return count(); }"))

    def test_a_null_weak_reference_stays_null(self):
        Path("plugin.c").write_text("int extra;")
        run(CLANG, "-shared", "-fPIC", "plugin.c", "-o", "plugin.so")
        source = """#include <dlfcn.h>
            extern int extra __attribute__((weak));
            __attribute__((noinline)) static int look(void) { return (&extra ? 100 : 40) + FAST; }
            int main(void) {
              int last = look(), fast = 0;
              if (!dlopen("./plugin.so", RTLD_NOW | RTLD_GLOBAL)) return 1;
              for (int i = 0; i < 50000; i++) last = look(), fast = FAST && !&extra;
              return last + fast;
            }"""
        self.expect(self.ir("program.c", PROBE + source))

    def test_a_vector_of_masks_outlives_what_is_known_of_it(self):
        source = """@input = global <4 x i32> <i32 20, i32 0, i32 20, i32 0>
            @sink = global <4 x i32> zeroinitializer
            declare <4 x i32> @llvm.smax.v4i32(<4 x i32>, <4 x i32>)
            define i32 @main() {
            entry:
              %x = load volatile <4 x i32>, <4 x i32>* @input
              %is_zero = icmp eq <4 x i32> %x, zeroinitializer
              %mask = sext <4 x i1> %is_zero to <4 x i32>
              br label %first
            first: ; The mask has a home here, which another vector then takes.
              %is_again = phi i1 [true, %entry], [false, %first]
              store volatile <4 x i32> %mask, <4 x i32>* @sink
              br i1 %is_again, label %first, label %between
            between:
              %y = load volatile <4 x i32>, <4 x i32>* @input
              %large = add <4 x i32> %y, <i32 1, i32 1, i32 1, i32 1>
              br label %loop
            loop:
              %i = phi i32 [0, %between], [%next, %loop]
              store volatile <4 x i32> %large, <4 x i32>* @sink
              %next = add i32 %i, 1
              %is_done = icmp eq i32 %next, 50000
              br i1 %is_done, label %end, label %loop
            end:
              %two = call <4 x i32> @llvm.smax.v4i32(<4 x i32> %mask, <4 x i32> <i32 2, i32 2, i32 2, i32 2>)
              %product = mul <4 x i32> %large, %two
              %result = extractelement <4 x i32> %product, i32 0
              ret i32 %result
            }"""
        self.expect(self.ir("program.ll", source))


class Stack(Test):
    TOUCH = """__attribute__((noinline)) static void touch(volatile char *bytes, long size) {
          while ((size -= 4096) >= 0) bytes[size] = 1;
        }
        static volatile long large = 5 << 20, small = 100;
        """

    def test_an_array_after_the_loop_is_in_only_one_frame(self):
        source = """int main(void) {
              int fast = 0;
              for (int i = 0; i < 50000; i++) fast = FAST;
              { char bytes[5 << 20]; touch(bytes, sizeof bytes); }
              return 41 + fast;
            }"""
        self.expect(self.ir("program.c", PROBE + self.TOUCH + source))

    def test_a_variable_length_array_gives_its_room_back(self):
        scope = "{ char bytes[large]; touch(bytes, large); for (volatile int i = 0; i < 50000; i++); }"
        callee = "__attribute__((noinline)) static void deep(void) { char bytes[large]; touch(bytes, large); }"
        for body in [f"for (volatile int round = 0; round < 3; round++) {scope}", f"{scope} deep();"]:
            for flags in [UNOPTIMIZED, ["-O2"]]:
                program = self.ir("program.c", f"{self.TOUCH} {callee} int main(void) {{ {body} return 42; }}", *flags)
                self.expect(program, says="variable-length array")

    def test_other_loops_with_variable_length_arrays_still_move(self):
        source = """int main(void) {
              char outer[small];
              int fast = 0;
              for (int i = 0; i < 50000; i++) { char inner[small]; touch(inner, 0), touch(outer, 0), fast = FAST; }
              return 41 + fast;
            }"""
        self.expect(self.ir("program.c", PROBE + self.TOUCH + source))

    def test_a_recursion_does_not_go_through_a_moved_loop(self):
        source = """static char *volatile deepest;
            static volatile int many = 50000, one = 1;
            __attribute__((noinline)) static void descend(int depth, int rounds) {
              for (int i = 0; i < rounds; i++)
                if (depth) descend(depth - 1, one); else deepest = __builtin_frame_address(0);
            }
            int main(void) {
              descend(0, many), descend(100, one);
              return (char *)__builtin_frame_address(0) - deepest < 100 * 200 ? 42 : 1;
            }"""
        self.expect(self.ir("program.c", source))

    def test_the_protector_sees_an_overflow_after_the_loop_has_moved(self):
        # The first array stays in the old frame, and the second gets room in the new one.
        for before, after in [("char bytes[32];", ""), ("", "char bytes[32];")]:
            source = f"""__attribute__((noinline)) static void fill(volatile char *bytes, int size) {{
                  while (size--) bytes[size] = 'x';
                }}
                int main(int argc, char **argv) {{
                  {before}
                  int fast = 0;
                  for (int i = 0; i < 50000; i++) fast = FAST;
                  {after}
                  fill(bytes, argc > 1 && fast ? 48 : 32);
                  return 41 + fast;
                }}"""
            program = self.ir("program.c", PROBE + source, *UNOPTIMIZED, "-fstack-protector-strong")
            self.expect(program)
            self.expect(program, "--", "overflow", status=-signal.SIGABRT, says="stack smashing")


unittest.main()
