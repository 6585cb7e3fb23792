"""Intrinsics on scalars."""

import itertools
import math

from compile.baseline.cases import Case, edges, encode, mangle, rows_of
from compile.baseline.common import FLOATS, LLVM, bits, shape
from compile.baseline.families.shared import (
    INTEGERS,
    binary,
    binary_intrinsics,
    case_of,
    family,
    shift_amounts,
    some,
    unary_intrinsics,
)


@family
def overflow(rng):
    for name, type_ in itertools.product(["sadd", "uadd", "ssub", "usub", "smul", "umul"], INTEGERS[1:]):
        if name == "smul" and bits(type_) > 64 and LLVM < 15:
            continue  # LLVM 14 calls __muloti4, which libgcc lacks.

        def emit(case, a, b, name=name, type_=type_):
            pair = f"{{{type_}, i1}}"
            result = case.intrinsic(pair, f"{name}.with.overflow.{type_}", (type_, a), (type_, b))
            value, flag = (case.let(f"extractvalue {pair} {result}, {n}") for n in range(2))
            case.definitions |= {value: f"the value for {a}, {b}", flag: f"the flag for {a}, {b}"}
            case.branch_on(flag)
            case.show(type_, value)

        yield from binary(f"{name}.with.overflow", type_, rng, emit, constants=2)


@family
def saturation(rng):
    yield from binary_intrinsics(["sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"], INTEGERS[1:], rng, constants=2)


@family
def bit_counts(rng):
    yield from unary_intrinsics(["ctlz", "cttz", "ctpop", "bitreverse"], INTEGERS, rng)
    yield from unary_intrinsics(["bswap"], ["i16", "i32", "i48", "i64", "i128"], rng)
    for name, type_ in itertools.product(["ctlz", "cttz"], INTEGERS):
        case = Case(f"{name} of nonzero {type_}", [type_], [(1 << n,) for n in range(bits(type_))])
        case.show(type_, case.intrinsic(type_, f"{name}.{type_}", (type_, "%a"), ("i1", "true")))
        yield case


@family
def extremes(rng, types=INTEGERS):
    yield from unary_intrinsics(["abs"], types, rng)
    yield from binary_intrinsics(["smin", "smax", "umin", "umax"], types, rng, constants=2)


def three_way_comparisons(rng):
    for name, type_ in itertools.product(["scmp", "ucmp"], INTEGERS[1:]):
        case = case_of(name, type_, rng, 2)
        for result, right in [("i8", "%b"), ("i32", "%b"), ("i64", 0)]:
            case.show(result, case.intrinsic(result, f"{name}.{result}.{type_}", (type_, "%a"), (type_, right)))
        yield case


@family
def funnel_shifts(rng):
    for name, type_ in itertools.product(["fshl", "fshr"], INTEGERS[1:]):
        if LLVM < 15 and bits(type_).bit_count() > 1:
            continue  # LLVM 14 gets odd widths wrong.
        values = edges(type_, rng)
        amounts = [*shift_amounts(type_), bits(type_), bits(type_) + 1, (1 << bits(type_)) - 1]
        case = Case(f"{name} {type_}", [type_] * 3, rows_of(type_, rng, values, values, amounts))
        for low, amount in itertools.product(["%a", "%b"], ["%c", *some(rng, amounts, 4)]):
            case.show(type_, case.intrinsic(type_, f"{name}.{type_}", (type_, "%a"), (type_, low), (type_, amount)))
        yield case


@family
def rounding(rng):
    names = ["floor", "ceil", "trunc", "round", "roundeven", "rint", "nearbyint"]
    yield from unary_intrinsics(names, FLOATS, rng)


@family
def float_intrinsics(rng, types=FLOATS):
    yield from unary_intrinsics(["fabs", "sqrt"], types, rng)
    yield from binary_intrinsics(["copysign"], types, rng)
    for type_ in types:
        element = shape(type_)[1]
        zeros = {0, encode(element, -0.0)}  # Either may be the smaller.
        yield from binary_intrinsics(["minnum", "maxnum"], [type_], rng, allow=lambda *row, z=zeros: set(row) != z)
        # fmuladd may round once or twice, so its products are exact.
        exact = [encode(element, number) for number in (0, -0.0, 1, -2.5, 7, math.inf, math.nan)]
        for name, values in [("fma", edges(element, rng)), ("fmuladd", exact)]:
            case = Case(f"{name} {type_}", [type_] * 3, rows_of(type_, rng, *[some(rng, values, 10)] * 3))
            case.show(type_, case.intrinsic(type_, f"{name}.{mangle(type_)}", *((type_, f"%{x}") for x in "abc")))
            yield case


@family
def maths(rng):
    yield from unary_intrinsics(["sin", "cos", "exp", "exp2", "log", "log2", "log10"], FLOATS, rng)
    for type_ in FLOATS:
        case = case_of("pow", type_, rng, 2)
        case.show(type_, case.intrinsic(type_, f"pow.{mangle(type_)}", (type_, "%a"), (type_, "%b")))
        yield case


def float_classes(rng):
    for type_ in FLOATS:
        signalling = encode(type_, math.inf) + 1
        values = [*edges(type_, rng), signalling, 1 | encode(type_, -0.0)]
        case = Case(f"is.fpclass {type_}", [type_], rows_of(type_, rng, values))
        for mask in [*(1 << n for n in range(10)), 3, 96, 264, 504, 516, *rng.sample(range(1024), 6)]:
            case.show("i1", case.intrinsic("i1", f"is.fpclass.{mangle(type_)}", (type_, "%a"), ("i32", mask)))
        yield case


if LLVM >= 19:
    family(three_way_comparisons)
    family(float_classes)


@family
def saturating_conversions(rng):
    for real, integer in itertools.product(["float", "double"], INTEGERS[1:]):
        limits = [sign * 2.0 ** min(bits(integer) - n, 127) for sign in (1, -1) for n in range(2)]
        values = edges(real, rng) + [encode(real, limit) + step for limit in limits for step in (-1, 0, 1)]
        case = Case(f"saturate {real} to {integer}", [real], rows_of(real, rng, values))
        for name in ["fptosi", "fptoui"]:
            case.show(integer, case.intrinsic(integer, f"{name}.sat.{integer}.{mangle(real)}", (real, "%a")))
        yield case
