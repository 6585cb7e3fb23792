"""conda-forge's Gandiva gives the same results under `jitney exec`, and what comes from its cache is optimized too."""

import re
import unittest
from pathlib import Path

from support.harness import JITNEY, ROOT, ScratchTest, attempt, run

CONDA = ROOT / "build/conda/gandiva"


class Gandiva(ScratchTest):
    def test_a_projection_and_a_filter(self):
        flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", f"-isystem{CONDA}/include"]
        libraries = [f"-L{CONDA}/lib", f"-Wl,-rpath,{CONDA}/lib", "-lgandiva", "-larrow"]
        run("g++", *flags, Path(__file__).with_name("programs") / "gandiva.cpp", *libraries, "-o", "gandiva")
        at_once = ["env", "JITNEY_NO_BACKGROUND=1", JITNEY, "exec", "--stats", "--tier-threshold", "20", "--"]
        theirs, ours = attempt("./gandiva"), attempt(*at_once, "./gandiva")
        self.assertIn("rows selected", theirs.stdout)
        self.assertEqual((ours.returncode, ours.stdout), (0, theirs.stdout))
        self.assertRegex(ours.stderr, "jitney: 2 modules compiled, .* 0 by LLVM")
        # Each of the two rounds has five functions.
        self.assertGreaterEqual(int(re.search(r"(\d+) pieces", ours.stderr)[1]), 10)


unittest.main()
