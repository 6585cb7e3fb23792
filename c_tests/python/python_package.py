"""The wheel, installed in fresh environments outside the checkout. The cases in cases/ run in those."""

import os
import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from support.harness import BUILD, ROOT, run

TOOLS = ROOT / "build/venv/bin"
BASIC = ["calls", "callbacks", "modules", "optimizer"]
OUTSIDE = Path(tempfile.mkdtemp(prefix="jitney é "))


def setUpModule():
    unittest.addModuleCleanup(shutil.rmtree, OUTSIDE)
    run(ROOT / "scripts/wheel.sh", OUTSIDE / "wheels")
    shutil.copytree(ROOT / "c_tests/python/cases", OUTSIDE, dirs_exist_ok=True)
    for example in (ROOT / "examples").glob("*.py"):
        shutil.copy(example, OUTSIDE)


def wheel():
    (path,) = (OUTSIDE / "wheels").iterdir()
    return path


class Environment:
    def __init__(self, python, *packages):
        self.folder = Path(tempfile.mkdtemp(dir=OUTSIDE))
        self.python = self.folder / "bin/python"
        run(python, "-m", "venv", "--without-pip", self.folder)
        self.run("--python", self.python, "install", "--quiet", *packages, program=TOOLS / "pip", timeout=3000)

    def run(self, *arguments, program=None, llvm="22", **options):
        variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
        return run(program or self.python, *arguments, cwd=OUTSIDE, env={**variables, "EXPECTED_LLVM": llvm}, **options)

    def check(self, *cases, **options):
        # The development mode checks the use of memory and of the GIL.
        self.run("-X", "dev", "-m", "unittest", *cases, **options)

    def uninstall_llvm(self, *majors):
        """To these back ends, it is as if their LLVM were not there."""
        (backends,) = self.folder.glob("lib/*/site-packages/jitney/lib/jitney")
        for path in backends.iterdir():
            for major in majors:
                path.write_bytes(re.sub(rb"libLLVM(?=(-|\.so\.)%d)" % major, b"libGONE", path.read_bytes()))


def readme_example():
    return re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1]


class Package(unittest.TestCase):
    def test_the_wheel_is_small_and_needs_only_the_system(self):
        self.assertRegex(wheel().name, r"^jitney-[\d.]+-cp39-abi3-manylinux_2_\d+_\w+\.whl$")
        self.assertLess(wheel().stat().st_size, 8_000_000)
        verdict = " ".join(run(TOOLS / "auditwheel", "show", wheel()).split())
        self.assertIn('consistent with the following platform tag: "manylinux_2_', verdict)

    def test_with_the_scientific_libraries(self):
        environment = Environment(sys.executable, wheel(), "llvmlite==0.50.0", "numpy==2.3.4", "scipy==1.17.1")
        environment.check(*BASIC, "libraries")
        shown = re.findall(r"\)  # (.*)", (OUTSIDE / "tour.py").read_text())
        self.assertEqual(environment.run("tour.py").splitlines(), shown)
        self.assertRegex(environment.run("fused.py"), "^The results are the same\n")
        Path(OUTSIDE / "typed.py").write_text("import jitney\nreveal_type(jitney.Session().add('')['f'].address)")
        options = ["--strict", "--python-executable", environment.python, "--cache-dir", BUILD / "mypy-user"]
        self.assertIn('"builtins.int"', environment.run(*options, "typed.py", program=TOOLS / "mypy"))

        header = (ROOT / "include/jitney.h").read_text()
        for prefix, names in ("ERROR", "jitney.Code.__members__"), ("STATISTIC", "jitney.Session().statistics"):
            expected = re.findall(rf"#define JITNEY_{prefix}_(\w+)", header)
            self.assertEqual(environment.run("-c", f"import jitney; print(*{names})").upper().split(), expected)

    def test_the_oldest_python_with_an_old_llvm_and_with_none(self):
        environment = Environment(ROOT / "build/conda/python-oldest/bin/python", wheel())
        environment.uninstall_llvm(22, 15)
        environment.check("optimizer", llvm="14")
        environment.uninstall_llvm(14)
        environment.check(*BASIC, llvm="")
        self.assertEqual(environment.run("-c", readme_example()), "49\n")

    def test_the_newest_python(self):
        Environment(ROOT / "build/conda/python-newest/bin/python", wheel()).check(*BASIC)

    if os.environ.get("THOROUGH"):

        def test_pip_builds_it_from_a_git_url(self):
            environment = Environment(sys.executable, f"git+{ROOT.as_uri()}")
            self.assertEqual(environment.run("-c", readme_example()), "49\n")
            environment.check(*BASIC)


unittest.main()
