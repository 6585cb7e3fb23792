"""The baseline compiler and LLVM agree on how to pass whatever IR can pass, which is far more than C can.

`baseline_conventions.py [COUNT | FIRST-LAST]` tries those seeds, each a set of random signatures.
"""

import itertools
import random
import re
import unittest
from pathlib import Path

from compile.baseline.common import FLOATS, LLVM, BaselineTest, bits, pointer, seeds, shape, target_lines
from compile.baseline.vectors import LEVELS
from support.cross import IS_CROSS, LONG_DOUBLES
from support.harness import JITNEY, attempt, run

SEEDS = seeds(1)
SIGNATURES = 150
CONVENTIONS = ["ccc", "fastcc", *["x86_64_sysvcc"] * (not IS_CROSS)]
INTEGERS = [f"i{width}" for width in (1, 7, 8, 16, 24, 32, 33, 64)]
WIDE = ["i65", "i100", "i128", "i129", "i192", "i256", *LONG_DOUBLES]
RARE_FLOATS = {"half": 16, "fp128": 128} | ({"bfloat": 16} if LLVM >= 19 else {})
FLOATS.update(RARE_FLOATS)
ELEMENTS = ["i8", "i16", "i32", "i64", "float", "double"]
LENGTHS = [*range(1, 10), 12, 16, 17, 32, 64, 128]
VECTORS = [f"<{count} x {element}>" for element in [*ELEMENTS, "i1", "i1", "i4", "i24", "i128"] for count in LENGTHS]
VECTORS = [vector for vector in VECTORS if bits(vector) <= 1024]
USUAL_VECTORS = [it for it in VECTORS if shape(it)[1] in ELEMENTS and bits(it) in (32, 64, 96, 128, 256, 512, 1024)]
MASKS = [it for it in VECTORS if shape(it)[1] == "i1"]
TARGETS = list(LEVELS.values())
if "v4" in LEVELS:
    TARGETS.append(LEVELS["v4"] + ' "prefer-vector-width"="256" "min-legal-vector-width"="0"')
    TARGETS.append('"target-cpu"="x86-64" "target-features"="+avx512f' + ",+evex512" * (18 <= LLVM <= 21) + '"')
MAIN = r"""#include <stdio.h>
extern void (*const calls[])(void);
// LLVM's code calls this on what it has itself widened from `bfloat`, and an older libgcc lacks it.
float __truncsfbf2(float x) { union { float f; unsigned u; } it = {x}; it.u >>= 16; return it.f; }
void wrong(int leaf) { printf(" wrong %d", leaf); }
int main(void) { for (int n = 0; calls[n]; n++) printf("%d:", n), fflush(stdout), calls[n](), puts(""); }
"""


