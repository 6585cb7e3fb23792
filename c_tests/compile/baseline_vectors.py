"""Each computation on vectors gives LLVM's result, for each element type, length and feature level.

By default each operation and element type meets a sample of the lengths and levels. THOROUGH=1 tries more of them, and
`baseline_vectors.py [COUNT | FIRST-LAST]` other seeds.
"""

import itertools
import unittest

from compile.baseline.common import seeds
from compile.baseline.rows import width
from compile.baseline.vectors import (
    FLOAT_PREDICATES,
    FLOATS,
    INTEGERS,
    PREDICATES,
    Case,
    VectorTest,
    constant,
    float_bits,
    float_value,
    some_element,
    suffix,
)


def arithmetic(case, element):
    type_, rng = case.of(element), case.rng
    for name in ["add", "sub", "mul", "and", "or", "xor"]:
        yield case.function([element] * 2, type_, f"{name} {type_} %a, %b")
    yield case.function([element], type_, f"mul {type_} %a, {case.constant(element, uniform=rng.random() < 0.7)}")
    for predicate in PREDICATES:
        other = rng.choice(["%b", "%b", case.constant(element, uniform=True)])
        yield case.function([element] * 2, case.of("i1"), f"icmp {predicate} {type_} %a, {other}")
    for name in ["smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"]:
        yield case.intrinsic(name, [element] * 2, element)
    for name in ["abs", "ctlz", "cttz"]:
        yield case.intrinsic(name, [element], element, flag="false")
    for name in ["ctpop", "bitreverse", *["bswap"] * (width(element) % 16 == 0)]:
        yield case.intrinsic(name, [element], element)
    predicate, (x, y) = rng.choice(PREDICATES), rng.sample("ab", 2)
    body = f"%m = icmp {predicate} {type_} %a, %b\n%r = select {case.of('i1')} %m, {type_} %{x}, {type_} %{y}"
    yield case.function([element] * 2, type_, body)
    name, pair = (
        f"@llvm.{rng.choice('su')}add.with.overflow.{suffix(case.count, element)}",
        f"{{{type_}, {case.of('i1')}}}",
    )
    body = f"%p = call {pair} {name}({type_} %a, {type_} %b)\n%s = alloca {pair}\nstore volatile {pair} %p, ptr %s\n"
    body += f"%q = load volatile {pair}, ptr %s\n%r = extractvalue {pair} %q, 1"
    yield case.function([element] * 2, case.of("i1"), body, f"declare {pair} {name}({type_}, {type_})")


def shifts_and_divisions(case, element):
    type_, size, rng = case.of(element), width(element), case.rng

    def count():
        return rng.choice([0, 1, size - 1, rng.randrange(size), rng.randrange(size)])

    def divisor():
        return (
            rng.choice([number := some_element(rng, element), 3, 7, 10, 1 << rng.randrange(size), number])
            % ((1 << size) - 1)
            or 1
        )

    splat = f"%one = insertelement {type_} poison, {element} %b, i32 0\n"
    splat += f"%all = shufflevector {type_} %one, {type_} poison, {case.of('i32')} zeroinitializer\n"
    for name in ["shl", "lshr", "ashr"]:
        yield case.function([element, case.operand(element, count)], type_, f"{name} {type_} %a, %b")
        yield case.function([element, case.scalar(element, count)], type_, f"{splat}%r = {name} {type_} %a, %all")
        for uniform in (False, True):
            yield case.function([element], type_, f"{name} {type_} %a, {case.constant(element, count, uniform)}")
    for name in ["fshl", "fshr"]:
        yield case.intrinsic(name, [element] * 3, element)
        yield case.intrinsic(name, [element] * 3, element, ["a", "b", case.constant(element, uniform=True)])
    for name in ["udiv", "sdiv", "urem", "srem"]:
        yield case.function([element], type_, f"{name} {type_} %a, {case.constant(element, divisor, uniform=True)}")
    yield case.function([element, case.operand(element, divisor)], type_, f"{name} {type_} %a, %b")


