"""Nothing that was released goes or changes, and nothing is released without being locked.

To add to the API, append its declaration to abi.txt, and a function's name to a new version in cmake/exports.map.
"""

import re
import unittest

from support.harness import BUILD, ROOT, run


def declarations():
    """The header's, each on one line."""
    text = re.sub(
        r"/\*.*?\*/|//.*?$", "", (BUILD / "stage/include/jitney.h").read_text(), flags=re.DOTALL | re.MULTILINE
    )
    constants = re.findall(r"^#define JITNEY_\w+ .*", text, re.MULTILINE)
    text = re.sub(r"^(#.*|extern \"C\" \{|\}\s*$)", "", text, flags=re.MULTILINE)
    return {" ".join(it.split()) for it in constants + re.findall(r"(?:[^;{]|\{[^}]*\})+;", text)}


class Abi(unittest.TestCase):
    maxDiff = None

    def test_the_header_is_what_was_locked(self):
        locked = set((ROOT / "c_tests/capi/abi.txt").read_text().splitlines())
        self.assertEqual(locked - declarations(), set(), "these have gone or changed")
        self.assertEqual(declarations() - locked, set(), "these are not locked yet")

    def test_each_function_is_exported_with_its_version(self):
        nodes = re.findall(
            r"^(JITNEY_[\d.]+) \{(.*?)\}", (ROOT / "cmake/exports.map").read_text(), re.DOTALL | re.MULTILINE
        )
        listed = {f"{name}@@{version}" for version, names in nodes for name in re.findall(r"jitney_\w+", names)}
        symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", BUILD / "stage/lib/libjitney.so")
        self.assertEqual(set(symbols.split()) - {version for version, _ in nodes}, listed)
        self.assertIn("jitney_session_new@@JITNEY_1.0", listed)


if __name__ == "__main__":
    unittest.main()
