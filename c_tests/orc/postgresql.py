"""Debian's unmodified PostgreSQL gives the same results with libjitney-orc.so preloaded as with LLVM's ORC."""

import re
import sys
import time
import unittest

from support.harness import BUILD, ROOT

sys.path.append(str(ROOT / "benches"))
from postgresql_server import INLINED, OPTIMIZED, UNOPTIMIZED, running_server  # noqa: E402

STATS = re.compile(r"jitney: (\d+) modules? compiled, (\d+) linked")
BASELINE = re.compile(r"jitney: (\d+) modules? compiled, \d+ linked, (\d+) by the baseline compiler")
EXPLAIN = "EXPLAIN (ANALYZE, TIMING OFF, SUMMARY OFF)"
COUNT = "SELECT 'counted', count(*) FROM orders WHERE quantity < 11;"
COUNTED = "counted|20000\n"
JOIN = """SELECT region, count(*), sum(quantity * price), avg(weight), max(note)
    FROM orders JOIN customers ON customers.id = customer WHERE quantity > 2 GROUP BY region ORDER BY region;"""


class PostgreSQL(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        """Stopping a server fails the class if its log shows a crash."""
        cls.stock = cls.enterClassContext(running_server(None))
        cls.ours = cls.enterClassContext(running_server(BUILD / "stage/lib/libjitney-orc.so"))
        cls.stock.create_tables()
        cls.ours.create_tables()

    def check(self, script, landmark, settings=UNOPTIMIZED, modules=1, backends=1, inlines=False):
        """Both servers print the same, and in each of that many backends Jitney linked at least that many modules."""
        expected = self.stock.sql(script, settings)
        self.assertIn(landmark, expected)
        start = len(self.ours.log())
        self.assertEqual(self.ours.sql(script, settings), expected)

        # A backend prints its summary as it exits, which may be after psql has.
        deadline = time.monotonic() + 5
        while True:
            log = self.ours.log()[start:]
            if sum(min(map(int, counts)) >= modules for counts in STATS.findall(log)) >= backends:
                break
            self.assertLess(time.monotonic(), deadline, f"too little went through Jitney:\n{log}")
            time.sleep(0.02)

        if UNOPTIMIZED.items() <= settings.items() and not inlines:
            self.assertNotIn("left to LLVM", log)
            counts = BASELINE.findall(log)
            self.assertTrue(counts and all(compiled == baseline for compiled, baseline in counts), log)

    def test_each_kind_of_join(self):
        query = """SELECT count(*), count(name), sum(orders.id)
            FROM orders LEFT JOIN customers ON customers.id = customer AND region > quantity;"""
        kinds = {"hashjoin": "Hash Left Join", "mergejoin": "Merge ", "nestloop": "Nested Loop Left Join"}
        for kind, node in kinds.items():
            with self.subTest(kind):
                only = {f"enable_{other}": "off" for other in kinds if other != kind}
                self.check(f"EXPLAIN (COSTS OFF) {query} {query}", node, UNOPTIMIZED | only)

    def test_aggregates(self):
        script = """SELECT quantity, note, count(*), count(DISTINCT customer), sum(price) FILTER (WHERE weight > 1),
                percentile_disc(0.5) WITHIN GROUP (ORDER BY id), stddev(price)
            FROM orders GROUP BY ROLLUP (quantity, note) ORDER BY 1, 2, 3;"""
        self.check(script, "||20000|520|")

    def test_window_functions(self):
        script = """SELECT name, rank() OVER w, lag(joined) OVER w, sum(id) OVER (w ROWS 2 PRECEDING)
            FROM customers WINDOW w AS (PARTITION BY region ORDER BY id) ORDER BY id;"""
        self.check(script, "customer 15|3|2000-01-09|24\n")

    def test_optimization_and_inlining(self):
        for settings, inlining in [(OPTIMIZED, "false"), (INLINED, "true")]:
            with self.subTest(inlining=inlining):
                # Of the plan only the options are kept, since the rest holds figures such as memory use.
                script = f"\\o | grep Options:\n{EXPLAIN} {JOIN}\n\\o\n{JOIN}"
                self.check(script, f"Options: Inlining {inlining}, Optimization true", settings, modules=2)

    def test_hot_expressions_move_while_the_query_runs(self):
        library = BUILD / "stage/lib/libjitney-orc.so"
        with running_server(library, ["JITNEY_TIER_THRESHOLD=100", "JITNEY_NO_BACKGROUND=1"]) as moving:
            moving.create_tables()
            for settings in [OPTIMIZED, INLINED]:
                self.assertEqual(moving.sql(JOIN, settings), self.stock.sql(JOIN, settings))
            # A backend prints its summary as it exits.
            deadline = time.monotonic() + 5
            while moving.log().count("pieces of hot code") < 2:
                self.assertLess(time.monotonic(), deadline, moving.log())
                time.sleep(0.02)

    def test_a_query_ends_or_fails_while_its_code_is_optimized_in_the_background(self):
        series = "SELECT sum(1000 / (n - {})) FROM (SELECT generate_series(1, 3000000) n) numbers;"
        script = f"\\set ON_ERROR_STOP off\n{series.format(0)} {series.format(2999999)} {COUNT}"
        self.check(script, f"ERROR:  division by zero\n{COUNTED}", INLINED, modules=3)

    def test_parallel_workers(self):
        free = {"parallel_setup_cost": "0", "parallel_tuple_cost": "0", "min_parallel_table_scan_size": "0"}
        script = f"\\o | grep Launched:\n{EXPLAIN} {JOIN}\n\\o\n{JOIN}"
        # Without the leader's help, every row must pass through a worker's compiled code.
        settings = UNOPTIMIZED | free | {"parallel_leader_participation": "off"}
        self.check(script, "Workers Launched: 2", settings, backends=3)

    def test_functions_of_an_extension(self):
        """Only PostgreSQL's own definition generator can resolve these."""
        script = """BEGIN; CREATE EXTENSION fuzzystrmatch;
            SELECT soundex(name), sum(levenshtein(name, 'customer 1')) FROM customers GROUP BY 1; ROLLBACK;"""
        for settings in [UNOPTIMIZED, INLINED]:
            self.check(script, "C235|", settings)

    def test_queries_go_on_after_an_error_in_compiled_code(self):
        script = f"""\\set ON_ERROR_STOP off
            SELECT sum(1000 / (id - 12345)) FROM orders;
            {COUNT}
            DO $$ BEGIN
                PERFORM sum(customer * 10000000) FROM orders;
            EXCEPTION WHEN numeric_value_out_of_range THEN
                RAISE NOTICE 'caught';
            END $$;
            {COUNT}"""
        for settings in [UNOPTIMIZED, INLINED]:
            self.check(script, f"ERROR:  division by zero\n{COUNTED}NOTICE:  caught\n{COUNTED}", settings, modules=4)

    def test_compiled_code_outlives_later_queries(self):
        script = f"""BEGIN; DECLARE doubled CURSOR FOR SELECT id * 2 FROM orders;
            FETCH 2 FROM doubled; {COUNT} FETCH 2 FROM doubled; COMMIT;"""
        self.check(script, f"2\n4\n{COUNTED}6\n8\n", modules=2)

    def test_recycling_of_the_llvm_context(self):
        """PostgreSQL replaces the context of its modules after 100 queries, and with it its cache for inlining."""
        inlined = f"SET jit_inline_above_cost = 0; {COUNT} RESET jit_inline_above_cost;"
        many = "".join(f"SELECT id + {n} FROM customers WHERE id = 1;" for n in range(110))
        self.check(inlined + (many + inlined) * 2, f"110\n{COUNTED}", modules=223, inlines=True)

    def test_debugging_support(self):
        self.check(COUNT * 2, COUNTED, UNOPTIMIZED | {"jit_debugging_support": "on"}, modules=2)

    def test_profiling_support(self):
        self.check(COUNT * 2, COUNTED, UNOPTIMIZED | {"jit_profiling_support": "on"}, modules=2)
        for server in [self.stock, self.ours]:
            dumps = [dump.read_bytes() for dump in server.folder.glob("**/jit-*.dump")]
            self.assertTrue(any(b"evalexpr_" in dump for dump in dumps), "no jitdump names a compiled expression")


unittest.main()
