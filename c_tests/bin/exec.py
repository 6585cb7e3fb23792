"""`jitney exec` puts Jitney in the place of a program's LLVM JIT, and changes nothing else."""

import os
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from support.harness import BACKENDS, BUILD, JITNEY, LLVM_CONFIGS, ROOT, ScratchTest, attempt, run

HERE = ROOT / "c_tests/bin/exec"
GCC = ["gcc", "-Wall", "-Wextra", "-Werror"]
APIS = ["orc", "mcjit"]
MODES = [[], ["--stats"]]
LLVM = BACKENDS[0]
OTHER_LLVM = "14" if LLVM != "14" else "22"
NOTHING = "jitney: 0 modules compiled: nothing reached Jitney\n"
PRELOAD = BUILD / "stage/lib/jitney/preload.so"


def llvm_config(major, *options):
    return run(LLVM_CONFIGS.get(major, f"llvm-config-{major}"), *options).split()


def build_host(output, major, *flags):
    run(*GCC, "-isystem", *llvm_config(major, "--includedir"), HERE / "host.c", *flags, "-o", output)


def shared(major):
    return [*llvm_config(major, "--ldflags", "--libs"), "-Wl,-rpath," + llvm_config(major, "--libdir")[0]]


def execute(*arguments, jitney=JITNEY, cwd=None, **variables):
    return attempt(jitney, "exec", *arguments, env=os.environ | variables, cwd=cwd)


