"""gdb and perf show source lines in the baseline compiler's code."""

import re
import struct
import unittest
from pathlib import Path

from compile.baseline.common import BaselineTest
from support.harness import CLANG, JITNEY, attempt, run

BASELINE = ["--compiler", "baseline"]
# With passes, the baseline compiler reads LLVM's module, and not the bytes.
AS_MODULE = ["--passes="]

HEADER = """// In another file.
static int twice(int x) {
  volatile int doubled = 2 * x;
  return doubled;
}
"""
PROGRAM = """#include "a header;$é.h"
volatile int total;
int outer(int x)
{
  total = x;
  for (int i = 0; i < 2; i++)
    total += twice(i);
  total++;
  return total;
}
int main(void) {
  return outer(20) - 23;
}
"""


def gdb(arguments, *steps):
    steps = ["set breakpoint pending on", "set host-charset UTF-8", *steps]
    command = [JITNEY, "run", "--gdb", "--stats", *arguments]
    result = attempt("gdb", "-batch", "-nx", *(f"-ex={step}" for step in steps), "--args", *command)
    return result.stdout + result.stderr


def jitdump_lines(folder):
    """Each function's set of files and lines. A function's lines come in the record before its code."""
    [dump] = Path(folder).glob("**/jit-*.dump")
    content, functions, lines = dump.read_bytes(), {}, set()
    position = struct.unpack_from("<I", content, 8)[0]
    while position < len(content):
        kind, size = struct.unpack_from("<II", content, position)
        record, position = content[position + 16 : position + size], position + size
        if kind == 0:
            functions[record[40:].split(b"\0")[0].decode()], lines = lines, set()
        elif kind == 2:
            entries = record[16:]
            for _ in range(struct.unpack_from("<Q", record, 8)[0]):
                line = struct.unpack_from("<I", entries, 8)[0]
                name, entries = entries[16:].split(b"\0", 1)
                lines.add((name.decode(), line))
    dump.unlink()
    return functions


