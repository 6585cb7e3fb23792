"""gdb and perf see JIT code."""

import os
import unittest
from pathlib import Path

from harness import BUILD, CLANG, EXECUTOR, HAS_LLVM, JITNEY, ScratchTest, attempt, run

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


class Perf(ScratchTest):
    def test_samples_get_their_names(self):
        source = """
            int getpid(void), printf(const char *, ...);
            static void spin(void) { for (volatile long i = 0; i < 100000000; i++); }
            int main(void) { spin(); printf("%d", getpid()); }
            void odd(void) {}"""
        program = self.compile("program.c", source)
        run("objcopy", "--redefine-sym", "odd=two\nlines", program)
        # By default Debian lets only root use perf.
        is_restricted = os.geteuid() and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2
        sudo = ["sudo"] if is_restricted else []
        for where in [[], ["--executor", EXECUTOR]]:
            record = [*sudo, "perf", "record", "--quiet", "--no-buildid", "--event=cpu-clock:u", "--output=samples"]
            perf_map = f"/tmp/perf-{run(*record, JITNEY, 'run', '--perf-map', *where, program)}.map"
            self.addCleanup(run, *sudo, "rm", perf_map)
            self.assertRegex(run(*sudo, "perf", "report", "--stdio", "--input=samples"), r"\[JIT\].* spin\n")
            names = [line.split(" ", 2)[2] for line in run(*sudo, "cat", perf_map).splitlines()]
            self.assertEqual(names[-3:], ["spin", "main", "two\\nlines"])


unittest.main()