class Value:
    """A constant of a random type."""

    def __init__(self, rng, pool, depth):
        self.members, self.extension = None, ""
        if depth and rng.random() < 0.5:
            self.members = [Value(rng, pool, depth - 1) for _ in range(rng.choice([0, 1, 2, 2, 3, 3, 4, 5]))]
            if self.members and rng.random() < 0.3:
                self.members = [self.members[0].another(rng) for _ in self.members]
                self.brackets, self.type = "[]", f"[{len(self.members)} x {self.members[0].type}]"
            else:
                self.brackets, self.type = "{}", f"{{{', '.join(it.type for it in self.members)}}}"
        else:
            self.type = rng.choice(pool)
            self.choose(rng)

    def choose(self, rng):
        count, element = shape(self.type)
        # Floats get a small exponent, since the x87 changes some NaNs, and AVX-512 subnormal `bfloat`s.
        exponent = {"float": 0x3F8 << 20, "double": 0x3FF << 52, "x86_fp80": 0x7FFF << 63}.get(element, 0)
        exponent |= 0x3F00 if element == "bfloat" else 0
        random_bits = min(22, bits(element) - 8) if exponent else bits(element)
        self.lanes = [exponent | rng.getrandbits(random_bits) for _ in range(count)]

    def another(self, rng):
        copy = object.__new__(Value)
        copy.__dict__ = dict(self.__dict__)
        if self.members is None:
            copy.choose(rng)
        else:
            copy.members = [member.another(rng) for member in self.members]
        return copy

    def constant(self):
        if self.members is not None:
            members = ", ".join(f"{it.type} {it.constant()}" for it in self.members)
            return self.brackets[0] + members + self.brackets[1]
        element = shape(self.type)[1]
        lanes = [f"bitcast (i{bits(element)} {it} to {element})" if element in FLOATS else str(it) for it in self.lanes]
        return f"<{', '.join(f'{element} {lane}' for lane in lanes)}>" if self.type[0] == "<" else lanes[0]

    def check(self, name, numbers):
        """Instructions that report each part of `name` that is not this."""
        if self.members is not None:
            text = ""
            for index, member in enumerate(self.members):
                text += f"  {name}.{index} = extractvalue {self.type} {name}, {index}\n"
                text += member.check(f"{name}.{index}", numbers)
            return text
        width, text = bits(shape(self.type)[1]), ""
        whole, expected = f"i{bits(self.type)}", sum(lane << width * n for n, lane in enumerate(self.lanes))
        if self.extension:
            # Through memory, so that the code relies on the extension.
            extended = expected - (expected >> width - 1 << width if self.extension == "signext" else 0)
            text += f"""  {name}.wide = {self.extension[0]}ext {whole} {name} to i32
  store volatile i32 {name}.wide, {pointer("i32")} @word
  {name}.bits = load volatile i32, {pointer("i32")} @word\n"""
            whole, expected = "i32", extended
        else:
            text += f"  {name}.bits = bitcast {self.type} {name} to {whole}\n"
        return f"""{text}  {name}.same = icmp eq {whole} {name}.bits, {expected}
  call void @expect(i1 zeroext {name}.same, i32 {next(numbers)})\n"""


class Signature:
    def __init__(self, rng, number):
        plain = [*INTEGERS, "i64", "float", "float", "double", "double"]
        pool = rng.choice(
            [
                plain,
                ["float", "double"],
                ["float", "double", "i32", *LONG_DOUBLES, "<4 x float>"],
                ["i64", "i8", *rng.sample(WIDE, 1)],
                [*plain, *WIDE],
                ["float", "i64", *RARE_FLOATS],
                [rng.choice([*RARE_FLOATS])],
                ["double", *(f"<{rng.choice([2, 3, 4, 8, 16, 32])} x {it}>" for it in RARE_FLOATS if it != "fp128")],
                ["double", *rng.sample(USUAL_VECTORS, 3)],
                rng.sample(USUAL_VECTORS, 2),
                ["double", "i64", rng.choice(VECTORS)],
                [rng.choice(VECTORS), rng.choice(MASKS)],
            ]
        )
        self.name, self.convention = f"f{number}", rng.choice(CONVENTIONS)
        self.target, self.is_variadic = rng.choice(TARGETS), self.convention == "ccc" and rng.random() < 0.3
        self.arguments = [Value(rng, pool, rng.choice([0, 0, 1, 2])) for _ in range(rng.choice([0, 1, 3, 7, 12]))]
        if IS_CROSS:  # LLVM crashes on a widened vector on the stack, so only one that is sure of a register stays.
            first = self.arguments[:1] if self.arguments and self.arguments[0].members is None else []
            self.arguments = [it for it in self.arguments if it in first or not re.search("<[3567] x", it.type)]
        self.result = Value(rng, pool, rng.choice([0, 1, 1, 1, 2]))
        for value in [*self.arguments, self.result]:
            if value.type in INTEGERS[:5]:
                value.extension = rng.choice(["", "signext", "zeroext"])
        # LLVM 14 cannot write a variable that holds a vector of odd elements.
        storable = [n for n, value in enumerate(self.arguments) if not re.search("i(1|4|24)>", value.type)]
        self.copied = {n: rng.choice([1, 8, 16, 32]) for n in storable if rng.random() < 0.1}

    def head(self, operands, is_call=False):
        def parameter(n, value):
            if n in self.copied:
                return f"{pointer(value.type)} byval({value.type}) align {self.copied[n]} {operands[n]}"
            return f"{value.type} {value.extension} {operands[n]}"

        parameters = ", ".join(itertools.starmap(parameter, enumerate(self.arguments)))
        start = f"{self.convention} {self.result.extension} {self.result.type}"
        if self.is_variadic and is_call:
            types = [pointer(it.type) if n in self.copied else it.type for n, it in enumerate(self.arguments)]
            start += f" ({', '.join([*types, '...'])})"
        elif self.is_variadic:
            parameters += ", ..." if parameters else "..."
        return f"{start} @{self.name}({parameters})"

    def callee(self):
        body, numbers = "", itertools.count(1)
        for n, value in enumerate(self.arguments):
            if n in self.copied:
                body += f"  %c{n} = load {value.type}, {pointer(value.type)} %a{n}, align 1\n"
            body += value.check(f"%c{n}" if n in self.copied else f"%a{n}", numbers)
        head = self.head([f"%a{n}" for n in range(len(self.arguments))])
        return f"define {head} {self.target} {{\n{body}  ret {self.result.type} {self.result.constant()}\n}}\n"

    def caller(self):
        text, operands = f"declare {self.head([''] * len(self.arguments))}\n", []
        for n, value in enumerate(self.arguments):
            if n in self.copied:
                text += f"@{self.name}.{n} = internal global {value.type} {value.constant()}, align 32\n"
            operands.append(f"@{self.name}.{n}" if n in self.copied else value.constant())
        checks = self.result.check("%r", itertools.count(-1, -1))
        text += f"define void @call_{self.name}() {self.target} {{\n"
        return f"{text}  %r = call {self.head(operands, is_call=True)}\n{checks}  ret void\n}}\n"


