"""What the baseline compiler's tests share.

JITNEY_COMPILER_OPTIONS replaces the options of `jitney run`: with `--compiler llvm -O0` the tests check themselves
against LLVM. JITNEY_KEEP names a folder that receives the files of each test, as they were when it ended or failed.
"""

import functools
import os
import shutil
import sys
from pathlib import Path

from support.cross import IS_CROSS
from support.harness import CLANG, JITNEY, ScratchTest, attempt, run

HERE = Path(__file__).resolve().parent
LLVM = int(os.environ["JITNEY_LLVM"])
OPTIONS = os.environ.get("JITNEY_COMPILER_OPTIONS", "--compiler baseline --no-fallback").split()
TYPED_POINTERS = LLVM < 15


def seeds(default):
    """Takes `COUNT` or `FIRST-LAST` from the command line."""
    if not sys.argv[1:] or not sys.argv[1][0].isdigit():
        return range(1, default + 1)
    first, _, last = sys.argv.pop(1).rpartition("-")
    return range(int(first or 1), int(last) + 1)


def pointer(to="i8"):
    return f"{to}*" if TYPED_POINTERS else "ptr"


PTR = pointer()
FLOATS = {"float": 32, "double": 64} | ({} if IS_CROSS else {"x86_fp80": 80})


def shape(type_):
    """The lane count and the element type. A scalar is one lane."""
    if not type_.startswith("<"):
        return 1, type_
    count, element = type_[1:-1].split(" x ")
    return int(count), element


def with_element(type_, element):
    return f"<{shape(type_)[0]} x {element}>" if type_.startswith("<") else element


def bits(type_):
    count, element = shape(type_)
    return count * (FLOATS.get(element) or int(element[1:]))


def signed(value, width):
    value %= 1 << width
    return value - (value >> (width - 1) << width)


@functools.cache
def target_lines():
    empty = run(CLANG, "-S", "-emit-llvm", "-xc", "-", "-o", "-", input="")
    return "".join(line for line in empty.splitlines(keepends=True) if line.startswith("target "))


class BaselineTest(ScratchTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(self.keep_files)

    def keep_files(self):
        if "JITNEY_KEEP" in os.environ:
            shutil.copytree(self.folder, Path(os.environ["JITNEY_KEEP"], self.id().split(".")[-1]), dirs_exist_ok=True)

    def native(self, name):
        """Compiles a file of this folder with gcc."""
        return self.compile(name, (HERE / name).read_text(), "-O1", "-fPIC", "-Wall", "-Wextra", "-Werror")

    def link_oracle(self, *inputs):
        run(CLANG, "-O0", "-w", *inputs, "-o", "oracle", "-lm", "-lstdc++", "-latomic", "-pthread")

    def jitney(self, *arguments, where="", **options):
        """Returns the output of a run that must succeed. If it does not, the last lines say how far it came."""
        result = attempt(JITNEY, "run", *OPTIONS, *arguments, errors="replace", **options)
        ending = "\n".join(result.stdout.splitlines()[-3:])
        self.assertEqual(result.returncode, 0, f"{where}\n{ending}\n{result.stderr}")
        return result.stdout
