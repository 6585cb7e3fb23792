"""`jitney run` on kernels: functions, libraries, allocators, queues and diagnostics."""

import os
import pty
import re
import subprocess
import unittest
from pathlib import Path

from support.harness import BUILD, CLANG, EXECUTOR, HAS_LLVM, JITNEY, ScratchTest, attempt, run

HEADERS = "".join(
    f"#include <{name}.h>\n" for name in ["errno", "jitney", "malloc", "pthread", "stdio", "stdlib", "string", "unistd"]
)
INCLUDE = f"-I{BUILD}/stage/include"


def outcome(*arguments, **options):
    result = attempt(JITNEY, "run", *arguments, **options)
    return result.returncode, result.stdout, result.stderr


class RunnerTest(ScratchTest):
    def object(self, source, name="k.c"):
        return self.compile(name, HEADERS + source, INCLUDE, "-w")

    def ir(self, source, name="k.c"):
        Path(name).write_text(HEADERS + source)
        run(CLANG, "-c", "-emit-llvm", INCLUDE, "-w", name, "-o", "k.bc")
        return "k.bc"


class Functions(RunnerTest):
    SOURCE = """
        __attribute__((constructor)) static void start(void) { printf("start "); }
        int setup(void) { return printf("setup "); }
        void second(void) { printf("second "); }
        double first(void) { return printf("first "); }
        static void inner(void) { printf("inner "); }
        void needy(int x) { inner(); }
        int main(int argc, char **argv) { printf("main "); return 42; }"""

    def test_named_ones_run_in_order(self):
        for where in [[], ["--executor", EXECUTOR]]:
            options = ["--function", "first,second", "--function", "first", "--init-function", "setup", *where]
            self.assertEqual(outcome(self.object(self.SOURCE), *options), (0, "start setup first second first ", ""))
        self.assertEqual(outcome("k.o", "--init-function", "setup"), (42, "start setup main ", ""))

    def test_a_missing_name_stops_everything(self):
        status, output, errors = outcome(
            self.object(self.SOURCE), "--function", "first,secnod,zzz", "--init-function", "setpu"
        )
        self.assertEqual((status, output), (125, ""))
        for text in ["'zzz' was not found", "did you mean 'second'?", "did you mean 'setup'?"]:
            self.assertIn(text, errors)
        self.assertIn("'data' is not a function", outcome(self.compile("d.c", "int data;"), "--function", "data")[2])
        self.assertIn("an object does not say", outcome("k.o", "--all-functions")[2])

    def test_standard_input_and_pipes(self):
        with open(self.object(self.SOURCE), "rb") as file:
            self.assertEqual(outcome("-", "--function", "first", stdin=file), (0, "start first ", ""))
        self.assertEqual(run("bash", "-c", '"$0" run <(cat k.o) --function first', JITNEY), "start first ")
        self.assertRegex(outcome("-", input="")[2], "the input is empty.*, in module '<stdin>'")

    def test_a_library_registers_kernels(self):
        source = """static int answer(void) { return 40; } static void greet(void) { puts("hello"); }
            int exported(void) { return 2; }
            void RegisterKernels(jitney_registry *registry) {
              jitney_registry_register(registry, "the.answer", (uint64_t)answer);
              jitney_registry_register(registry, "greet", (uint64_t)greet);
            }"""
        Path("library.c").write_text(HEADERS + source)
        Path("plain.c").write_text("int plain;")
        run("gcc", "-shared", "-fPIC", "plain.c", "-o", "plain.so")
        self.object(
            'int answer(void) __asm__("the.answer"), exported(void); int main(void) { return answer() + exported(); }'
        )
        for linked in [[], [f"-L{BUILD}/stage/lib", "-ljitney", f"-Wl,-rpath,{BUILD}/stage/lib"]]:
            run("gcc", "-shared", "-fPIC", INCLUDE, "library.c", *linked, "-o", "library.so")
            libraries = ["--shared-lib", "plain.so", "--shared-lib", "library.so"]
            self.assertEqual(outcome("k.o", *libraries), (42, "", ""))
            self.assertEqual(outcome("k.o", *libraries, "--function", "greet"), (0, "hello\n", ""))
        self.assertIn("'greet'", outcome("k.o", *libraries, "--function", "great")[2])
        self.assertIn("absent.so", outcome("k.o", "--shared-lib", "absent.so")[2])

    def test_statistics_come_even_after_exit(self):
        self.object("int main(void) { exit(3); }")
        for where in [[], ["--executor", EXECUTOR]]:
            status, _, errors = outcome("k.o", "--stats", *where)
            self.assertEqual(status, 3)
            self.assertRegex(errors, r"(?s)linking +\d+\.\d+ ms.*code +[1-9]\d* bytes.*peak resident +[1-9]")

    if HAS_LLVM:

        def test_all_that_take_no_arguments(self):
            self.ir(self.SOURCE)
            for options in [[], ["--lazy"], ["--compiler", "llvm"], ["--executor", EXECUTOR]]:
                expected = (0, "start second setup first ", "")
                self.assertEqual(outcome("k.bc", "--all-functions", "--init-function", "second", *options), expected)
            self.assertEqual(
                outcome("k.bc", "--function", "first,needy"),
                (125, "", "jitney: the function 'needy' takes arguments\n"),
            )

        def test_a_long_compile_shows_progress_on_a_terminal_only(self):
            # The cache's lock is held, so the compilation takes as long as a writer waits for that.
            os.mkdir("cache", 0o700)
            self.ir('int main(void) { fputs("ran", stderr); }')
            other = Path("other.ll")
            other.write_text("@other = global i32 0")
            command = ["flock", "cache/jitney-total", JITNEY, "run", "k.bc", other, "--cache-dir", "cache"]
            ours, theirs = pty.openpty()
            subprocess.run(command, stderr=theirs, env={"TERM": "xterm"}, umask=0o022, check=True)
            os.close(theirs)
            self.assertRegex(os.read(ours, 4096).decode(), r"^(\r\x1b\[Kjitney: [a-z ]+, \d+ s)+\r\x1b\[Kran$")
            self.assertEqual(attempt(*command).stderr, "ran")


