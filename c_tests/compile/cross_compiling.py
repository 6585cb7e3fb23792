"""What only the baseline compiler's code for AArch64 has, and `jitney compile --target`.

CTest sets JITNEY_TARGET for this. The other suites cover the rest, when they run with it too.
"""

import re
import signal
import unittest
from pathlib import Path

from compile.baseline.common import OPTIONS, BaselineTest, target_lines
from support.cross import CPUS
from support.harness import CLANG, JITNEY, attempt, run

THREADS = r"""
#include <pthread.h>
#include <stdio.h>
#define ORDER __ATOMIC_SEQ_CST
__thread long own = 5;
static __thread char small[3];
unsigned char bytes; unsigned short halves; unsigned words, lock, plain; long longs; __int128 pairs; double sum;

static void *work(void *start) {
  for (int n = 0; n < 20000; n++) {
    own += (long)start, small[n % 3]++;
    __atomic_fetch_add(&bytes, 3, __ATOMIC_RELAXED), __atomic_fetch_sub(&halves, 7, __ATOMIC_RELEASE);
    __atomic_fetch_xor(&words, n * (long)start, __ATOMIC_ACQUIRE), __atomic_fetch_add(&longs, 1L << 33, ORDER);
    __atomic_fetch_add(&pairs, -1UL, ORDER), __atomic_fetch_add(&sum, 0.5, ORDER);
    while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE)) __asm__ volatile("yield");
    plain++;
    __atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
  }
  return (void *)own + small[1];
}

int main(void) {
  pthread_t threads[4];
  void *result;
  for (long n = 0; n < 4; n++) pthread_create(&threads[n], 0, work, (void *)n);
  for (long n = 0; n < 4; n++) pthread_join(threads[n], &result), printf("%p ", result);
  __int128 pair = __atomic_load_n(&pairs, ORDER);
  printf("%u %u %u %u %ld %ld %ld %g\n", bytes, halves, words, plain, longs, (long)(pair >> 64), (long)pair, sum);
}
"""


def long_function(stores):
    """Each kind of branch, a jump table and a vector constant, at the start of a loop of so many stores."""
    filler = "  store volatile i64 81985529216486895, ptr %far\n" * stores
    return f"""@cell = internal global [2 x i64] zeroinitializer
define i64 @steps(i64 %count, ptr %far) {{
entry:
  br label %head
head:
  %n = phi i64 [%count, %entry], [%next, %end]
  %total = phi i64 [0, %entry], [%sum, %end]
  %cells = load volatile <2 x i64>, ptr @cell
  %more = add <2 x i64> %cells, <i64 3, i64 5>
  store volatile <2 x i64> %more, ptr @cell
  %bit = and i64 %n, 8
  %is_set = icmp ne i64 %bit, 0
  br i1 %is_set, label %end, label %compared
compared:
  %is_large = icmp ugt i64 %n, 21
  br i1 %is_large, label %end, label %table
table:
  switch i64 %n, label %long [i64 1, label %end i64 2, label %long i64 3, label %end i64 4, label %long
                              i64 5, label %end i64 6, label %end i64 7, label %long]
long:
{filler}  br label %end
end:
  %step = phi i64 [1, %head], [100, %compared], [10000, %table], [10000, %table], [10000, %table], [10000, %table],
                  [1000000, %long]
  %sum = add i64 %total, %step
  %next = add i64 %n, -1
  %is_done = icmp eq i64 %next, 0
  br i1 %is_done, label %exit, label %head
exit:
  %added = extractelement <2 x i64> %more, i32 1
  %result = add i64 %sum, %added
  ret i64 %result
}}
"""


