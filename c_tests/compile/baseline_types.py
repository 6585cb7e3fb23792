"""`half`, `bfloat`, `fp128` and integers of over 128 bits compute what they do in LLVM's code."""

import itertools
import random
import unittest
from pathlib import Path

from compile.baseline.common import OPTIONS, shape, signed
from compile.baseline.rows import FORMATS, THOROUGH, Function, RowsTest, width
from support.cross import CPUS, IS_CROSS, LONG_DOUBLES
from support.harness import JITNEY, run

WIDE = ["i129", "i256", "i330"] + ["i192", "i1000", "i2048"] * THOROUGH
SHORT = ["half", "bfloat"]
RARE = [*SHORT, "fp128"]
ICMP = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"]
FCMP = ["ord", "uno"] + [order + test for order in "ou" for test in ("eq", "ne", "lt", "le", "gt", "ge")]
# Of these helpers, compiler-rt lacks one, and rounds wrongly in the other.
HELPERS = "\n".join(
    f"""define {type_} @__truncxf{mode}2(x86_fp80 %a) {{
  %exact = fpext x86_fp80 %a to fp128
  %r = fptrunc fp128 %exact to {type_}
  ret {type_} %r
}}"""
    for type_, mode in [("bfloat", "bf"), ("half", "hf")]
    if LONG_DOUBLES
)
rng = random.Random(1)


def real(type_, power, fraction=0, sign=0):
    """`(1 + fraction) * 2**power`, with the fraction in units of the last place. Out of range, it is not normal."""
    exponent_bits, below = FORMATS[type_]
    exponent = max(0, min(power + (1 << exponent_bits - 1) - 1, (1 << exponent_bits) - 1))
    if type_ == "x86_fp80":
        fraction = fraction % (1 << 63) | (exponent > 0) << 63
    return (sign << exponent_bits | exponent) << below | fraction % (1 << below)


