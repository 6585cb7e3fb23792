"""Edge values, and a builder for the functions that operations.c calls. Every value is held as its bit pattern."""

import functools
import itertools
import math
import random
import struct

from compile.baseline.common import FLOATS, PTR, TYPED_POINTERS, bits, pointer, shape, signed, target_lines

OPERANDS = 3
SLOT = 16


def encode(type_, number):
    if type_ == "float":
        return int.from_bytes(struct.pack("<f", number), "little")
    if type_ == "double":
        return int.from_bytes(struct.pack("<d", number), "little")
    sign = (math.copysign(1, number) < 0) << 79
    if not math.isfinite(number):
        return sign | 0x7FFF << 64 | (3 if math.isnan(number) else 2) << 62
    fraction, exponent = math.frexp(abs(number))
    return sign | (exponent + 16382) << 64 | int(fraction * 2**64) if number else sign


def literal(type_, value):
    count, element = shape(type_)
    if element != type_:
        width = bits(element)
        lanes = (literal(element, (value >> n * width) % (1 << width)) for n in range(count))
        return "<" + ", ".join(f"{element} {lane}" for lane in lanes) + ">"
    if type_ == "float":
        value = encode("double", struct.unpack("<f", value.to_bytes(4, "little"))[0])
    if type_ in FLOATS:
        return f"0xK{value:020X}" if type_ == "x86_fp80" else f"0x{value:016X}"
    return str(signed(value, bits(type_)))


def edges(type_, rng):
    """Values of a scalar type at which code generators change their minds, and two at random."""
    if type_ in FLOATS:
        numbers = [0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3.5, 0.1, 2.0**23 + 1, 2.0**52 + 1, -(2.0**63), 3e38, 0.49999997]
        numbers += [math.inf, -math.inf, math.nan, rng.uniform(-9, 9), rng.uniform(-1e9, 1e9)]
        return [encode(type_, number) for number in numbers] + [1, encode(type_, 1) + 1]
    width = bits(type_)
    top = 1 << (width - 1)
    values = [0, 1, 2, 3, 10, -1, -2, -128, 128, top, top - 1, top + 1, rng.getrandbits(width), rng.getrandbits(width)]
    values += [2**31 - 1, 2**31, -(2**31), 2**32 - 1, 2**32, 2**63, 2**64 - 1, 2**64]
    return list(dict.fromkeys(value % (1 << width) for value in values))


