"""`jitney run`."""

import signal
import unittest

from support.harness import CLANG, EXECUTOR, HAS_LLVM, JITNEY, ScratchTest, attempt, run


class Run(ScratchTest):
    def test_any_mix_of_inputs(self):
        source = "int a(void), b(void), c(void); int main(void) { return a() + b() + c(); }"
        inputs = [self.compile("main.c", source)]
        inputs += [self.compile(f"{name}.c", f"int {name}(void) {{ return 14; }}") for name in "abc"]
        run("ar", "rcs", "libc.a", inputs.pop(), self.compile("unneeded.c", "int main;"))
        if HAS_LLVM:
            run(CLANG, "-S", "-emit-llvm", "a.c", "-o", "a.o")
            run(CLANG, "-c", "-emit-llvm", "b.c", "-o", "b.o")
        self.assertEqual(attempt(JITNEY, "run", "libc.a", *inputs).returncode, 42)

    def test_arguments_environment_and_input(self):
        source = """
            #include <stdio.h>
            int main(int argc, char **argv, char **envp) {
              for (; *argv; argv++) printf("[%s]", *argv);
              printf(" %d %s %c", argc, envp[0], getchar());
            }"""
        command = [JITNEY, "run", "-O1", self.compile("a b.c", source), "--", "-O9", "", "é"]
        self.assertEqual(run(*command, env={"K": "v"}, input="i"), "[a b.o][-O9][][é] 4 K=v i")

    def test_main_in_an_archive(self):
        run("ar", "rcs", "libmain.a", self.compile("main.c", "int main(void) { return 42; }"))
        self.assertEqual(attempt(JITNEY, "run", "libmain.a").returncode, 42)

    def test_signals_are_as_for_any_program(self):
        program = self.compile("main.c", "#include <signal.h>\nint main(void) { raise(SIGPIPE); }")
        self.assertEqual(attempt(JITNEY, "run", program).returncode, -signal.SIGPIPE)

    def test_main_may_end_only_its_own_thread(self):
        source = """
            #include <pthread.h>
            #include <stdlib.h>
            static void *finish(void *main) { pthread_join((pthread_t)main, 0); exit(42); }
            pthread_t other;
            int main(void) { pthread_create(&other, 0, finish, (void *)pthread_self()); pthread_exit(0); }
        """
        self.assertEqual(attempt(JITNEY, "run", self.compile("main.c", source)).returncode, 42)

    def test_own_failures_exit_125_with_a_message(self):
        noisy = self.compile(
            "noisy.c", 'int puts(char *); __attribute__((constructor)) void f() { puts("ran"); }', "-w"
        )
        needy = self.compile("needy.c", "int helper(void); int main(void) { return helper(); }")
        for arguments, message in [
            (["run", "absent.o"], "cannot read 'absent.o'"),
            (["run", noisy], "symbol 'main' was not found"),
            (["run", noisy, needy], "undefined symbol 'helper', needed by 'main'"),
            (["run", needy, needy], "duplicate symbol 'main'"),
            (["run", "-O7", needy], "0..=3"),
            (["run"], "FILE"),
            (["walk"], "walk"),
        ]:
            result = attempt(JITNEY, *arguments)
            self.assertEqual((result.returncode, result.stdout), (125, ""))
            self.assertIn(message, result.stderr)

    def test_a_crash_in_an_executor_is_reported(self):
        program = self.compile("main.c", "int main(void) { return *(volatile int *)8; }")
        result = attempt(JITNEY, "run", "--executor", EXECUTOR, program)
        self.assertEqual(result.returncode, 125)
        self.assertIn("SIGSEGV", result.stderr)

    def test_a_destructor_in_an_executor_has_the_last_word(self):
        source = "#include <stdlib.h>\n__attribute__((destructor)) void end(void) {{ {}; }} int main(void) {{}}"
        for ending, status in [("_Exit(3)", 3), ("abort()", 125)]:
            program = self.compile("main.c", source.format(ending))
            self.assertEqual(attempt(JITNEY, "run", "--executor", EXECUTOR, program).returncode, status)

    def test_help(self):
        self.assertIn("run", run(JITNEY, "--help"))
        self.assertIn("[-- <ARGS>...]", run(JITNEY, "run", "--help"))


unittest.main()
