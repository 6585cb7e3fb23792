"""libjitney-mcjit.so behaves as LLVM's own MCJIT does: one program prints the same traces on both."""

import os
import tempfile
import unittest
from pathlib import Path

from support.harness import BUILD, IS_EMULATED, LLVM_CONFIGS, attempt, run, thinned

CONFIG = LLVM_CONFIGS[os.environ["JITNEY_LLVM"]]
LIBRARIES = BUILD / "stage/lib"
STOCK = os.environ | {"JITNEY_STATS": "1"}
JITNEY = STOCK | {"LD_PRELOAD": str(LIBRARIES / "libjitney-mcjit.so")}
EAGER = JITNEY | {"JITNEY_TIER_THRESHOLD": "100"}
REASONS = {
    "left_interpreter": "the interpreter",
    "left_other_target": "the target bpfel",
    "left_moving_code": "a memory manager",
}
SOURCES = {
    "object": "long member(void); long in_object(void) { return member() + 10; }",
    "member": "long member(void) { return 1; }",
    "other": "long other_member(void) { return 2; }",
}


def setUpModule():
    os.chdir(unittest.enterModuleContext(tempfile.TemporaryDirectory(dir=BUILD)))
    unittest.addModuleCleanup(os.chdir, BUILD)
    include, folder, *libraries = run(CONFIG, "--includedir", "--libdir", "--libs").split()
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-fno-rtti", "-isystem", include]
    run("g++", "-c", *flags, Path(__file__).with_name("interface.cpp"))
    llvm = [f"-L{folder}", f"-Wl,-rpath,{folder}", *libraries, "-pthread"]
    run("g++", "interface.o", *llvm, "-o", "interface")
    jitney = ["-Wl,--as-needed", f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-ljitney-mcjit"]
    run("g++", "interface.o", *jitney, *llvm, "-o", "relinked")
    for name, source in SOURCES.items():
        run("gcc", "-c", "-fPIC", "-xc", "-", "-o", f"{name}.o", input=source)
    run("ar", "rcs", "archive.a", "member.o", "other.o")


class Conformance(unittest.TestCase):
    def passing(self, environment, *arguments, program="./interface"):
        result = attempt(program, *arguments, env=environment)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result

    def test_traces_are_the_same(self):
        names = [name for name in run("./interface").split() if not name.startswith("own_")]
        self.assertGreater(len(names), 15)
        for name in names:
            with self.subTest(name):
                theirs, ours = self.passing(STOCK, name), self.passing(JITNEY, name)
                self.assertTrue(theirs.stdout)
                self.assertEqual(ours.stdout, theirs.stdout)
                for compiler in ["baseline", "llvm"] if name in thinned(names, 6) else []:
                    self.assertEqual(self.passing(JITNEY | {"JITNEY_COMPILER": compiler}, name).stdout, theirs.stdout)
                reached = (
                    f"1 left to LLVM for {REASONS[name]}" if name in REASONS else r"jitney: [1-9]\d* modules compiled"
                )
                self.assertRegex(ours.stderr, reached)

    def test_relinking(self):
        ours = self.passing(STOCK, "c_api", program="./relinked")
        self.assertEqual(ours.stdout, self.passing(STOCK, "c_api").stdout)
        self.assertIn("jitney: 3 modules compiled", ours.stderr)

    def test_a_wrong_variable_is_pointed_out(self):
        ours = self.passing(JITNEY | {"JITNEY_COMPILER": "quick", "JITNEY_STATS": "0"}, "c_api")
        self.assertRegex(ours.stderr, r"\Ajitney: warning: JITNEY_COMPILER is 'quick'.*\n\Z")

    def test_an_llvm_with_no_back_end_keeps_mcjit(self):
        Path("alone").mkdir()
        Path("alone/libjitney-mcjit.so").write_bytes((LIBRARIES / "libjitney-mcjit.so").read_bytes())
        ours = self.passing(STOCK | {"LD_PRELOAD": "alone/libjitney-mcjit.so"}, "c_api")
        self.assertEqual(ours.stdout, self.passing(STOCK, "c_api").stdout)
        self.assertRegex(ours.stderr, r"left to LLVM for LLVM \d+, which has no back end")

    def test_hot_code_is_optimized_for_as_long_as_it_lives(self):
        self.passing(JITNEY, "own_tiering")
        self.passing(EAGER, "own_tiering_after_the_engine")
        self.passing(EAGER, "own_tiering_in_a_forked_child")

    def test_memory_can_be_freed_while_its_code_is_being_optimized(self):
        errors = self.passing(EAGER, "own_freeing_while_hot").stderr
        # Emulated, LLVM is too slow to finish before the memory goes.
        self.assertRegex(errors, "100 modules compiled" if IS_EMULATED else r"[1-9]\d* pieces of hot code")

    def test_optimized_code_sees_what_the_host_writes(self):
        self.passing(JITNEY, "own_tiering_with_a_local_that_only_the_host_writes")

    def test_a_stored_object_runs_anywhere_and_is_optimized_here(self):
        for environment in [JITNEY, STOCK]:
            self.assertRegex(self.passing(environment, "own_stored_runs", "stored.o").stdout, "= 100000\n")
        errors = self.passing(EAGER, "own_stored_is_optimized", "stored.o").stderr
        self.assertIn("jitney: 0 modules compiled", errors)

    def test_engines_level_off(self):
        count = 100_000 if os.getenv("THOROUGH") else 1_000 if IS_EMULATED else 6_000
        kib, mappings = map(int, self.passing(JITNEY, "own_churn", str(count)).stdout.split())
        self.assertLess(kib, 256)
        self.assertLess(mappings, 20)


unittest.main()
