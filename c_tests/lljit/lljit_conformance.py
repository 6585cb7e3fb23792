"""One host of ORC's C++ classes prints the same traces on LLVM alone, with Jitney preloaded, and with its header."""

import os
import tempfile
import unittest
from pathlib import Path

from lljit.common import compare, programs
from support.harness import BUILD, CLANG, IS_X86, JITNEY, LLVM_CONFIGS, attempt, run

CONFIG = LLVM_CONFIGS[os.environ["JITNEY_LLVM"]]
LIBRARIES = BUILD / "stage/lib"
HOT_SOON = ["env", "JITNEY_STATS=1", "JITNEY_TIER_THRESHOLD=50"]
STOCK = ["./host"]
PRELOADED = [*HOT_SOON, f"LD_PRELOAD={LIBRARIES}/libjitney-orc.so", "./host"]
# This one has a static LLVM that it does not export, and there is no back end to be had.
WITH_HEADER = [*HOT_SOON, "WITH_HEADER=1", f"JITNEY_LLVM_BACKEND={BUILD}/none", "./static"]
WAYS = [PRELOADED, WITH_HEADER]
REASONS = {
    "left_other_target": f"the target {os.environ['CPU']}-apple-darwin",
    "left_own_compiler": "a compiler of the host's own",
    "left_thread_locals": "thread-locals",
}


def setUpModule():
    os.chdir(unittest.enterModuleContext(tempfile.TemporaryDirectory(dir=BUILD)))
    unittest.addModuleCleanup(os.chdir, BUILD)
    include, folder, *shared = run(CONFIG, "--includedir", "--libdir", "--libs").split()
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-fno-rtti", "-fvisibility=hidden", "-isystem", include]
    run("clang++-22", "-c", *flags, f"-I{BUILD}/stage/include", Path(__file__).with_name("host.cpp"))
    link = ["g++", "host.o", "-B/usr/lib/llvm-22/bin", "-fuse-ld=lld", "-pthread", "-rdynamic", "-ljitney"]
    link += [flag for it in (LIBRARIES, folder) for flag in (f"-L{it}", f"-Wl,-rpath,{it}")]
    run(*link, *shared, "-o", "host")
    static = run(CONFIG, "--link-static", "--libs", "orcjit", "native", "asmparser", "bitwriter").split()
    system = ["-lz", "-l:libzstd.so.1", "-ltinfo"]
    run(*link, *static, *system, "-Wl,--exclude-libs=ALL,--gc-sections", "-o", "static")


class Conformance(unittest.TestCase):
    def passing(self, *command):
        result = attempt("timeout", "120", *command)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result

    def test_traces_are_the_same(self):
        names = [name for name in run("./host").split() if not name.startswith("own_")]
        if not IS_X86:
            # LLVM alone crashes there, since the heap is out of its code's reach. `own_scattered` runs it on Jitney.
            names.remove("scattered_sections")
        self.assertGreater(len(names), 10)
        for name in names:
            theirs = self.passing(*STOCK, name).stdout
            self.assertTrue(theirs)
            for way in WAYS:
                with self.subTest(name, way=way[-1]):
                    ours = self.passing(*way, name)
                    self.assertEqual(ours.stdout, theirs)
                    reached = f"1 left to LLVM for {REASONS[name]}" if name in REASONS else ", 0 by LLVM"
                    self.assertIn(reached, ours.stderr)
                    self.assertEqual(ours.stderr.count("left to LLVM"), name in REASONS, ours.stderr)

    def test_the_static_host_hides_its_llvm(self):
        self.assertNotIn("libLLVM", run("readelf", "-d", "static"))
        self.assertEqual(["prepareForConstruction" in run("nm", "-D", it) for it in ("host", "static")], [True, False])

    def test_hot_code_is_optimized_under_every_linker(self):
        for way in WAYS:
            for name in [
                "own_linker",
                "own_rtdyld",
                "own_jitlink",
                "own_scattered",
                "own_exceptions",
                "own_among_many",
            ]:
                with self.subTest(name, way=way[-1]):
                    self.assertEqual(self.passing(*way, name).stdout, "optimized\n")
        self.assertEqual(self.passing(*WITH_HEADER, "own_stack").stdout, "optimized\n")

    def test_jitney_links_only_what_nobody_watches(self):
        for name, linked in [("redefinition", 3), ("transforms", 1), ("watching_the_default_layer", 0)]:
            self.assertIn(f" compiled, {linked} linked", self.passing(*PRELOADED, name).stderr)

    def test_a_module_is_copied_only_for_compile_threads(self):
        for way in WAYS:
            self.assertEqual(self.passing(*way, "own_copies").stdout, "the same\nf = 7\na copy\nf = 7\n")

    def test_an_inline_function_outlasts_the_tracker_of_its_first_module(self):
        for way in WAYS:
            self.assertEqual(self.passing(*way, "own_inline_function").stdout, "a = 0\nb = 1\nc = 0\nb = 2\n")

    def test_modules_that_hold_each_other_go_with_the_jit(self):
        self.assertLess(int(self.passing(*PRELOADED, "own_weak_cycles").stdout), 100_000)

    def test_a_cached_object_runs_anywhere_and_is_optimized_here(self):
        for way in WAYS:
            Path("cached.o").unlink(missing_ok=True)
            self.assertEqual(self.passing(*way, "own_cache").stdout, "stored\noptimized\n")
            self.assertEqual(self.passing(*way, "own_cache").stdout, "optimized\n")
            self.assertEqual(self.passing(*way, "own_cache_as_object").stdout, "optimized\n")
            self.assertEqual(self.passing(*STOCK, "own_cache_runs").stdout, "total = 3000\n")

    def test_optimized_code_goes_with_its_tracker_dylib_or_jit(self):
        for way in WAYS:
            for name in ["own_churn", "own_churn_in_rtdyld"]:
                with self.subTest(name, way=way[-1]):
                    *lines, kept = self.passing(*way, name).stdout.split()
                    self.assertEqual(lines, ["optimized"] * 4)
                    self.assertLess(int(kept), 100_000)

    def test_the_hosts_own_llvm_optimizes_whole_programs(self):
        at_once = [*WITH_HEADER[:-1], "JITNEY_TIER_THRESHOLD=1", "JITNEY_NO_BACKGROUND=1"]
        host, static = Path("host").resolve(), Path("static").resolve()
        compare(
            self, [(it, CLANG, [host, "run"], [*at_once, static, "run"]) for it in programs()], "pieces of hot code"
        )

    def test_perf_sees_every_version(self):
        process = self.passing("sh", "-c", 'echo $$; JITNEY_PERF_MAP=1 exec "$@"', "sh", *PRELOADED, "own_linker")
        perf_map = Path(f"/tmp/perf-{process.stdout.split()[0]}.map")
        self.addCleanup(perf_map.unlink)
        self.assertEqual(perf_map.read_text().split().count("hot"), 2)

    def test_jitney_exec(self):
        errors = self.passing(JITNEY, "exec", "--stats", "--", "./host", "redefinition").stderr
        self.assertIn("3 modules compiled, 3 linked, 3 by the baseline compiler", errors)
        errors = self.passing(JITNEY, "exec", "--stats", "--compiler=llvm", "--", "./host", "redefinition").stderr
        self.assertIn("1 left to LLVM for the choice of LLVM", errors)


unittest.main()
