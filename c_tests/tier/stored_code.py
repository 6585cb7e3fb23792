"""Tiered code that outlasts its process: in a cache folder, and as a stored object."""

import shutil
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.harness import BACKENDS, CLANG, EXECUTOR, JITNEY, LLVM_CONFIGS, ScratchTest, attempt, run

# It says which of its functions are optimized as it starts, and then runs those that its argument names until they are.
# With `w` it also waits for the cache's entries to be written.
PROGRAM = r"""
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
static int is_known(int x) { return __builtin_constant_p(x); }
static volatile long calls;
__attribute__((noinline)) static int first(void) { return calls++, is_known(1); }
__attribute__((noinline)) static int second(void) { return calls += 2, is_known(2); }
static int (*volatile functions[])(void) = {first, second}, early;
__attribute__((constructor)) static void begin(void) { early = functions[0](); }
__attribute__((noinline)) static long rounds_until_moved(void) {
  long rounds = 0;
  while (!is_known(3)) rounds++, calls++;
  return rounds;
}
__attribute__((noinline)) static void repeat(int which) { for (int i = 0; i < 3; i++) functions[which](); }
int main(int argc, char **argv) {
  int has_llvm = 0;
  printf("%d%d%d", early, functions[0](), functions[1]());
  for (int which = 0; which < 2; which++)
    while (strchr(argv[argc - 1], 'a' + which) && !functions[which]()) repeat(which);
  if (strchr(argv[argc - 1], 'l')) printf(" %s", rounds_until_moved() < 2 ? "at once" : "later");
  for (glob_t found; strchr(argv[argc - 1], 'w') && (glob("cache/*.entry", 0, 0, &found) || found.gl_pathc < 3);)
    usleep(999);
  FILE *maps = fopen("/proc/self/maps", "r");
  for (char line[999]; fgets(line, sizeof line, maps);) has_llvm |= !!strstr(line, "libLLVM");
  return printf("%s", has_llvm ? " LLVM" : ""), 42;
}"""


class Test(ScratchTest):
    def ir(self, name, source, clang=CLANG):
        Path(name).write_text(source)
        run(clang, "-O2", "-Xclang", "-disable-llvm-passes", "-fPIC", "-c", "-emit-llvm", name)
        return str(Path(name).with_suffix(".bc"))

    def output(self, *command):
        result = attempt("timeout", "60", *command)
        self.assertEqual((result.returncode, result.stderr), (42, ""), command)
        return result.stdout

    def entries(self):
        return sorted(Path("cache").glob("*.entry"))


class Cached(Test):
    def setUp(self):
        super().setUp()
        self.ir("program.c", PROGRAM)

    def cached(self, work, *options):
        return self.output(JITNEY, "run", "--cache-dir", "cache", *options, "program.bc", "--", work)

    def test_the_second_run_starts_optimized_and_without_llvm(self):
        self.assertEqual(self.cached("aw"), "000")
        for options in [[], ["--no-background"], ["--executor", EXECUTOR]]:
            self.assertEqual(self.cached("a", *options), "110")
        self.assertEqual(self.cached("-", "-O1"), "000")
        self.ir("program.c", PROGRAM.replace("calls += 2", "calls += 3"))
        self.assertEqual(self.cached("-"), "000")

    def test_what_gets_hot_in_a_later_run_is_added(self):
        outputs = [self.cached(work, "--no-background") for work in ["-", "a", "ab", "l", "abl"]]
        self.assertEqual(outputs, ["000", "000 LLVM", "110 LLVM", "111 later LLVM", "111 at once"])

    def test_a_missing_or_damaged_entry_only_costs_time(self):
        for work in "abl":
            self.cached(work, "--no-background")
        shutil.copytree("cache", "whole")
        starts = set()
        for entry in self.entries():
            for spoil in [Path.unlink, lambda it: it.write_bytes(it.read_bytes()[:-9] + b"\xcc" * 9)]:
                shutil.copytree("whole", "cache", dirs_exist_ok=True)
                spoil(entry)
                starts.add(self.cached("abl", "--no-background")[:3])
                self.assertEqual(self.cached("abl", "--no-background"), "111 at once")
        self.assertLessEqual({"000", "111"}, starts)

    def test_processes_share_a_folder_that_is_too_small(self):
        self.cached("-")
        [first_version] = self.entries()
        capacity = first_version.stat().st_size + 3 * 4096
        options = ["--no-background", "--cache-size", str(capacity)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda work: self.cached(work, *options), ["a", "b", "l", "abl"] * 3))
        self.assertLessEqual(sum(entry.stat().st_size for entry in self.entries()), capacity)


