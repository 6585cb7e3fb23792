"""Runs a program under every compiler, and compares that with what clang and the system's linker make of it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compile.baseline.common import BaselineTest, target_lines
from support.harness import CLANG, JITNEY, attempt, run

UNOPTIMIZED = ["-O2", "-Xclang", "-disable-llvm-passes"]
EAGER = ["--tier-threshold", "2", "--no-background"]
BASELINE_WAYS = [[], ["--compiler", "baseline"], ["--lazy"], EAGER, ["--lazy", *EAGER]]
LLVM_WAYS = [["--compiler", "llvm"], ["--compiler", "llvm", "-O0"], ["--compiler", "llvm", "--lazy"]]
LLD = ["-flto", "-fuse-ld=lld", "-B/usr/lib/llvm-22/bin"]


class ProgramTest(BaselineTest):
    def ir(self, name, source, *flags):
        """Writes IR, or has clang make it from C or C++."""
        Path(name).write_text(target_lines() * name.endswith(".ll") + source)
        if name.endswith(".ll"):
            return name
        run(CLANG, *(flags or UNOPTIMIZED), "-w", "-fPIC", "-c", "-emit-llvm", name, "-o", f"{name}.bc")
        return f"{name}.bc"

    def check(self, *files, needs_llvm=False, oracle=("-O2",), ways=None):
        run(CLANG, *oracle, "-w", *files, "-lstdc++", "-lm", "-o", "oracle")
        expected = attempt("./oracle")
        self.assertEqual(expected.returncode, 42)
        strictness = [] if needs_llvm else ["--no-fallback"]
        ways = ways or [*([*way, *strictness] for way in BASELINE_WAYS), *LLVM_WAYS]
        with ThreadPoolExecutor(2) as pool:
            for way, it in zip(ways, pool.map(lambda way: attempt(JITNEY, "run", *way, *files), ways), strict=True):
                self.assertEqual((it.returncode, it.stdout, it.stderr), (42, expected.stdout, ""), way)

    def check_refused(self, file, cause):
        for way in [*BASELINE_WAYS, *LLVM_WAYS]:
            result = attempt(JITNEY, "run", *way, file)
            self.assertEqual(result.returncode, 125, way)
            self.assertIn(cause, result.stderr)
