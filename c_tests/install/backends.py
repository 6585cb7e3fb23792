"""Which back end a process gets, when, and that it stays private."""

import os
import shutil
import unittest
from pathlib import Path

from support.harness import BACKENDS, BUILD, CLANG, JITNEY, LLVM_CONFIGS, ROOT, ScratchTest, attempt, run

STAGE = BUILD / "stage"
HOSTS = ROOT / "c_tests/install/hosts"
FIRST = BACKENDS[0]


def build_host(*flags, compiler="gcc"):
    strict = ["-Wall", "-Wextra", "-Werror", f"-I{STAGE}/include"]
    run(compiler, *strict, HOSTS / "backend.c", *flags, f"-L{STAGE}/lib", "-ljitney", "-o", "host")


def run_host(*arguments, folder=STAGE / "lib", **variables):
    result = attempt("./host", *arguments, env={"LD_LIBRARY_PATH": str(folder), **variables})
    assert result.returncode in (0, 1), result
    return result.stdout.strip()


def shared_llvm(major):
    return run(LLVM_CONFIGS[major], "--link-shared", "--libfiles").strip()


class Choice(ScratchTest):
    def setUp(self):
        super().setUp()
        build_host()
        shutil.copytree(STAGE / "lib", "lib", symlinks=True, ignore=shutil.ignore_patterns("*.a", "*orc*"))
        self.backends = self.folder / "lib/jitney"

    def uninstall_llvm(self, major):
        """Leaves a back end whose LLVM is gone."""
        run("gcc", "-shared", "-xc", "/dev/null", f"-Wl,-soname,libLLVM-{major}-gone.so", "-o", "gone.so")
        run("gcc", "-shared", "-Wl,--no-as-needed", "gone.so", "-o", self.backends / f"llvm-{major}.so")

    def test_the_first_is_preferred(self):
        self.assertEqual(run_host(), FIRST)

    def test_they_are_found_through_a_relative_path_or_a_link(self):
        self.assertEqual(run_host(folder="lib"), FIRST)
        Path("links").mkdir()
        Path("links/libjitney.so.1").symlink_to(self.folder / "lib/libjitney.so.1")
        self.assertEqual(run_host(folder="links"), FIRST)
        Path("links/jitney").symlink_to(JITNEY)
        Path("main.ll").write_text("define i32 @main() { ret i32 42 }")
        self.assertEqual(attempt("links/jitney", "run", "main.ll").returncode, 42)

    def test_ir_that_only_llvm_reads_needs_no_program_beside_the_library(self):
        Path("bin").mkdir()
        shutil.copy(JITNEY, "bin/renamed")
        Path("old.ll").write_text(
            "declare i32 @llvm.ctlz.i32(i32)\ndefine i32 @main() { %n = call i32 @llvm.ctlz.i32(i32 1)\n ret i32 %n }"
        )
        self.assertEqual(attempt("bin/renamed", "run", "old.ll").returncode, 31)
        Path("wrong.ll").write_text("declare void @f(<vscale x 1 x i8>)\nnonsense")
        self.assertIn("line 2", attempt("bin/renamed", "run", "wrong.ll").stderr)

    def test_a_host_gets_the_one_for_its_own_llvm(self):
        for major in BACKENDS:
            self.assertEqual(run_host(shared_llvm(major)), major)

    def test_the_user_can_choose(self):
        for major in BACKENDS:
            self.assertEqual(run_host(JITNEY_LLVM_BACKEND=major), major)
            self.assertEqual(run_host(JITNEY_LLVM_BACKEND=str(self.backends / f"llvm-{major}.so")), major)
        self.assertRegex(run_host(JITNEY_LLVM_BACKEND="13"), r"(?s)^no LLVM: .*llvm-13\.so.*build Jitney with 13")
        self.assertRegex(run_host(JITNEY_LLVM_BACKEND="new"), "^no LLVM: JITNEY_LLVM_BACKEND is 'new'")

    def test_each_is_tried_in_turn_and_the_error_names_all(self):
        for major in BACKENDS:
            self.assertEqual(run_host(folder="lib"), major)
            self.uninstall_llvm(major)
        message = run_host(folder="lib")
        self.assertRegex(message, "^no LLVM: ")
        for major in BACKENDS:
            self.assertRegex(message, rf"llvm-{major}\.so.*libLLVM-{major}-gone\.so.*\n.*install.*libllvm{major}")

    def test_another_file_is_refused(self):
        for source, complaint in [("int other;", "no back end"), ("int jitney_llvm_backend = 999;", "version 999")]:
            run("gcc", "-shared", "-xc", "-", "-o", "other.so", input=source)
            self.assertIn(complaint, run_host(JITNEY_LLVM_BACKEND=str(self.folder / "other.so")))

    def test_a_library_without_its_back_ends_says_where_it_looked(self):
        shutil.rmtree(self.backends)
        self.assertIn(str(self.backends.resolve()), run_host(folder="lib"))


