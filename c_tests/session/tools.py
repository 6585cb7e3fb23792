"""gdb and perf see JIT code."""

import os
import re
import unittest
from pathlib import Path

from support.harness import BUILD, CLANG, EXECUTOR, HAS_LLVM, IS_EMULATED, JITNEY, ScratchTest, attempt, run

PROGRAM = """static int inner(int x) {
  int doubled = 2 * x;
  return doubled;
}
int outer(int x) { return inner(x + 1); }
int main(void) { return outer(20); }
"""

HOST = """
#include <jitney.h>
void removed(void) {}
int main(void) {
  jitney_session_options *options;
  jitney_session *session;
  jitney_module *module;
  uint64_t outer;
  if (jitney_session_options_new(&options) || jitney_session_options_set_gdb(options, true) ||
      jitney_session_new(options, &session) ||
      jitney_library_add_file(jitney_session_main_library(session), "program.o", NULL, &module) ||
      jitney_module_lookup(module, "outer", &outer) || ((int (*)(int))outer)(1) != 4 || jitney_module_remove(module))
    return 1;
  removed();
}
"""

HOST_OF_BOTH = """
#include <jitney.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
static LLVMOrcObjectLayerRef layer_for_gdb(void *, LLVMOrcExecutionSessionRef session, const char *) {
  LLVMOrcObjectLayerRef layer = LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(session);
  LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, LLVMCreateGDBRegistrationListener());
  return layer;
}
int main(void) {
  jitney_session_options *options;
  jitney_session *session;
  LLVMOrcLLJITRef jit;
  LLVMMemoryBufferRef object;
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, layer_for_gdb, NULL);
  uint64_t outer, theirs;
  char *message;
  if (LLVMInitializeNativeTarget() || LLVMOrcCreateLLJIT(&jit, builder) || jitney_session_options_new(&options) ||
      jitney_session_options_set_gdb(options, true) || jitney_session_new(options, &session) ||
      jitney_library_add_file(jitney_session_main_library(session), "program.o", NULL, NULL) ||
      jitney_library_lookup(jitney_session_main_library(session), "outer", &outer) ||
      LLVMCreateMemoryBufferWithContentsOfFile("theirs.o", &object, &message) ||
      LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), object) ||
      LLVMOrcLLJITLookup(jit, &theirs, "theirs"))
    return 1;
  ((int (*)(int))theirs)(1), ((int (*)(int))outer)(2);
  jitney_session_free(session);
  ((int (*)(int))theirs)(3);
}
"""

# With a threshold of 3, `descend` is replaced part of the way down.
RECURSION = """__attribute__((noinline)) void bottom(void) { __asm__ volatile(""); }
__attribute__((noinline)) int descend(int depth) {
  volatile int here = depth;
  if (depth) descend(depth - 1); else bottom();
  return here;
}
int main(void) { return descend(6) - 6; }
"""

# Each of the two functions spends nearly all its time in a later version: one through calls, and one in its loop.
HOT = """int getpid(void), printf(const char *, ...);
__attribute__((noinline)) static void called(void) { for (volatile int i = 0; i < 100; i++); }
__attribute__((noinline)) static void looping(void) { for (volatile long i = 0; i < 100000000; i++); }
int main(void) { for (int i = 0; i < 1000000; i++) called(); looping(); printf("%d", getpid()); }
"""


def tiered(source):
    """The arguments of `jitney run` that reoptimize the source at once."""
    flags = ["-O2", "-Xclang", "-disable-llvm-passes", "-gdwarf-4", "-c", "-emit-llvm"]
    Path("program.c").write_text(source)
    run(CLANG, *flags, "program.c")
    return ["--tier-threshold", "3", "--no-background", "program.bc"]


def gdb(command, *steps):
    steps = ["set breakpoint pending on", *steps]
    result = attempt("gdb", "-batch", "-nx", *(f"-ex={step}" for step in steps), "--args", *command)
    return result.stdout + result.stderr


