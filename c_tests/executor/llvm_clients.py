"""LLVM's unmodified tools run programs on our executor, and a stock LLJIT runs on our memory."""

import subprocess
import unittest
from pathlib import Path

from support.harness import BUILD, EXECUTOR, ROOT, ScratchTest, attempt, run

LLVM = Path(run("llvm-config-22", "--prefix").strip())
RUNTIME = f"--orc-runtime={LLVM}/lib/clang/22/lib/linux/liborc_rt-x86_64.a"
JITLINK = [LLVM / "bin/llvm-jitlink", f"--oop-executor={EXECUTOR}"]

C = """
#include <stdio.h>
int counter = 40;
int main(int argc, char **argv) { puts(argc ? argv[argc - 1] : "none"); fflush(stdout); return counter += 2; }
"""
EXCEPTION = """
#include <cstdio>
#include <stdexcept>
int main() {
  try { throw std::runtime_error("caught"); } catch (const std::exception &error) { std::puts(error.what()); }
  return 42;
}
"""
STATICS = """
#include <cstdio>
struct Noisy { Noisy() { std::puts("start"); } ~Noisy() { std::puts("end"); } } noisy;
thread_local int local = 42;
int main() { try { throw local; } catch (int value) { return value; } }
"""


class Clients(ScratchTest):
    def clang(self, name, source, *flags):
        Path(name).write_text(source)
        run("clang-22", "-fPIC", "-g", "-c", *flags, name, "-o", f"{name}.out")
        return f"{name}.out"

    def check(self, command, output, status=42, **options):
        result = attempt(*command, **options)
        # The clients print blank lines of their own.
        actual = (result.returncode, result.stdout.strip(), result.stderr.strip())
        self.assertEqual(actual, (status, output.strip(), ""), command)
        self.assertEqual(list(Path("/dev/shm").glob("jitney_*")), [])

    def test_llvm_jitlink(self):
        c, exception, statics = (
            self.clang("c.c", C),
            self.clang("e.cpp", EXCEPTION),
            self.clang("s.cpp", STATICS, "-g0"),
        )
        for manager in ["default", "generic", "simple-remote", "shared"]:
            command = [*JITLINK, f"--use-memmgr={manager}"]
            self.check([*command, c, "--args", "p", "q"], "q\n")
            self.check([*command, exception], "caught\n")
            self.check([*command, RUNTIME, c, "--args", "p"], "p\n")
            self.check([*command, RUNTIME, statics], "start\nend\n")

    def test_llvm_jitlink_lazily(self):
        main = self.clang("m.c", "int f(int); int main(void) { return f(20) + f(1); }")
        self.check([*JITLINK, RUNTIME, main, "--lazy", self.clang("f.c", "int f(int x) { return 2 * x; }")], "")

    def test_llvm_jitlink_over_tcp(self):
        program = self.clang(
            "m.c", 'int printf(const char *, ...), fflush(void *); int main() { printf("ran\\n"); fflush(0); }'
        )
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([EXECUTOR, "listen=0"], **pipes) as executor:
            address = executor.stderr.readline().split("tcp:")[1].strip()
            # This client never hangs up in a way that an executor can see.
            with subprocess.Popen([JITLINK[0], f"--oop-executor-connect={address}", program], **pipes) as client:
                self.assertEqual(executor.stdout.readline(), "ran\n")
                client.kill()

    def test_lli(self):
        lli = [
            LLVM / "bin/lli",
            "--jit-kind=mcjit",
            "--disable-lazy-compilation",
            "--remote-mcjit",
            f"--mcjit-remote-process={EXECUTOR}",
        ]
        self.check([*lli, self.clang("c.c", C, "-emit-llvm")], "none\n")
        template = "template <class T> T twice(T x) { return 2 * x; } int main() { return twice(21); }"
        self.check([*lli, self.clang("t.cpp", template, "-emit-llvm")], "")

    def test_clang_repl(self):
        lines = """extern "C" int printf(const char *, ...);
            struct Noisy { Noisy() { printf("start\\n"); } ~Noisy() { printf("end\\n"); } } noisy;
            int caught() { try { throw 42; } catch (int value) { return value; } }
            auto shown = printf("%d\\n", caught());
            %quit
        """
        repl = [LLVM / "bin/clang-repl", f"--oop-executor={EXECUTOR}", RUNTIME]
        for options in [[], ["--use-shared-memory"]]:
            self.check([*repl, *options], "start\n42\nend\n", 0, input=lines)

    def test_a_stock_lljit_keeps_100000_modules_on_our_memory(self):
        places = f"-DCMAKE_PREFIX_PATH={BUILD}/stage;{LLVM}"
        run("cmake", "-S", ROOT / "examples/lljit", "-B", "example", places, "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
        run("cmake", "--build", "example")
        plain = self.clang(
            "f.c", 'static int calls; int atoi(const char *); int f_000000(void) { return ++calls + atoi("1"); }', "-g0"
        )
        self.assertEqual(run("example/lljit", plain, "100000"), "200000\n")
        thrower = self.clang(
            "t.cpp", 'extern "C" int f_000000() { try { throw 7; } catch (int x) { return x; } }', "-g0"
        )
        self.assertEqual(run("example/lljit", thrower, "3"), "21\n")


unittest.main()
