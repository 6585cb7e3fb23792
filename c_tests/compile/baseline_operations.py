"""Each operation, at each width and on edge values, gives what it gives when clang compiles it.

`baseline_operations.py [COUNT | FIRST-LAST] [Operations.test_FAMILY]` tries those seeds. They choose which edge
values appear as constants. Each family is a module of its own.
"""

import itertools
import math
import os
import random
import unittest
from pathlib import Path

from compile.baseline.cases import SLOT, Case, edges, encode, literal, mangle, module, pack, rows_of
from compile.baseline.common import FLOATS, LLVM, PTR, BaselineTest, bits, pointer, seeds, shape, with_element
from support.harness import run

SEEDS = seeds(1)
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


# Integers


@family
def arithmetic(rng, types=INTEGERS):
    yield from instructions(["add", "sub", "mul", "and", "or", "xor"], types, rng, constants=6)


@family
def division(rng, types=INTEGERS):
    for type_ in types:
        width = bits(shape(type_)[1])
        divisors = [value for value in values_of(type_, rng) if value]
        overflow = (1 << (width - 1), (1 << width) - 1)
        yield from instructions(["udiv", "urem"], [type_], rng, right=divisors)
        yield from instructions(
            ["sdiv", "srem"], [type_], rng, right=divisors, allow=lambda *row, overflow=overflow: row != overflow
        )


@family
def shifts(rng, types=INTEGERS):
    for type_ in types:
        yield from instructions(["shl", "lshr", "ashr"], [type_], rng, right=shift_amounts(type_), constants=6)


def comparisons(instruction, predicates, types, rng):
    for predicate, type_ in itertools.product(predicates, types):

        def emit(case, a, b, start=f"{instruction} {predicate} {type_}", type_=type_):
            # Each use has a comparison of its own, so that the two can be fused.
            compare, mask = f"{start} {a}, {b}", with_element(type_, "i1")
            case.compute(mask, compare)
            if mask == "i1":
                case.branch_on(case.let(compare))
            case.show(type_, case.let(f"select {mask} {case.let(compare)}, {type_} {a}, {type_} {b}"))

        yield from binary(f"{instruction} {predicate}", type_, rng, emit, constants=2)


@family
def integer_comparisons(rng):
    yield from comparisons("icmp", ICMP, INTEGERS, rng)


