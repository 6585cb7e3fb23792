"""Each operation on vectors gives LLVM's result, for each element type, length and feature level.

By default each operation and element type meets a sample of the lengths and levels. THOROUGH=1 tries more of them, and
`baseline_vectors.py [COUNT | FIRST-LAST]` other seeds.
"""

import itertools
import random
import unittest

from compile.baseline.common import seeds
from compile.baseline.rows import THOROUGH, Function, RowsTest, width
from compile.baseline.vectors import (
    FLOAT_PREDICATES,
    FLOATS,
    INTEGERS,
    LEVELS,
    PREDICATES,
    constant,
    float_bits,
    float_value,
    join,
    some_element,
    suffix,
    vector,
)

SEEDS = seeds(1)
LENGTHS = [1, 2, 2, 3, 4, 4, 4, 5, 6, 7, 8, 8, 8, 12, 16, 16, 16, 24, 31, 32, 32, 64]
ELEMENTS_TRIED = 48


class Case:
    """Makes the functions for one length and level."""

    def __init__(self, rng, count, level):
        self.rng, self.count, self.level = rng, count, level

    def of(self, element):
        return vector(self.count, element)

    def lanes(self, element, allowed=None):
        """`allowed` makes one lane, if not any will do."""
        return [allowed() if allowed else some_element(self.rng, element) for _ in range(self.count)]

    def constant(self, element, allowed=None, uniform=False):
        lanes = self.lanes(element, allowed)
        return constant(element, lanes[:1] * self.count if uniform else lanes)

    def function(self, operands, result, body, declarations="", exact=False):
        """An operand is an element type, or a type and a function that gives its bits."""
        pairs = [self.operand(it) if isinstance(it, str) else it for it in operands]
        rows = [[make() for _, make in pairs] for _ in range(max(3, ELEMENTS_TRIED // self.count))]
        if result.endswith(" i1>"):  # The rest of a mask's last byte is not defined.
            wider = result.replace("i1>", self.rng.choice(INTEGERS) + ">")
            body = body if "=" in body else f"%r = {body}"
            body, result = body.replace("%r =", "%mask =") + f"\n%r = sext {result} %mask to {wider}", wider
        body += f" ; {self.level}"
        return Function([it for it, _ in pairs], result, body, rows, declarations, LEVELS[self.level], exact)

    def operand(self, element, allowed=None):
        return self.of(element), lambda: join(element, self.lanes(element, allowed))

    def scalar(self, element, allowed=None):
        return element, allowed or (lambda: some_element(self.rng, element))

    def intrinsic(self, name, operands, element, arguments="abc", flag="", **options):
        type_ = self.of(element)
        name, arguments = (
            f"@llvm.{name}.{suffix(self.count, element)}",
            list(arguments)[: max(len(operands), 2 * (arguments != "abc"))],
        )
        listed = ", ".join(f"{type_} {'%' * (len(it) == 1)}{it}" for it in arguments)
        declaration = f"declare {type_} {name}({', '.join([type_] * len(arguments))}{flag and ', i1'})"
        return self.function(
            operands, type_, f"call {type_} {name}({listed}{flag and ', i1 ' + flag})", declaration, **options
        )

    def mask(self, name, operand):
        """An operand, and the instructions that make a mask of some width of it."""
        element = self.rng.choice(["i1", *INTEGERS])
        text = f"%{name} = icmp slt {self.of(element)} %{operand}, zeroinitializer\n"
        return element, text if element != "i1" else f"%{name} = freeze {self.of('i1')} %{operand}\n"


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

                def fitting(least=least, end=least + (1 << width(target))):
                    numbers = (some_element(rng, source) for _ in itertools.count())
                    return next(it for it in numbers if least - 1 < float_value(source, it) < end)

                operand = case.operand(source, fitting)
            yield case.function([operand], case.of(target), f"{name} {case.of(source)} %a to {case.of(target)}")


def bitcasts(case, source):
    size = case.count * width(source)
    targets = [vector(size // width(it), it) for it in ["i1", *INTEGERS, "i128", *FLOATS] if size % width(it) == 0]
    for target in [
        *case.rng.sample(targets, min(2, len(targets))),
        f"i{size}",
        *{32: ["float"], 64: ["double"]}.get(size, []),
    ]:
        type_ = case.of(source)
        if size <= 1024 and (size % 8 == 0 or size < 16):  # LLVM 22 crashes on some others.
            yield case.function([source], target, f"bitcast {type_} %a to {target}", exact=True)
            yield case.function(
                [(target, case.operand(source)[1])], type_, f"bitcast {target} %a to {type_}", exact=True
            )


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


def masks(case, element):
    rng, mask, type_ = case.rng, case.of("i1"), case.of(element)
    (first, make_m), (second, make_n) = case.mask("m", "a"), case.mask("n", "b")
    name = rng.choice(["and", "or", "xor", "add", "sub", "mul", "icmp eq", "icmp ult"])
    yield case.function([first, second], mask, f"{make_m}{make_n}%r = {name} {mask} %m, %n")
    yield case.function(
        [first, second], mask, f"{make_m}{make_n}%r = select {mask} %m, {mask} %n, {mask} {case.constant('i1')}"
    )
    for condition in [f"{mask} %m", f"{mask} {case.constant('i1')}", "i1 %d"]:
        other = rng.choice(["%c", "%c", "zeroinitializer"])
        body = f"{make_m}%r = select {condition}, {type_} %b, {type_} {other}"
        yield case.function([first, element, element, case.scalar("i1")], type_, body, exact=True)
    yield case.function([first], f"i{case.count}", f"{make_m}%r = bitcast {mask} %m to i{case.count}")
    name = rng.choice(["and", "or", "xor", "add", "mul", "smin", "smax", "umin", "umax"])
    mostly_alike = (
        case.of(first),
        lambda: join(
            first,
            case.lanes(
                first,
                (lambda: 0)
                if rng.random() < 0.4
                else (lambda: (1 << width(first)) - 1)
                if rng.random() < 0.7
                else None,
            ),
        ),
    )
    yield case.function(
        [mostly_alike], "i1", f"{make_m}%r = call i1 @llvm.vector.reduce.{name}.v{case.count}i1({mask} %m)"
    )


def reductions(case, element):
    type_, names = case.of(element), ["add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"]
    for name in ["fadd", "fmul", "fminimum", "fmaximum"] if element in FLOATS else names:
        start = f"{element} %b, " if name in ("fadd", "fmul") else ""
        body = f"call {element} @llvm.vector.reduce.{name}.{suffix(case.count, element)}({start}{type_} %a)"
        yield case.function([element, case.scalar(element)], element, body)


def elements(case, element):
    rng, type_ = case.rng, case.of(element)
    index, stir = case.scalar("i32", lambda: rng.randrange(case.count)), f"%v = freeze {type_} %a\n"
    for position in ["%c", rng.randrange(case.count), rng.randrange(case.count)]:
        operands, value = [element, case.scalar(element), index], rng.choice(["%b", "%b", "zeroinitializer"])
        # A store in between keeps the element from being loaded alone.
        stir += "fence seq_cst\n" * (rng.random() < 0.7)
        yield case.function(operands, element, f"{stir}%r = extractelement {type_} %v, i32 {position}", exact=True)
        body = f"%r = insertelement {type_} {rng.choice(['%a', '%a', case.constant(element)])}, {element} {value}, i32 {position}"
        yield case.function(operands, type_, body, exact=True)


def shuffle_indices(rng, count, length):
    """Of the kinds that instructions exist for, and any."""
    block, stride, start = rng.choice([2, 4, 8, 16]), rng.choice([2, 2, 3, 4]), rng.randrange(count)
    local = [(rng.randrange(block), rng.choice([0, count])) for _ in range(block)]
    coarse = [rng.randrange(2 * count) // block * block for _ in range(length)]
    ways = [
        lambda n: rng.randrange(2 * count),
        lambda n: rng.randrange(count),
        lambda n: start * (stride > 2),
        lambda n: n + start,
        lambda n: (n + start) % count,
        lambda n: count - 1 - n,
        lambda n: n * stride + start % stride,
        lambda n: n // 2 + n % 2 * count + start // block * block,
        lambda n: n // block * block + n % block // 2 + n % 2 * count + start % 2 * block // 2,
        lambda n: n // stride + n % stride * (2 * count // stride),
        lambda n: n + local[n % block][1],
        lambda n: n // block * block + local[n % block][0],
        lambda n: n // block * block + sum(local[n % block]),
        lambda n: coarse[n // block] + n % block,
        lambda n: n // stride,
    ]
    way = rng.choice(ways)
    return [way(n) % (2 * count) for n in range(length)]


def shuffles(case, element):
    rng, type_ = case.rng, case.of(element)
    for _ in range(12):
        length = rng.choice([case.count] * 4 + [2 * case.count, max(1, case.count // 2), rng.choice(LENGTHS)])
        indices, result = shuffle_indices(rng, case.count, length), vector(length, element)
        kept = [rng.random() < 0.8 for _ in indices] if rng.random() < 0.3 else [True] * length
        listed = constant("i32", [index if keep else None for index, keep in zip(indices, kept, strict=True)])
        other = rng.choice(["%b"] * 5 + ["zeroinitializer", case.constant(element)])
        body = "fence seq_cst\n" * (rng.random() < 0.6)
        body += f"%s = shufflevector {type_} %a, {type_} {other}, {vector(length, 'i32')} {listed}\n"
        body += f"%r = select {vector(length, 'i1')} {constant('i1', map(int, kept))}, {result} %s, {result} zeroinitializer"
        yield case.function([element] * 2, result, body, exact=True)


def masked_accesses(case, element):
    """The memory is operand %b. A lane outside the mask has a null pointer if it has its own."""
    rng, type_, mask, pointers = case.rng, case.of(element), case.of("i1"), case.of("ptr")
    (first, make), index = case.mask("m", "a"), rng.choice(INTEGERS)
    operands = [first, element, element, case.operand(index, lambda: rng.randrange(case.count))]
    name, kept = suffix(case.count, element), rng.choice(["%c", "%c", "zeroinitializer"])
    make += rng.choice([
        f"%all = getelementptr {element}, ptr %b.place, {case.of(index)} %d\n",
        f"%all = getelementptr [9 x {element}], ptr %b.place, i64 0, {case.of(index)} %d\n",
        f"%p = getelementptr {{i32, [0 x {element}]}}, ptr %b.place, i32 0, i32 1, {case.of(index)} %d\n"
        f"%q = getelementptr i8, {pointers} %p, i8 -{max(4, width(element) // 8)}\n"
        f"%all = select {mask} %m, {pointers} %q, {pointers} zeroinitializer\n",
    ])  # fmt: skip
    for callee, place in [
        (f"load.{name}.p0", "ptr %b.place"),
        (f"expandload.{name}", "ptr %b.place"),
        (f"gather.{name}.v{case.count}p0", f"{pointers} %all"),
    ]:
        body = f"{make}%r = call {type_} @llvm.masked.{callee}({place}, {mask} %m, {type_} {kept})"
        yield case.function(operands, type_, body, exact=True)
    longer = vector(case.count + 1, element)
    for callee, place in [
        (f"store.{name}.p0", "ptr %b.place"),
        (f"compressstore.{name}", "ptr %b.place"),
        (f"scatter.{name}.v{case.count}p0", f"{pointers} %all"),
    ]:
        body = f"{make}call void @llvm.masked.{callee}({type_} %c, {place}, {mask} %m)\n%r = load {longer}, ptr %b.place, align 1"
        yield case.function(operands, longer, body, exact=True)


class Vectors(RowsTest):
    def check(self, family, elements, samples=1, kind=Case):
        """Each element type meets each level `samples` times, and 10 times as often under THOROUGH."""
        for seed in SEEDS:
            rng, functions = random.Random(seed), []
            for element, level in itertools.product(elements, LEVELS):
                lengths = [it for it in LENGTHS if it * width(element) <= 1024]
                for count in rng.sample(lengths, min(len(lengths), samples * (10 if THOROUGH else 1))):
                    functions += family(kind(rng, count, level), element)
            with self.subTest(seed=seed):
                self.compare(functions)

    def test_arithmetic(self):
        self.check(arithmetic, INTEGERS)

    def test_shifts_and_divisions(self):
        self.check(shifts_and_divisions, INTEGERS)

    def test_floats(self):
        self.check(floats, [*FLOATS, "half"])

    def test_scalar_floats(self):
        self.check(floats, FLOATS, kind=Scalars)
        self.check(conversions, ["i32", "i64", *FLOATS], kind=Scalars)

    def test_conversions(self):
        self.check(conversions, ["i1", *INTEGERS, "half", *FLOATS])

    def test_bitcasts(self):
        self.check(bitcasts, ["i1", *INTEGERS, "float"])

    def test_narrowing_idioms(self):
        self.check(narrowing_idioms, INTEGERS[:3])

    def test_masks(self):
        self.check(masks, [*INTEGERS, "half", *FLOATS])

    def test_reductions(self):
        self.check(reductions, [*INTEGERS, *FLOATS])

    def test_elements(self):
        self.check(elements, ["i1", *INTEGERS, *FLOATS])

    def test_shuffles(self):
        self.check(shuffles, ["i1", *INTEGERS, "float"], samples=2)

    def test_masked_accesses(self):
        self.check(masked_accesses, [*INTEGERS, *FLOATS])


unittest.main()
