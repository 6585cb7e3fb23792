"""LLVM compiles only the definitions that the baseline compiler refuses, and the two make one object.

`baseline_parts.py [COUNT | FIRST-LAST]` tries those seeds, each a random choice of definitions to leave to LLVM.
"""

import random
import re
import unittest
from pathlib import Path

from compile.baseline.common import PTR, BaselineTest, pointer, seeds
from support.harness import CLANG, EXECUTOR, JITNEY, attempt, run

SEEDS = seeds(3)
BASELINE = ["--compiler", "baseline"]
# The baseline compiler refuses a definition that has one of these, and they change nothing in LLVM's code.
FUNCTION_MARK = '"xray-skip-entry"'
VARIABLE_MARK = '"relro-section"=".data.rel.ro.left"'

C_PROGRAM = r"""int printf(const char *, ...);
static int counter = 3, zeros[100];
static __thread int own = 5;
__thread int shared = 6;
int tentative;
__attribute__((weak)) int replaceable(void) { return ++tentative; }
extern int absent(void) __attribute__((weak));
static double sqrt(double x) { return x + 1; }
static int bump(int by) { return zeros[by] += counter += by + own++ + shared++; }
int other_name(int) __attribute__((alias("bump")));
static int (*const table[])(int) = {bump, other_name};
static int chosen(void) { return 9; }
static int (*resolve(void))(void) { return chosen; }
int indirect(void) __attribute__((ifunc("resolve")));
static inline __attribute__((always_inline)) int inlined(int x) { return x + counter; }
inline int c99(int x) { return 2 * x; }
int c99_user(int x) { return c99(x); }
extern int c99(int);
static int interpret(const char *code) {
  static const void *const labels[] = {&&stop, &&add, &&twice};
  int sum = 0;
  goto *labels[(int)*code++];
add: sum += inlined(1); goto *labels[(int)*code++];
twice: sum *= 2; goto *labels[(int)*code++];
stop: return sum;
}
static int distances(int n) {
  static const int offsets[] = {&&one - &&one, &&two - &&one};
  goto *(&&one + offsets[n]);
one: return 1;
two: return 2;
}
__attribute__((used, section("entries"))) static const int first = 10;
__attribute__((used, section("entries"))) static const int second = 20;
extern const int __start_entries[], __stop_entries[];
static int total(void) {
  int sum = 0;
  for (const int *it = __start_entries; it < __stop_entries; it++) sum += *it;
  return sum;
}
__attribute__((constructor(200))) static void early(void) { printf("early %d\n", bump(1)); }
__attribute__((constructor)) static void late(void) { printf("late %d\n", bump(2)); }
__attribute__((destructor)) static void last(void) { printf("last %d %d\n", counter, own); }
static int is_bump(int (*f)(int)) { return f == bump; }
int main(void) {
  printf("%d %d %g\n", table[1](3), is_bump(table[0]), sqrt(counter));
  printf("%d %d %d\n", interpret("\1\2\1\2"), distances(counter > 0), total());
  printf("%d %d %d %d\n", indirect(), replaceable(), absent ? 1 : inlined(2), c99_user(4));
}
"""

CPP_PROGRAM = r"""extern "C" int printf(const char *, ...);
struct Noisy { int n; Noisy(int n) : n(n) { printf("make %d\n", n); } ~Noisy() { printf("end %d\n", n); } };
template <int N> struct Holder { static inline Noisy member{N}; };
struct Shape { virtual int sides() const = 0; virtual ~Shape() {} };
struct Square : Shape { int sides() const override { return 4; } };
namespace { struct Failure { int depth; }; }
inline int &calls() { static Noisy once(7); return once.n; }
thread_local Noisy per_thread(8);
template <int N> int descend() { Noisy here(N); calls()++; return descend<N - 1>() + 1; }
template <> int descend<0>() { throw Failure{calls()}; }
static int middle() { try { return descend<4>(); } catch (int) { return 0; } }
int main() {
  try { middle(); } catch (const Failure &failure) { printf("caught %d\n", failure.depth); }
  Shape *shape = new Square;
  printf("%d %d %d %d\n", shape->sides(), !!dynamic_cast<Square *>(shape), Holder<9>::member.n, per_thread.n);
  delete shape;
}
"""


