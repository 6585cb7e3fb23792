"""What the cases share. They run on an installed wheel, with Python 3.9 and later."""

import contextlib
import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import jitney

CLANG = os.environ["CLANG"]


def identity(type, name="f", before="", after=""):
    return f"define {before} {type} @{name}({type} {after} %x) {{ ret {type} %x }}"


def constant(value, name="f"):
    return f"define i32 @{name}() {{ ret i32 {value} }}"


def compiled(source, command=f"{CLANG} -O1 -emit-llvm -xc"):
    arguments = [*command.split(), "-fPIC", "-c", "-", "-o", "-" if "clang" in command else "compiled.o"]
    output = subprocess.run(arguments, input=source.encode(), stdout=subprocess.PIPE, check=True).stdout
    return output or Path("compiled.o").read_bytes()


def in_new_process(program):
    return subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True, timeout=120)


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)
        self.session = jitney.Session()
        self.addCleanup(self.session.close)

    def function(self, source, name="f", **options):
        return self.session.add(source, private=True).function(name, **options)

    @contextlib.contextmanager
    def fails(self, code, text=""):
        with self.assertRaises(jitney.Error) as caught:
            yield
        self.assertEqual(caught.exception.code.name, code, caught.exception)
        self.assertIn(text, caught.exception.message)
