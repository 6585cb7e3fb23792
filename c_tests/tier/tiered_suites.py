"""Other people's programs run right when their functions and loops move at the first chance, and at random ones.

    tiered_suites.py [Class.test ...]

GCC's torture programs and csmith's are only sampled without THOROUGH.
"""

import random
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from compile.baseline.common import HERE
from compile.baseline.programs import UNOPTIMIZED
from ir.common import IS_THOROUGH, in_parallel, torture_sources
from support.harness import BUILD, CLANG, JITNEY, ScratchTest, run

OLD_C = ["-w", "-std=gnu17", "-fPIC", "-Wno-implicit-int", "-Wno-implicit-function-declaration", "-Wno-int-conversion"]
VARIANTS = [UNOPTIMIZED, ["-O2"], ["-O2", "-march=x86-64-v3"]]


def ways(seed, greatest=40):
    """With no background, a threshold is the very call or iteration that moves. The last way has a random profile."""
    chance = random.Random(str(seed))
    later = ["--tier-threshold", str(chance.randint(2, greatest)), *chance.choice([[], [], ["--lazy"]])]
    scrambled = ["env", f"JITNEY_RANDOM_PROFILE={chance.randrange(1 << 32)}"]
    command = [JITNEY, "run", "--no-background"]
    return [[*command, "--tier-threshold", "1"], [*command, *later], [*scrambled, *command, *later]]


def outcome(*command, folder, seconds=120):
    try:
        result = subprocess.run(command, capture_output=True, timeout=seconds, check=False, cwd=folder)
    except subprocess.TimeoutExpired:
        return None
    return result.returncode, result.stdout, result.stderr


def compare(name, source, flags, seconds):
    """Gives nothing unless the program runs right natively, and else what went wrong."""
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        Path(folder, "program.c").write_bytes(source)
        steps = [[CLANG, *flags, "-c", "-emit-llvm", "program.c"], [CLANG, "-O1", "-fPIC", "program.bc", "-lm"]]
        if any((outcome(*step, folder=folder) or [1])[0] for step in steps):
            return None
        expected = outcome("./a.out", folder=folder, seconds=seconds)
        if not expected or expected[0]:
            return None
        tried = ((way, outcome(*way, "program.bc", folder=folder)) for way in ways((name, flags)))
        return [f"{name} {flags} {way}: {str(actual)[:300]}" for way, actual in tried if actual != expected]


class Generated(unittest.TestCase):
    def check(self, outcomes):
        compared = [faults for faults in outcomes if faults is not None]
        print(f"{len(compared)} of {len(outcomes)} programs run natively, and each was tiered in three ways")
        faults = [fault for faults in compared for fault in faults]
        self.assertEqual(len(faults), 0, "\n" + "\n".join(faults))
        self.assertGreater(len(compared), len(outcomes) // 2)

    def test_torture(self):
        # Some ask what the optimizer knows, or call what exists only if it has failed, or compare return addresses.
        asks_optimizer = re.compile(rb"__builtin_constant_p|link_error|__OPTIMIZE__|__builtin_return_address")
        sources = [it for it in torture_sources() if not asks_optimizer.search(it.read_bytes())]
        with_loops = [it for it in sources if re.search(rb"\b(for|while|goto)\b", it.read_bytes())]

        def try_program(case):
            index, source = case
            flags = [*VARIANTS[index % len(VARIANTS)], *OLD_C, f"-I{source.parent}"]
            return compare(source.name, source.read_bytes(), flags, seconds=5)

        self.check(in_parallel(try_program, list(enumerate(with_loops))[:: 1 if IS_THOROUGH else 31]))

    def test_csmith(self):
        def try_seed(seed):
            with tempfile.TemporaryDirectory(dir=BUILD) as folder:
                shape = ["--concise", "--no-argc", "--max-funcs", "4", "--max-block-depth", "4", "--max-array-dim", "2"]
                source = run("csmith", "--seed", str(seed), *shape, cwd=folder)
            flags = [*VARIANTS[seed % len(VARIANTS)], "-w", "-fPIC", "-I/usr/include/csmith"]
            return compare(f"seed {seed}", source.encode(), flags, seconds=0.5)

        self.check(in_parallel(try_seed, range(1, 151 if IS_THOROUGH else 7)))


class Written(ScratchTest):
    def check(self, inputs, landmark):
        run(CLANG, "-w", *inputs, "-o", "oracle", "-lm", "-lstdc++", "-latomic", "-pthread")
        expected = outcome("./oracle", folder=".")
        self.assertIn(landmark, expected[1])
        # Each function that moves is a compilation of its own.
        for way in ways(inputs, greatest=200)[0 if IS_THOROUGH else 1 :]:
            self.assertEqual(outcome(*way, *inputs, folder="."), expected, way)

    def test_cpp_with_its_standard_library(self):
        run(CLANG, *UNOPTIMIZED, "-std=c++20", "-fPIC", "-c", "-emit-llvm", HERE / "library.cpp")
        self.check(["library.bc"], b"caught from a thread: no such word")

    def test_rust_with_threads(self):
        flags = ["--edition=2024", "-Copt-level=2", "-Cno-prepopulate-passes", "--crate-type=staticlib"]
        run("rustc", *flags, "--emit=llvm-bc,link", HERE / "threads.rs")
        # The archive supplies Rust's standard library.
        self.check(["threads.bc", "libthreads.a"], b"unwound through a guard")


unittest.main()
