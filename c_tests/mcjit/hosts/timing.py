"""Given a number of seconds, a program here repeats its work for that long, for benches/compare_mcjit.py.

It then prints no results, but the seconds that the first round took, and the monotonic clock at the end of every round.
"""

import sys
import time

SECONDS = float(sys.argv[1]) if len(sys.argv) > 1 else None


def run(work, first_cost=None):
    """Takes functions by their names. `first_cost` gives another figure for the first round."""
    if not SECONDS:
        for name, function in work.items():
            print(name, *function())
        return
    start, ends = time.monotonic(), []
    while not ends or ends[-1] - ends[0] < SECONDS:
        for function in work.values():
            function()
        ends.append(time.monotonic())
        if len(ends) == 1:
            print(first_cost() if first_cost else ends[0] - start)
    print(*ends, sep="\n")
