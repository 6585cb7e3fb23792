"""What the script tests share. CTest sets the environment."""

import os
import re
import tempfile
import unittest
from pathlib import Path

from support.cross import execute

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["JITNEY_BUILD"])
# What runs the programs of a build for another CPU; see emulation.cmake.
EMULATOR = os.environ.get("EMULATOR")
IS_EMULATED = bool(EMULATOR or os.environ.get("ON_EMULATED_MACHINE"))
IS_X86 = os.environ.get("CPU", "x86_64") == "x86_64"
PROGRAMS = BUILD / ("emulation" if EMULATOR else "stage/bin")
JITNEY = PROGRAMS / "jitney"
EXECUTOR = PROGRAMS / "jitney-executor"
PYTHON = ROOT / "build/venv/bin/python"  # It has NumPy and llvmlite.
LLVM_EXECUTOR = "llvm-jitlink-executor-22"
HAS_LLVM = os.environ["JITNEY_LLVM"] != "0"
# The llvm-config of each back end by its major, the preferred one first.
LLVM_CONFIGS = dict(pair.split("=", 1) for pair in os.environ.get("LLVM_CONFIGS", "").split(":") if pair)
BACKENDS = list(LLVM_CONFIGS)
CLANG = os.environ["CLANG"]


def thinned(cases, step):
    """Emulation is some twenty times slower, so there only every so many cases are run, unless THOROUGH is set."""
    return list(cases)[:: step if IS_EMULATED and not os.environ.get("THOROUGH") else 1]


def runnable(*command, cwd=None):
    """Puts any emulator in front of a program that is not for this machine."""
    program = Path(cwd or ".", command[0])
    if not (EMULATOR and "/" in str(command[0]) and program.is_file()):
        return command
    with program.open("rb") as file:
        is_foreign = re.match(rb"(?s)\x7fELF.{14}\xb7\0", file.read(20))
    return (EMULATOR, *command) if is_foreign else command


def attempt(*command, timeout=600, **options):
    command = runnable(*command, cwd=options.get("cwd"))
    return execute(command, capture_output=True, text=True, timeout=timeout, **options)


def without_advice(errors):
    """What `jitney run` has printed, but for its note on hot code from `clang -O0`."""
    return re.sub(r"jitney: note: .* is hot but marked optnone.*\n", "", errors)


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


class ScratchTest(unittest.TestCase):
    """Each test runs in an empty folder."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir=BUILD)))
        os.chdir(self.folder)
        self.addCleanup(os.chdir, BUILD)

    def compile(self, name, source, *flags):
        Path(name).write_text(source)
        output = str(Path(name).with_suffix(".o"))
        run("gcc", "-c", name, "-o", output, *flags)
        return output