def with_marks(text, rng):
    """Marks about a third of the definitions."""

    def mark(line):
        if rng.random() < 0.35:
            if line.startswith("define "):
                return re.sub(r" (#\d+)", rf" \1 {FUNCTION_MARK}", line, count=1)
            if re.match(r"@(?!llvm\.)\S+ = (?!extern)[\w() ]*\b(global|constant) ", line):
                return f"{line} {VARIABLE_MARK}"
        return line

    return "\n".join(map(mark, text.splitlines()))


def symbols(file):
    """The letter of each that is defined."""
    rows = map(str.split, run("nm", "--defined-only", file).splitlines())
    return {row[2]: row[1] for row in rows if len(row) == 3}


class Parts(BaselineTest):
    def check_program(self, name, source, *flags):
        Path(name).write_text(source)
        run(CLANG, "-w", "-S", "-emit-llvm", "-fPIC", *flags, name, "-o", "plain.ll")
        self.link_oracle("plain.ll")
        expected = run("./oracle")
        for seed in SEEDS:
            with self.subTest(seed=seed, flags=flags):
                Path("in.ll").write_text(with_marks(Path("plain.ll").read_text(), random.Random(seed)))
                for mode in [BASELINE, [*BASELINE, "--lazy"], [*BASELINE, "--executor", EXECUTOR], []]:
                    self.assertEqual(run(JITNEY, "run", *mode, "in.ll"), expected, mode)
                run(JITNEY, "compile", *BASELINE, "in.ll", "-o", "out.o")
                self.assertEqual(run(JITNEY, "run", "out.o"), expected)
                run("g++", "out.o", "-Wl,--fatal-warnings", "-o", "linked")
                self.assertEqual(run("./linked"), expected)
                run(CLANG, "-w", "-c", "plain.ll")
                exported = [set(run("nm", "-gj", "--defined-only", it).split()) for it in ["out.o", "plain.o"]]
                self.assertEqual(exported[0] - exported[1], set())

    def test_c(self):
        self.check_program("program.c", C_PROGRAM, "-fcommon", "-fno-builtin-sqrt", "-g")
        self.check_program("program.c", C_PROGRAM, "-O1", "-Xclang", "-disable-llvm-passes")

    def test_cpp(self):
        self.check_program("program.cpp", CPP_PROGRAM, "-std=c++17")
        self.check_program("program.cpp", CPP_PROGRAM, "-std=c++17", "-O1", "-fno-inline", "-g")

    def compilers_of(self, text, *names):
        """Which compiler made each function. Only the baseline compiler keeps a frame pointer unasked."""
        Path("both.ll").write_text(text)
        run(JITNEY, "compile", *BASELINE, "both.ll", "-o", "both.o")
        self.assertEqual(attempt(JITNEY, "run", "both.o").returncode, 42)
        codes = [run("objdump", f"--disassemble={name}", "both.o") for name in names]
        return ["baseline" if "%rsp,%rbp" in code else "llvm" for code in codes]

    def test_each_compiler_takes_its_own(self):
        text = f"""@0 = private global i32 40
            @hidden = internal global i32 1 {VARIABLE_MARK}
            define internal i32 @before() {{ %x = load i32, {pointer("i32")} @hidden  ret i32 %x }}
            define internal i32 @left() {FUNCTION_MARK} {{
              %x = call i32 @before()  %y = load i32, {pointer("i32")} @0  %z = add i32 %x, %y  ret i32 %z }}
            define i32 @main() {{ %x = call i32 @left()  %y = call i32 @before()  %z = add i32 %x, %y  ret i32 %z }}
            define void @also_left() {FUNCTION_MARK} {{ ret void }}"""
        names = ["before", "left", "main", "also_left"]
        self.assertEqual(self.compilers_of(text, *names), ["baseline", "llvm", "baseline", "llvm"])
        self.assertEqual(symbols("both.o"), {"before": "t", "left": "t", "main": "T", "also_left": "T", "hidden": "d"})
        report = attempt(JITNEY, "run", *BASELINE, "--stats", "both.ll").stderr
        self.assertRegex(report, r"left to LLVM +1 for the attribute 'xray-skip-entry'\n")

    def test_external_definitions_without_names(self):
        text = f"""@0 = global i32 42
            define i32 @1() {FUNCTION_MARK} {{ %x = load i32, {pointer("i32")} @0  ret i32 %x }}
            define i32 @2() {{ %x = call i32 @1()  ret i32 %x }}
            define i32 @main() {{ %x = call i32 @2()  ret i32 %x }}"""
        self.assertEqual(self.compilers_of(text, "main"), ["baseline"])
        self.assertEqual(symbols("both.o"), {"main": "T"})
        Path("plain.ll").write_text(text.replace(FUNCTION_MARK, ""))
        for arguments in [
            ["--no-fallback", "plain.ll"],
            ["--no-fallback", "--lazy", "plain.ll"],
            ["--lazy", "both.ll"],
        ]:
            self.assertEqual(attempt(JITNEY, "run", *BASELINE, *arguments).returncode, 42)

    def test_a_copy_that_is_refused_takes_its_users_along(self):
        for linkage, attribute in [("internal", "alwaysinline"), ("available_externally", "")]:
            text = f"""define {linkage} i32 @copied() {attribute} {FUNCTION_MARK} {{ ret i32 42 }}
                define i32 @user() {{ %x = call i32 @copied()  ret i32 %x }}
                define i32 @main() {{ %x = call i32 @user()  ret i32 %x }}"""
            self.assertEqual(self.compilers_of(text, "user", "main"), ["llvm", "baseline"])

    def test_a_table_of_labels_takes_its_function_along(self):
        text = f"""@table = internal constant {PTR} blockaddress(@jumper, %there) {VARIABLE_MARK}
            define i32 @jumper() {{
              %to = load {PTR}, {pointer(PTR)} @table  indirectbr {PTR} %to, [label %there]
            there: ret i32 42 }}
            define i32 @main() {{ %x = call i32 @jumper()  ret i32 %x }}"""
        self.assertEqual(self.compilers_of(text, "jumper", "main"), ["llvm", "baseline"])

    def test_assembly_finds_local_names_and_defines_its_own(self):
        Path("program.c").write_text(r"""__attribute__((used)) static int kept = 40;
            extern const int two;
            static int left(void) {
              int x;
              __asm__(".pushsection .rodata; two: .long 2; .popsection; movl kept(%%rip), %0" : "=r"(x));
              return x;
            }
            int main(void) { return left() + two; }""")
        run(CLANG, "-c", "-emit-llvm", "program.c")
        self.assertEqual(attempt(JITNEY, "run", *BASELINE, "program.bc").returncode, 42)

    def test_what_cannot_be_joined_is_all_llvms(self):
        text = """define void @odd() { call void asm sideeffect ".globl number; .set number, 5", ""()  ret void }
            define i32 @main() { ret i32 42 }"""
        Path("in.ll").write_text(text)
        run(JITNEY, "compile", *BASELINE, "in.ll", "-o", "out.o")
        self.assertEqual(symbols("out.o")["number"], "A")
        self.assertEqual(attempt(JITNEY, "run", "out.o").returncode, 42)

    def test_the_cache_keeps_one_object(self):
        Path("in.ll").write_text(f"""define internal i32 @left() {FUNCTION_MARK} {{ ret i32 42 }}
            define i32 @main() {{ %x = call i32 @left()  ret i32 %x }}""")
        for hits in [0, 1]:
            result = attempt(JITNEY, "run", *BASELINE, "--stats", "--cache-dir", "cache", "in.ll")
            self.assertEqual(result.returncode, 42)
            self.assertRegex(result.stderr, f"cache hits +{hits}\n")
        self.assertEqual(len(list(Path("cache").glob("*.entry"))), 1)


unittest.main()
