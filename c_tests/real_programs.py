"""SQLite and Lua do under Jitney what they do when the system linker links them."""

import unittest
from pathlib import Path

from harness import BUILD, CLANG, EXECUTOR, HAS_LLVM, JITNEY, ROOT, ScratchTest, run

INPUTS = BUILD / "inputs"
SQL = [
    "CREATE TABLE t(n INTEGER PRIMARY KEY, word TEXT); CREATE INDEX by_word ON t(word)",
    "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT 20000) "
    "INSERT INTO t SELECT n, printf('w%d', n % 7) FROM s",
    "SELECT sum(n) FROM t",
    "SELECT a.word, count(*), round(avg(b.n), 2) FROM t a JOIN t b ON b.n = 2 * a.n GROUP BY 1 ORDER BY 1",
    "SELECT sum(n) OVER (ORDER BY n), json_object('w', word), date('2000-01-01', n || ' days') FROM t LIMIT 3",
]


def setUpModule():
    run(ROOT / "scripts/fetch-inputs.sh", INPUTS)


class RealPrograms(ScratchTest):
    def check(self, inputs, arguments, landmark, options=(), executors=(EXECUTOR,), **settings):
        run(CLANG, *inputs, "-lm", "-o", "oracle")
        expected = run("./oracle", *arguments, **settings)
        self.assertIn(landmark, expected)
        for where in [[], *(["--executor", executor] for executor in executors)]:
            self.assertEqual(run(JITNEY, "run", *where, *options, *inputs, "--", *arguments, **settings), expected)

    def check_sqlite(self, compiler, *flags, options=()):
        run(compiler, "-c", *flags, INPUTS / "sqlite/sqlite3.c")
        run("gcc", "-c", "-Wall", "-Wextra", "-Werror", "-I", INPUTS / "sqlite", ROOT / "examples/sql.c")
        self.check(["sql.o", *Path().glob("sqlite3.*")], SQL, "200010000\n", options)

    def check_lua(self, inputs, headers):
        run("gcc", "-c", "-Wall", "-Wextra", "-Werror", "-I", headers, ROOT / "c_tests/support/lua_main.c")
        script = ROOT / "c_tests/support/sample.lua"
        self.check(["lua_main.o", *inputs], [script], "Lua 5.4 counts 9592 primes", input="typed\n")

    def test_sqlite_as_an_object(self):
        self.check_sqlite("gcc")

    def test_sqlite_with_a_section_per_function(self):
        self.check_sqlite(CLANG, "-fPIC", "-ffunction-sections", "-fdata-sections")

    def test_lua_from_its_objects(self):
        run("gcc", "-c", *sorted((INPUTS / "lua").glob("*.c")))
        self.check_lua(sorted(Path().glob("*.o")), INPUTS / "lua")

    def test_lua_from_debians_archive(self):
        self.check_lua([run("gcc", "-print-file-name=liblua5.4.a").strip()], "/usr/include/lua5.4")

    if HAS_LLVM:

        def test_sqlite_as_bitcode(self):
            self.check_sqlite(CLANG, "-emit-llvm", options=["-O0"])

        def test_lua_optimized_from_bitcode(self):
            unoptimized = ["-O2", "-Xclang", "-disable-llvm-passes", "-emit-llvm"]
            run(CLANG, "-c", *unoptimized, *sorted((INPUTS / "lua").glob("*.c")))
            self.check_lua(sorted(Path().glob("*.bc")), INPUTS / "lua")


unittest.main()
