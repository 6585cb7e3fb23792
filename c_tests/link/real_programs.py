"""Real programs and libraries do under Jitney what they do when the system linker links them."""

import os
import unittest
from pathlib import Path

from support.harness import BUILD, CLANG, EXECUTOR, HAS_LLVM, JITNEY, ROOT, ScratchTest, run

INPUTS = BUILD / "inputs"
SQL = [
    "CREATE TABLE t(n INTEGER PRIMARY KEY, word TEXT); CREATE INDEX by_word ON t(word)",
    "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT 20000) "
    "INSERT INTO t SELECT n, printf('w%d', n % 7) FROM s",
    "SELECT sum(n) FROM t",
    "SELECT a.word, count(*), round(avg(b.n), 2) FROM t a JOIN t b ON b.n = 2 * a.n GROUP BY 1 ORDER BY 1",
    "SELECT sum(n) OVER (ORDER BY n), json_object('w', word), date('2000-01-01', n || ' days') FROM t LIMIT 3",
]


def installed(name):
    return run("gcc", f"-print-file-name={name}").strip()


def build_support(name, *flags):
    run("gcc", "-c", "-Wall", "-Wextra", "-Werror", *flags, ROOT / f"c_tests/link/real_programs/{name}.c")
    return f"{name}.o"


def setUpModule():
    run(ROOT / "scripts/fetch-inputs.sh", INPUTS)


class RealPrograms(ScratchTest):
    def check(self, inputs, arguments, landmark, options=(), executors=(EXECUTOR,), oracle_flags=(), **settings):
        run(CLANG, *inputs, *oracle_flags, "-lm", "-o", "oracle")
        expected = run("./oracle", *arguments, **settings)
        self.assertIn(landmark, expected)
        compilers = [["--compiler", "llvm"], ["--compiler", "baseline", "--no-fallback"], ["--lazy"]]
        compilers = compilers if str(inputs[-1]).endswith(".bc") else []
        for where in [[], *(["--executor", executor] for executor in executors), *compilers]:
            self.assertEqual(run(JITNEY, "run", *where, *options, *inputs, "--", *arguments, **settings), expected)

    def check_sqlite(self, compiler, *flags, options=()):
        run(compiler, "-c", *flags, INPUTS / "sqlite/sqlite3.c")
        run("gcc", "-c", "-Wall", "-Wextra", "-Werror", "-I", INPUTS / "sqlite", ROOT / "examples/sql.c")
        self.check(["sql.o", *Path().glob("sqlite3.*")], SQL, "200010000\n", options)

    def check_lua(self, inputs, headers):
        main = build_support("lua_main", "-I", headers)
        script = ROOT / "c_tests/link/real_programs/sample.lua"
        self.check([main, *inputs], [script], "Lua 5.4 counts 9592 primes", input="typed\n")

    def test_sqlite_as_an_object(self):
        self.check_sqlite("gcc")

    def test_sqlite_with_a_section_per_function(self):
        self.check_sqlite(CLANG, "-fPIC", "-ffunction-sections", "-fdata-sections")

    def test_lua_from_its_objects(self):
        run("gcc", "-c", *sorted((INPUTS / "lua").glob("*.c")))
        self.check_lua(sorted(Path().glob("*.o")), INPUTS / "lua")

    def test_lua_from_debians_archive(self):
        self.check_lua([installed("liblua5.4.a")], os.environ.get("QEMU_LD_PREFIX", "") + "/usr/include/lua5.4")

    def test_zlib_from_debians_archive(self):
        self.check([build_support("zlib_main"), installed("libz.a")], [], "restored")

    def test_libpng_from_debians_archive(self):
        self.check([build_support("png_main"), installed("libpng.a"), installed("libz.a")], [], "restored\nIHDR: CRC")

    def test_libcrypto_from_debians_archive(self):
        self.check([build_support("crypto_main"), installed("libcrypto.a")], [], "detected: 1\nba7816bf8f01cfea")

    def test_rust_as_an_object_and_as_an_archive(self):
        source = ROOT / "c_tests/link/real_programs/rust_main.rs"
        run("rustc", "--edition=2024", "-Dwarnings", "--crate-type=staticlib", "--emit=obj,link", source)
        for inputs in [["rust_main.o", "librust_main.a"], ["librust_main.a"]]:
            with self.subTest(inputs):
                self.check(inputs, ["word"], "dropped guard\ncaught at 49")

    def test_each_way_to_name_zlib(self):
        main = build_support("zlib_main")
        for library in [["-lz"], ["-l", "z"], ["-l:libz.a"], ["-l:libz.so.1"], [installed("libz.so")]]:
            with self.subTest(library):
                self.check([main, *library], [], "restored")

    def test_the_libraries_of_the_toolchain_by_name(self):
        source = """#include <cmath>
            #include <iostream>
            int main(int count, char **) { std::cout << std::cbrt(26.0 + count) << " is the root" << std::endl; }"""
        main = self.compile("main.cpp", source, "-Wall", "-Wextra", "-Werror")
        self.check([main, "-lstdc++", "-lm", "-lpthread", "-ldl", "-lgcc", "-lgcc_s", "-lc"], [], "3 is the root")

    def test_linker_scripts_as_files(self):
        source = """#include <math.h>
            #include <stdio.h>
            int main(int count, char **) { printf("rounded to %ld\\n", lround(2.6 * count)); }"""
        main = self.compile("main.c", source, "-Wall", "-Wextra", "-Werror")
        for script in ["libm.a", "libm.so", "libc.so"]:
            with self.subTest(script):
                self.check([main, installed(script)], [], "rounded to 3")

    def test_folders_are_searched_in_order_and_for_a_shared_library_first(self):
        for folder in ["both", "static"]:
            Path(folder).mkdir()
            member = self.compile("kind.c", f'const char *kind(void) {{ return "archive in {folder}"; }}')
            run("ar", "rc", f"{folder}/libkind.a", member)
        member = self.compile("kind.c", 'const char *kind(void) { return "shared"; }', "-fPIC")
        run("gcc", "-shared", member, "-o", "both/libkind.so")
        main = self.compile("main.c", "int puts(const char *); const char *kind(void); int main() { puts(kind()); }")
        self.check([main, "-L", "static", "-L", "both", "-lkind"], [], "archive in static")
        self.check([main, "-l:libkind.a", "-Lboth"], [], "archive in both")
        self.check([main, "both/libkind.so"], [], "shared")
        self.check([main, "-Lboth", "-Lstatic", "-lkind"], [], "shared", oracle_flags=["-Wl,-rpath,both"])

    if HAS_LLVM:

        def test_sqlite_as_bitcode(self):
            self.check_sqlite(CLANG, "-emit-llvm", options=["-O0"])

        if os.getenv("THOROUGH"):

            def test_sqlite_as_optimized_bitcode(self):
                self.check_sqlite(CLANG, "-O2", "-emit-llvm", options=["-O0"])

        def test_lua_as_bitcode(self):
            for level in ["-O0", "-O2"]:
                run(CLANG, "-c", level, "-emit-llvm", *sorted((INPUTS / "lua").glob("*.c")))
                self.check_lua(sorted(Path().glob("*.bc")), INPUTS / "lua")

        def test_lua_optimized_from_bitcode(self):
            unoptimized = ["-O2", "-Xclang", "-disable-llvm-passes", "-emit-llvm"]
            run(CLANG, "-c", *unoptimized, *sorted((INPUTS / "lua").glob("*.c")))
            self.check_lua(sorted(Path().glob("*.bc")), INPUTS / "lua")


unittest.main()
