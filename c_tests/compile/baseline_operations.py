"""Each operation, at each width and on edge values, gives what it gives when clang compiles it.

`baseline_operations.py [COUNT | FIRST-LAST] [Operations.test_FAMILY]` tries those seeds. They choose which edge
values appear as constants. Each family is a module of its own, made by a function in `baseline/families/`.
"""

import os
import random
import unittest
from pathlib import Path

from compile.baseline.cases import literal, module
from compile.baseline.common import BaselineTest, seeds
from compile.baseline.families import floats, integers, intrinsics, memory, vectors
from compile.baseline.families.shared import FAMILIES
from support.harness import run

SEEDS = seeds(1)


def families_of(part):
    return [it for it in FAMILIES.values() if it.__module__ == part.__name__]


def describe(type_, value):
    return f"{type_} {literal(type_, value)}" + (f" ({value:#x})" if type_[0] == "i" else "")


class Operations(BaselineTest):
    def explain(self, index, case, inputs):
        """Finds the first result of a function that differs."""
        environment = os.environ | {"SHOW_CASE": str(index)}
        expected = run("./oracle", env=environment).splitlines()
        actual = self.jitney(*inputs, env=environment).splitlines()
        for line, (want, got) in enumerate(zip(expected, actual, strict=False)):
            if want != got:
                row, result = divmod(line, len(case.results))
                operands = zip("abc", case.types, case.rows[row], strict=False)
                given = ", ".join(f"%{name} = {describe(type_, value)}" for name, type_, value in operands)
                return f'@"{index} {case.name}": {case.results[result]}\n  {given}\n  want {want}\n  got  {got}'
        return f'@"{index} {case.name}" differs only after the functions before it have run'

    def check(self, generator):
        inputs = ["cases.ll", self.native("operations.c")]
        for seed in SEEDS:
            cases = list(generator(random.Random(seed)))
            Path("cases.ll").write_text(module(cases))
            Path("plan").write_bytes(b"".join(case.plan() for case in cases))
            self.link_oracle(*inputs)
            expected, actual = run("./oracle").splitlines(), self.jitney(*inputs, where=f"seed {seed}").splitlines()
            for case, line in zip(cases, expected, strict=True):
                self.assertRegex(line, "^[0-9a-f]{16}$", f"the oracle failed in {case.name}")
            wrong = [n for n, (want, got) in enumerate(zip(expected, actual, strict=True)) if want != got]
            if wrong:
                names = "; ".join(cases[n].name for n in wrong[:40])
                details = "\n".join(self.explain(n, cases[n], inputs) for n in wrong[:: len(wrong) // 4 + 1])
                self.fail(f"seed {seed}: {len(wrong)} of {len(cases)} functions differ: {names}\n{details}")


for generator in [it for part in (integers, floats, memory, intrinsics, vectors) for it in families_of(part)]:
    setattr(Operations, f"test_{generator.__name__}", lambda self, generator=generator: self.check(generator))

unittest.main()