class Allocators(RunnerTest):
    def test_fixed_size_fails_in_each_functions_own_way(self):
        source = """#include <new>
            #define CHECK(condition) if (!(condition)) return __LINE__
            struct alignas(64) Aligned { char bytes[2048]; };
            template <class Work> bool throws(Work work) {
              try { work(); } catch (std::bad_alloc &) { return true; }
              return false;
            }
            int main() {
              char *text = (char *)malloc(600), *other;
              memset(text, 'x', 599), text[599] = 0;
              CHECK(!malloc(401) && errno == ENOMEM && !calloc(201, 2) && !calloc(-1, -1) && !aligned_alloc(64, 448));
              CHECK(!memalign(64, 500) && !valloc(500) && posix_memalign((void **)&other, 64, 500) == ENOMEM);
              CHECK(!strdup(text) && !strndup(text, 400) && !realloc(text, 1001) && !reallocarray(text, 2, 501));
              CHECK(throws([] { new char[401]; }) && throws([] { new Aligned; }) && !new (std::nothrow) char[401]);
              CHECK(!malloc(401) && (other = new char[400]) && !malloc(1));
              delete[] other;
              CHECK((text = (char *)realloc(text, 1000)) && strlen(text) == 599);
              free(text);
              for (int i = 0; i < 100; i++) { CHECK(text = (char *)malloc(1000)); free(text); }
            }"""
        options = ["--allocator", "fixed-size", "--allocator-capacity", "1000"]
        self.assertEqual(outcome(self.object(source, "k.cpp"), *options), (0, "", ""))
        self.assertIn("needs --allocator fixed-size", outcome("k.o", *options[2:])[2])

    def test_profiled(self):
        source = """static void *work(void *unused) { for (int i = 0; i < 10000; i++) free(malloc(1)); return 0; }
            int main(void) {
              free(malloc(5000)), free(NULL), malloc(7);
              pthread_t other; pthread_create(&other, 0, work, 0); work(0); pthread_join(other, 0);
            }"""
        report = "jitney: allocations: 20002 (25007 bytes), freed: 20001, live: 1 (7 bytes), peak: 5000 bytes\n"
        self.assertEqual(outcome(self.object(source), "--allocator", "profiled"), (0, "", report))

    def test_leaks_are_reported_after_the_destructors(self):
        source = """#include <vector>
            std::vector<int> freed_at_exit(100);
            extern "C" char *copier(void) { return strdup("abc"); }
            extern "C" int *maker(void) { return new int[5]; }
            int main(int argc, char **argv) { copier(), maker(), printf("out"); if (argc > 1) exit(atoi(argv[1])); }"""
        report = "jitney: leak of 4 bytes, allocated by 'copier'\njitney: leak of 20 bytes, allocated by 'maker'\n"
        inputs = [[self.object(source, "k.cpp")]]
        if HAS_LLVM:
            inputs += [[self.ir(source, "k.cpp")], ["k.bc", "--lazy"], ["k.bc", "--compiler", "llvm"]]
        for arguments in inputs:
            for ending, status in [([], 1), (["--", "0"], 1), (["--", "9"], 9)]:
                self.assertEqual(outcome(*arguments, "--allocator", "leak-check", *ending), (status, "out", report))

    def test_what_libraries_allocate_and_free_for_the_program(self):
        source = """#include <string>
            #include <sys/wait.h>
            #include <thread>
            int main() {
              char *line = (char *)malloc(2), *text;
              size_t size = 2;
              getline(&line, &size, stdin), asprintf(&text, "[%s]", line), printf("%s", text), fflush(stdout);
              free(line), free(realloc(text, 5000)), free(realpath(".", NULL));
              std::string grown(std::string("long enough to be on the heap").c_str());
              grown.reserve(1000);
              std::thread([] { delete new int; }).join();
              if (!fork()) malloc(9), exit(0);
              int status;
              return wait(&status), status;
            }"""
        self.compile("k.cpp", HEADERS + source, INCLUDE, "-w", "-O2", "-std=c++20")
        for allocator in ["malloc", "fixed-size", "leak-check"]:
            self.assertEqual(outcome("k.o", "--allocator", allocator, input="x" * 500), (0, f"[{'x' * 500}]", ""))

    def test_a_programs_own_malloc_comes_first(self):
        source = "static char room[9]; void *malloc(size_t size) { return room; } int main(void) { return !malloc(9); }"
        self.assertEqual(outcome(self.object(source), "--allocator", "leak-check"), (0, "", ""))


