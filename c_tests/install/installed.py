"""An install that was moved elsewhere serves outside projects."""

import os
import re
import unittest
from pathlib import Path

from support.harness import BUILD, CLANG, ROOT, ScratchTest, attempt, run

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


class MovedInstall(ScratchTest):
    def setUp(self):
        super().setUp()
        run("cmake", "--install", BUILD, "--prefix", "first")
        self.prefix = Path("first").rename(self.folder / "moved")
        self.answer = self.compile("answer.c", "int answer(void) { return 42; }")

    def pkg_config(self, *options):
        environment = {**os.environ, "PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}
        return run("pkg-config", *options, "jitney", env=environment).split()

    def link_with_pkg_config(self, source):
        flags = [*self.pkg_config("--cflags", "--libs"), f"-Wl,-rpath,{self.prefix}/lib"]
        run("gcc", "-Wall", "-Wextra", "-Werror", source, *flags, "-o", "host")

    def test_find_package(self):
        run("cmake", "-S", ROOT / "c_tests/install/package", "-B", "outside", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run("cmake", "--build", "outside")
        for host in ["outside/shared_host", "outside/static_host"]:
            self.assertEqual(attempt(host, self.answer).returncode, 42)
        self.assertIn(f"libjitney.so.1 => {self.prefix}/lib", run("ldd", "outside/shared_host"))
        self.assertNotIn("libjitney", run("ldd", "outside/static_host"))

    def test_pkg_config(self):
        self.link_with_pkg_config(ROOT / "c_tests/install/package/host.c")
        self.assertEqual(attempt("./host", self.answer).returncode, 42)

    def test_the_static_library_goes_into_a_shared_one(self):
        flags = [
            flag.replace("-ljitney", "-l:libjitney.a") for flag in self.pkg_config("--cflags", "--libs", "--static")
        ]
        run(
            "gcc",
            "-shared",
            "-fPIC",
            "-Wl,--no-undefined",
            ROOT / "c_tests/install/package/host.c",
            *flags,
            "-o",
            "libhost.so",
        )
        run("gcc", self.folder / "libhost.so", "-o", "host")
        self.assertEqual(attempt("./host", self.answer).returncode, 42)

    def test_the_header_stands_alone(self):
        for compiler, language, standard in [("gcc", "c", "c99"), ("g++", "c++", "c++11"), (CLANG, "c++", "c++20")]:
            run(
                compiler, *STRICT, f"-std={standard}", "-fsyntax-only", "-x", language, self.prefix / "include/jitney.h"
            )

    def test_the_cpp_header_stands_alone(self):
        for compiler, standard in [("g++", "c++17"), (CLANG, "c++20")]:
            flags = [*STRICT, f"-std={standard}", "-fsyntax-only", f"-I{self.prefix}/include"]
            run(compiler, *flags, "-x", "c++", "-", input="#include <jitney.hpp>")

    def test_the_library_exports_the_header_and_nothing_else(self):
        library = self.prefix / "lib/libjitney.so"
        symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
        exported = {symbol.split("@@JITNEY_")[0] for symbol in symbols if not symbol.startswith("JITNEY_")}
        declared = set(re.findall(r"\b(jitney_\w+)\(", (self.prefix / "include/jitney.h").read_text()))
        self.assertEqual(exported, declared)
        self.assertNotRegex(run("ldd", library, *(self.prefix / "bin").iterdir()), r"libLLVM|libstdc|libm\.")

    def test_the_library_can_be_loaded_and_closed_again_and_again(self):
        run(
            "gcc",
            "-Wall",
            "-Wextra",
            "-Werror",
            f"-I{self.prefix}/include",
            ROOT / "c_tests/install/hosts/closing.c",
            "-o",
            "host",
        )
        source = "static __thread int n = 20; int answer(void) { return ++n; }"
        self.assertEqual(run("./host", self.prefix / "lib/libjitney.so.1", self.compile("local.c", source)), "63\n")

    def test_the_program(self):
        main = self.compile("main.c", "int answer(void); int main(void) { return answer(); }")
        self.assertEqual(attempt(self.prefix / "bin/jitney", "run", main, self.answer).returncode, 42)


unittest.main()
