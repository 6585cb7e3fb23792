"""The baseline compiler takes every module of a PostgreSQL run."""

import shutil
import sys
import unittest
from pathlib import Path

from compile.baseline.common import OPTIONS, BaselineTest
from support.harness import JITNEY, ROOT, run

sys.path.append(str(ROOT / "benches"))
from postgresql_server import INLINED, OPTIMIZED, UNOPTIMIZED, running_server  # noqa: E402

COMPILE = [str(JITNEY), "compile", *OPTIONS]
QUERIES = """
    SELECT region, count(*), sum(quantity * price), avg(weight), max(note)
        FROM orders JOIN customers ON customers.id = customer WHERE quantity > 2 GROUP BY region ORDER BY region;
    SELECT sum(CASE WHEN quantity IN (1, 3, 5) THEN sqrt(weight::float8) ELSE id % 7 END), count(DISTINCT customer)
        FROM orders WHERE note LIKE '%1%' OR coalesce(price, 0) BETWEEN 5 AND 50;
    SELECT id::int8 * quantity, date '2000-01-01' + id::int, rank() OVER (ORDER BY weight)
        FROM orders ORDER BY 1 LIMIT 3;"""


class Hosts(BaselineTest):
    def test_postgresql(self):
        with running_server(None) as server:
            server.create_tables()
            for settings in (UNOPTIMIZED, OPTIMIZED, INLINED):
                server.sql(QUERIES, settings | {"jit_dump_bitcode": "on"})
            # These are the modules as they go to the code generator, whether or not they were optimized.
            modules = [Path(shutil.copy(module, ".")) for module in server.folder.glob("data/*.optimized.bc")]
        self.assertGreaterEqual(len(modules), 9)
        for module in modules:
            run(*COMPILE, "--cpu=native", module, "-o", "module.o")


unittest.main()
