"""What `jitney run` says about a symbol that is missing or defined twice, about wrong IR, and about how to make IR."""

import re
import unittest
from pathlib import Path

from support.harness import CLANG, HAS_LLVM, JITNEY, ROOT, ScratchTest, attempt, run

# Each is a compiler, with what it writes and how that is run.
WAYS = [
    (["gcc"], ".o", []),
    ([CLANG, "-emit-llvm"], ".bc", []),
    ([CLANG, "-emit-llvm", "-S"], ".ll", ["--compiler=baseline"]),
]
if HAS_LLVM:
    WAYS.append(([CLANG, "-emit-llvm"], ".bc", ["--compiler=llvm", "-O0"]))


def complaint(*arguments):
    result = attempt(JITNEY, "run", *arguments)
    assert result.returncode == 125, result
    return result.stderr


def complaints(sources, *flags, ways=WAYS):
    for name, source in sources.items():
        Path(name).write_text(source)
    for compiler, suffix, options in ways:
        outputs = [Path(name).with_suffix(suffix) for name in sources]
        for name, output in zip(sources, outputs, strict=True):
            run(*compiler, "-c", *flags, name, "-o", output)
        yield complaint(*options, *outputs)


class Symbols(ScratchTest):
    def test_each_undefined_one_is_demangled_and_has_its_line(self):
        source = """namespace shapes { double area(int); int count(); }
            int total() {
                int sum = shapes::count();
                return sum + shapes::area(3);
            }
            int main() { return total(); }"""
        for message in complaints({"a.cpp": source}, "-g"):
            self.assertRegex(message, r"symbol 'shapes::count\(\)', needed by 'total\(\)' at \S*a.cpp:3, in module")
            self.assertRegex(message, r"symbol 'shapes::area\(int\)', needed by 'total\(\)' at \S*a.cpp:4, in module")

    def test_a_duplicate_has_both_lines(self):
        sources = {
            "a.cpp": "\nint twice(long) { return 1; }",
            "b.cpp": "int main() {}\n\nint twice(long) { return 2; }",
        }
        for message in complaints(sources, "-g"):
            self.assertRegex(message, r"duplicate symbol 'twice\(long\)': .* at \S*a.cpp:2, and .* at \S*b.cpp:3")

    def test_a_variable_has_its_line_too(self):
        sources = {
            "a.cpp": "struct S { static int n; };\nint S::n = 1;",
            "b.cpp": "struct S { static int n; };\nint main() {}\nint S::n;",
        }
        for message in complaints(sources, "-g"):
            self.assertRegex(message, r"duplicate symbol 'S::n': .* at \S*a.cpp:2, and .* at \S*b.cpp:3")
        source = "int main(void) { static int pointer; return pointer; }\nextern int missing;\nint *pointer = &missing;"
        for message in complaints({"c.c": source}, "-g"):
            self.assertRegex(message, r"symbol 'missing', needed by 'pointer' at \S*c.c:3, in module")

    def test_a_near_name_is_suggested(self):
        sources = {
            "a.cpp": 'int scale(double), plain(); extern "C" int prase(), mangled();'
            "int main() { return scale(1) + plain() + prase() + mangled(); }",
            "b.cpp": 'int scale(int) { return 0; } int mangled() { return 0; } extern "C" { int plain() { return 0; }'
            "int parse() { return 0; } }",
        }
        for message in complaints(sources, ways=WAYS[:2]):
            self.assertIn("\n  did you mean 'scale(int)'?\n", message)
            self.assertIn("\n  did you mean 'parse'?\n", message)
            self.assertIn("did you mean to declare 'plain' as extern \"C\"?", message)
            self.assertIn("did you mean to define 'mangled()' as extern \"C\"?", message)

    def test_an_internal_one_is_pointed_out(self):
        sources = {
            "a.c": "int helper(void); int main(void) { return helper(); }",
            "b.c": "static int helper(void) { return 0; } int other(void) { return helper(); }",
        }
        for message in complaints(sources):
            self.assertRegex(message, r"module 'b\.\w+' defines it, but as internal")

    def test_a_name_that_would_expand_without_end_stays_as_it_is(self):
        name = "_Z1f1AIiiE" + "".join(f"S_IS{n}_S{n}_E" for n in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")
        self.assertIn(f"'{name}'", complaint(self.compile("a.s", f".globl main\nmain: jmp {name}\n")))

    def test_a_perf_map_is_demangled(self):
        source = '#include <unistd.h>\n#include <cstdio>\nvoid spin(int) {} int main() { printf("%d", getpid()); }'
        perf_map = Path(f"/tmp/perf-{run(JITNEY, 'run', '--perf-map', self.compile('a.cpp', source))}.map")
        self.addCleanup(perf_map.unlink)
        self.assertIn(" spin(int)\n", perf_map.read_text())


class Ir(ScratchTest):
    def test_a_mistake_names_its_function_and_is_marked(self):
        for line, column in [("%a = add i32 1, oops", 19), ("%a = add i32 %b, 1", 3)]:
            Path("a.ll").write_text(f"define i32 @_Z1fi(i32) {{\n  {line}\n  %b = add i32 1, 1\n  ret i32 %a\n}}")
            place = f"at line 2, column {column}, in the function 'f(int)', in module 'a.ll'"
            self.assertIn(f"{place}\n    {line}\n{' ' * column} ^\n", complaint("a.ll"))


@unittest.skipUnless(HAS_LLVM, "only LLVM optimizes")
class Advice(ScratchTest):
    """The commands in the help are those of the guide, and give code that is optimized when it gets hot."""

    def advised(self, start):
        command = re.search(rf"^  ({start}.*)$", run(JITNEY, "run", "--help"), re.MULTILINE)[1]
        self.assertIn(command, (ROOT / "docs/guide.md").read_text())
        return command.replace("clang ", f"{CLANG} ", 1).replace("jitney ", f"{JITNEY} ", 1)

    def check_optimized(self, command):
        result = attempt(f"{command} --stats --no-background --tier-threshold 100", shell=True)
        self.assertEqual((result.returncode, result.stdout), (0, "499500\n"), result.stderr)
        self.assertRegex(result.stderr, r"optimizing +(?!0\.000)\d")
        self.assertNotIn("stuck", result.stderr)

    def test_clang(self):
        Path("hello.c").write_text(
            "#include <stdio.h>\nint add(int a, int b) { return a + b; }"
            'int main(void) { int sum = 0; for (int i = 0; i < 1000; i++) sum = add(sum, i); printf("%d\\n", sum); }'
        )
        run(self.advised("clang -O2"), shell=True)
        self.check_optimized(f"{JITNEY} run hello.bc")

    def test_rustc(self):
        Path("hello.rs").write_text('fn main() { println!("{}", (0..1000).collect::<Vec<_>>().iter().sum::<u64>()); }')
        run(self.advised("rustc"), shell=True)
        command = self.advised("jitney run hello.bc")
        message = complaint("hello.bc")
        self.assertIn("undefined symbol 'std::rt::lang_start_internal', needed by 'std::rt::lang_start'", message)
        self.assertEqual(message.count(command.split("hello.bc ")[1]), 1, message)
        self.check_optimized(command)


if __name__ == "__main__":
    unittest.main()