class Lines(BaselineTest):
    def setUp(self):
        super().setUp()
        Path("a header;$é.h").write_text(HEADER)
        Path("program.c").write_text(PROGRAM)
        for form in ["-c", "-S"]:
            run(CLANG, "-g", form, "-emit-llvm", "program.c")

    def leave_to_llvm(self, function):
        text = re.sub(rf"(@{function}\(.*#\d+) !dbg", r'\1 "xray-skip-entry" !dbg', Path("program.ll").read_text())
        Path("both.ll").write_text(text)
        return "both.ll"

    def test_breakpoints_steps_and_backtraces(self):
        for arguments in [["program.bc"], ["--lazy", "program.ll"], [*AS_MODULE, "program.bc"]]:
            with self.subTest(arguments):
                # A lazy function does not exist before its first call, so there is no stepping into it.
                enter = ["tbreak twice", "continue"] if "--lazy" in arguments else ["step"]
                steps = ["break outer", "run", "break program.c:8", "next", "next", *enter, "backtrace 3", "list 1,1"]
                output = gdb([*BASELINE, "--no-fallback", *arguments], *steps, "continue", "next", "continue")
                shown = [int(line) for line in re.findall(r"^(\d+)\t", output, re.MULTILINE)]
                self.assertEqual(shown, [5, 6, 7, 3, 1, 8, 9], output)
                self.assertRegex(output, r"#0  twice \(\) at .*a header;\$é.h:3\n#1 .* outer \(\) at program.c:7\n")
                self.assertRegex(output, r"#2 .* main \(\) at program.c:12\n1\t// In another file.")
                self.assertIn("exited normally", output)

    def test_a_breakpoint_passes_over_the_calls_that_describe_variables(self):
        Path("old.c").write_text("int f(int x,\n int y) {\n return *(volatile int *)&x + *(volatile int *)&y; }")
        run("clang-14", "-g", "-c", "-emit-llvm", "old.c")
        main = self.compile("main.c", "int f(int, int); int main(void) { return f(0, 0); }")
        self.assertIn("Breakpoint 1, f () at old.c:3", gdb([*BASELINE, "old.bc", main], "break f", "run"))

    def test_a_function_that_is_left_to_llvm_has_its_variables(self):
        output = gdb([*BASELINE, self.leave_to_llvm("outer")], "break twice", "run", "backtrace 3")
        self.assertRegex(output, r"(?s)#0  twice \(\) at .*:3\n#1 .* outer \(x=20\) at .*:7\n#2 .* main \(\) at .*:12")

    def test_tiered_code_keeps_its_variables(self):
        output = gdb(["program.bc"], "break outer", "run", "continue")
        self.assertIn("outer (x=20)", output)
        self.assertRegex(output, "left to LLVM .* debug information")
        self.assertIn("outer () at program.c:5", gdb(["--no-fallback", "program.bc"], "break outer", "run"))

    def test_mangled_names(self):
        Path("names.cpp").write_text(
            "namespace n { struct S { int get(long); }; }\nint n::S::get(long x) {\n return x; }\n"
            "int main() { return n::S().get(0); }"
        )
        run(CLANG, "-g", "-c", "-emit-llvm", "names.cpp")
        output = gdb([*BASELINE, "--no-fallback", "names.bc"], "break n::S::get", "run")
        self.assertRegex(output, r"Breakpoint 1, n::S::get.* at names.cpp:3")

    def test_a_jitdump_has_every_line(self):
        source, header = (str(self.folder.resolve() / name) for name in ["program.c", "a header;$é.h"])
        expected = {
            "twice": {(header, line) for line in [2, 3, 4]},
            "outer": {(source, line) for line in range(4, 10)},
            "main": {(source, 11), (source, 12)},
        }
        modes = [[], ["--lazy"], BASELINE, [*BASELINE, "--lazy"], [*BASELINE, *AS_MODULE]]
        runs = [[*mode, "--no-fallback", file] for mode in modes for file in ["program.bc", "program.ll"]]
        for arguments in [*runs, [*BASELINE, self.leave_to_llvm("outer")]]:
            with self.subTest(arguments):
                run(JITNEY, "run", "--jitdump=.", *arguments)
                dumped = jitdump_lines(".")
                found = {name: {(str(Path(file)), line) for file, line in dumped[name]} for name in expected}
                self.assertEqual(found, expected)

    def test_the_readers_agree_on_inlined_code(self):
        tables = []
        for form, options in [("-c", []), ("-S", []), ("-c", AS_MODULE)]:
            run(CLANG, "-g", "-O2", form, "-emit-llvm", "program.c", "-o", "in")
            run(JITNEY, "compile", *BASELINE, "--no-fallback", *options, "in", "-o", "out.o")
            tables.append(run("readelf", "--wide", "--debug-dump=info,decodedline", "out.o"))
        self.assertEqual(tables, tables[:1] * 3)
        self.assertRegex(tables[0], r"a header.*\.h +3 ")

    def test_saved_objects_keep_their_lines_through_the_system_linker(self):
        other = self.compile("other.c", "int other(void) { return 0; }", "-g")
        for file in ["program.bc", self.leave_to_llvm("twice")]:
            run(JITNEY, "compile", *BASELINE, file, "-o", "out.o")
            run("gcc", other, "out.o", "-o", "linked")
            run("llvm-dwarfdump-22", "--verify", "linked")
            addresses = {row[-1]: row[0] for row in map(str.split, run("nm", "linked").splitlines())}
            places = run("llvm-addr2line-22", "-se", "linked", addresses["outer"], addresses["twice"])
            self.assertEqual(places, "program.c:4\na header;$é.h:2\n")

    def test_odd_debug_information_is_no_obstacle(self):
        text = Path("program.ll").read_text()
        for old, new in [
            (r'filename: "[^"]*"', r'filename: "\\00"'),
            (r'directory: "[^"]*"', 'directory: ""'),
            (r"file: !\d+", "file: null"),
            (r"(DILocation\(line: )\d+", r"\g<1>4294967295"),
            (r"(DILocation\(line: )\d+", r"\g<1>0"),
            (r"(DILocation.*scope: !)\d+", r"\g<1>0"),
            (r"DISubprogram\(name: \"\w+\",", "DISubprogram("),
        ]:
            Path("odd.ll").write_text(re.sub(old, new, text))
            run(JITNEY, "run", *BASELINE, "--no-fallback", "--jitdump=.", "odd.ll")
            self.assertTrue(jitdump_lines(".")["outer"], new)


unittest.main()
