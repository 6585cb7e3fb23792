"""csmith's programs print the same checksums on the baseline compiler's code as they do natively.

    baseline_csmith.py [COUNT | FIRST-LAST]

Starting the tools would take most of the time, so the programs of many seeds become one file.
"""

import os
import re
import tempfile
import unittest
from pathlib import Path

from compile.baseline.common import OPTIONS, seeds
from ir.common import IS_THOROUGH, in_parallel
from support.cross import IS_CROSS
from support.harness import BUILD, CLANG, JITNEY, attempt, run

SEEDS = seeds(3000 if IS_THOROUGH else 40)
BATCH = 20
SHAPE = ["--concise", "--no-argc", "--max-funcs", "4", "--max-block-depth", "4", "--max-array-dim", "2"]
NEWER = "-mcpu=neoverse-n1 -mbranch-protection=standard" if IS_CROSS else "-march=x86-64-v3"
VARIANTS = ["-O0", "-O2", f"-O0 {NEWER}", f"-O2 {NEWER}"]

MAIN = r"""
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* The arguments are the milliseconds that a program may take, and then seeds. Each runs in a process of its own. */
int main(int count, char **arguments) {
  for (int n = 2; n < count; n++) {
    printf("%s: ", arguments[n]);
    fflush(stdout);
    if (fork() == 0) {
      setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 1000 * atoi(arguments[1])}, NULL);
      exit(programs[atoi(arguments[n]) - FIRST]());
    }
    int status;
    wait(&status);
    if (status) printf("status %d\n", status);
  }
}
"""


def program(seed, folder):
    """Its names end in the seed. Its variables are not static, since clang would fold most of it away."""
    text = run("csmith", "--seed", str(seed), *SHAPE, cwd=folder)
    text = re.sub(r"\b(g_\d+|func_\d+|[SU]\d+|main|__undefined)\b", rf"\1_{seed}", text)
    return re.sub(r"^static (?=[^(\n]*\bg_\d+)", "", text, flags=re.MULTILINE)


def try_batch(batch):
    """Gives how many of the programs end, and what went wrong with those."""
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        table = f"#define FIRST {batch[0]}\nint (*programs[])(void) = {{{', '.join(f'main_{it}' for it in batch)}}};"
        source = "\n".join([*(program(seed, folder) for seed in batch), table, MAIN])
        if "JITNEY_KEEP" in os.environ:
            Path(os.environ["JITNEY_KEEP"], f"csmith-{batch[0]}.c").write_text(source)
        clang = [CLANG, "-w", "-I/usr/include/csmith", "-xc", "-"]
        run(*clang, "-o", "oracle", input=source, cwd=folder)
        # Not all of csmith's programs end.
        lines = run("./oracle", "20", *map(str, batch), cwd=folder).splitlines()
        expected = [line for line in lines if "checksum = " in line]
        ending = [line.partition(":")[0] for line in expected]
        faults = []
        for variant in VARIANTS:
            run(*clang, *variant.split(), "-c", "-emit-llvm", "-o", "batch.bc", input=source, cwd=folder)
            result = attempt(JITNEY, "run", *OPTIONS, "batch.bc", "--", "900", *ending, cwd=folder)
            if result.returncode != 0:
                faults.append(f"{variant}, seeds {batch[0]}-{batch[-1]}: {result.returncode} {result.stderr}")
            else:
                pairs = zip(result.stdout.splitlines(), expected, strict=True)
                faults += [f"{variant}, seed {ours} for {theirs}" for ours, theirs in pairs if ours != theirs]
        return len(expected), faults


class Csmith(unittest.TestCase):
    def test_checksums(self):
        outcomes = in_parallel(try_batch, [SEEDS[start : start + BATCH] for start in range(0, len(SEEDS), BATCH)])
        compared = sum(count for count, _ in outcomes)
        print(f"{compared} of {len(SEEDS)} programs end, and each was compiled in {len(VARIANTS)} ways")
        faults = [fault for _, faults in outcomes for fault in faults]
        self.assertEqual(len(faults), 0, "\n" + "\n".join(faults))
        self.assertGreater(compared, len(SEEDS) // 2)


unittest.main()
