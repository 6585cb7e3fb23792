"""Loads, stores, addresses, atomics and aggregates."""

import itertools
import random

from compile.baseline.cases import SLOT, Case, edges, encode, literal, rows_of
from compile.baseline.common import FLOATS, LLVM, PTR, bits, pointer
from compile.baseline.families.shared import (
    INTEGERS,
    MACHINE_INTEGERS,
    MEMORY,
    case_of,
    family,
    some,
)
from support.cross import LONG_DOUBLES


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
    elements = ["i8", "i16", "i24", "i64", *LONG_DOUBLES, "[3 x i8]", "[9 x i8]", "[5000000000 x i8]", "{}", record]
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
    pairs = [("i64", "i64"), ("i32", "i1"), ("double", "i8"), ("float", "float"), *((it, it) for it in LONG_DOUBLES)]
    yield from aggregate_cases([*pairs, ("i128",), ["i16"] * 2, ("i7", "i33")], rng)


@family
def large_aggregates(rng):
    nested = ("i8", ("i16", "double"), [("i1", "float")] * 2)
    yield from aggregate_cases([("i64",) * 3, ("double",) * 3, ("i128", "i1"), ["i32"] * 9, nested], rng)