class Hosts(ScratchTest):
    @classmethod
    def setUpClass(cls):
        cls.built = Path(cls.enterClassContext(tempfile.TemporaryDirectory(dir=BUILD)))
        cls.host, cls.plugins = cls.built / "host", cls.built / "plugins"
        build_host(cls.host, LLVM, *shared(LLVM))
        run(*GCC, HERE / "plugins.c", "-o", cls.plugins)
        for major in [LLVM, OTHER_LLVM]:
            build_host(cls.built / f"{major}.so", major, "-shared", "-fPIC", *shared(major))

    def summary(self, *arguments, calls=1, modules=1, **options):
        result = execute("--stats", *arguments, **options)
        self.assertEqual((result.returncode, result.stdout), (0, "42\n" * calls), result.stderr)
        self.assertRegex(result.stderr, f"^jitney: {modules} modules compiled")
        self.assertEqual(result.stderr.count("modules compiled"), 1)
        return result.stderr

    def test_a_host_however_it_comes_by_llvm(self):
        build_host("by_path", LLVM, "-DBY_PATH")
        build_host("no_plt", LLVM, "-fno-plt", *shared(LLVM))
        ours = [f"-L{BUILD}/stage/lib", f"-Wl,-rpath,{BUILD}/stage/lib", "-ljitney-orc", "-ljitney-mcjit"]
        build_host("relinked", LLVM, *ours, *shared(LLVM))
        library = llvm_config(LLVM, "--libfiles")[0]
        for api in APIS:
            for command in [[self.host, api], ["./no_plt", api], ["./relinked", api], ["./by_path", api, library]]:
                with self.subTest(command):
                    self.summary("--", *command)
            self.summary("--", self.plugins, api, self.built / f"{LLVM}.so")

    def test_nothing_is_printed_unless_it_is_asked_for(self):
        for api in APIS:
            result = execute("--", self.host, api)
            self.assertEqual((result.stdout, result.stderr), ("42\n", ""))
            self.assertRegex(execute(self.host, api, JITNEY_STATS="1").stderr, "^jitney: 1 modules compiled")

    def test_children_and_both_apis_make_one_summary(self):
        script = '"$0" orc 2>/dev/null; cd /; "$1" exec -- "$0" mcjit & wait'
        self.summary("sh", "-c", script, self.host, JITNEY, calls=2, modules=2)
        plugin = self.built / f"{LLVM}.so"
        self.summary(self.plugins, "orc", plugin, "mcjit", plugin, calls=2, modules=2)

    def test_an_llvm_with_no_back_end_keeps_its_jit(self):
        for api in APIS:
            plugin = self.built / f"{OTHER_LLVM}.so"
            summary = self.summary(self.plugins, api, plugin, modules=0, JITNEY_LLVM_BACKEND=LLVM)
            self.assertRegex(summary, f"jitney: 1 left to LLVM for .*LLVM {OTHER_LLVM}")

    def test_each_caller_gets_its_own_llvm(self):
        first, second = self.built / f"{OTHER_LLVM}.so", self.built / f"{LLVM}.so"
        for api in APIS:
            command = [self.plugins, api, first, api, second, api, first]
            self.assertIn("left to LLVM", self.summary(*command, calls=3, JITNEY_LLVM_BACKEND=LLVM))
            self.summary(*command, calls=3, modules="[123]")

    def test_the_compiler(self):
        for api in APIS:
            for compiler, counts in [("llvm", (0, 1)), ("baseline", (1, 0)), ("tiered", (1, 0))]:
                summary = self.summary("--compiler", compiler, self.host, api)
                self.assertIn("{} by the baseline compiler, {} by LLVM".format(*counts), summary)
        self.assertIn("JITNEY_COMPILER is 'fast'", execute(self.host, "orc", JITNEY_COMPILER="fast").stderr)

    def test_the_cache_serves_a_program_that_changes_its_folder(self):
        for api in APIS:
            for compiler in ["tiered", "llvm"]:
                command = ["--compiler", compiler, "--cache-dir", f"{api} {compiler}", "env", "-C", "/", self.host, api]
                with self.subTest(command):
                    self.assertIn(" 0 from a cache", self.summary(*command))
                    self.assertIn(" 1 from a cache", self.summary(*command))

    def test_perf(self):
        for api in APIS:
            options = ["--perf-map", "--jitdump", "sh", "-c", 'echo $$; cd /; exec "$0" "$1"', self.host, api]
            process = execute(*options).stdout.split()[0]
            perf_map = Path(f"/tmp/perf-{process}.map")
            self.addCleanup(perf_map.unlink)
            self.assertIn(" doubled\n", perf_map.read_text())
            self.assertIn(b"doubled\0", Path(f"jit-{process}.dump").read_bytes())

    def test_gdb(self):
        for api in APIS:
            commands = ["set breakpoint pending on", "break doubled", "run"]
            gdb = ["gdb", "-batch", "-nx", "--readnever", *(f"-ex={it}" for it in commands), "--args"]
            self.assertRegex(run(*gdb, JITNEY, "exec", "--gdb", self.host, api), r"Breakpoint 1.* in doubled \(\)")

    def test_an_install_whose_path_the_loader_cannot_take(self):
        for name in ["a space", "a:colon"]:
            shutil.copytree(BUILD / "stage", name, symlinks=True, copy_function=os.link)
            jitney = self.folder / name / "bin/jitney"
            for api in APIS:
                self.summary(self.host, api, jitney=jitney, XDG_CACHE_HOME=str(self.folder / "cache"))
        Path("cache/jitney").chmod(0o777)
        result = attempt(jitney, "exec", "true", env={"XDG_CACHE_HOME": str(self.folder / "cache"), "HOME": "/a b"})
        self.assertEqual(result.returncode, 125)
        self.assertIn("set XDG_CACHE_HOME", result.stderr)

    def test_why_nothing_reached_jitney(self):
        Path("main.ll").write_text("define i32 @main() { ret i32 0 }")
        run("gcc", "-static", "-xc", "-", "-o", "static", input="int main(void) { return 0; }")
        archives = llvm_config(LLVM, "--link-static", "--ldflags", "--libs", "support")
        source = "void LLVMResetFatalErrorHandler(void); int main(void) { LLVMResetFatalErrorHandler(); }"
        run("gcc", "-s", "-xc", "-", "-xnone", *archives, "-lstdc++", "-lm", "-ltinfo", "-o", "own_llvm", input=source)
        lli = Path(llvm_config(LLVM, "--bindir")[0], "lli")
        for command, reason in [
            (["true"], "no process was seen to load LLVM"),
            (["./static"], "the program takes no preloaded library"),
            (["sh", "-c", "./own_llvm"], f"'{self.folder}/own_llvm' has a statically linked LLVM"),
            ([lli, "--version"], f"LLVM {LLVM} was loaded, but"),
        ]:
            self.assertIn(f"{NOTHING}jitney: {reason}", execute("--stats", *command).stderr)

    def test_every_function_of_orc_is_interposed(self):
        def functions(library):
            return {name for name in run("nm", "-Dj", "--defined-only", library).split() if name.startswith("LLVMOrc")}

        self.assertEqual(functions(PRELOAD), functions(BUILD / "stage/lib/libjitney-orc.so"))


