"""Objects with features that the programs of differential.py cannot ask for. The system's linker is the oracle."""

import unittest
from pathlib import Path

from support.harness import CLANG, EXECUTOR, HAS_LLVM, JITNEY, ROOT, ScratchTest, attempt, run

WAYS = [[], ["--executor", EXECUTOR]]
CREL = "-Wa,--crel,--allow-experimental-crel"

THROWER = """#include <cstdio>
    #include <stdexcept>
    thread_local int count = 40;
    static struct Early { Early() { count++; } } early;
    const char *const names[] = {"zero", "one"};
    struct Guard { ~Guard() { count++; } };
    [[gnu::noinline]] inline void fail(int which) { Guard guard; throw std::runtime_error(names[which]); }
    int main(int argc, char **) {
      try { fail(argc); } catch (const std::exception &error) { std::puts(error.what()); }
      return count;
    }"""


class ObjectTest(ScratchTest):
    def clang(self, name, source, *flags):
        Path(name).write_text(source)
        run("clang-22", "-c", name, "-o", f"{name}.o", *flags)
        return f"{name}.o"

    def check(self, objects, *link_flags, oracle=None, ways=WAYS):
        run("g++", *link_flags, *(oracle or objects), "-o", "oracle")
        expected = attempt("./oracle")
        self.assertEqual(expected.returncode, 42)
        for way in ways:
            actual = attempt(JITNEY, "run", *way, *objects)
            self.assertEqual((actual.returncode, actual.stdout, actual.stderr), (42, expected.stdout, ""), way)


class Sections(ObjectTest):
    def test_a_name_counts_by_whole_components(self):
        names = [".data.rel.root", ".data.rel.ro_", ".gcc_except_tables", ".init_arrays", ".ctors_", ".eh_frames"]
        variables = "".join(
            f'__attribute__((section("{name}"))) int *volatile v{index} = &other;' for index, name in enumerate(names)
        )
        steps = "".join(f"sum += *v{index}; v{index} = &six; sum += *v{index};" for index in range(len(names)))
        source = f"int other = 1, six = 6; {variables} int main(void) {{ int sum = 0; {steps} return sum; }}"
        self.check([self.compile("names.c", source, "-fPIC")])

    def test_what_only_relocation_writes_is_read_only(self):
        for name in [".data.rel.ro", ".data.rel.ro.local"]:
            source = f'__attribute__((section("{name}"))) volatile int v = 1; int main(void) {{ v = 2; }}'
            self.assertIn(attempt(JITNEY, "run", self.compile("write.c", source)).returncode, [-11, 128 + 11])


class Relocations(ObjectTest):
    def test_compact_ones(self):
        for flags in [["-O0", "-g", "-fPIC"], ["-O2", "-ffunction-sections", "-fdata-sections"]]:
            compact = self.clang("compact.cpp", THROWER, *flags, CREL)
            self.assertIn("CREL", run("llvm-readelf-22", "--sections", compact))
            self.check([compact], oracle=[self.clang("plain.cpp", THROWER, *flags)])

    def test_compact_ones_of_debug_information(self):
        source = """static void spin(int turns) {
            volatile int left = turns;
            }
            int main(void) { spin(17); }"""
        compact = self.clang("program.c", source, "-gdwarf-4", CREL)
        steps = [f"-ex={step}" for step in ["set breakpoint pending on", "break program.c:3", "run", "print left"]]
        self.assertIn("$1 = 17", run("gdb", "-batch", "-nx", *steps, "--args", JITNEY, "run", "--gdb", compact))
        run(JITNEY, "run", "--jitdump=.", compact)
        [dump] = Path().glob("jit-*.dump")
        self.assertIn(b"/program.c\0", dump.read_bytes())

    def test_those_of_longer_instructions(self):
        """Few CPUs have APX, so ordinary instructions carry its relocations, which mean the same there."""
        source = """.globl main, first, second, third
            main: push %rbx
                mov 0(%rip), %rax; .reloc .-4, {GOTPCRELX}, first-4
                mov (%rax), %ebx
                mov 0(%rip), %rax; .reloc .-4, {GOTTPOFF}, second-4
                add %fs:(%rax), %ebx
                lea 0(%rip), %rax; .reloc .-4, {GOTPC32_TLSDESC}, third-4
                call *(%rax)
                add %fs:(%rax), %ebx
                mov %ebx, %eax; pop %rbx; ret
            .data; first: .long 30
            .section .tdata, "awT"; second: .long 10; third: .long 2"""
        names = {name: f"R_X86_64_{name}" for name in ["GOTPCRELX", "GOTTPOFF", "GOTPC32_TLSDESC"]}
        Path("plain.s").write_text(source.format(**names))
        run("gcc", "-c", "plain.s")
        plain, size = Path("plain.o").read_bytes(), 24
        [start] = [
            int(line.split()[5], 16) for line in run("readelf", "-r", "plain.o").splitlines() if "offset" in line
        ]
        for first_type in [43, 46, 49]:
            changed = bytearray(plain)
            for index in range(3):
                changed[start + index * size + 8] = first_type + index
            Path("longer.o").write_bytes(changed)
            self.assertEqual(attempt(JITNEY, "run", "longer.o").returncode, 42, first_type)