class Privacy(ScratchTest):
    def bitcode(self, source):
        run(CLANG, "-c", "-emit-llvm", "-fPIC", "-xc", "-", "-o", "main.bc", input=source)
        return "main.bc"

    def test_llvm_is_loaded_only_to_compile(self):
        source = """#include <stdio.h>
            int main(void) {
              FILE *maps = fopen("/proc/self/maps", "r");
              for (int c; (c = getc(maps)) != EOF;) putchar(c);
            }"""
        self.assertNotRegex(run(JITNEY, "run", self.compile("main.c", source)), r"libLLVM|libstdc|/libm\.")
        self.assertNotIn("libLLVM", run(JITNEY, "run", self.bitcode(source)))
        self.assertIn("libLLVM", run(JITNEY, "run", "--compiler=llvm", self.bitcode(source)))

    def test_a_program_sees_neither_llvm_nor_its_libraries(self):
        main = self.bitcode("""#include <dlfcn.h>
            __attribute__((weak)) void zlibVersion(void), LLVMContextCreate(void);
            int main(void) { return !!zlibVersion + 2 * !!dlsym(0, "zlibVersion") + 4 * !!LLVMContextCreate; }""")
        self.assertIn("libz.so", run("ldd", STAGE / f"lib/jitney/llvm-{FIRST}.so"))
        self.assertEqual(attempt(JITNEY, "run", main).returncode, 0)
        self.assertEqual(attempt(JITNEY, "run", main, "-lz").returncode, 3)

    def static_llvm(self, config):
        libraries = run(config, "--link-static", "--libfiles", "core", "target", "x86info").split()
        headers = ["-isystem", run(config, "--includedir").strip()]
        return [*headers, HOSTS / "static_llvm.c", *libraries, "-lstdc++", "-lm", "-lz", "-l:libzstd.so.1", "-ltinfo"]

    def test_a_host_that_exports_a_static_llvm(self):
        for config in ["llvm-config-14", "llvm-config-22"]:
            with self.subTest(config):
                build_host("-rdynamic", *self.static_llvm(config))
                self.assertEqual(run_host(LD_PRELOAD=self.own_runtime()), FIRST)

    def test_a_library_that_exports_one_in_a_host_with_another_allocator(self):
        run("gcc", "-shared", "-fPIC", *self.static_llvm("llvm-config-14"), "-o", "libown.so")
        build_host("-fsanitize=address", "-Wl,--no-as-needed", self.folder / "libown.so")
        options = "detect_leaks=0:verify_asan_link_order=0"
        self.assertEqual(run_host(ASAN_OPTIONS=options, LD_PRELOAD=self.own_runtime()), FIRST)

    def own_runtime(self):
        """An LLVM from conda-forge brings a newer libstdc++, which a host in C++ has to use too."""
        runtime = Path(shared_llvm(FIRST)).with_name("libstdc++.so.6")
        return str(runtime) if runtime.exists() else ""


os.environ.pop("JITNEY_LLVM_BACKEND", None)
unittest.main()
