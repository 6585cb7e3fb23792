"""Runs PostgreSQL 15 on LLVM's ORC and on a preloaded libjitney-orc.so, and prints tables that compare them."""

import argparse
import json
import statistics
from collections.abc import Mapping
from pathlib import Path

from compare import duration, heading, row, verdict
from postgresql_server import INLINED, OPTIMIZED, UNOPTIMIZED, Server, running_server

JOIN = """SELECT region, count(*), sum(quantity * price), avg(weight), max(note)
    FROM orders JOIN customers ON customers.id = customer WHERE quantity > 2 GROUP BY region ORDER BY region"""
PRIVATE_KIB = r"SELECT substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)');"
WARM_UP = 1000
# Each pass scans, filters and joins all the orders again. Expressions take most of the time, so their code matters.
REPEATED = """SELECT region, count(*), sum(quantity * 3 + customer), sum(weight * (1 - weight / 16) * (1 + pass % 7)),
        max(order_id % 1000), count(*) FILTER (WHERE quantity BETWEEN 4 AND 8 AND weight < 5)
    FROM generate_series(1, {passes}) pass, LATERAL (
        SELECT orders.id AS order_id, * FROM orders JOIN customers ON customers.id = customer
        WHERE quantity + pass > 2 AND weight * 8 <> quantity OFFSET 0) joined
    GROUP BY region ORDER BY region;"""
# The milliseconds that a query runs for apart from compiling, each with the pairs of runs to take the median of.
LENGTHS = ((10, 21), (100, 15), (1000, 5), (10_000, 3))


def emission_microseconds(server: Server, settings: Mapping[str, str]) -> float:
    """The query runs twice, because a backend's first compilation also pays to set LLVM up."""
    plan = server.sql(f"{JOIN} \\g /dev/null\nEXPLAIN (ANALYZE, FORMAT JSON) {JOIN};", settings)
    return float(json.loads(plan)[0]["JIT"]["Timing"]["Emission"]) * 1e3


def sizes_kib(server: Server, queries: int) -> list[int]:
    """After the first compiled query, which loads LLVM; after WARM_UP more; and after all."""
    loops = (
        f"DO $$ BEGIN FOR n IN 1..{count} LOOP PERFORM n + 1; END LOOP; END $$;"
        for count in (1, WARM_UP, queries - WARM_UP)
    )
    return [int(size) for size in server.sql("".join(loop + PRIVATE_KIB for loop in loops), UNOPTIMIZED).split()]


def run_repeated(server: Server, passes: int) -> tuple[float, str]:
    """The microseconds that a client waits, and the rows. A run of no passes first loads LLVM and what it inlines."""
    warm_up, query = REPEATED.format(passes=0), REPEATED.format(passes=passes)
    rows, time = server.sql(f"{warm_up}\n\\timing on\n{query}", INLINED).split("Time: ")
    return float(time.split()[0]) * 1e3, rows


def compare_queries(stock: Server, ours: Server) -> None:
    heading("PostgreSQL 15, optimized and inlined", "LLVM's ORC", "Jitney", "Of its time", "Target")
    few, many = (min(run_repeated(stock, passes)[0] for _ in range(3)) for passes in (1, 201))
    for milliseconds, rounds in LENGTHS:
        passes = max(1, round(milliseconds * 1e3 / ((many - few) / 200)))
        runs = [[run_repeated(server, passes) for server in (stock, ours)] for _ in range(rounds)]
        if len({rows for pair in runs for _, rows in pair}) != 1:
            raise SystemExit("The servers give different rows.")
        turns = [[time for time, _ in pair] for pair in runs]
        theirs, mine = (statistics.median(times) for times in zip(*turns, strict=True))
        ratio = statistics.median(after / before for before, after in turns)
        title = f"A query that runs for {duration(milliseconds * 1e3)} once compiled"
        row(title, duration(theirs), duration(mine), f"{ratio:.2f}×", verdict("at most 1.05×", ratio <= 1.05))


def compare_emission(stock: Server, ours: Server, rounds: int) -> None:
    heading("PostgreSQL 15", "LLVM's ORC", "Jitney", "Ratio", "Target")
    levels = (("unoptimized", UNOPTIMIZED, 5), ("optimized", OPTIMIZED, 8), ("optimized and inlined", INLINED, 8))
    for level, settings, target in levels:
        # The servers take turns, so that a slow spell of the machine falls on both.
        turns = [[emission_microseconds(server, settings) for server in (stock, ours)] for _ in range(rounds)]
        theirs, mine = (statistics.median(times) for times in zip(*turns, strict=True))
        ratio = statistics.median(before / after for before, after in turns)
        title = f"Emit a join with aggregates, {level}"
        row(title, duration(theirs), duration(mine), f"{ratio:.2f}×", verdict(f"{target}×", ratio >= target))


def compare_growth(stock: Server, ours: Server, queries: int) -> None:
    heading("PostgreSQL 15", "LLVM's ORC", "Jitney", "Target")
    sizes = [sizes_kib(server, queries) for server in (stock, ours)]
    theirs, mine = (last - first for first, _, last in sizes)
    title = f"A backend's growth over {queries:,} compiled queries"
    row(title, f"{theirs:,} KiB", f"{mine:,} KiB", verdict("no more", mine <= theirs))
    row(f"Of that, after the first {WARM_UP:,}", *(f"{last - warm:,} KiB" for _, warm, last in sizes), "none")
    row("Its private memory at the end", *(f"{last:,} KiB" for _, _, last in sizes), "none")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libjitney-orc.so, with a back end for LLVM 14")
    parser.add_argument("--rounds", type=int, default=41, help="how many pairs of emission times to take the median of")
    parser.add_argument("--queries", type=int, default=100_000, help="how many queries to measure growth over")
    parser.add_argument("--only", choices=("emission", "queries", "growth"), help="print one of the tables")
    options = parser.parse_args()
    with running_server(None) as stock, running_server(options.library) as ours:
        stock.create_tables()
        ours.create_tables()
        if options.only in (None, "emission"):
            compare_emission(stock, ours, options.rounds)
        if options.only in (None, "queries"):
            compare_queries(stock, ours)
        if options.only in (None, "growth"):
            compare_growth(stock, ours, options.queries)
        if "jitney: " not in ours.log():
            raise SystemExit(f"Both columns are LLVM's ORC: preloading {options.library} had no effect.")


if __name__ == "__main__":
    main()