class AArch64(BaselineTest):
    def bitcode(self, source, *flags):
        Path("program.c").write_text(source)
        run(CLANG, "-w", "-fPIC", *flags, "-emit-llvm", "-c", "program.c")
        return "program.bc"

    def listing(self, module, *options):
        run(JITNEY, "compile", *OPTIONS, *options, module, "-o", "ours.o")
        return run("llvm-objdump-22", "-d", "ours.o")

    def test_atomics_and_thread_locals(self):
        module = self.bitcode(THREADS, "-O1")
        self.link_oracle(module)
        expected = run("./oracle")
        for cpu, has_lse in zip(CPUS, [False, True], strict=True):
            self.assertEqual(self.jitney("--cpu", cpu, module), expected)
            listing = self.listing(module, "--cpu", cpu)
            self.assertEqual(["ldaddal" in listing, "ldaxr" in listing], [has_lse, not has_lse])
            self.assertEqual("6c 73 65 00" in run("llvm-readelf-22", "--notes", "ours.o"), has_lse)

    def test_long_branches(self):
        main = 'long steps(long, long *), far; int main(void) { __builtin_printf("%ld", steps(24, &far)); }'
        main = self.compile("main.c", main)
        for stores, size in [(1, 0), (2000, 1 << 15), (60000, 1 << 20)]:
            Path("long.ll").write_text(target_lines() + long_function(stores))
            self.assertEqual(self.jitney("long.ll", main), str(9 * 1 + 2 * 100 + 4 * 10000 + 9 * 1000000 + 24 * 5))
            run(JITNEY, "compile", *OPTIONS, "long.ll", "-o", "long.o")
            self.assertGreater(Path("long.o").stat().st_size, size)

    def test_an_overflow_is_caught(self):
        source = """void *memset(void *, int, unsigned long);
            int main(int count) { char a[16]; void *(*volatile fill)(void *, int, unsigned long) = memset;
              fill(a, 1, 16 * count); }"""
        module = self.bitcode(source, "-O1", "-fstack-protector-strong")
        self.jitney(module)
        result = attempt(JITNEY, "run", *OPTIONS, module, "--", "more")
        self.assertEqual(result.returncode, -signal.SIGABRT)
        self.assertIn("stack smashing detected", result.stderr)

    def test_branch_protection(self):
        source = """__attribute__((noinline)) void *caller(void) { return __builtin_return_address(0); }
            int pick(int n) { switch (n) { case 1: puts("a"); case 2: puts("b"); case 3: puts("c"); case 4: puts("d");
              case 5: puts("e"); } return n; }
            int main(void) { unsigned long gap = (char *)caller() - (char *)main; return pick(gap < 256 ? 0 : 9); }"""
        flags = ["-O0", "-Wno-implicit-function-declaration"]
        self.assertNotRegex(self.listing(self.bitcode(source, *flags)), "bti|paciasp")
        listing = self.listing(self.bitcode(source, *flags, "-mbranch-protection=standard"))
        self.assertEqual(len(re.findall(r">:\n.*paciasp", listing)), 3)
        self.assertGreaterEqual(len(re.findall(r"bti\tj", listing)), 5)
        self.jitney("program.bc")

    def test_va_arg(self):
        kinds = ["i32", "double", "i64", "fp128"] * 6
        numbers = [f"sitofp i32 {n} to {it}" if it[0] != "i" else f"add {it} {n}, 0" for n, it in enumerate(kinds)]
        text = "define i32 @wrong(i32 %first, ...) {\n%list = alloca [4 x i64]\ncall void @llvm.va_start(ptr %list)\n"
        for n, it in enumerate(kinds):
            text += f"%got{n} = va_arg ptr %list, {it}\n%want{n} = {numbers[n]}\n"
            text += f"%bad{n} = {'icmp ne' if it[0] == 'i' else 'fcmp une'} {it} %got{n}, %want{n}\n"
            text += f"%any{n} = or i1 %bad{n}, {f'%any{n - 1}' if n else 'false'}\n"
        text += f"%r = zext i1 %any{len(kinds) - 1} to i32\nret i32 %r\n}}\ndeclare void @llvm.va_start(ptr)\n"
        Path("list.ll").write_text(target_lines() + text)
        arguments = ", ".join(f"{n}{['', '.0', 'L', '.0L'][n % 4]}" for n in range(len(kinds)))
        self.jitney(
            "list.ll", self.compile("main.c", f"int wrong(int, ...); int main() {{ return wrong(0, {arguments}); }}")
        )

    def test_lines(self):
        module = self.bitcode("int f(int);\nint g(int n) {\n  n = f(n);\n  return f(n + 1) * 3;\n}\n", "-g")
        calls = re.findall(r"^ +(\w+):.*\tbl\t", self.listing(module), re.MULTILINE)
        places = run("llvm-addr2line-22", "-s", "-e", "ours.o", *calls).split()
        self.assertEqual(places, ["program.c:3", "program.c:4"])

    def test_what_is_not_taken_is_named(self):
        for text, options, cause in [
            ('define void @f() { call void asm "mrs x0, fpcr", "~{x0}"()\nret void }', [], "inline assembly"),
            ("define x86_fp80 @f(x86_fp80 %a) { ret x86_fp80 %a }", [], "the type x86_fp80"),
            ("define void @f(<2 x i128> %a) { ret void }", [], "passing a vector of such elements"),
            ("define void @f(<vscale x 4 x i32> %a) { ret void }", [], "scalable"),
            ('define void @f() "target-features"="-neon" { ret void }', [], "target-features"),
            ('target triple = "x86_64-pc-linux-gnu"', [], "x86_64-pc-linux-gnu' cannot run on aarch64"),
            ("", ["--cpu", "znver4"], "does not know that CPU"),
            ("", ["--compiler=llvm"], "need LLVM"),
        ]:
            result = attempt(JITNEY, "compile", *options, "-", "-o", "out.o", input=text + "\n@x = global i8 0\n")
            self.assertEqual(result.returncode, 125, text)
            self.assertIn(cause, result.stderr)


unittest.main()
