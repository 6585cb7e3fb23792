"""Each form of instruction works when every register is wanted, and a function keeps its caller's registers."""

import re
import unittest
from pathlib import Path

from support.harness import CLANG, JITNEY, ScratchTest, attempt, run

# Each is a statement on x, y, p and j, all of which are used again after it.
FORMS = [
    *(f"r = x {operator} p[j]" for operator in "+-*&|^/%<"),
    *(f"r = p[j] {operator} x" for operator in "-<"),
    "r = x << (y & 63)",
    "r = x << (y & 63) | x >> (-y & 63)",
    "r = (unsigned __int128)x * y >> 64",
    "r = x / 7 + (long)y / -9",
    "r = x < y ? x : p[j]",
    "r = (double)x < ((double *)p)[j] ? 1 : (double)y",
    "p[j] = x, r = 1",
    "r = __atomic_exchange_n(p + j, x, 5)",
    "r = __sync_val_compare_and_swap(p + j, x, y)",
    "r = __sync_fetch_and_or(p + j, x)",
    "r = __sync_bool_compare_and_swap((__int128 *)p, x, y)",
    "r = local += x",
    "switch (x % 8) { case 0: r = y; break; case 1: r = *p; break; case 2: r = *p = x; break; case 3: r = x / y; break;"
    " case 4: r = x * y; break; case 5: r = p[j]; break; default: r = j; }",
    'unsigned a, b, c, d; __asm__ volatile("cpuid" : "=a"(a), "=b"(b), "=c"(c), "=d"(d) : "a"(0), "c"(0)); r = b',
    '__asm__ volatile("" : "=r"(r) : "0"(x) : "rbx", "r12", "r13", "r14", "r15")',
    "char *volatile room = __builtin_alloca(j + 1); *room = x; r = *room",
]


def under_pressure(name, statement, count):
    """A loop in which `count` values are live across the statement."""
    sums = [f"s{n}" for n in range(count)]
    return f"""
    __attribute__((noinline)) word {name}(int rounds) {{
      word {", ".join(f"{it} = next()" for it in sums)}, r;
      for (int round = 0; round < rounds; round++) {{
        word x = X, y = Y, *p = P, j = J;
        {statement};
        R = r, X = x + r, Y = y, P = p, J = j;
        {" ".join(f"{it} = {it} * {it} + 1;" for it in sums)}
      }}
      return R ^ {" ^ ".join(sums)};
    }}"""


PRELUDE = """
#include <stdio.h>
typedef unsigned long word;
_Alignas(16) word data[4] = {3, 5, 7, 9}, *volatile P = data;
volatile word X = 1000003, Y = 77, J = 2, R, state = 1;
_Thread_local word local;
__attribute__((noinline)) word next(void) { return state = state * 6364136223846793005 + 1; }
"""

LOAD_BEFORE_SETJMP = r"""
#include <setjmp.h>
jmp_buf buffer;
volatile int seen;
void note(int value, int jumped) { seen = value + 10 * jumped; }
int main(void) {
  int x = 1;
  note(x, _setjmp(buffer));
  x = 2;
  if (seen < 10) _longjmp(buffer, 1);
  return seen;
}
"""

# In each line a variable is assigned while something that was computed from its old value is yet to be used.
OLD_VALUES = r"""
#include <stdio.h>
long same(long x) { return x; }
int main(void) {
  unsigned x = -1, y = 2, z;
  long a = 1, b = 2, c, cells[4] = {0}, *p = cells;
  if (__builtin_add_overflow(x, y, &x)) puts("it carries");
  if (__builtin_sub_overflow(x, y, &x)) puts("it borrows");
  z = __builtin_rotateleft32(y, 0) + (y = 9, 0), printf("%u\n", z);
  c = __builtin_expect(a, 0) + (a = 5, 0), printf("%ld\n", c);
  c = same(a) + (a = 6, 0), printf("%ld\n", c);
  __asm__("" : "=r"(a), "=r"(b) : "1"(a), "0"(b));
  *p++ = a, p[b++ & 1] = 3, c = b-- > 6 ? b : -b;
  printf("%ld %ld %ld %ld %ld %ld\n", a, b, c, cells[0], cells[1], cells[2]);
}
"""