def floats(case, element):
    type_, rng = case.of(element), case.rng
    for name in ["fadd", "fsub", "fmul", "fdiv"]:
        yield case.function([element] * 2, type_, f"{name} {type_} %a, %b")
    yield case.function([element], type_, f"fneg {type_} %a", exact=True)
    yield case.intrinsic("fabs", [element], element, exact=True)
    yield case.intrinsic("copysign", [element] * 2, element, exact=True)
    for predicate in FLOAT_PREDICATES if element in FLOATS else rng.sample(FLOAT_PREDICATES, 2):
        yield case.function([element] * 2, case.of("i1"), f"fcmp {predicate} {type_} %a, %b")
    if element not in FLOATS:
        return
    for predicate in ["olt", "ogt", rng.choice(FLOAT_PREDICATES)]:
        x, y = rng.sample("ab", 2)
        body = f"%m = fcmp {predicate} {type_} %a, %b\n%r = select {case.of('i1')} %m, {type_} %{x}, {type_} %{y}"
        yield case.function([element] * 2, type_, body, exact=True)
    for name in ["sqrt", "floor", "ceil", "trunc", "round", "roundeven", "rint", "nearbyint"]:
        yield case.intrinsic(name, [element], element)
    for name in ["minnum", "maxnum", "minimum", "maximum", "minimumnum", "maximumnum"]:
        yield case.intrinsic(name, [element] * 2, element)
    yield case.intrinsic(
        rng.choice(["minnum", "maxnum"]),
        [element],
        element,
        ["a", case.constant(element, lambda: float_bits(element, rng.choice([-2.5, 3.0])), True)],
    )
    for name in ["fma", "fmuladd"]:
        function = case.intrinsic(name, [element] * 3, element)
        for negated in rng.sample("abc", rng.randrange(4)):
            function.body = f"%n{negated} = fneg {type_} %{negated}\n" + function.body.replace(
                f" %{negated}", f" %n{negated}"
            )
        yield function


class Scalars(Case):
    def __init__(self, rng, _count, level):
        super().__init__(rng, 1, level)

    def of(self, element):
        return element

    def constant(self, element, allowed=None, uniform=False):
        return super().constant(element, allowed, uniform)[len(element) + 2 : -1]

    def intrinsic(self, name, operands, element, *arguments, **options):
        function = super().intrinsic(name, operands, element, *arguments, **options)
        function.body, function.declarations = (
            it.replace(".v1f", ".f") for it in (function.body, function.declarations)
        )
        return function


def conversions(case, source):
    rng, is_float = case.rng, source[0] != "i"
    for target in ["i1", *INTEGERS, "half", *FLOATS]:
        order, operand = width(target) - width(source), source
        if is_float == (target[0] != "i"):
            names = (
                []
                if not order
                else ["fpext" if order > 0 else "fptrunc"]
                if is_float
                else ["zext", "sext"]
                if order > 0
                else ["trunc"]
            )
        else:
            names = ["fptosi", "fptoui"] if is_float else ["sitofp", "uitofp"]
        for name in names:
            if name in ("fptosi", "fptoui"):
                least = -(1 << width(target) - 1) if name == "fptosi" else 0

                end = least + (1 << width(target))

                def fitting(least=least, end=end):
                    numbers = (some_element(rng, source) for _ in itertools.count())
                    return next(it for it in numbers if least - 1 < float_value(source, it) < end)

                operand = case.operand(source, fitting)
            yield case.function([operand], case.of(target), f"{name} {case.of(source)} %a to {case.of(target)}")


