"""The baseline compiler takes hardened C and the inline assembly of common headers, as LLVM does."""

import itertools
import re
import signal
import unittest
from pathlib import Path

from compile.baseline.common import HERE, OPTIONS, BaselineTest
from support.harness import CLANG, JITNEY, attempt, run

UNOPTIMIZED = ["-O1", "-Xclang", "-disable-llvm-passes"]
LEVELS = [["-O0"], UNOPTIMIZED, ["-O2"]]
# Bodies of `int f(int n)`.
FRAMES = [
    "return n;",
    "volatile int x = n; return x;",
    "int x; use(&x); return x;",
    "struct { int a, b; } s; use(&s.b); return s.b;",
    "volatile struct { int a, b; } s; s.b = n; return s.b;",
    "volatile int x; escaped = (void *)&x; return n;",
    "volatile int x; return (long)&x >> n;",
    "char a[7]; use(a); return n;",
    "char a[8]; use(a); return n;",
    "volatile char a[40]; a[n] = 1; return a[0];",
    "int a[40]; use(a); return n;",
    "struct { int i; struct { char a[20]; } t; } s; use(&s); return n;",
    "char a[n]; use(a); return n;",
    "use(__builtin_alloca(n)); return n;",
]
ENDBR64 = "f30f1efa"


