"""Runs an even sample of a module's or a class's tests, given its name and how many, and prints each verdict."""

import sys
import unittest


def cases(suite):
    for test in suite:
        yield from cases(test) if isinstance(test, unittest.TestSuite) else [test]


if __name__ == "__main__":
    name, count = sys.argv[1], int(sys.argv[2])
    tests = sorted(cases(unittest.defaultTestLoader.loadTestsFromName(name)), key=lambda test: test.id())
    for test in tests[:: -(-len(tests) // count)]:
        result = unittest.TextTestRunner(buffer=True).run(unittest.TestSuite([test]))
        verdict = "skip" if result.skipped else "pass" if result.wasSuccessful() else "fail"
        print(f"\nverdict {test.id()} {verdict}", flush=True)