def narrowing_idioms(case, narrow):
    """Small numbers in wide elements, with the limits of a saturation or ones just beside them."""
    rng, size = case.rng, width(narrow)
    wide = rng.choice([it for it in INTEGERS if width(it) > size])
    small, type_ = case.of(narrow), case.of(wide)

    def splat(number):
        return constant(wide, [number] * case.count)

    def function(extension, *steps, declarations=""):
        other = extension if rng.random() < 0.9 else rng.choice(["zext", "sext"])
        lines = [f"%x = {extension} {small} %a to {type_}", f"%y = {other} {small} %b to {type_}", *steps]
        return case.function(
            [narrow, narrow, wide], small, "\n".join([*lines, f"%r = trunc {type_} %z to {small}"]), declarations
        )

    def limited(name, result, value, limit):
        limit = splat(limit + rng.choice([0] * 8 + [-1, 1]))
        if rng.random() < 0.3:
            test = f"%{result}.is = icmp {name[0]}{'lt' if 'min' in name else 'gt'} {type_} {value}, {limit}\n"
            return f"{test}%{result} = select {case.of('i1')} %{result}.is, {type_} {value}, {type_} {limit}"
        return f"%{result} = call {type_} @llvm.{name}.{suffix(case.count, wide)}({type_} {value}, {type_} {limit})"

    for extension, least in [("zext", 0), ("sext", -(1 << size - 1))]:
        most = least + (1 << size) - 1
        for first in [
            f"add {type_} %x, %y",
            f"sub {type_} %x, %y",
            f"mul {type_} %x, %y",
            f"ashr {type_} %c, {splat(1)}",
        ]:
            limits = rng.choice(
                [[("smin", most), ("smax", least)], [("smax", least), (rng.choice(["smin", "umin"]), most)]]
            )
            if rng.random() < 0.3:
                limits = [rng.choice([("umin", most), *limits])] * 2
            (inner, inner_limit), (outer, outer_limit) = limits
            yield function(
                extension,
                f"%s = {first}",
                limited(inner, "t", "%s", inner_limit),
                limited(outer, "z", "%t", outer_limit),
            )
        shift = rng.choice(["lshr", "ashr"])
        yield function(extension, f"%s = mul {type_} %x, %y", f"%z = {shift} {type_} %s, {splat(size)}")
        second, third = rng.sample(["%y", splat(1)], 2)
        yield function(
            extension,
            f"%s = add {type_} %x, {second}",
            f"%t = add {type_} %s, {third}",
            f"%z = {shift} {type_} %t, {splat(1)}",
        )
        yield function(
            extension,
            f"%s = sub {type_} %x, %y",
            f"%z = call {type_} @llvm.abs.{suffix(case.count, wide)}({type_} %s, i1 false)",
        )