class Queues(RunnerTest):
    def test_tasks_are_drained_and_forgotten_jobs_reported(self):
        source = """
            static pthread_t caller;
            static _Atomic int ran, elsewhere;
            static void task(void *more) {
              if (more) jitney_execution_enqueue(jitney_execution_current(), task, (char *)more - 1, NULL);
              elsewhere |= !pthread_equal(pthread_self(), caller), ran++;
            }
            void start(void) {
              jitney_job *forgotten;
              caller = pthread_self();
              jitney_execution_enqueue(jitney_execution_current(), task, (void *)99, &forgotten);
              while (getenv("WAITS") && !ran) {}
            }
            void report(void) { printf("%d %d", ran, elsewhere); }"""
        command = [self.object(source), "--function", "start,report"]
        alive = "jitney: still alive at exit: 1 jitney_job\n"
        for options in [[], ["--work-queue", "single"]]:
            self.assertEqual(outcome(*command, *options), (0, "100 0", alive))
        for queue in ["threads", "threads:1", "threads:5"]:
            self.assertEqual(outcome(*command, "--work-queue", queue, env={"WAITS": "1"}), (0, "100 1", alive))
        for queue in ["threads:0", "threads:", "many"]:
            self.assertEqual(outcome(*command, "--work-queue", queue)[0], 125)

    def test_exit_drains_and_a_forked_child_leaves_the_tasks_to_its_parent(self):
        source = """#include <sys/wait.h>
            static _Atomic int ran;
            static void task(void *unused) { ran++; }
            __attribute__((destructor)) static void end(void) { printf("%d", ran); }
            int main(void) {
              for (int round = 0; round < 100; round++) {
                for (int i = 0; i < 100; i++) jitney_execution_enqueue(jitney_execution_current(), task, 0, 0);
                if (round < 99 && !fork()) return close(1);
                wait(0);
              }
              exit(0);
            }"""
        for queue in ["single", "threads:2"]:
            self.assertEqual(outcome(self.object(source), "--work-queue", queue), (0, "10000", ""))

    if HAS_LLVM:

        def test_hot_code_is_optimized_with_any_queue(self):
            source = "static int known(int x) { return __builtin_constant_p(x); } int main(void) { while (!known(3)); }"
            run(
                CLANG,
                "-O2",
                "-Xclang",
                "-disable-llvm-passes",
                "-c",
                "-emit-llvm",
                "-xc",
                "-",
                "-o",
                "k.bc",
                input=source,
            )
            for queue in ["single", "threads:2"]:
                self.assertEqual(outcome("k.bc", "--work-queue", queue, "--allocator", "leak-check"), (0, "", ""))