class OtherPrograms(ScratchTest):
    def test_the_loader_signals_and_descriptors_are_as_without_it(self):
        os.makedirs("middle/inner")
        library = [*GCC, "-shared", "-fPIC", HERE / "no_jit.c"]
        run(*library, "-o", "middle/inner/libinner.so")
        run(*library, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/inner", "-o", "middle/libmiddle.so")
        run(*GCC, HERE / "no_jit.c", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/middle", "-o", "program")
        for start in [["env"], ["env", "--ignore-signal=PIPE,CHLD,INT", "--block-signal=USR1"]]:
            expected = run(*start, "./program")
            self.assertIn("by RUNPATH: found", expected)
            for mode in MODES:
                self.assertEqual(run(*start, JITNEY, "exec", *mode, "./program"), expected)

    def test_arguments_input_and_the_environment(self):
        script = 'cat; printf "%s|" "$@" "$ODD"'
        arguments = ["--stats", "", "a b", "--", b"\xff"]
        for mode in MODES:
            command = [JITNEY, "exec", *mode, "sh", "-c", script, "sh", *arguments]
            output = run(*command, input="in|", env=os.environ | {"ODD": "=\n"}, errors="replace")
            self.assertEqual(output, "in|--stats||a b|--|\ufffd|=\n|")

    def test_another_preloaded_library_stays_first(self):
        source = r"""#define _GNU_SOURCE
            #include <dlfcn.h>
            int getuid(void) { return ((int (*)(void))dlsym(RTLD_NEXT, "getuid"))() + 7; }"""
        run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", "other.so", input=source)
        other = str(self.folder / "other.so")
        result = execute(JITNEY, "exec", "sh", "-c", "id -ru; echo $LD_PRELOAD", LD_PRELOAD=other)
        self.assertEqual(result.stdout, f"{os.getuid() + 7}\n{other}:{PRELOAD.resolve()}\n")

    def test_sanitized_programs(self):
        source = "#include <stdlib.h>\nint main(void) { int *volatile p = malloc(4); free(p); return *p; }"
        for sanitizer, report in [("address", "heap-use-after-free"), ("leak", "")]:
            run("gcc", f"-fsanitize={sanitizer}", "-xc", "-", "-o", "program", input=source)
            result = execute("./program")
            self.assertEqual(result.returncode, attempt("./program").returncode)
            self.assertIn(report, result.stderr)

    def test_the_exit_status(self):
        Path("text").touch()
        for mode in MODES:
            for script, status in [("exit 0", 0), ("exit 7", 7), ("kill -TERM $$", -15), ("kill -KILL $$", -9)]:
                self.assertEqual(execute(*mode, "sh", "-c", script, TMPDIR=".").returncode, status)
            for program, status in [("./missing", 127), ("./text", 126)]:
                result = execute(*mode, program, TMPDIR=".")
                self.assertEqual(result.returncode, status)
                self.assertRegex(result.stderr, rf"\Ajitney: cannot run '{program}': .*\n\Z")
        self.assertEqual(os.listdir(), ["text"])
        for wrong in [[], ["--cache-dir", "text", "true"], ["--jitdump=missing", "true"], ["--jitdump=text", "true"]]:
            self.assertEqual(execute(*wrong).returncode, 125)

    def start(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        environment = os.environ | {"TMPDIR": "."}
        process = subprocess.Popen([JITNEY, "exec", *arguments], **pipes, env=environment, process_group=0)
        self.enterContext(process)
        self.addCleanup(process.kill)
        self.assertEqual(process.stdout.readline(), b"ready\n")
        return process

    def test_signals_reach_the_program(self):
        for mode in MODES:
            for number in [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1]:
                process = self.start(*mode, "sh", "-c", f"trap 'exit 9' {int(number)}; echo ready; while :; do :; done")
                process.send_signal(number)
                self.assertEqual(process.wait(60), 9)

    def test_stopping_continuing_and_killing(self):
        for mode in MODES:
            process = self.start(*mode, "sh", "-c", "echo ready; exec cat")
            process.send_signal(signal.SIGTSTP)
            self.assertTrue(os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]))
            process.send_signal(signal.SIGCONT)
            os.write(process.stdin.fileno(), b"again\n")
            self.assertEqual(process.stdout.readline(), b"again\n")
            process.kill()
            self.assertEqual(process.stdout.read(), b"")


unittest.main()