def write(name, text):
    declarations = "declare void @expect(i1 zeroext, i32)\n@word = internal global i32 0\n"
    Path(name).write_text(target_lines() + declarations + text)
    return name


def cross_compile(module):
    """There is no falling back to LLVM for another CPU, so this does that."""
    ours, theirs = f"{module}.baseline.o", f"{module}.o"
    result = attempt(JITNEY, "compile", "--compiler", "baseline", module, "-o", ours)
    if "does not take" not in result.stderr:
        assert result.returncode == 0, result.stderr
        return ours
    run(JITNEY, "compile", "--compiler", "llvm", module, "-o", theirs)
    return theirs


class Conventions(BaselineTest):
    def test_calls_in_all_four_directions(self):
        for seed in SEEDS:
            rng = random.Random(seed)
            self.check([Signature(rng, number) for number in range(SIGNATURES)], f"seed {seed}")

    def check(self, signatures, where):
        names = ", ".join(f"call_{it.name}" for it in signatures)
        table = f"void {names.replace(',', '(void),')}(void);\nvoid (*const calls[])(void) = {{{names}, 0}};\n"
        main = self.compile("main.c", MAIN + table + "void expect(_Bool holds, int leaf) { if (!holds) wrong(leaf); }")
        sides = []
        for side in (Signature.caller, Signature.callee):
            # A module each, since one that the baseline compiler refuses goes to LLVM whole.
            ways = {"baseline": [write(f"{side.__name__}_{it.name}.ll", side(it)) for it in signatures]}
            if IS_CROSS:
                ways["baseline"] = list(map(cross_compile, ways["baseline"]))
            whole = write(f"{side.__name__}.ll", "".join(map(side, signatures)))
            # At -O0, LLVM crashes on some of these for AArch64.
            for level in ("-O2",) if IS_CROSS else ("-O0", "-O2"):
                ways[level] = [f"{side.__name__}{level}.o"]
                run(JITNEY, "compile", "--compiler", "llvm", level, whole, "-o", *ways[level])
            sides.append(ways.items())
        for (caller, callers), (callee, callees) in itertools.product(*sides):
            result = attempt(JITNEY, "run", "--compiler", "baseline", "--stats", main, *callers, *callees)
            for line, signature in itertools.zip_longest(result.stdout.splitlines(keepends=True), signatures):
                what = f"{where}, {caller} calls {callee}: {signature.head([''] * len(signature.arguments))}"
                self.assertEqual(line, f"{signature.name[1:]}:\n", f"{what}\n{result.stderr}")
            if caller == callee == "baseline":
                if IS_CROSS:
                    taken = sum(it.endswith(".baseline.o") for it in callers + callees)
                else:
                    taken = int(re.search(r"baseline compilations +(\d+)", result.stderr)[1])
                self.assertGreater(taken, 1.4 * len(signatures), "too few signatures were put to the test")


unittest.main()
