"""The baseline compiler takes whole programs that are built as Debian builds its packages, and they run right.

The larger ones take clang long to optimize, so that is left to THOROUGH.
"""

import os
import sys
import unittest

from compile.baseline.common import HERE, BaselineTest
from ir.common import IS_THOROUGH
from support.cross import IS_CROSS, TRIPLE
from support.harness import BUILD, CLANG, ROOT, run

sys.path.append(str(ROOT / "benches"))
from code_programs import compile_driver, compile_module, programs  # noqa: E402

BOTH_LEVELS = ["-O0", "-O2"]
LEVELS_IF_LARGE = BOTH_LEVELS if IS_THOROUGH else ["-O0"]


def hardening():
    environment = os.environ | {"DEB_BUILD_MAINT_OPTIONS": "hardening=+all"}
    debians = [run("dpkg-buildflags", "--get", name, env=environment) for name in ("CPPFLAGS", "CFLAGS")]
    branches = "-mbranch-protection=standard" if IS_CROSS else "-fcf-protection"
    return [*" ".join(debians).split(), branches, "-fstack-clash-protection", "-g"]


def setUpModule():
    run(ROOT / "scripts/fetch-inputs.sh", BUILD / "inputs")


class Hardened(BaselineTest):
    def check_workloads(self, name, levels):
        """A benchmark's driver is compiled natively, and knows the right results."""
        (program,) = (program for program in programs(BUILD / "inputs", TRIPLE) if program.name == name)
        driver = compile_driver(program, self.folder)
        for level in levels:
            compile_module(program, [*hardening(), level], self.folder / f"{name}{level}.bc")
            for workload in program.workloads:
                with self.subTest(level=level, workload=workload):
                    self.assertRegex(self.jitney(*driver, f"{name}{level}.bc", "--", workload), r"^us \d")

    def check_against_native(self, inputs, arguments, landmark, **settings):
        self.link_oracle(*inputs)
        expected = run("./oracle", *arguments, **settings)
        self.assertIn(landmark, expected)
        self.assertEqual(self.jitney(*inputs, "--", *arguments, **settings), expected)

    def test_sqlite(self):
        self.check_workloads("sqlite", LEVELS_IF_LARGE)

    def test_zstd(self):
        self.check_workloads("zstd", LEVELS_IF_LARGE)

    def test_kernels(self):
        self.check_workloads("kernels", ["-O2"])

    def test_lua(self):
        self.check_workloads("lua", BOTH_LEVELS)
        samples = ROOT / "c_tests/link/real_programs"
        run("gcc", "-c", "-I", BUILD / "inputs/lua", samples / "lua_main.c")
        for level in BOTH_LEVELS:
            with self.subTest(level):
                inputs = ["lua_main.o", f"lua{level}.bc"]
                self.check_against_native(inputs, [samples / "sample.lua"], "counts 9592 primes", input="typed\n")

    def test_cpp_with_its_standard_library(self):
        flags = [*hardening(), "-std=c++20", "-Wall", "-Wextra", "-Werror", "-c", "-emit-llvm"]
        for level in LEVELS_IF_LARGE:
            with self.subTest(level):
                run(CLANG, *flags, level, HERE / "library.cpp")
                self.check_against_native(["library.bc"], [], "caught from a thread: no such word")

    @unittest.skipIf(IS_CROSS, "Rust's library is installed only for this machine")
    def test_rust_with_threads(self):
        flags = ["--edition=2024", "-Dwarnings", "-g", "--crate-type=staticlib", "--emit=llvm-bc,link"]
        for level in "02":
            with self.subTest(level):
                run("rustc", *flags, f"-Copt-level={level}", HERE / "threads.rs")
                # The archive supplies Rust's standard library.
                self.check_against_native(["threads.bc", "libthreads.a"], [], "unwound through a guard")


unittest.main()