VECTOR_CORNERS = """
@pair = global <2 x double> <double 1.0, double 2.0>
@seen = global [4 x i64] zeroinitializer
declare i32 @getpid()
declare <8 x i8> @llvm.abs.v8i8(<8 x i8>, i1)
declare i8 @llvm.vector.reduce.add.v8i8(<8 x i8>)
define i32 @main() {
  %pair = load volatile <2 x double>, ptr @pair
  %first = extractelement <2 x double> %pair, i32 0
  %one = insertelement <4 x double> poison, double %first, i32 0
  %two = insertelement <4 x double> %one, double %first, i32 2
  %frozen = freeze <4 x double> %two
  store volatile <4 x double> %frozen, ptr @seen, align 8
  call i32 @getpid()
  %words = bitcast <4 x double> %frozen to <4 x i64>
  %after = extractelement <4 x i64> %words, i32 1
  %before = load volatile i64, ptr getelementptr (i64, ptr @seen, i64 1)
  %stays = icmp eq i64 %before, %after

  %differences = sub <8 x i8> <i8 100, i8 100, i8 100, i8 100, i8 100, i8 100, i8 100, i8 110>, zeroinitializer
  %distances = call <8 x i8> @llvm.abs.v8i8(<8 x i8> %differences, i1 false)
  %terms = add <8 x i8> %distances, zeroinitializer
  %sum = call i8 @llvm.vector.reduce.add.v8i8(<8 x i8> %terms)
  %wrapped = zext i8 %sum to i32
  %status = select i1 %stays, i32 %wrapped, i32 1
  ret i32 %status
}
"""


class RegistersTest(ScratchTest):
    def compile_ir(self, source, *flags):
        Path("program.c").write_text(source)
        run(CLANG, "-w", "-fPIC", *flags, "-emit-llvm", "-c", "program.c")

    def on_baseline(self):
        return attempt(JITNEY, "run", "--compiler=baseline", "--no-fallback", "program.bc")

    def test_each_form_with_few_and_with_no_registers_free(self):
        functions, calls = [], []
        for number, form in enumerate(FORMS):
            for count in (1, 8, 14):
                functions.append(under_pressure(f"f{number}_{count}", form, count))
                calls.append(under_pressure(f"g{number}_{count}", f"r = f{number}_{count}(3)", 5))
        prints = "".join(f'printf("{name} %lx\\n", {name}(2));' for name in re.findall(r"word (g\w+)", "".join(calls)))
        for cpu in ("x86-64-v2", "x86-64-v3"):
            with self.subTest(cpu):
                source = f"{PRELUDE}{''.join(functions + calls)} int main(void) {{ {prints} }}"
                self.compile_ir(source, "-O1", f"-march={cpu}")
                run(CLANG, "program.bc", "-o", "native")
                result = self.on_baseline()
                self.assertEqual((result.stderr, result.stdout), ("", run("./native")))

    def test_a_value_that_was_loaded_before_setjmp_stays_as_it_was(self):
        self.compile_ir(LOAD_BEFORE_SETJMP, "-O0")
        self.assertEqual(self.on_baseline().returncode, 11)

    def test_an_assignment_leaves_older_values_alone(self):
        self.compile_ir(OLD_VALUES, "-O0")
        run(CLANG, "program.bc", "-o", "native")
        self.assertEqual(self.on_baseline().stdout, run("./native"))

    def test_frozen_elements_stay_and_sums_of_bytes_wrap(self):
        Path("corners.ll").write_text(VECTOR_CORNERS)
        for cpu in ("x86-64", "x86-64-v3"):
            result = attempt(JITNEY, "run", "--compiler=baseline", "--no-fallback", "--cpu", cpu, "corners.ll")
            self.assertEqual(result.returncode, 42, result.stderr)

    def test_a_volatile_copy_touches_each_byte_once(self):
        self.compile_ir("struct s { char bytes[27]; }; void f(volatile struct s *a, struct s *b) { *a = *b; }", "-O1")
        run(JITNEY, "compile", "--compiler=baseline", "--no-fallback", "program.bc", "-o", "program.o")
        listing = run("objdump", "-d", "-Mintel", "program.o")
        sizes = {"BYTE": 1, "WORD": 2, "DWORD": 4, "QWORD": 8, "XMMWORD": 16}
        self.assertEqual(sum(sizes[size] for size in re.findall(r"(\w+) PTR \[rdi[^]]*\],", listing)), 27)

    def test_an_inline_copy_calls_nothing(self):
        source = """char a[999], b[999];
        void f(int c) { __builtin_memset_inline(a, c, 998); __builtin_memcpy_inline(b, a, 999); }
        int main(void) { f(21); return b[0] + b[997] + b[998]; }"""
        if CLANG == "clang-14":
            source = source.replace("__builtin_memset_inline(a, c, 998)", "a[0] = a[997] = c")
        self.compile_ir(source, "-O0")
        self.assertEqual(self.on_baseline().returncode, 42)
        run(JITNEY, "compile", "--compiler=baseline", "--no-fallback", "program.bc", "-o", "program.o")
        self.assertEqual(run("nm", "--undefined-only", "program.o"), "")


unittest.main()
