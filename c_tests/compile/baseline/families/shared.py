"""The types that the families of operations are tried on, and the makers of cases that several use."""

import itertools

from compile.baseline.cases import Case, edges, literal, mangle, pack, rows_of
from compile.baseline.common import LLVM, bits, shape

INTEGERS = [f"i{width}" for width in (1, 7, 8, 16, 24, 32, 33, 48, 64, 65, 100, 128)]
MACHINE_INTEGERS = ["i8", "i16", "i32", "i64"]
INTEGER_VECTORS = ["<16 x i8>", "<8 x i16>", "<4 x i32>", "<2 x i64>", "<8 x i8>", "<4 x i16>", "<2 x i32>"]
INTEGER_VECTORS += ["<4 x i8>", "<2 x i16>", "<2 x i8>"]
FLOAT_VECTORS = ["<4 x float>", "<2 x double>", "<2 x float>"]
VECTORS = INTEGER_VECTORS + FLOAT_VECTORS
ICMP = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"]
FCMP = ["false", "true", "ord", "uno"]
FCMP += [order + test for order in "ou" for test in ("eq", "ne", "lt", "le", "gt", "ge")]
MEMORY = "p0i8" if LLVM < 15 else "p0"
FAMILIES = {}


def family(generator):
    FAMILIES[generator.__name__] = generator
    return generator


def some(rng, values, count):
    return rng.sample(values, min(count, len(values)))


def values_of(type_, rng):
    return edges(shape(type_)[1], rng)


def case_of(name, type_, rng, operands=1):
    return Case(f"{name} {type_}", [type_] * operands, rows_of(type_, rng, *[values_of(type_, rng)] * operands))


def binary(name, type_, rng, emit, right=None, allow=lambda a, b: True, constants=4):
    """Calls `emit(case, left, right)` with two registers, and with constants on each side."""
    left = values_of(type_, rng)
    right = right or left
    rows = rows_of(type_, rng, left, right, allow=allow)
    case = Case(f"{name} {type_}", [type_] * 2, rows)
    emit(case, "%a", "%b")
    yield case
    count, element = shape(type_)
    for side in range(2):
        fixed, free = (right, left) if side else (left, right)
        chosen = some(rng, fixed, constants if count == 1 else 2)
        usable = [x for x in free if all(allow(x, k) if side else allow(k, x) for k in chosen)]
        if not usable:
            continue
        if count > 1:
            chosen = [pack(element, [chosen[0]] * count), pack(element, rng.choices(chosen, k=count))]
        case = Case(f"{name} {type_} with constants", [type_], rows_of(type_, rng, usable))
        for constant in (literal(type_, value) for value in chosen):
            emit(case, *(("%a", constant) if side else (constant, "%a")))
        yield case


def instructions(names, types, rng, **options):
    for name, type_ in itertools.product(names, types):

        def emit(case, a, b, name=name, type_=type_):
            case.compute(type_, f"{name} {type_} {a}, {b}")

        yield from binary(name, type_, rng, emit, **options)


def binary_intrinsics(names, types, rng, **options):
    for name, type_ in itertools.product(names, types):

        def emit(case, a, b, name=name, type_=type_):
            case.show(type_, case.intrinsic(type_, f"{name}.{mangle(type_)}", (type_, a), (type_, b)))

        yield from binary(name, type_, rng, emit, **options)


def unary_intrinsics(names, types, rng):
    for name, type_ in itertools.product(names, types):
        case = case_of(name, type_, rng)
        flags = [("i1", "false")] if name in ("abs", "ctlz", "cttz") else []
        case.show(type_, case.intrinsic(type_, f"{name}.{mangle(type_)}", (type_, "%a"), *flags), name == "fabs")
        yield case


def shift_amounts(type_):
    width = bits(shape(type_)[1])
    return sorted({n for n in (0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 65, width // 2, width - 1) if n < width})