def edges(type_):
    count, element = shape(type_)
    size = width(element)
    if element != type_:
        return [sum(rng.choice(edges(element)) << n * size for n in range(count)) for _ in range(12)]
    if type_ in FORMATS:
        top = 1 << FORMATS[type_][1] - 1 - (type_ == "x86_fp80")
        pairs = [(-99999, 0), (-99999, 1), (-99999, -1), (0, 0), (0, 1), (-1, 0), (1, top >> 1), (0, top), (99999, 0)]
        pairs += [(99999, top), ((1 << FORMATS[type_][0] - 1) - 1, -1), (5, rng.getrandbits(112)), (-3, -7)]
        return [real(type_, *pair, sign) for pair in pairs for sign in range(2)]
    values = [0, 1, 2, 10, -1, -2, 1 << size - 1, (1 << size - 1) - 1, 2**63, 2**64 - 1, 2**64, 2**128 - 1, -(2**128)]
    values += [
        rng.getrandbits(size),
        rng.getrandbits(size),
        rng.getrandbits(size // 2 + 1),
        -rng.getrandbits(size // 2 + 1),
    ]
    return list(dict.fromkeys(value % (1 << size) for value in values))


def rows(*columns, allow=lambda *row: True):
    every = [row for row in itertools.product(*columns) if allow(*row)]
    return every if len(every) <= 700 or len(columns) == 1 else rng.sample(every, 700)


def amounts(type_):
    return [n for n in (0, 1, 63, 64, 65, 127, 128, 191, 200, 257, width(type_) - 1) if n < width(type_)]


def mangle(type_):
    count, element = shape(type_)
    name = "bf16" if element == "bfloat" else f"f{width(element)}" if element in FORMATS else element
    return name if element == type_ else f"v{count}{name}"


def call(result, name, types, constants=""):
    arguments = ", ".join(f"{type_} %{letter}" for letter, type_ in zip("abc", types, strict=False))
    return f"call {result} @llvm.{name}({arguments}{constants})"


def intrinsic(name, type_, count=1, cases=None, constants="", **options):
    types = [type_] * count
    body = call(type_, f"{name}.{mangle(type_)}", types, constants)
    return Function(types, type_, body, cases or rows(*map(edges, types)), **options)


def cast(name, source, target, values=None, **options):
    return Function([source], target, f"{name} {source} %a to {target}", rows(values or edges(source)), **options)


def binary(name, type_, right=None, result=None, constants=0, **options):
    left, right = edges(type_), right or edges(type_)
    yield Function([type_] * 2, result or type_, f"{name} {type_} %a, %b", rows(left, right, **options))
    for constant in rng.sample(right, constants):
        body = f"{name} {type_} %a, {signed(constant, width(type_))}"
        yield Function([type_] * 2, result or type_, body, rows(left, [constant], **options))


def conversions(integer, type_):
    size, digits = width(integer), FORMATS[type_][1] + (type_ != "x86_fp80")
    # The last bit of these decides a tie, unless the conversion rounds twice.
    ties = [
        (1 << top) + (1 << top - digits) + last for top in (size - 2, 126) for last in (0, 1) if digits < top < size
    ]
    # LLVM's result is not infinity for a number beyond a `float`'s exponents.
    limit = 1 << (127 if type_ in (*SHORT, "float") else 1023)
    if size > 128 and width(type_) > 64:  # LLVM rounds these twice, and takes a large unsigned one for negative.
        ties, limit = ties * (type_ == "fp128"), 1 << size - 1
    for name, number in [("sitofp", lambda it: signed(it, size)), ("uitofp", lambda it: it)]:
        yield cast(name, integer, type_, [it for it in edges(integer) + ties if abs(number(it)) < limit])
    greatest = (1 << FORMATS[type_][0] - 1) - 1
    powers = [
        power for power in (-99999, -1, 0, 1, 9, 30, 62, 63, 64, 113, 127, size - 2) if power <= min(greatest, size - 2)
    ]
    values = [real(type_, power, fraction) for power in powers for fraction in (0, -1, rng.getrandbits(112))]
    yield cast("fptoui", type_, integer, values + [real(type_, min(size - 1, greatest), -1)])
    yield cast("fptosi", type_, integer, values + [value | 1 << width(type_) - 1 for value in values])


class Floats(RowsTest):
    def test_arithmetic(self):
        def functions(type_):
            for name in ["fadd", "fsub", "fmul", "fdiv", "frem"]:
                yield from binary(name, type_)
            for predicate in FCMP if type_ in RARE else []:
                yield from binary(f"fcmp {predicate}", type_, result="i1")
            yield Function([type_], type_, f"fneg {type_} %a", rows(edges(type_)))

        self.compare(it for type_ in [*RARE, "<8 x half>", "<3 x bfloat>", "<2 x fp128>"] for it in functions(type_))

    def test_intrinsics(self):
        def functions(type_):
            for name in ["fabs", "sqrt", "floor", "ceil", "trunc", "round", "roundeven", "rint", "sin", "exp", "log2"]:
                yield intrinsic(name, type_)
            # LLVM cannot compile the last two for `fp128`.
            names = ["copysign", "pow"] + ["minimum", "maximum"] * (type_ in SHORT)
            yield from (intrinsic(name, type_, 2) for name in names)
            # Either zero may be the smaller.
            apart = rows(edges(type_), edges(type_), allow=lambda a, b: (a | b) % (1 << width(type_) - 1))
            yield from (intrinsic(name, type_, 2, apart) for name in ["minnum", "maxnum"])
            yield from (intrinsic(name, type_, 3) for name in ["fma", "fmuladd"])
            # LLVM cannot compile the second for AArch64's `bfloat`.
            for name in ["powi", "ldexp"][: 1 if IS_CROSS and type_ == "bfloat" else 2]:
                body = call(type_, f"{name}.{mangle(type_)}.i32", [type_, "i32"])
                yield Function([type_, "i32"], type_, body, rows(edges(type_), [0, 1, 3, 20, 2**32 - 5]))
            for mask in [1 << n for n in range(10)]:
                body = call("i1", f"is.fpclass.{mangle(type_)}", [type_], f", i32 {mask}")
                yield Function([type_], "i1", body, rows([*edges(type_), real(type_, 99999, 1)]))
            for name, integer in itertools.product(["fptosi", "fptoui"], ["i8", "i32", "i64", "i128"]):
                body = call(integer, f"{name}.sat.{integer}.{mangle(type_)}", [type_])
                yield Function([type_], integer, body, rows(edges(type_)))

        self.compare(it for type_ in RARE for it in functions(type_))

    def test_conversions(self):
        def functions():
            for short, long in itertools.product(RARE, ["float", "double", *LONG_DOUBLES, "fp128"]):
                if short == "fp128":
                    short, long = long, short
                # LLVM cannot compile this pair for AArch64.
                if short == long or (IS_CROSS and (short, long) == ("bfloat", "fp128")):
                    continue
                every = list(range(0, 1 << 16, 1 if long == "float" else 97)) if short in SHORT else None
                # Around each tie, at the exponents where the shorter type changes its form.
                powers = [*range(-26, -12), -1, 14, 15, 16, *range(-135, -124), 127]
                places = [FORMATS[long][1] - n for n in range(1, 14)]
                ties = [(odd << place) + step for place in places for odd in (1, 3, -1) for step in (-1, 0, 1)]
                yield cast("fpext", short, long, every)
                yield cast(
                    "fptrunc",
                    long,
                    short,
                    edges(long) + [real(long, *it) for it in rows(powers, ties)],
                    declarations=HELPERS,
                )
            for integer, type_ in itertools.product(["i8", "i32", "i33", "i64", "i128"], RARE):
                if not (IS_CROSS and (integer, type_) == ("i128", "bfloat")):  # Nor this.
                    yield from conversions(integer, type_)

        self.compare(functions())
        self.compare(functions(), "--cpu", CPUS[0])


class Integers(RowsTest):
    def test_arithmetic(self):
        def functions(type_):
            for name in ["add", "sub", "mul", "and", "or", "xor"]:
                yield from binary(name, type_, constants=3)
            for name in ["shl", "lshr", "ashr"]:
                yield from binary(name, type_, amounts(type_), constants=4)
            overflow = (1 << width(type_) - 1, (1 << width(type_)) - 1)
            for name, divisors in itertools.product(["udiv", "urem", "sdiv", "srem"], [edges(type_)[1:], [8], [10]]):
                yield from binary(name, type_, divisors, constants=1, allow=lambda *row: row != overflow)
            for predicate in ICMP:
                yield from binary(f"icmp {predicate}", type_, result="i1", constants=1)
            for other in ["i1", "i33", "i64", "i100", "i128", *WIDE[: WIDE.index(type_)]]:
                if width(other) < width(type_):
                    yield from [cast("trunc", type_, other), cast("zext", other, type_), cast("sext", other, type_)]

        self.compare(it for type_ in WIDE for it in functions(type_))

    def test_intrinsics(self):
        def functions(type_):
            yield from (intrinsic(name, type_, constants=", i1 false") for name in ["abs", "ctlz", "cttz"])
            yield from (intrinsic(name, type_) for name in ["ctpop", "bitreverse"] + ["bswap"] * (type_ == "i256"))
            for name in ["smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"]:
                yield intrinsic(name, type_, 2)
            yield from (intrinsic(f"{it}shl.sat", type_, 2, rows(edges(type_), amounts(type_))) for it in "su")
            counts = [*amounts(type_), width(type_), width(type_) + 3]
            for name in ["fshl", "fshr"]:
                if type_ == "i256":  # At other widths, LLVM can only shift by a constant.
                    yield intrinsic(name, type_, 3, rows(edges(type_), edges(type_), counts))
                yield from (intrinsic(name, type_, 2, constants=f", {type_} {count}") for count in counts[::3])
            pairs = rows(edges(type_), edges(type_))
            yield from (
                Function([type_] * 2, "i8", call("i8", f"{it}cmp.i8.{type_}", [type_] * 2), pairs) for it in "su"
            )
            for name, part in itertools.product(["sadd", "uadd", "ssub", "usub", "smul", "umul"], range(2)):
                both = call(f"{{{type_}, i1}}", f"{name}.with.overflow.{type_}", [type_] * 2)
                body = f"%both = {both}\n%r = extractvalue {{{type_}, i1}} %both, {part}"
                yield Function([type_] * 2, [type_, "i1"][part], body, pairs)

        self.compare(it for type_ in WIDE[:5] for it in functions(type_))

    @unittest.skipIf(IS_CROSS, "LLVM cannot compile these for AArch64")
    def test_conversions(self):
        pairs = itertools.product(WIDE[:5], ["half", "float", "double", *LONG_DOUBLES, "fp128"])
        self.compare(it for pair in pairs for it in conversions(*pair))

    def test_vectors_and_control(self):
        def functions(element):
            type_, size = f"<2 x {element}>", width(element)
            pairs, value = rows(edges(type_), edges(type_)), signed(edges(element)[-1], size)
            yield from binary("mul", type_)
            yield Function([type_], type_, f"add {type_} %a, splat ({element} {value})", rows(edges(type_)))
            choose = f"%less = icmp slt {type_} %a, %b\n%r = select <2 x i1> %less, {type_} %a, {type_} %b"
            yield Function([type_] * 2, type_, choose, pairs)
            yield Function([type_] * 2, type_, f"shufflevector {type_} %a, {type_} %b, <2 x i32> <i32 3, i32 0>", pairs)
            yield Function([type_, "i8"], element, f"extractelement {type_} %a, i8 %b", rows(edges(type_), [0, 1]))
            insertions = rows(edges(type_), edges(element), [0, 1])
            yield Function([type_, element, "i8"], type_, f"insertelement {type_} %a, {element} %b, i8 %c", insertions)
            yield Function(
                [type_], element, call(element, f"vector.reduce.smax.{mangle(type_)}", [type_]), rows(edges(type_))
            )
            yield cast("bitcast", type_, f"<{size // 4} x i8>")
            yield cast("bitcast", f"<{size // 16} x i16>", element)
            yield cast("sext", "<2 x i16>", type_)
            variable = f"@v{size} = global {type_} <{element} {value}, {element} 7>"
            yield Function(["i8"], type_, f"load {type_}, ptr @v{size}", [(0,)], variable)
            swap = f"""br label %loop\nloop:
                %r = phi {element} [%a, %entry], [%other, %loop]\n%other = phi {element} [{value}, %entry], [%r, %loop]
                %again = phi i1 [%b, %entry], [false, %loop]\nbr i1 %again, label %loop, label %end\nend:"""
            yield Function([element, "i1"], element, swap, rows(edges(element), [0, 1]))

        self.compare(it for element in ["i160", "i256"] for it in functions(element))


class Others(RowsTest):
    def test_switches(self):
        def function(type_):
            keys = edges(type_)[::2]
            arms = " ".join(f"{type_} {signed(key, width(type_))}, label %arm{n}" for n, key in enumerate(keys))
            blocks = "".join(f"arm{n}:\nbr label %end\n" for n in range(len(keys)))
            phi = "".join(f", [{n}, %arm{n}]" for n in range(len(keys)))
            body = f"switch {type_} %a, label %end [{arms}]\n{blocks}end:\n%r = phi i32 [-1, %entry]{phi}"
            return Function([type_], "i32", body, rows(edges(type_)))

        self.compare(map(function, WIDE))

    @unittest.skipIf(IS_CROSS, "LLVM has no va_arg for AArch64, so cross_compiling.py tests ours")
    def test_variadic_arguments(self):
        def function(type_, skipped):
            name = f"@last.{type_}.{skipped}"
            fetches = "".join("va_arg ptr %list, i64\nva_arg ptr %list, double\n" for _ in range(skipped))
            fetch = "%r = va_arg ptr %list, fp128"
            if type_ == "i256":
                fetch = "%words = alloca i256\n" + "".join(
                    f"""%word{n} = va_arg ptr %list, i64\n%at{n} = getelementptr i64, ptr %words, i64 {n}
                    store i64 %word{n}, ptr %at{n}\n"""
                    for n in range(4)
                )
                fetch += "%r = load i256, ptr %words"
            callee = f"""define {type_} {name}(i32 %first, ...) {{
                %list = alloca [3 x i64]\ncall void @llvm.va_start.p0(ptr %list)\n{fetches}
                {fetch}\nret {type_} %r\n}}"""
            body = f"call {type_} (i32, ...) {name}(i32 0, {'i64 1, double 2.0, ' * skipped}{type_} %a)"
            return Function([type_], type_, body, rows(edges(type_)), callee, exact=True)

        self.compare(function(type_, skipped) for type_ in ["fp128", "i256"] for skipped in (0, 3, 8, 9))

    def test_atomics_that_take_a_lock_or_a_loop(self):
        def functions(type_, offset, operation):
            start = f"""%room = alloca [64 x i8], align 64\n%cell = getelementptr i8, ptr %room, i64 {offset}
                store atomic {type_} %a, ptr %cell release, align {offset}
                %old = atomicrmw {operation} ptr %cell, {type_} %b seq_cst, align {offset}\n"""
            for ending in [f"freeze {type_} %old", f"load atomic {type_}, ptr %cell acquire, align {offset}"]:
                yield Function([type_] * 2, type_, f"{start}%r = {ending}", rows(edges(type_), edges(type_)))

        cases = [("i32", 1, "add"), ("i128", 8, "umax"), ("half", 2, "fadd"), ("fp128", 16, "fsub")]
        self.compare(it for case in cases for it in functions(*case))

    def test_what_llvm_cannot_compute(self):
        """The oracle here is arithmetic, on the widest type, and the code must stay small."""
        size, number = 4096, rng.getrandbits(4000)
        divisor, far = number >> 1900 | 1, real("fp128", 3000)
        checks = [
            (f"mul i{size} %a, %b", number * divisor % (1 << size)),
            (f"udiv i{size} %a, %b", number // divisor),
            (f"srem i{size} %a, %b", number % divisor),
            (f"call i{size} @llvm.fptosi.sat.i{size}.f128(fp128 bitcast (i128 {far} to fp128))", 1 << 3000),
            (f"call i{size} @llvm.fptosi.sat.i{size}.f32(float 0xFFF0000000000000)", 1 << size - 1),
            (f"call i{size} @llvm.fptoui.sat.i{size}.f32(float 0x7FF8000000000000)", 0),
        ]
        for instruction, expected in checks:
            Path("wide.ll").write_text(f"""@a = global i{size} {number}\n@b = global i{size} {divisor}
                define i32 @main() {{
                  %a = load i{size}, ptr @a\n%b = load i{size}, ptr @b\n%r = {instruction}
                  %wrong = icmp ne i{size} %r, {signed(expected, size)}\n%code = zext i1 %wrong to i32\nret i32 %code
                }}""")
            self.jitney("wide.ll", where=instruction)
            run(JITNEY, "compile", *OPTIONS, "wide.ll", "-o", "wide.o")
            self.assertLess(Path("wide.o").stat().st_size, 64 << 10, instruction)


unittest.main()
