"""`jitney compile`, and cache folders."""

import os
import resource
import struct
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.harness import CLANG, EXECUTOR, HAS_LLVM, JITNEY, ROOT, ScratchTest, attempt, run

# A build without LLVM runs what the default build has saved.
COMPILER = JITNEY if HAS_LLVM else ROOT / "build/stage/bin/jitney"


def program(value, padding=1):
    name = f"p{value}.ll"
    Path(name).write_text(
        f'@data = constant [{padding} x i8] c"{"x" * padding}"\ndefine i32 @main() {{ ret i32 {value} }}'
    )
    return name


class SavedObjects(ScratchTest):
    def ir(self, source, *flags):
        run(
            CLANG,
            "-O2",
            "-Xclang",
            "-disable-llvm-passes",
            "-c",
            "-emit-llvm",
            "-o",
            "in.bc",
            *flags,
            "-",
            input=source,
        )
        return "in.bc"

    def test_jitney_and_the_system_linker_take_them(self):
        source = """#include <cstdio>
            static int start = std::puts("start");
            thread_local int count = 40;
            int main() { try { throw 2; } catch (int more) { return count + more; } }"""
        self.ir(source, "-xc++")
        for options in [["-O0"], ["-O1"], ["-O3", "--cpu", "x86-64-v2"], ["--compiler", "baseline", "--no-fallback"]]:
            run(COMPILER, "compile", "in.bc", "-o", "out.o", *options)
            run("g++", "out.o", "-Wl,--fatal-warnings", "-o", "linked")
            for command in [["./linked"], [JITNEY, "run", "out.o"], [JITNEY, "run", "--executor", EXECUTOR, "out.o"]]:
                result = attempt(*command)
                self.assertEqual((result.returncode, result.stdout), (42, "start\n"), [options, command])

    def test_entries(self):
        self.ir(
            "int add(int a, int b) { return a + b; } int one(void) { return 1; } int two(void) { return 2; }", "-xc"
        )
        source = """void jitney_packed_add(void **);
            int main(void) { int a = 40, b = 2, sum; jitney_packed_add((void *[]){&a, &b, &sum}); return sum; }"""
        for options, count in [
            (["--entry", "add"], 1),
            (["--entry", "one", "--entry", "add"], 2),
            (["--all-entries"], 3),
        ]:
            run(COMPILER, "compile", "in.bc", "-o", "out.o", *options)
            self.assertEqual(run("nm", "out.o").count("jitney_packed_"), count)
            self.assertEqual(attempt(JITNEY, "run", "out.o", self.compile("main.c", source)).returncode, 42)

    def test_features_that_this_cpu_lacks(self):
        has_xop = " xop " in Path("/proc/cpuinfo").read_text()
        cpu, lacked = ("skylake-avx512", "avx512f") if has_xop else ("bdver2", "xop")
        run(COMPILER, "compile", program(42), "--cpu", cpu, "-o", "out.o")
        self.assertIn("Jitney", run("readelf", "--notes", "out.o"))
        run("ld", "-r", self.compile("other.c", "int other;"), "out.o", "-o", "joined.o")
        for file in ["out.o", "joined.o"]:
            result = attempt(JITNEY, "run", file)
            self.assertEqual(result.returncode, 125)
            self.assertRegex(result.stderr, f"CPU features that this machine lacks: .*{lacked}.*, in module '{file}'")

    def test_a_function_that_asks_for_more_is_the_programs_to_guard(self):
        source = '__attribute__((target("xop,avx512f"))) int special(void) { return 1; } int main(void) { return 42; }'
        run(COMPILER, "compile", self.ir(source, "-xc"), "-o", "out.o")
        self.assertEqual(attempt(JITNEY, "run", "out.o").returncode, 42)

    def test_a_function_with_a_cpu_but_no_features_does_not_get_the_hosts(self):
        Path("in.ll").write_text('define i32 @main() "target-cpu"="x86-64" { ret i32 42 }')
        run(COMPILER, "compile", "in.ll", "-o", "out.o")
        self.assertNotIn(b"sse3", Path("out.o").read_bytes())

    def test_the_documented_note(self):
        main = self.compile("main.c", "int main(void) { return 42; }")
        for kind, feature, status in [(1, "sse3", 42), (1, "of-the-future", 125), (2, "of-the-future", 42)]:
            note = f""".section .note.jitney, "", @note
                .long 7, {len(feature) + 1}, {kind}; .asciz "Jitney"; .balign 4; .asciz "{feature}"; .balign 4"""
            self.assertEqual(attempt(JITNEY, "run", main, self.compile("note.s", note)).returncode, status)

    def test_the_stages_can_be_shown(self):
        self.ir("double f(double a, double b) { return a * b + 1; } int main(void) { return f(41, 1); }", "-xc")
        self.assertIn("ret i32 42", run(COMPILER, "compile", "in.bc", "--emit", "ir", "-o", "-"))
        for fused in ["true", "false"]:
            run(COMPILER, "compile", "in.bc", "--emit", "asm", "--cpu", "x86-64-v3", "--fma", fused, "-o", "out.s")
            self.assertEqual("vfmadd" in Path("out.s").read_text(), fused == "true")
        run(COMPILER, "compile", "in.bc", "--emit", "asm", "--passes=", "--codegen-level", "3", "-o", "out.s")
        run("clang-22", "-c", "out.s")
        self.assertEqual(attempt(JITNEY, "run", "out.o").returncode, 42)
        result = attempt(COMPILER, "compile", "in.bc", "--emit", "asm", "--compiler", "baseline", "-o", "-")
        self.assertIn("only objects", result.stderr)

    def test_standard_streams(self):
        run("bash", "-c", '"$0" compile - -o - < "$1" > out.o', COMPILER, program(42))
        self.assertEqual(attempt(JITNEY, "run", "out.o").returncode, 42)

    def test_a_failure_leaves_the_old_output(self):
        Path("out.o").write_text("old")
        Path("bad.ll").write_text("define")
        for arguments, message in [
            (["bad.ll"], "at line 1"),
            (["absent.ll"], "cannot read 'absent.ll'"),
            ([self.compile("a.c", "int a;")], "not LLVM IR"),
            ([program(1), "--entry", "mian"], "'mian'"),
            ([program(1), "--cpu", "z80"], "'z80'"),
        ]:
            result = attempt(COMPILER, "compile", *arguments, "-o", "out.o")
            self.assertEqual((result.returncode, Path("out.o").read_text()), (125, "old"))
            self.assertIn(message, result.stderr)
        self.assertIn("cannot write 'no/out.o'", attempt(COMPILER, "compile", program(1), "-o", "no/out.o").stderr)


