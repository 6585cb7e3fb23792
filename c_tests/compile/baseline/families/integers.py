"""Operations on integers."""

import itertools

from compile.baseline.cases import Case, edges, literal, rows_of
from compile.baseline.common import FLOATS, PTR, bits, shape, with_element
from compile.baseline.families.shared import (
    ICMP,
    INTEGERS,
    binary,
    case_of,
    family,
    instructions,
    shift_amounts,
    values_of,
)
from support.cross import IS_CROSS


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
            chooses = case.let(compare)
            if IS_CROSS and start.startswith("fcmp u"):  # LLVM would make it an `fmin`, and choose the wrong zero.
                chooses = case.let(f"freeze {mask} {chooses}")
            case.show(type_, case.let(f"select {mask} {chooses}, {type_} {a}, {type_} {b}"))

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