class Gdb(ScratchTest):
    def check_session(self, command, *setup):
        output = gdb(
            command, *setup, "break outer", "break program.c:3", "run", "continue", "print doubled", "backtrace"
        )
        self.assertRegex(output, r"Breakpoint 1, outer \(x=20\) at .*program.c:5")
        self.assertIn("$1 = 42", output)
        self.assertRegex(output, r"(?s)#0  inner \(x=21\).*#1 .* outer .*#2 .* main .*jitney::executor")

    def test_breakpoints_locals_and_backtraces(self):
        program = self.compile("program.c", PROGRAM, "-g")
        self.check_session([JITNEY, "run", "--gdb", program])
        self.check_session([JITNEY, "run", "--gdb", "--executor", EXECUTOR, program], "set follow-fork-mode child")
        if HAS_LLVM:
            run(CLANG, "-g", "-c", "-emit-llvm", "program.c")
            self.check_session([JITNEY, "run", "--gdb", "-O0", "program.bc"])

    def test_removal_unregisters(self):
        self.compile("program.c", PROGRAM, "-g")
        stage = BUILD / "stage"
        host = self.compile("host.c", HOST, "-Wall", "-Wextra", "-Werror", f"-I{stage}/include")
        run("gcc", host, f"-L{stage}/lib", "-ljitney", f"-Wl,-rpath,{stage}/lib", "-o", "host")
        ask = "info address inner"
        output = gdb(["./host"], "break outer", "break removed", "run", ask, "continue", ask)
        self.assertIn('Symbol "inner" is a function', output)
        self.assertIn('No symbol "inner"', output)

    if HAS_LLVM:

        def test_llvms_own_hook_works_beside_ours(self):
            self.compile("program.c", PROGRAM, "-g")
            self.compile("theirs.c", "int theirs(int y) { return y; }", "-g", "-fPIC")
            config = ["llvm-config-" + os.environ["JITNEY_LLVM"], "--cflags", "--libfiles", "--link-shared"]
            flags, stage = [*run(*config).split(), "-Wall", "-Wextra", "-Werror"], BUILD / "stage"
            host = self.compile("host.c", HOST_OF_BOTH, *flags, f"-I{stage}/include")
            for ours in [
                [f"-L{stage}/lib", "-ljitney", f"-Wl,-rpath,{stage}/lib"],
                [stage / "lib/libjitney.a", "-lstdc++"],
            ]:
                run("gcc", host, *ours, *flags, "-lm", "-o", "host")
                output = gdb(["./host"], "break outer", "break theirs", "run", *["continue"] * 3)
                self.assertRegex(output, r"(?s)theirs \(y=1\).*outer \(x=2\).*theirs \(y=3\).*exited normally")

        def test_step_enters_a_function_through_its_stub(self):
            source = "int twice(int x) {\n  return 2 * x;\n}\nint main(void) {\n  twice(1);\n  twice(20);\n}"
            Path("program.c").write_text(source)
            run(CLANG, "-g", "-c", "-emit-llvm", "program.c")
            for way in [[], ["--lazy"], ["--no-fallback"], ["--lazy", "--compiler", "baseline"]]:
                output = gdb([JITNEY, "run", "--gdb", *way, "program.bc"], "break program.c:6", "run", "step")
                self.assertRegex(output, r"\ntwice \(.*\) at .*program.c:[12]", way)

        def test_a_breakpoint_is_hit_in_tiered_code_without_debug_information(self):
            Path("program.c").write_text("static int one(void) { return 1; } int main(void) { return one(); }")
            run(CLANG, "-c", "-emit-llvm", "program.c")
            output = gdb([JITNEY, "run", "--gdb", "program.bc"], "break one", "run", "backtrace")
            self.assertRegex(output, r"#0 .* in one .*\n#1 .* in main ")

        def test_breakpoints_and_backtraces_span_versions(self):
            for lazy in [[], ["--lazy"]]:
                # Otherwise LLVM would compile all of it once, for the sake of its variables.
                command = [JITNEY, "run", "--gdb", "--no-fallback", *lazy, *tiered(RECURSION)]
                output = gdb(
                    command, "break program.c:descend", "run", *["continue"] * 6, "backtrace", "info breakpoints"
                )
                self.assertIn("already hit 7 times", output)
                frames = re.findall(r"^#\d+ +(?:(0x\w+) in )?descend .* at .*program.c:[2-4]", output, re.MULTILINE)
                self.assertEqual(len(frames), 7, output)
                self.assertEqual(len(set(frames[1:])), 2, "each version has its own return address")
                self.assertRegex(output, r"(?s)#7 .* main .*program.c:7.*jitney::executor")


