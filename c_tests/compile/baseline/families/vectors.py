"""Vectors of up to 128 bits, in the IR of any version of LLVM. `baseline_vectors.py` goes further."""

import itertools

from compile.baseline.cases import Case, literal, mangle, pack, rows_of
from compile.baseline.common import FLOATS, bits, shape, with_element
from compile.baseline.families.floats import conversions, float_arithmetic
from compile.baseline.families.integers import (
    arithmetic,
    comparisons,
    division,
    resizes,
    selects,
    shifts,
)
from compile.baseline.families.intrinsics import (
    extremes,
    float_intrinsics,
)
from compile.baseline.families.shared import (
    FCMP,
    FLOAT_VECTORS,
    ICMP,
    INTEGER_VECTORS,
    VECTORS,
    binary_intrinsics,
    case_of,
    family,
    some,
    unary_intrinsics,
    values_of,
)


@family
def vector_arithmetic(rng):
    for generator in [arithmetic, division, shifts]:
        yield from generator(rng, INTEGER_VECTORS)
    yield from float_arithmetic(rng, FLOAT_VECTORS)


@family
def vector_comparisons(rng):
    yield from comparisons("icmp", ICMP, INTEGER_VECTORS[:4] + some(rng, INTEGER_VECTORS[4:], 2), rng)
    yield from comparisons("fcmp", FCMP, FLOAT_VECTORS, rng)
    yield from selects(rng, VECTORS)


@family
def vector_lanes(rng):
    for type_ in VECTORS:
        count, element = shape(type_)
        values = values_of(type_, rng)
        rows = [(*row, n % count) for n, row in enumerate(rows_of(type_, rng, values, values))]
        case = Case(f"lanes of {type_}", [type_, type_, "i8"], rows)
        for index in ["i8 %c", "i32 0", f"i64 {count - 1}", f"i32 {rng.randrange(count)}"]:
            lane = case.let(f"extractelement {type_} %b, {index}")
            case.show(element, lane)
            case.compute(type_, f"insertelement {type_} %a, {element} {lane}, {index}")
            case.compute(type_, f"insertelement {type_} %a, {element} {literal(element, rng.choice(values))}, {index}")
        for length in [n for n in (2, 4, 8, 16) if n * bits(element) <= 128]:
            masks = [[0] * length, [n % (2 * count) for n in range(length)], rng.choices(range(2 * count), k=length)]
            for mask, other in itertools.product(masks, ["%b", "zeroinitializer"]):
                order = f"<{length} x i32> {literal(f'<{length} x i32>', pack('i32', mask))}"
                case.compute(f"<{length} x {element}>", f"shufflevector {type_} %a, {type_} {other}, {order}")
        place = case.address("%results", case.reserve("the bytes around an unaligned store", 2) + 3, type_)
        case.do(f"store {type_} %a, {place}, align 1")
        case.compute(type_, f"load {type_}, {place}, align 1")
        yield case


@family
def vector_casts(rng):
    yield from resizes(INTEGER_VECTORS, rng)
    yield from resizes(FLOAT_VECTORS, rng)
    pairs = itertools.product(INTEGER_VECTORS, FLOAT_VECTORS)
    yield from conversions([(integer, real) for integer, real in pairs if shape(integer)[0] == shape(real)[0]], rng)
    types = [*VECTORS, "i16", "i32", "i64", "i128", "float", "double"]
    for source in types:
        case = case_of("bitcast", source, rng)
        for target in types:
            if bits(target) == bits(source):
                case.compute(target, f"bitcast {source} %a to {target}", exact=True)
        yield case


@family
def vector_masks(rng):
    for type_ in INTEGER_VECTORS:
        count = shape(type_)[0]
        mask, packed = with_element(type_, "i1"), f"i{count}"
        rows = [(*row, rng.getrandbits(count)) for row in case_of("", type_, rng, 2).rows]
        case = Case(f"masks of {type_}", [type_, type_, packed], rows)
        masks = [f"icmp slt {type_} %a, %b", f"bitcast {packed} %c to {mask}", f"trunc {type_} %a to {mask}"]
        masks = [case.let(instruction) for instruction in masks]
        masks += [case.let(f"{name} {mask} {masks[0]}, {masks[1]}") for name in ("and", "or", "xor")]
        for value in masks:
            case.compute(packed, f"bitcast {mask} {value} to {packed}")
            case.compute(type_, f"zext {mask} {value} to {type_}")
            case.compute(type_, f"select {mask} {value}, {type_} %a, {type_} %b")
            case.compute("i1", f"extractelement {mask} {value}, i32 {count - 1}")
        for name in ["and", "or"]:
            case.show("i1", case.intrinsic("i1", f"vector.reduce.{name}.{mangle(mask)}", (mask, masks[1])))
        yield case


@family
def vector_reductions(rng):
    for type_ in VECTORS:
        case, element = case_of("reduce", type_, rng), shape(type_)[1]
        names, start = ["add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"], []
        if element in FLOATS:
            names, start = ["fadd", "fmul"], [(element, "1.5")]
        for name in names:
            case.show(element, case.intrinsic(element, f"vector.reduce.{name}.{mangle(type_)}", *start, (type_, "%a")))
        yield case


@family
def vector_intrinsics(rng):
    types = INTEGER_VECTORS[:4]
    yield from extremes(rng, types)
    yield from binary_intrinsics(["sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"], types, rng)
    yield from unary_intrinsics(["ctpop", "ctlz", "cttz"], types, rng)
    yield from unary_intrinsics(["bswap"], types[1:], rng)
    yield from float_intrinsics(rng, FLOAT_VECTORS)