class Diagnostics(RunnerTest):
    REPORT = """void report(int line) {
          jitney_execution_report_error(jitney_execution_current(), "t.ll", line, 3, 7, "it went\\nwrong");
        }"""

    def test_errors_are_printed_and_the_rest_runs(self):
        self.object(self.REPORT + 'void bad(void) { report(5); } void good(void) { printf("good"); }')
        line = r"t.ll:5:3: runtime error: it went\nwrong"
        self.assertEqual(outcome("k.o", "--function", "bad,good"), (1, "good", f"{line}\n"))
        self.assertEqual(outcome("k.o", "--function", "bad", "--print-error-code"), (1, "", f"{line} (code 7)\n"))

    if HAS_LLVM:

        def verify(self, *lines):
            text = "\r\n".join(["declare void @report(i32)", "define i32 @main() {", *lines, "ret i32 0 }"])
            Path("t.ll").write_text(text)
            status, _, errors = outcome(self.folder / "t.ll", self.object(self.REPORT), "--verify-diagnostics")
            return status, re.sub(r"\S*/", "", errors)

        def test_expected_errors(self):
            call = "call void @report(i32 {})".format
            for lines in [
                [],
                [call(3) + " ; expected-error {{went}}"],
                ["; expected-error@+1 {{it went}}", call(4), call(4), "; expected-error @-2 {{wrong}}"],
                [call(99), "; expected-error@* {{wrong}}"],
                ["; expected-error@+1 {{expected instruction opcode}}", "nonsense"],
                ["%x = add i32 %x, 1 ; expected-error {{Only PHI nodes may reference their own value}}"],
                ['%"; expected-error {{in a name}}" = add i32 1, 1'],
            ]:
                self.assertEqual(self.verify(*lines), (0, ""), lines)

        def test_missing_and_unexpected_errors(self):
            unexpected = "t.ll:3:3: runtime error: it went\\nwrong\n"
            missing = "t.ll:{}: the expected error '{}' did not come\n".format
            call = "call void @report(i32 3)"
            self.assertEqual(self.verify(call), (1, unexpected))
            self.assertEqual(self.verify("; expected-error {{went}}"), (1, missing(3, "went")))
            self.assertEqual(self.verify(call, "; expected-error {{went}}"), (1, unexpected + missing(4, "went")))
            self.assertEqual(self.verify(call + "; expected-error {{well}}"), (1, unexpected + missing(3, "well")))
            self.assertEqual(self.verify(call + "; expected-error {{went}}", call), (1, unexpected))
            self.assertEqual(self.verify("nonsense", "; expected-error {{opcode}}")[0], 125)
            two = ["%x = add i32 %x, 1 ; expected-error {{Only PHI}}", "%y = add i32 %z, 1", "%z = add i32 1, 1"]
            self.assertEqual(self.verify(*two)[0], 125)
            two = ["call void @a()", "call void @b() ; expected-error {{'b'}}", "ret i32 0 } declare void @a()"]
            self.assertEqual(self.verify(*two, "declare void @b() define i32 @other() {")[0], 125)
            self.assertIn("t.ll:3: write expected-error", self.verify("; expected-error went")[1])


unittest.main()