class Perf(ScratchTest):
    def setUp(self):
        super().setUp()
        # By default Debian lets only root use perf.
        is_restricted = os.geteuid() and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2
        self.sudo = ["sudo"] if is_restricted else []

    def perf(self, *arguments):
        return run(*self.sudo, "perf", "--buildid-dir", self.folder / "cache", *arguments)

    def record(self, *arguments):
        options = ["--quiet", "--no-buildid", "--event=cpu-clock:u", "--clockid=mono", "--output=samples"]
        # An emulated machine is slow to take samples, and to list the kernel's symbols.
        options += ["--freq=20", "--no-bpf-event"] if IS_EMULATED else []
        return self.perf("record", *options, JITNEY, "run", *arguments)

    def test_a_jitdump_gives_names_and_lines(self):
        source = """static void spin(void) {
            volatile long i = 0;
            while (i < 100000000) i++;
            }
            int main(void) { spin(); }"""
        runs = [[self.compile("program.c", source, "-g")], ["--executor", EXECUTOR, "program.o"]]
        if HAS_LLVM:
            run(CLANG, "-gdwarf-4", "-c", "-emit-llvm", "program.c")
            runs.append(["-O0", "program.bc"])
        for arguments in runs:
            self.record("--jitdump", *arguments)
            self.perf("inject", "--jit", "--input=samples", "--output=injected")
            report = self.perf("report", "--stdio", "--quiet", "--input=injected", "--sort=symbol,srcline")
            self.assertRegex(report.strip().splitlines()[0], r" spin +program.c:3")
        self.assertIn(
            "cannot make a jitdump in 'absent'", attempt(JITNEY, "run", "--jitdump=absent", "program.o").stderr
        )

    def test_samples_get_their_names(self):
        source = """
            int getpid(void), printf(const char *, ...);
            static void spin(void) { for (volatile long i = 0; i < 100000000; i++); }
            int main(void) { spin(); printf("%d", getpid()); }
            void odd(void) {}"""
        program = self.compile("program.c", source)
        run("objcopy", "--redefine-sym", "odd=two\nlines", program)
        for where in [[], ["--executor", EXECUTOR]]:
            perf_map = f"/tmp/perf-{self.record('--perf-map', *where, program)}.map"
            self.addCleanup(run, *self.sudo, "rm", perf_map)
            self.assertRegex(self.perf("report", "--stdio", "--input=samples"), r"\[JIT\].* spin\n")
            names = [line.split(" ", 2)[2] for line in run(*self.sudo, "cat", perf_map).splitlines()]
            self.assertEqual(names[-3:], ["spin", "main", "two\\nlines"])

    if HAS_LLVM:

        def test_later_versions_get_their_names_and_lines(self):
            for lazy in [[], ["--lazy"]]:
                perf_map = f"/tmp/perf-{self.record('--perf-map', '--jitdump', *lazy, *tiered(HOT))}.map"
                self.addCleanup(run, *self.sudo, "rm", perf_map)
                self.assertGreater(run(*self.sudo, "cat", perf_map).count(" called"), 1)
                self.perf("inject", "--jit", "--input=samples", "--output=injected")
                by_map = self.perf("report", "--stdio", "--input=samples")
                fields = ["--fields=ip,sym,srcline", "--symbols=called,looping.loop"]
                by_dump = self.perf("script", "--input=injected", *fields)
                for name, line in [("called", 2), ("looping.loop", 3)]:
                    self.assertRegex(by_map, rf"\[JIT\].* {name}\n")
                    self.assertRegex(by_dump, rf" {name}\s+program.c:{line}")


class LinkMap(ScratchTest):
    def test_it_lists_where_symbols_are(self):
        source = 'int printf(const char *, ...); int main(void) { printf("%#014lx", (long)main); }'
        result = attempt(JITNEY, "run", "--print-map", self.compile("program.c", source))
        self.assertRegex(result.stderr, rf"^{result.stdout} +\d+ program.o\n{result.stdout} +\d+   main\n$")


unittest.main()
