"""Operations on floats."""

import itertools

from compile.baseline.cases import Case, encode, rows_of
from compile.baseline.common import FLOATS, LLVM, bits, shape
from compile.baseline.families.integers import (
    comparisons,
    resizes,
)
from compile.baseline.families.shared import (
    FCMP,
    INTEGERS,
    case_of,
    family,
    instructions,
    values_of,
)


@family
def float_arithmetic(rng, types=FLOATS):
    yield from instructions(["fadd", "fsub", "fmul", "fdiv", "frem"], types, rng)
    for type_ in types:
        case = case_of("fneg", type_, rng)
        case.compute(type_, f"fneg {type_} %a", exact=True)
        yield case


@family
def float_comparisons(rng):
    # LLVM 14 widens a true comparison of an x86_fp80 with a constant NaN to 255.
    yield from comparisons("fcmp", FCMP, FLOATS if LLVM >= 15 else ["float", "double"], rng)


def conversions(pairs, rng):
    for integer, real in pairs:
        width, element = bits(shape(integer)[1]), shape(real)[1]
        # The last bit of these decides a tie, unless the conversion rounds twice.
        ties = [(1 << width - 1) + (1 << width - 1 - digits) + 1 for digits in (24, 53, 64) if digits < width - 1]
        values = values_of(integer, rng) + ties + [tie >> 1 | 1 for tie in ties]
        case = Case(f"{integer} to {real}", [integer], rows_of(integer, rng, values))
        for name in ["sitofp", "uitofp"]:
            case.compute(real, f"{name} {integer} %a to {real}")
        yield case
        numbers = [0, 0.75, 1, 1.5, 100.5, 2.0 ** (width - 1), 2.0**31, 2.0**32, 2.0**63, 1.5 * 2.0**63, 2.0**64]
        numbers += [2.0**power * (1 - 2.0**-24) for power in (width - 1, width)]
        numbers += [-number for number in numbers]
        for name, low, high in [("fptosi", -(2 ** (width - 1)), 2 ** (width - 1)), ("fptoui", 0, 2**width)]:
            fitting = [encode(element, number) for number in numbers if low <= int(number) < high]
            if element == "x86_fp80" and width >= 64:
                fitting.append(encode(element, high) - (1 << 64) | (1 << 64) - 1)
            case = Case(f"{name} {real} to {integer}", [real], rows_of(real, rng, fitting))
            case.compute(integer, f"{name} {real} %a to {integer}")
            yield case


@family
def float_conversions(rng):
    yield from conversions(itertools.product(INTEGERS, FLOATS), rng)
    yield from resizes(FLOATS, rng)
    for real, width in FLOATS.items():
        case = case_of("bitcast", real, rng)
        pattern = case.let(f"bitcast {real} %a to i{width}")
        case.show(f"i{width}", pattern)
        case.compute(real, f"bitcast i{width} {pattern} to {real}", exact=True)
        yield case