def widening_idioms(case, narrow):
    """Sums of products, extensions and shifts, which AArch64 does two at a time, and their near misses."""
    rng, size = case.rng, width(narrow)
    wide = f"i{2 * size}" if rng.random() < 0.8 else "i64"
    small, type_, bits = case.of(narrow), case.of(wide), width(wide)

    def splat(number):
        return constant(wide, [number] * case.count)

    def usually(usual, *others):
        return usual if rng.random() < 0.8 else rng.choice(others)

    def extreme(name, *operands):
        return f"call {type_} @llvm.{name}.{suffix(case.count, wide)}({type_} {', '.join(operands)})"

    for extension in ["zext", "sext"] * 8:
        limit = splat(rng.choice([-1, 0, 1]) + rng.choice([-1 << size - 1, 0, 77, 1 << size - 1, 1 << size]))
        shift, count = rng.choice(["lshr", "ashr"]), splat(rng.choice([1, size - 1, size, size + 1, bits - 1]))
        lines = [
            f"%x = {extension} {small} %a to {type_}",
            f"%y = {usually(extension, 'zext', 'sext')} {small} %b to {type_}",
        ]
        if rng.random() < 0.2:
            turned = constant("i32", [(it + case.count // 2) % case.count for it in range(case.count)])
            lines[1] = (
                lines[1].replace("%y", "%u")
                + f"\n%y = shufflevector {type_} %u, {type_} poison, {case.of('i32')} {turned}"
            )
        # The term may have been made of other elements than it is added as.
        other = f"<{case.count * bits // size} x {narrow}>"
        halves = constant(narrow, [rng.randrange(1, size)] * (case.count * bits // size))
        recast = f"%h = bitcast {type_} %c to {other}\n%k = {rng.choice(['mul', shift])} {other} %h, {halves}\n"
        factors = rng.choice(["%x, %y", f"%x, {limit}", f"{limit}, %y", "%c, %y"])
        terms = [f"mul {type_} {factors}", f"{shift} {type_} %c, {count}", f"or {type_} %y, zeroinitializer"]
        lines.append(usually(f"%t = {rng.choice(terms)}", f"{recast}%t = bitcast {other} %k to {type_}"))
        first, second = rng.sample([rng.choice(["%x", "%c", limit]), rng.choice(["%t", "%t", "%y"])], 2)
        lines.append(f"%s = {rng.choice(['add', 'sub'])} {type_} {first}, {second}")
        least = rng.choice([0, -1 << size - 1])
        shifted, truncated = f"%d = {shift} {type_} %s, {count}", f"%r = trunc {type_} %z to {small}"
        limited = [f"%e = {extreme('smax', '%d', f'{type_} {splat(least)}')}"]
        limited.append(f"%z = {extreme('smin', '%e', f'{type_} {splat(least + (1 << size) - 1)}')}")
        result, *ending = rng.choice([
            [type_, f"%r = xor {type_} %s, {usually('%c', '%t')}"],
            [type_, f"%d = sub {type_} %x, %y", f"%e = {extreme('abs', '%d', 'i1 false')}", f"%r = add {type_} %s, %e"],
            [small, shifted.replace("%d", "%z"), truncated],
            [small, shifted, *limited, truncated],
        ])  # fmt: skip
        yield case.function([narrow, narrow, wide], result, "\n".join(lines + ending))


def reductions(case, element):
    type_, names = case.of(element), ["add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"]
    for name in ["fadd", "fmul", "fminimum", "fmaximum"] if element in FLOATS else names:
        start = f"{element} %b, " if name in ("fadd", "fmul") else ""
        body = f"call {element} @llvm.vector.reduce.{name}.{suffix(case.count, element)}({start}{type_} %a)"
        yield case.function([element, case.scalar(element)], element, body)


def sums_of_distances(case, wide):
    """The elements may be added early only if nothing looks at one."""
    small, type_, name = case.of("i8"), case.of(wide), suffix(case.count, wide)
    for looked_at in ["%c", "%c", "%distance", "%sum"]:
        body = f"""br label %loop
loop:
%before = phi {type_} [%c, %entry], [%sum, %loop]
%is_last = phi i1 [false, %entry], [true, %loop]
%x = zext {small} %a to {type_}
%y = zext {small} %b to {type_}
%difference = sub {type_} %x, %y
%distance = call {type_} @llvm.abs.{name}({type_} %difference, i1 false)
%sum = add {type_} {case.rng.choice(["%before, %distance", "%distance, %before"])}
br i1 %is_last, label %done, label %loop
done:
%total = call {wide} @llvm.vector.reduce.add.{name}({type_} %sum)
%first = extractelement {type_} {looked_at}, i32 0
%r = xor {wide} %total, %first"""
        yield case.function(["i8", "i8", wide], wide, body)


class Vectors(VectorTest):
    seeds = seeds(1)

    def test_arithmetic(self):
        self.check(arithmetic, INTEGERS)

    def test_shifts_and_divisions(self):
        self.check(shifts_and_divisions, INTEGERS)

    def test_odd_elements(self):
        self.check(arithmetic, ["i24"], lengths=[2, 3])

    def test_floats(self):
        self.check(floats, [*FLOATS, "half"])

    def test_scalar_floats(self):
        self.check(floats, FLOATS, kind=Scalars)
        self.check(conversions, ["i32", "i64", *FLOATS], kind=Scalars)

    def test_conversions(self):
        self.check(conversions, ["i1", *INTEGERS, "half", *FLOATS])

    def test_narrowing_idioms(self):
        self.check(narrowing_idioms, INTEGERS[:3])

    def test_widening_idioms(self):
        self.check(widening_idioms, INTEGERS[:3], samples=2)

    def test_sums_of_distances(self):
        self.check(sums_of_distances, INTEGERS[1:], samples=3)

    def test_reductions(self):
        self.check(reductions, [*INTEGERS, *FLOATS])


unittest.main()