class Symbols(ObjectTest):
    def test_outside_their_sections(self):
        definer = """.globl before, after, local_before
            .data; table: .long 1, 20, 3; .set before, table - 400; .set after, table + 40000
            .section .tdata, "awT"; local: .long 2; .set local_before, local - 4; .type local_before, @object"""
        user = """extern int before[], after[]; extern __thread int local_before[]; volatile int one = 1;
            int main(void) { return before[100 + one] + after[one - 10000] + local_before[one]; }"""
        for flags in [[], ["-fPIC"]]:
            self.check([self.compile("user.c", user, *flags), self.compile("definer.s", definer, "-Wa,--noexecstack")])

    def test_outside_a_section_that_must_move_is_an_error(self):
        first = self.compile("first.s", '.globl before; .section list, "aw"; entry: .long 1; .set before, entry - 400')
        source = """extern int before[], __start_list[]; __attribute__((section("list"))) int two = 2;
            int main(void) { return before[100] + *__start_list; }"""
        self.assertIn("outside its section", attempt(JITNEY, "run", first, self.compile("second.c", source)).stderr)

    def test_absolute_ones(self):
        definer = self.compile("definer.s", ".globl forty, zero; .set forty, 40; .set zero, 0", "-Wa,--noexecstack")
        user = """extern char forty[], zero[]; asm(".globl two; .set two, 2"); extern char two[];
            int main(void) { volatile long a = (long)forty, b = (long)zero, c = (long)two; return a + b + c; }"""
        for model in ["-fno-pic", "-fPIE", "-fPIC"]:
            self.check([self.clang("user.c", user, model), definer], "-no-pie")
        relative = ".globl main, answer; main: lea answer(%rip), %rax; ret; .set answer, 42"
        self.check([self.clang("relative.s", relative, "-Wa,--noexecstack")], "-no-pie")


class Groups(ObjectTest):
    def test_routines_run_for_the_winner_alone(self):
        source = """.section .text.key, "axG", @progbits, {signature}, comdat
            {definition}
            start: lea started(%rip), %rdi; jmp puts@PLT
            end: lea ended(%rip), %rdi; jmp puts@PLT
            started: .asciz "start {name}"; ended: .asciz "end {name}"
            .section .init_array, "awG", @init_array, {signature}, comdat; .quad start
            .section .fini_array, "awG", @fini_array, {signature}, comdat; .quad end
            .section .init, "axG", @progbits, {signature}, comdat; call start"""
        main = self.compile("main.c", "int main(void) { return 42; }")
        kinds = [
            ("key", ".weak key; key:"),
            ("key", ".globl key; key:"),
            ("key", "key:"),
            ("key", ""),
            (".text.key", ""),
        ]
        for signature, definition in kinds:
            fields = {"signature": signature, "definition": definition}
            objects = [
                self.compile(f"{name}.s", source.format(name=name, **fields), "-Wa,--noexecstack") for name in "ab"
            ]
            with self.subTest(**fields):
                self.check([*objects, main])

    if HAS_LLVM:

        def test_an_inline_variable_is_constructed_once(self):
            shared = """extern "C" int puts(const char *);
                struct Noisy { Noisy() { puts("made"); } ~Noisy() { puts("gone"); } }; inline Noisy noisy;"""
            for name, rest in [("a", "int main() { return 42; }"), ("b", "")]:
                Path(f"{name}.cpp").write_text(shared + rest)
            for kind in [[], ["-emit-llvm"]]:
                run(CLANG, "-std=c++17", "-fPIC", "-c", *kind, "a.cpp", "b.cpp")
            for files in [["a.o", "b.o"], ["a.bc", "b.bc"], ["a.bc", "b.o"]]:
                self.check(files, oracle=["a.o", "b.o"], ways=[["--compiler", "llvm"]])


class Unwinding(ObjectTest):
    def test_each_version_of_cie(self):
        for version in [1, 3, 4]:
            self.check([self.compile("thrower.cpp", THROWER, f"-Wa,--gdwarf-cie-version={version}")])


class Stacks(ObjectTest):
    def test_a_thread_has_as_much_as_it_would_natively(self):
        for flags in [[], ["-fexceptions"]]:
            run("gcc", "-Wall", "-Wextra", "-Werror", *flags, "-c", ROOT / "c_tests/link/small_stacks.c")
            run("gcc", "small_stacks.o", "-o", "oracle")
            expected = attempt("./oracle")
            self.assertEqual(expected.returncode, 42, expected)
            for way in WAYS:
                actual = attempt(JITNEY, "run", *way, "small_stacks.o")
                self.assertEqual(actual.returncode, 42, actual)
                for ours, native in zip(actual.stdout.split(), expected.stdout.split(), strict=True):
                    self.assertGreaterEqual(int(ours), int(native))


unittest.main()