@family
def chains(rng):
    """One operation's result feeds the next, which must not trust its high bits or its flags."""
    for type_, first in itertools.product(INTEGERS, ["add", "sub", "mul", "xor", "and"]):
        case = case_of(f"uses of {first}", type_, rng, 2)
        divisor = case.let(f"or {type_} %b, 1")
        for second, right in [("lshr", bits(type_) // 2), ("ashr", bits(type_) // 2), ("udiv", divisor)]:
            case.compute(type_, f"{second} {type_} {case.let(f'{first} {type_} %a, %b')}, {right}")
        for predicate, right in [("eq", 0), ("slt", 0), ("sgt", 0), ("ult", "%a")]:
            case.branch_on(case.let(f"icmp {predicate} {type_} {case.let(f'{first} {type_} %a, %b')}, {right}"))
        early = case.let(f"icmp slt {type_} %a, %b")
        case.compute(type_, f"{first} {type_} %a, %a")
        case.branch_on(early)
        case.show("i1", early)
        yield case


def resize(source, target):
    if shape(source)[1] in FLOATS:
        return ["fpext" if bits(source) < bits(target) else "fptrunc"]
    return ["zext", "sext"] if bits(source) < bits(target) else ["trunc"]


def resizes(types, rng):
    for source in types:
        case = case_of("casts of", source, rng)
        for target in types:
            if target != source and shape(target)[0] == shape(source)[0]:
                for name in resize(source, target):
                    case.compute(target, f"{name} {source} %a to {target}")
        case.compute(source, f"freeze {source} %a")
        yield case


@family
def integer_casts(rng):
    yield from resizes(INTEGERS, rng)
    for type_ in INTEGERS:
        case = case_of("pointer casts of", type_, rng)
        address = case.let(f"inttoptr {type_} %a to {PTR}")
        case.store(PTR, address)
        case.branch_on(case.let(f"icmp eq {PTR} {address}, null"))
        for target in INTEGERS:
            case.compute(target, f"ptrtoint {PTR} {address} to {target}")
        yield case


@family
def selects(rng, types=(*INTEGERS, *FLOATS)):
    for type_ in types:
        values = values_of(type_, rng)
        rows = [(*row, flag) for row in rows_of(type_, rng, values, values)[:200] for flag in range(2)]
        case = Case(f"select {type_}", [type_, type_, "i1"], rows)
        j, k = (literal(type_, rng.choice(rows)[0]) for _ in range(2))
        for yes, no in [("%a", "%b"), ("%a", k), (j, "%b"), (j, k), ("%a", "%a"), ("zeroinitializer", "%b")]:
            case.compute(type_, f"select i1 %c, {type_} {yes}, {type_} {no}", exact=True)
        case.compute(type_, f"select i1 false, {type_} %a, {type_} %b")
        case.branch_on("%c")
        yield case


@family
def switches(rng):
    for type_ in INTEGERS:
        size = 1 << bits(type_)
        layouts = {"empty": [], "single": [-1], "sparse": edges(type_, rng), "dense": range(20)}
        layouts |= {"negative": range(-12, 9), "holed": range(100, 160, 3), "full": range(128)}
        layouts |= {f"around {n}": range(n - 6, n + 6) for n in (size // 2, 2**31, 2**32, 2**64) if n < size}
        layouts["clustered"] = [base + n for base in (0, 1000, -5000, 2**40) for n in range(7)]
        for name, layout in layouts.items():
            keys = list({key % size: None for key in layout})
            rng.shuffle(keys)
            near = {(key + step) % size for key in keys for step in (-1, 0, 1, 2**32, 2**64, size // 2)}
            case = Case(f"{name} switch {type_}", [type_], [(x,) for x in sorted(near | {*edges(type_, rng)})])
            arms = " ".join(f"{type_} {literal(type_, key)}, label %arm{n % 11}" for n, key in enumerate(keys))
            targets = range(min(len(keys), 11))
            case.do("br label %start", "start:", f"switch {type_} %a, label %join [{arms}]")
            case.do(*(f"arm{n}:\n  br label %join" for n in targets), "join:")
            case.store("i32", case.let("phi i32 [-1, %start]" + "".join(f", [{n}, %arm{n}]" for n in targets)))
            yield case


# Floats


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


# Memory


@family
def loads_and_stores(rng):
    for type_ in [*INTEGERS, "i40", "i56", "i72", "i96", "i120", *FLOATS]:
        size = (bits(type_) + 7) // 8
        case = case_of("load and store", type_, rng)
        constants = [literal(type_, row[0]) for row in some(rng, case.rows, 6)]
        for value, flag in [("%a", ""), ("%a", "volatile "), *((constant, "") for constant in constants)]:
            offset = case.reserve(f"the bytes around store {flag}{type_} {value}", 2) + rng.randrange(1, 9)
            place = case.address("%results", offset, type_)
            case.do(f"store {flag}{type_} {value}, {place}, align 1")
            case.compute(type_, f"load {flag}{type_}, {place}, align 1")
            if bits(type_) % 8:  # The spare bits of the last byte are unspecified.
                case.do(f"store i8 0, {case.address('%results', offset + size - 1)}")
        local = f"{pointer(type_)} {case.let(f'alloca {type_}')}"
        case.do(f"store {type_} %a, {local}")
        before = case.let(f"load {type_}, {local}")
        case.do(f"store {type_} {constants[0]}, {local}")
        case.show(type_, before)
        case.compute(type_, f"load {type_}, {local}")
        yield case


@family
def addresses(rng):
    record = "{i8, i32, [5 x {i16, double}], <{i8, i64}>}"
    elements = ["i8", "i16", "i24", "i64", "x86_fp80", "[3 x i8]", "[9 x i8]", "[5000000000 x i8]", "{}", record]
    for type_ in INTEGERS:
        values = edges(type_, rng)
        case = Case(f"getelementptr by {type_}", [type_, "i64"], rows_of(type_, rng, values, [0, 4096, 2**47 - 1]))
        for element in elements:
            base = f"{element}, {pointer(element)} {case.let(f'inttoptr i64 %b to {pointer(element)}')}"
            for index in ["%a", literal(type_, rng.choice(values))]:
                case.store(pointer(element), case.let(f"getelementptr {base}, {type_} {index}"))
        case.store(pointer("double"), case.let(f"getelementptr {base}, {type_} %a, i32 2, {type_} %a, i32 1"))
        case.store(pointer("i64"), case.let(f"getelementptr {base}, i8 -3, i32 3, i32 1"))
        yield case
    for type_, element in itertools.product(INTEGERS[1:], [*MACHINE_INTEGERS, "i24", "double"]):
        case = Case(f"{element} indexed by {type_}", [type_], [(n % (1 << bits(type_)),) for n in range(-4, 4)])
        middle = case.address("%results", case.reserve("the array", 4) + 2 * SLOT, element)
        step = f"getelementptr {element}, {middle}, {type_} %a"
        case.do(f"store {element} {literal(element, 0x123456)}, {pointer(element)} {case.let(step)}, align 1")
        case.compute(element, f"load {element}, {pointer(element)} {case.let(step)}, align 1")
        yield case


@family
def atomics(rng):
    names = ["xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin"]
    names += ["uinc_wrap", "udec_wrap"] * (LLVM >= 19) + ["usub_cond", "usub_sat"] * (LLVM >= 22)
    float_names = ["xchg", "fadd", "fsub"] + ["fmax", "fmin"] * (LLVM >= 19)
    for type_ in [*MACHINE_INTEGERS, "float", "double"]:
        values = [value for value in edges(type_, rng) if type_ not in FLOATS or value != encode(type_, -0.0)]
        case = Case(f"atomics {type_}", [type_] * 2, rows_of(type_, rng, values, values))
        align = f"align {bits(type_) // 8}"

        def cell(what, case=case, type_=type_, align=align):
            offset = case.reserve(f"memory after {what}", kind=type_[0])
            place = case.address("%results", offset + 8, type_)
            case.do(f"store atomic {type_} %a, {place} {rng.choice(['unordered', 'release', 'seq_cst'])}, {align}")
            return place

        for name in float_names if type_ in FLOATS else names:
            for operand in ["%b", literal(type_, rng.choice(values))]:
                order = rng.choice(["monotonic", "acquire", "release", "acq_rel", "seq_cst"])
                case.compute(type_, f"atomicrmw {name} {cell(name)}, {type_} {operand} {order}")
            case.let(f"atomicrmw {name} {cell(f'unused {name}')}, {type_} %b seq_cst")
        for order in ["acquire", "seq_cst"]:
            case.do(f"fence {order}", f'fence syncscope("singlethread") {order}')
            case.compute(type_, f"load atomic {type_}, {cell('a store')} {order}, {align}")
        for expected, new in [] if type_ in FLOATS else [("%b", 77), ("%a", "%b"), (-1, "%b"), ("%b", "%b")]:
            pair = case.let(f"cmpxchg {cell('cmpxchg')}, {type_} {expected}, {type_} {new} seq_cst monotonic")
            case.compute(type_, f"extractvalue {{{type_}, i1}} {pair}, 0")
            case.branch_on(case.let(f"extractvalue {{{type_}, i1}} {pair}, 1"))
        yield case


@family
def memory_intrinsics(rng):
    sizes = [0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 100, 128, 129, 257]
    for size, length in [("%a", "i64"), ("%a", "i32"), *((size, "i64") for size in sizes)]:
        case = Case(f"{size} bytes, {length}", [length, "i8"], [(size, size * 37 % 256) for size in sizes])
        text = "".join(f"\\{byte:02x}" for byte in random.Random(0).randbytes(288))
        case.declare(f'@bytes = constant [288 x i8] c"{text}"')
        source = case.let(f"getelementptr [288 x i8], {pointer('[288 x i8]')} @bytes, i64 0, i64 0")
        copy, rest = f"{MEMORY}.{MEMORY}.{length}", [(length, size), ("i1", "false")]

        def at(offset, case=case):
            return case.address("%results", offset).split()

        for value in ["%b", 0, -86]:
            offset = case.reserve(f"memset to {value}", 18) + rng.randrange(9)
            case.intrinsic("void", f"memset.{MEMORY}.{length}", at(offset), ("i8", value), *rest)
        for distance in [-9, -1, 0, 1, 9]:
            offset = case.reserve(f"memcpy, then memmove by {distance}", 18) + rng.randrange(9, 17)
            case.intrinsic("void", f"memcpy.{copy}", at(offset), (PTR, source), *rest)
            case.intrinsic("void", f"memmove.{copy}", at(offset + distance), at(offset), *rest)
        yield case


def spell(layout):
    """A tuple is a struct, and a list an array."""
    if isinstance(layout, tuple):
        return "{" + ", ".join(map(spell, layout)) + "}"
    return f"[{len(layout)} x {spell(layout[0])}]" if isinstance(layout, list) else layout


def leaves(layout):
    if isinstance(layout, str):
        return [("", layout)]
    return [(f", {n}{path}", leaf) for n, member in enumerate(layout) for path, leaf in leaves(member)]


def aggregate_constant(layout, rng):
    if isinstance(layout, str):
        return literal(layout, rng.choice(edges(layout, rng)))
    members = ", ".join(f"{spell(member)} {aggregate_constant(member, rng)}" for member in layout)
    return f"[{members}]" if isinstance(layout, list) else f"{{{members}}}"


def aggregate_cases(layouts, rng):
    for number, layout in enumerate(layouts):
        type_ = spell(layout)
        case = Case(type_, ["i128", "i1"], [(rng.getrandbits(128), n % 2) for n in range(8)])

        def show(value, what, case=case, layout=layout):
            for path, leaf in leaves(layout):
                member = case.let(f"extractvalue {spell(layout)} {value}{path}")
                case.definitions[member] = f"member{path} of {what}"
                case.show(leaf, member)

        built, constant = "undef", aggregate_constant(layout, rng)
        for n, (path, leaf) in enumerate(leaves(layout)):
            member = case.let(f"mul i128 %a, {2 * n + 3}")
            if leaf != "i128":
                narrow = "i32" if leaf in FLOATS else leaf
                member = case.let(f"trunc i128 {member} to {narrow}")
                member = case.let(f"sitofp i32 {member} to {leaf}") if leaf in FLOATS else member
            built = case.let(f"insertvalue {type_} {built}, {leaf} {member}{path}")
        n = rng.randrange(len(layout))
        part = case.let(f"extractvalue {type_} {constant}, {n}")
        show(case.let(f"insertvalue {type_} {built}, {spell(layout[n])} {part}, {n}"), "insertvalue")
        show(case.let(f"select i1 %b, {type_} {built}, {type_} {constant}"), "select")
        local = f"{pointer(type_)} {case.let(f'alloca {type_}')}"
        case.do(f"store {type_} {built}, {local}")
        loaded = case.let(f"load {type_}, {local}")
        case.do(f"store {type_} {constant}, {local}")
        show(case.let(f"freeze {type_} {loaded}"), "a load before a store")
        show(case.let(f"load {type_}, {local}"), "a stored constant")
        case.declare(f"define {type_} @second{number}({type_} %x, {type_} %y) {{\n  ret {type_} %y\n}}")
        show(case.let(f"call {type_} @second{number}({type_} {constant}, {type_} {built})"), "a call")
        case.do("br label %start", "start:", "br label %loop", "loop:")
        case.do(f"%x = phi {type_} [{built}, %start], [%y, %loop]")
        case.do(f"%y = phi {type_} [zeroinitializer, %start], [%x, %loop]")
        case.do("%again = phi i1 [%b, %start], [false, %loop]", "br i1 %again, label %loop, label %end", "end:")
        show("%x", "the first phi")
        show("%y", "the second phi")
        yield case


@family
def small_aggregates(rng):
    pairs = [("i64", "i64"), ("i32", "i1"), ("double", "i8"), ("float", "float"), ("x86_fp80", "x86_fp80")]
    yield from aggregate_cases([*pairs, ("i128",), ["i16"] * 2, ("i7", "i33")], rng)


@family
def large_aggregates(rng):
    nested = ("i8", ("i16", "double"), [("i1", "float")] * 2)
    yield from aggregate_cases([("i64",) * 3, ("double",) * 3, ("i128", "i1"), ["i32"] * 9, nested], rng)


# Intrinsics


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


# Vectors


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


for name, generator in FAMILIES.items():
    setattr(Operations, f"test_{name}", lambda self, generator=generator: self.check(generator))

unittest.main()