class Hardening(BaselineTest):
    def bitcode(self, source, *flags):
        Path("program.c").write_text(source)
        run(CLANG, "-w", "-fPIC", *flags, "-emit-llvm", "-c", "program.c", "-o", "program.bc")
        return "program.bc"

    def agree(self, source, *flags):
        self.link_oracle(self.bitcode(source, *flags))
        expected = run("./oracle")
        self.assertEqual(self.jitney("program.bc"), expected, flags)
        return expected

    def assert_aborts(self, words, *arguments):
        result = attempt(JITNEY, "run", *OPTIONS, *arguments)
        self.assertEqual(result.returncode, -signal.SIGABRT, result.stderr)
        self.assertIn(words, result.stderr)

    def test_the_same_functions_are_protected(self):
        source = "void use(void *), *escaped;" + "".join(f"int f{n}(int n) {{ {it} }}" for n, it in enumerate(FRAMES))

        def protected(path):
            functions = re.split(r"<f(\d+)>:", run("llvm-objdump-22", "-dr", path))[1:]
            self.assertEqual(len(functions), 2 * len(FRAMES))
            return {
                FRAMES[int(n)] for n, code in zip(functions[::2], functions[1::2], strict=True) if "_chk_fail" in code
            }

        for kind, level in itertools.product(["", "-strong", "-all"], ["-O0", "-O2"]):
            run(JITNEY, "compile", *OPTIONS, self.bitcode(source, level, f"-fstack-protector{kind}"), "-o", "ours.o")
            run(CLANG, "-c", "program.bc", "-o", "theirs.o")
            self.assertEqual(protected("ours.o"), protected("theirs.o"), (kind, level))
            self.assertGreater(len(protected("ours.o")), 3)

    def test_an_overflow_is_caught_before_a_return_or_a_jump(self):
        fill = self.compile(
            "fill.c", "void fill(char *to, int n) { while (n--) *to++ = 1; } int next(int n) { return n - 1; }"
        )
        for array, ending, level in itertools.product(["a[16]", "a[15 + n]"], ["0", "next(1)"], LEVELS):
            source = f"""void fill(char *, int); int next(int);
                __attribute__((noinline)) int f(int n, int size)
                {{ {{ char {array}; fill(a, size); }} return {ending}; }}
                int main(int n, char **_) {{ char room[999]; fill(room, 1); return f(1, n > 1 ? 300 : 16); }}"""
            self.jitney(self.bitcode(source, *level, "-fstack-protector-strong"), fill)
            self.assert_aborts("stack smashing detected", "program.bc", fill, "--", "overflow")

    def test_fortified_functions_know_the_sizes_of_objects(self):
        source = r"""#include <stdio.h>
            #include <string.h>
            #include <unistd.h>
            int main(int count, char **arguments) {
              char small[8], large[64];
              memset(large, 'x', sizeof large), memcpy(small, large, count * 7);
              snprintf(large, count + 9, "%.3s%d", small, count), strcat(large, "!");
              return printf("%s %zd\n", large, read(-1, small, count)) < 0;
            }"""
        for level in [UNOPTIMIZED, ["-O2"]]:
            self.agree(source, *level, "-D_FORTIFY_SOURCE=2")
        self.assert_aborts("buffer overflow detected", "program.bc", "--", "overflow")

    def test_object_sizes(self):
        places = ["%local", "%inner", "%before", "%beyond", "@own", "@weak", "@elsewhere", "null", "%unknown"]
        places += ["getelementptr ([9 x i32], ptr @own, i64 0, i64 2)"]
        calls = "".join(
            f"""%size{n} = call i64 @llvm.objectsize.i64.p0(ptr {place}, i1 {least}, i1 {null}, i1 false)
            call i32 (ptr, ...) @printf(ptr @format, i64 %size{n})\n"""
            for n, (place, least, null) in enumerate(itertools.product(places, *[["false", "true"]] * 2))
        )
        Path("sizes.ll").write_text(f"""@format = constant [5 x i8] c"%ld \\00"
            @own = internal global [9 x i32] zeroinitializer
            @weak = weak global [0 x i8] zeroinitializer
            @elsewhere = extern_weak global [0 x i8]
            declare i32 @printf(ptr, ...)
            define i32 @main(i32 %count, ptr %unknown) {{
              %local = alloca {{i8, [5 x i16]}}, i32 3
              %inner = getelementptr {{i8, [5 x i16]}}, ptr %local, i8 1, i32 1, i64 -1
              %before = getelementptr i8, ptr %inner, i32 -13
              %beyond = getelementptr i8, ptr %inner, i32 99
              {calls} ret i32 0
            }}""")
        run("clang-22", "-w", "sizes.ll", "-o", "oracle")
        self.assertEqual(self.jitney("sizes.ll"), run("./oracle"))

    def test_branch_targets_are_marked(self):
        source = """int f(int n) { static void *places[] = {&&a, &&b}; goto *places[n]; a: return 3; b: return 4; }
            int printf(const char *, ...);
            int main(void) {
              for (unsigned char *code = (void *)f, n = 0; n < 4; n++) printf("%02x", code[n]);
              return f(1) - 4;
            }"""
        self.assertEqual(self.agree(source, "-fcf-protection"), ENDBR64)
        run(JITNEY, "compile", *OPTIONS, "program.bc", "-o", "ours.o")
        self.assertEqual(run("llvm-objdump-22", "-d", "ours.o").count("endbr64"), 4)
        self.assertNotEqual(self.jitney(self.bitcode(source, "-fcf-protection=return")), ENDBR64)

    def test_a_stack_that_must_be_realigned(self):
        source = r"""int printf(const char *, ...), crooked(int (*)(void)), misalignment(void);
            __attribute__((force_align_arg_pointer)) int entry(void) { return misalignment(); }
            int main(void) { return printf("%d\n", crooked(entry)) < 0; }"""
        caller = r"""__asm__(".globl crooked, misalignment; crooked: call *%rdi; ret\n"
            "misalignment: lea 8(%rsp), %rax; and $15, %eax; ret");"""
        self.assertEqual(
            self.jitney(self.bitcode(source, "-O1", "-mstackrealign"), self.compile("crooked.c", caller)), "0\n"
        )

    def test_inline_assembly(self):
        for level in LEVELS:
            self.agree(
                (HERE / "assembly.c").read_text(), *level, "-fstack-protector-strong", "-fstack-clash-protection"
            )

    def test_assembly_in_intels_syntax(self):
        """As Rust's library spells `cpuid`."""
        Path("cpuid.ll").write_text(r"""define i32 @main() {
              %all = call {i32, i32, i32, i32} asm sideeffect inteldialect "mov ${0:q}, rbx\0Acpuid\0Axchg ${0:q}, rbx",
                "=&r,=&{ax},=&{cx},=&{dx},1,2,~{memory}"(i32 0, i32 0)
              %vendor = extractvalue {i32, i32, i32, i32} %all, 0
              ret i32 %vendor
            }""")
        run("clang-22", "-w", "cpuid.ll", "-o", "oracle")
        self.assertEqual(attempt(JITNEY, "run", *OPTIONS, "cpuid.ll").returncode, attempt("./oracle").returncode)

    def test_other_assembly_is_refused(self):
        for statement in [
            '"jmp 1f; 1:"',
            '"rep movsb" ::: "memory"',
            '"addq $1000, %0" : "+r"(x)',
            '"bswap %h0" : "+Q"(x)',
            '"nop" : "+x"(x)',
            '"nop" : : : "rbp"',
            '"addq %q1, %0" : "+r"(x) : "er"(-1)',
            '".p2align 4, 0xcc"',
        ]:
            module = self.bitcode(f"long f(long x) {{ __asm__ volatile({statement}); return x; }}")
            self.assertIn("inline assembly", attempt(JITNEY, "compile", *OPTIONS, module, "-o", "ours.o").stderr)

    def test_blank_assembly_reads_the_register_that_it_names(self):
        source = """int main(void) {
          register char *top __asm__("rsp");
          __asm__ volatile("" : "=r"(top));
          return (unsigned long)((char *)__builtin_frame_address(0) - top) < 4096 ? 42 : 1;
        }"""
        self.assertEqual(attempt(JITNEY, "run", "--compiler=baseline", self.bitcode(source, "-O1")).returncode, 42)

    def test_outer_frames_and_distances_between_labels(self):
        source = r"""int printf(const char *, ...);
            #define FRAME(name) __attribute__((noinline)) static int name(void *frame, void *back)
            FRAME(inner) { return (__builtin_frame_address(2) == frame) + 2 * (__builtin_return_address(2) == back); }
            FRAME(middle) { volatile int found = inner(frame, back); return found; }
            FRAME(outer) {
              volatile int found = middle(__builtin_frame_address(0), __builtin_return_address(0));
              return found;
            }
            int jump(int n) {
              static const int distances[] = {&&a - &&a, &&b - &&a, &&c - &&a};
              goto *(&&a + distances[n]);
              a: return printf("a"); b: return printf("bb"); c: return printf("ccc");
            }
            int main(int n, char **_) { return printf("%d %d\n", outer(0, 0), jump(n) + jump(n + 1)) < 0; }"""
        for level in LEVELS:
            self.assertEqual(self.agree(source, *level, "-fno-omit-frame-pointer"), "bbccc3 5\n")

    def test_atomics_of_128_bits(self):
        source = r"""#include <pthread.h>
            #include <stdio.h>
            static unsigned __int128 total, step = (unsigned __int128)3 << 63 | 1;
            static void *count(void *_) {
              for (int n = 0; n < 100000; n++) __sync_fetch_and_add(&total, step), __sync_fetch_and_sub(&total, 1);
              return 0;
            }
            static void show(unsigned __int128 n) { printf("%lx %lx\n", (long)(n >> 64), (long)n); }
            int main(void) {
              pthread_t other;
              pthread_create(&other, 0, count, 0), count(0), pthread_join(other, 0);
              show(__atomic_load_n(&total, __ATOMIC_ACQUIRE));
              __atomic_store_n(&total, step, __ATOMIC_RELEASE), show(__sync_fetch_and_xor(&total, ~step + 5));
              show(__sync_val_compare_and_swap(&total, 7, 8)), show(__sync_bool_compare_and_swap(&total, total, step));
              show(__sync_swap(&total, 9)), show(total);
            }"""
        for features in [["-mcx16"], ["-mcx16", "-mavx"]]:
            expected = self.agree(source, "-O1", *features)
        self.assertEqual(self.jitney(self.bitcode(source, "-O1", "-mno-cx16")), expected)


unittest.main()