class Stored(Test):
    def store(self, file):
        """The cache's entry is a header and the stored object."""
        attempt(JITNEY, "run", "--cache-dir", "new", "--tier-threshold", "1000000000", file, "--", "-")
        [entry] = Path("new").glob("*.entry")
        stored = Path(file).with_suffix(".o")
        stored.write_bytes(entry.read_bytes()[80:])
        shutil.rmtree("new")
        self.assertIn(".jitney.tiering", run("readelf", "--sections", "--wide", stored))
        return stored

    def test_jitney_tiers_it_again(self):
        stored = self.store(self.ir("program.c", PROGRAM))
        for options in [[], ["--executor", EXECUTOR]]:
            self.assertEqual(self.output(JITNEY, "run", *options, stored, "--", "abl"), "000 later")
        self.assertRegex(attempt(JITNEY, "run", "--stats", stored, "--", "-").stderr, r"baseline compilations +0\n")
        # A debugger needs another version 1, so that is made from the IR.
        result = attempt(JITNEY, "run", "--stats", "--gdb", stored, "--", "ab")
        self.assertEqual(result.returncode, 42)
        self.assertRegex(result.stderr, r"baseline compilations +1\n")
        cached = [
            self.output(JITNEY, "run", "--no-background", "--cache-dir", "cache", stored, "--", "a") for _ in "12"
        ]
        self.assertEqual(cached, ["000 LLVM", "110"])

    def test_other_linkers_run_several_that_have_the_same_private_names(self):
        source = """#include <cstdio>
            extern "C" { extern inline __attribute__((gnu_inline)) int toupper(int it) { return it & ~32; } }
            namespace { struct Problem { int code; }; int count = NUMBER; }
            inline int &shared() { static int it; return it; }
            static void fail() { throw Problem{count}; }
            static int interpret(int at) {
              static void *const steps[] = {&&again, &&done};
              again: goto *steps[++at > 50000];
              done: switch (count) { case 1: return 20; case 2: return 21; case 3: return 5; case 4: return 9; }
              return 0;
            }
            extern "C" int NAME() {
              try { fail(); } catch (Problem &it) { std::printf("%c%d%d ", toupper(*"WORD"), it.code, ++shared()); }
              return interpret(0) * 1.01;
            }"""
        objects = []
        for number, name in [("1", "one"), ("2", "two")]:
            text = source.replace("NUMBER", number).replace("NAME", name).replace("WORD", name)
            objects.append(self.store(self.ir(f"{name}.cpp", text)))
            self.assertIn("U toupper", run("nm", objects[-1]))
        Path("main.ll").write_text("""declare i32 @one()  declare i32 @two()
            define i32 @main() {
              %a = call i32 @one()  %b = call i32 @two()  %c = add i32 %a, %b  %d = add i32 %c, 1  ret i32 %d
            }""")
        run(CLANG, "-c", "-w", "main.ll")
        commands = [[JITNEY, "run", "main.o", *objects]]
        for linker in ["bfd", "gold"]:
            run("g++", f"-fuse-ld={linker}", "-Wl,--fatal-warnings", "main.o", *objects, "-o", linker)
            self.assertNotIn(b"jitney tiered", Path(linker).read_bytes())
            commands.append([f"./{linker}"])
        for major in BACKENDS:
            lli = Path(run(LLVM_CONFIGS[major], "--bindir").strip(), "lli")
            commands.append([lli, "--jit-kind=mcjit", *(f"--extra-object={it}" for it in objects), "main.ll"])
        run("ld", "-r", *objects, "-o", "joined.o")
        for command in [*commands, [JITNEY, "run", "main.o", "joined.o"]]:
            self.assertEqual(self.output(*command), "O11 T22 ", command)

    def test_one_that_was_changed_runs_as_it_is_or_is_refused(self):
        stored = self.store(self.ir("program.c", PROGRAM))
        whole = stored.read_bytes()
        stored.write_bytes(whole.replace(b"jitney tiered\0\1\0", b"jitney tiered\0\2\0"))
        self.assertEqual(self.output(JITNEY, "run", stored, "--", "-"), "000")
        for damaged in [whole.replace(b"BC\xc0\xde", b"BC\0\0"), whole[:100] + b"\xcc\xcc" + whole[102:], whole[:-100]]:
            stored.write_bytes(damaged)
            result = attempt(JITNEY, "run", stored, "--", "-")
            self.assertEqual(result.returncode, 125)
            self.assertRegex(result.stderr, "damaged.*, in module 'program.o'")


unittest.main()
