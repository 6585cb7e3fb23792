"""libjitney-orc.so behaves as LLVM's own ORC does: the programs in cases/ pass on both, and print the same traces."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from support.harness import BUILD, IS_X86, LLVM_CONFIGS, ROOT, attempt, run, thinned

LLVM = int(os.environ["JITNEY_LLVM"])
LIBRARY = BUILD / "stage/lib/libjitney-orc.so"
PRELOAD = {"LD_PRELOAD": str(LIBRARY)}
SETTINGS = ["JITNEY_STATS", "JITNEY_BASELINE", "JITNEY_COMPILER"]
# Before 16, LLVM leaks a handle in every call of an IR transform.
ORACLE = {"LSAN_OPTIONS": "detect_leaks=0"} if LLVM < 16 else {}

FIXTURES = {
    "one": "int fixture_one(void) { return 1; }",
    "two": "int fixture_one(void); int fixture_two(void) { return fixture_one() + 1; }",
    "three": "int fixture_three(void) { return 3; }",
}

SMALLEST_HOST = r"""
#include <llvm-c/LLJIT.h>
#include <stdio.h>

int main(void) {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  LLVMOrcLLJITRef jit;
  LLVMErrorRef error = LLVMOrcCreateLLJIT(&jit, NULL);
  puts(error ? LLVMGetErrorMessage(error) : "created");
}
"""


def prefix(version):
    return Path(run(LLVM_CONFIGS.get(str(version), f"llvm-config-{version}"), "--prefix").strip())


def compile_flags(version):
    return ["-g", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-isystem", prefix(version) / "include"]


def link_flags(version):
    return [f"-L{prefix(version)}/lib", f"-Wl,-rpath,{prefix(version)}/lib", f"-lLLVM-{version}"]


def declared_functions(version=LLVM):
    headers = [prefix(version) / f"include/llvm-c/{name}.h" for name in ["Orc", "LLJIT", "LLJITUtils", "OrcEE"]]
    text = "".join(header.read_text() for header in headers if header.exists())
    # A type that is followed by "(*" starts the declaration of a function pointer.
    return set(re.findall(r"\b(LLVMOrc\w+)\((?!\s*\*)", re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)))


def dynamic_symbols(file, selection):
    names = run("nm", "--dynamic", selection, "--format=just-symbols", file).split()
    return {name.partition("@")[0] for name in names}


class Conformance(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(dir=BUILD)))
        os.chdir(cls.folder)
        cls.addClassCleanup(os.chdir, BUILD)

        sources = sorted((ROOT / "c_tests/orc/cases").glob("*.c"))
        run("gcc", "-c", *compile_flags(LLVM), *sources)
        link = ["gcc", "-fsanitize=leak", *(f"{source.stem}.o" for source in sources)]
        run(*link, *link_flags(LLVM), "-o", "stock")
        run(
            *link,
            f"-L{LIBRARY.parent}",
            f"-Wl,-rpath,{LIBRARY.parent}",
            "-ljitney-orc",
            *link_flags(LLVM),
            "-o",
            "relinked",
        )
        cls.has_oracle = {name: where == "both" for name, where in map(str.split, run("./stock").splitlines())}

        for name, source in FIXTURES.items():
            run("gcc", "-c", "-fPIC", "-xc", "-", "-o", f"fixture_{name}.o", input=source)
        members = [f"fixture_{name}.o" for name in FIXTURES]
        run("ar", "rc", "libfixture.a", *members)
        run("gcc", "-shared", *members, "-o", "libfixture.so")

    def run_case(self, program, case, environment):
        """Runs a case, which must pass, in an empty folder."""
        shutil.rmtree("case", ignore_errors=True)
        os.mkdir("case")
        inherited = {name: value for name, value in os.environ.items() if name not in SETTINGS}
        result = attempt(self.folder / program, case, cwd="case", env=inherited | environment)
        self.assertEqual(result.returncode, 0, f"{program} with {environment}:\n{result.stdout}{result.stderr}")
        return result

    def test_the_cases(self):
        compared = thinned(self.has_oracle, 8)
        for case, has_oracle in self.has_oracle.items():
            with self.subTest(case):
                preloaded = self.run_case("stock", case, PRELOAD).stdout
                if case not in compared:
                    continue
                if has_oracle:
                    self.assertEqual(self.run_case("stock", case, ORACLE).stdout, preloaded, "LLVM's trace is first")
                self.assertEqual(preloaded, self.run_case("relinked", case, {}).stdout)

    def test_the_library_exports_the_headers_and_nothing_else(self):
        exported = dynamic_symbols(LIBRARY, "--defined-only")
        self.assertEqual(declared_functions() - exported, set())
        builders = {name for name in exported if name.endswith("JITBuilderState22prepareForConstructionEv")}
        ours = {"jitney_attach", "jitney_configure_lljit"}
        ours |= set() if IS_X86 else {"LLVMOrcCreateRTDyldObjectLinkingLayerWithSafeSectionMemoryManager"}
        # No function came after the oldest version and went before the newest.
        self.assertEqual(exported, declared_functions(14) | declared_functions(22) | builders | ours)

    def test_the_cases_call_every_function(self):
        self.assertEqual(declared_functions() - dynamic_symbols("relinked", "--undefined-only"), set())

    def test_the_summary_shows_that_the_swap_took_effect(self):
        for program, environment in [("stock", PRELOAD), ("relinked", {})]:
            self.assertEqual(self.run_case(program, "removing_a_module", environment).stderr, "")
            summary = self.run_case(program, "removing_a_module", environment | {"JITNEY_STATS": "1"}).stderr
            self.assertRegex(summary, r"(?m)^jitney:")

    def test_the_baseline_compiler_comes_first_unless_a_variable_says_otherwise(self):
        def summary(case, **settings):
            return self.run_case("relinked", case, {"JITNEY_STATS": "1"} | settings).stderr

        unoptimised = "unoptimised_code_with_and_without_assembly"
        self.assertRegex(
            summary(unoptimised), r", 1 by the baseline compiler, .*\njitney: 1 left to LLVM for inline assembly\n\Z"
        )
        self.assertIn(", 0 by LLVM", summary("removing_a_module"))
        for text in [summary(unoptimised, JITNEY_BASELINE="0"), summary("removing_a_module", JITNEY_COMPILER="llvm")]:
            self.assertIn(", 0 by the baseline compiler", text)
            self.assertNotIn("left to LLVM", text)

    def test_code_is_not_tiered_where_llvm_would_run_on_another_thread_of_the_hosts(self):
        def kind(**settings):
            return self.run_case("stock", "which_compiler_serves_the_default_machine", PRELOAD | settings).stdout

        self.assertEqual(kind(), "tiered\nend\n")
        self.assertEqual(kind(JITNEY_COMPILER="llvm"), "plain\nend\n")
        Path("parted/lib").mkdir(parents=True)
        Path("parted/lib/jitney").symlink_to(LIBRARY.parent / "jitney")
        self.assertEqual(kind(LD_PRELOAD=shutil.copy(LIBRARY, self.folder / "parted/lib")), "plain\nend\n")

    def test_a_second_run_gets_its_code_from_the_cache(self):
        for compiler in ["tiered", "baseline", "llvm"]:
            settings = {
                "JITNEY_STATS": "1",
                "JITNEY_COMPILER": compiler,
                "JITNEY_CACHE_DIR": str(self.folder / "cache"),
            }
            for hits in [0, 1]:
                result = self.run_case("relinked", "which_compiler_serves_the_default_machine", settings)
                self.assertIn(f" {hits} from a cache", result.stderr)
                self.assertEqual(result.stdout, "tiered\nend\n" if compiler == "tiered" else "plain\nend\n")

    def run_smallest_host(self, version, **variables):
        run("gcc", *compile_flags(version), "-xc", "-", *link_flags(version), "-o", "other", input=SMALLEST_HOST)
        return attempt("./other", env=os.environ | PRELOAD | variables)

    def test_one_library_serves_each_llvm_that_has_a_back_end(self):
        for version in LLVM_CONFIGS:
            result = self.run_smallest_host(version, JITNEY_STATS="1")
            self.assertEqual(result.stdout, "created\n")
            self.assertRegex(result.stderr, "^jitney:")

    def test_a_host_of_another_llvm_is_told_so(self):
        for other in {14, 22} - {LLVM}:
            message = self.run_smallest_host(other, JITNEY_LLVM_BACKEND=str(LLVM)).stdout
            self.assertRegex(message, rf"has LLVM {other}\b.*version {LLVM}\b")


unittest.main()