def rows_of(type_, rng, *columns, allow=lambda *row: True):
    """The combinations of the columns' scalars that `allow` accepts, dealt into lanes if the type is a vector."""
    rows = [row for row in itertools.product(*columns) if allow(*row)]
    count, element = shape(type_)
    if element != type_:
        rows *= 4
        rng.shuffle(rows)
        lanes = itertools.cycle(rows)
        groups = [list(itertools.islice(lanes, count)) for _ in range(max(16, len(rows) // count))]
        rows = [tuple(pack(element, column) for column in zip(*group, strict=True)) for group in groups]
    return rows if len(rows) <= 512 else rng.sample(rows, 512)


def pack(element, lanes):
    width = bits(element)
    return sum(lane << n * width for n, lane in enumerate(lanes))


def mangle(type_):
    count, element = shape(type_)
    return (f"v{count}" if element != type_ else "") + (f"f{bits(element)}" if element in FLOATS else element)


@functools.cache
def noise(width):
    return random.Random(width).getrandbits(128) >> width << width


class Case:
    """A function whose operands are %a, %b and %c. Narrow integers are cut from wider ones with noisy high bits."""

    def __init__(self, name, types, rows):
        self.name, self.types, self.rows = name, types, rows
        self.lines, self.kinds, self.results = [], "", []
        self.globals, self.definitions = {}, {}
        for n, type_ in enumerate(types):
            whole = type_ if not type_.startswith("i") else "i64" if bits(type_) <= 64 else "i128"
            load = f"load {whole}, {self.address('%operands', n * SLOT, whole)}, align {SLOT}"
            self.do(f"%{'abc'[n]} = " + (load if whole == type_ else f"trunc {whole} {self.let(load)} to {type_}"))

    def do(self, *lines):
        self.lines += lines

    def let(self, instruction):
        name = f"%v{len(self.lines)}"
        self.definitions[name] = instruction
        self.do(f"{name} = {instruction}")
        return name

    def declare(self, text):
        self.globals[text] = None

    def intrinsic(self, result, name, *arguments):
        """Each argument is a type and a value."""
        self.declare(f"declare {result} @llvm.{name}({', '.join(type_ for type_, _ in arguments)})")
        call = f"call {result} @llvm.{name}({', '.join(f'{type_} {value}' for type_, value in arguments)})"
        return self.do(call) if result == "void" else self.let(call)

    def address(self, base, offset, type_="i8"):
        """A pointer operand, with its type."""
        place = self.let(f"getelementptr i8, {PTR} {base}, i64 {offset}")
        if TYPED_POINTERS:
            place = self.let(f"bitcast i8* {place} to {type_}*")
        return f"{pointer(type_)} {place}"

    def reserve(self, what, count=1, kind="i"):
        """Sets aside results, and returns their offset in %results."""
        offset = len(self.kinds) * SLOT
        self.kinds += kind * count
        self.results += [what] * count
        return offset

    def store(self, type_, value, what=None, kind="i"):
        offset = self.reserve(what or self.definitions.get(value, value), kind=kind)
        self.do(f"store {type_} {value}, {self.address('%results', offset, type_)}, align {SLOT}")

    def show(self, type_, value, exact=False):
        """Makes a value a result. `exact` compares the sign and payload of a NaN too."""
        what = self.definitions.get(value, value)
        count, element = shape(type_)
        if element in FLOATS:
            self.store(type_, value, kind="i" if exact else element[0])
        elif element == "i1" and count > 1:
            wide = f"<{count} x i8>"
            self.store(wide, self.let(f"sext {type_} {value} to {wide}"), what)
        elif element != type_ or bits(type_) in (64, 128):
            self.store(type_, value)
        else:
            wide = "i64" if bits(type_) < 64 else "i128"
            for extend in ["zext", "sext"]:
                self.store(wide, self.let(f"{extend} {type_} {value} to {wide}"), f"{extend} of {what}")

    def compute(self, type_, instruction, exact=False):
        self.show(type_, self.let(instruction), exact)

    def branch_on(self, condition):
        """Branches, with either successor next in the layout."""
        n = len(self.lines)
        arms = [f"yes{n}:\n  br label %join{n}", f"no{n}:\n  br label %join{n}"]
        self.do(f"br i1 {condition}, label %yes{n}, label %no{n}", *arms[:: 1 if len(self.kinds) % 3 else -1])
        self.do(f"join{n}:")
        taken = self.let(f"phi i8 [1, %yes{n}], [0, %no{n}]")
        self.store("i8", taken, f"br on {self.definitions.get(condition, condition)}")

    def plan(self):
        assert self.rows and 0 < len(self.kinds) <= 1024, self.name
        high = [noise(bits(type_)) for type_ in self.types]
        pieces = [f"{len(self.rows)} {self.kinds}\n".encode()]
        for row in self.rows:
            operands = b"".join((value | high[n]).to_bytes(SLOT, "little") for n, value in enumerate(row))
            pieces.append(operands.ljust(OPERANDS * SLOT, b"\0"))
        return b"".join(pieces)


def module(cases):
    entry = pointer(f"void ({PTR}, {PTR})")
    parts = [target_lines(), *{text: None for case in cases for text in case.globals}]
    names = [f'@"{n} {case.name}"' for n, case in enumerate(cases)]
    for name, case in zip(names, cases, strict=True):
        parts.append(f"define void {name}({PTR} %operands, {PTR} %results) {{\n  " + "\n  ".join(case.lines))
        parts.append("  ret void\n}")
    parts.append(f"@cases = constant [{len(cases)} x {entry}] [{', '.join(f'{entry} {name}' for name in names)}]\n")
    return "\n".join(parts)