class Cache(ScratchTest):
    def is_hit(self, value, *options, folder="cache", padding=1, **how):
        name = f"p{value}.ll" if Path(f"p{value}.ll").exists() else program(value, padding)
        result = attempt(JITNEY, "run", name, "--stats", "--cache-dir", folder, *options, **how)
        self.assertEqual(result.returncode, value, result.stderr)
        return next(line for line in result.stderr.splitlines() if "cache hits" in line).split()[-1] == "1"

    def entries(self):
        return sorted(Path("cache").glob("*.entry"))

    def test_the_documented_format(self):
        self.assertEqual([self.is_hit(1), self.is_hit(1), self.is_hit(1, "--executor", EXECUTOR)], [False, True, True])
        [entry] = self.entries()
        content = entry.read_bytes()
        self.assertEqual((content[:16], content[16:48].hex()), (b"jitney object\0\1\0", entry.stem))
        self.assertEqual(Path("cache/jitney-total").read_bytes(), struct.pack("<Q", -(-len(content) // 4096) * 4096))
        self.assertEqual(sorted(os.listdir("cache")), [entry.name, "jitney-total"])
        Path("taken.o").write_bytes(content[80:])
        self.assertEqual(attempt(JITNEY, "run", "taken.o").returncode, 1)

    def test_a_damaged_or_untrusted_entry_is_written_again(self):
        self.is_hit(1)
        [entry] = self.entries()
        Path("copy").write_bytes(entry.read_bytes())
        for spoil in [
            lambda: entry.write_bytes(entry.read_bytes()[:-1]),
            lambda: entry.write_bytes(b""),
            lambda: entry.chmod(0o666),
            lambda: (entry.unlink(), entry.symlink_to("../copy")),
            lambda: (entry.unlink(), os.mkfifo(entry)),
            lambda: (entry.unlink(), Path("cache/jitney-total").write_text("?"), Path("cache/jitney-partial").touch()),
        ]:
            spoil()
            self.assertEqual([self.is_hit(1), self.is_hit(1)], [False, True])

    def test_the_size_is_bounded_and_what_is_used_stays(self):
        os.mkdir("cache", 0o700)
        Path("cache/notes.entry").write_text("not ours")
        for value in range(1, 13):
            self.assertFalse(self.is_hit(value, "--cache-size", "100K", padding=7000))
            self.assertTrue(self.is_hit(1, "--cache-size", "100K"))
            self.assertLessEqual(sum(entry.stat().st_size for entry in self.entries()), 100 << 10)
        self.assertEqual([self.is_hit(12), self.is_hit(2)], [True, False])
        self.assertTrue(Path("cache/notes.entry").exists())
        before = self.entries()
        self.assertFalse(self.is_hit(50, "--cache-size", "100K", padding=200000))
        self.assertEqual(self.entries(), before)

    def test_processes_share_it(self):
        for value in range(8):
            program(value, 5000)
        with ThreadPoolExecutor(8) as pool:
            hits = list(pool.map(lambda turn: self.is_hit(turn // 8 % 8, "--cache-size", "64K"), range(96)))
        self.assertIn(False, hits)
        self.assertTrue(self.is_hit(3, "--cache-size", "64K"))
        self.assertLessEqual(sum(entry.stat().st_size for entry in self.entries()), 64 << 10)

    def test_a_full_or_read_only_disk(self):
        script = """mkdir disk; mount -t tmpfs -o size=64k,mode=700 none disk
            run() { "$0" run --stats --cache-dir "$1" "$2" 2> errors; echo $? $(grep 'cache hits' errors); }
            run disk p1.ll; run disk p2.ll; run disk p2.ll; ls disk | wc -l
            mount -o remount,ro disk; run disk p1.ll; run disk p3.ll; run disk/new p3.ll"""
        program(1), program(2, 100000), program(3)
        output = run("unshare", "--map-root-user", "--mount", "bash", "-c", script, JITNEY).replace(" cache hits", "")
        self.assertEqual(output.splitlines(), ["1 0", "2 0", "2 0", "2", "1 1", "3 0", "3 0"])

    def test_a_limit_on_the_size_of_files(self):
        limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000))}
        self.assertEqual([self.is_hit(1, padding=100000, **limit), self.entries()], [False, []])

    def test_folders_that_are_refused(self):
        for name, mode in [("group", 0o770), ("others", 0o707), ("sticky", 0o1777)]:
            os.mkdir(name)
            os.chmod(name, mode)
            result = attempt(JITNEY, "run", program(1), "--cache-dir", name)
            self.assertEqual((result.returncode, os.listdir(name)), (125, []))
            self.assertIn(f"'{name}' can be written to by other users", result.stderr)
        self.assertIn("not a folder", attempt(JITNEY, "run", "p1.ll", "--cache-dir", "p1.ll").stderr)

    def test_assembly_that_takes_in_a_file_is_not_kept(self):
        Path("blob").write_text("data")
        Path("p1.ll").write_text('module asm ".incbin \\22blob\\22"\ndefine i32 @main() { ret i32 1 }')
        self.assertEqual([self.is_hit(1), self.is_hit(1)], [False, False])

    def test_a_path_stays_text(self):
        self.assertEqual([self.is_hit(1, folder="a b/$HOME;é.x") for _ in range(2)], [False, True])


if not HAS_LLVM:
    del Cache

unittest.main()
