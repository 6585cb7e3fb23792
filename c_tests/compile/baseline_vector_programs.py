"""Random functions on vectors, with branches, loops, calls and more values than registers, give LLVM's results.

`baseline_vector_programs.py [COUNT | FIRST-LAST]` tries those seeds, each a set of functions.
"""

import itertools
import random
import unittest

from compile.baseline.common import seeds, shape
from compile.baseline.rows import THOROUGH, Function, RowsTest, width
from compile.baseline.vectors import (
    FLOAT_PREDICATES,
    FLOATS,
    INTEGERS,
    LEVELS,
    PREDICATES,
    constant,
    shuffle_indices,
    some_element,
    suffix,
    vector,
)

SEEDS = seeds(15 if THOROUGH else 1)
FUNCTIONS = 60
MEMORY = "<256 x i8>"
# The bytes of the result that each variable has.
SLOT = 64


class Program:
    """A value is a type and a name. Variables are in phis or in allocas, and all end up in the result."""

    def __init__(self, rng, level):
        self.rng, self.level, self.lines, self.helpers = rng, level, [], {}
        self.numbers, self.block = itertools.count(), "entry"
        self.counts = rng.sample([2, 3, 4, 4, 8, 8, 8, 12, 16, 16, 32], rng.randint(1, 2))
        types = [self.some_type() for _ in range(rng.choice([3, 6, 10, 16]))]
        self.allocas = {n: self.emit("ptr", f"alloca {it}")[1] for n, it in enumerate(types) if rng.random() < 0.3}
        self.variables = [(it, "zeroinitializer") for it in types]
        for index, type_ in enumerate(types):
            self.assign(index, self.convert(self.load(self.some_type(INTEGERS)), type_))
        self.statements(depth=2)
        self.result = vector(SLOT * len(types), "i8")
        for index in range(len(types)):
            type_, name = self.bits(self.read(index))
            _, place = self.emit("ptr", f"getelementptr i8, ptr %result, i64 {SLOT * index}")
            self.lines.append(f"store {type_} {name}, ptr {place}, align 1")
        self.lines.append(f"%r = load {self.result}, ptr %result, align 1")

    def function(self):
        rows = [[self.rng.getrandbits(width(MEMORY))] for _ in range(4)]
        return Function([MEMORY], self.result, "\n".join(self.lines), rows, attributes=LEVELS[self.level])

    def some_type(self, elements=("i1", *INTEGERS, *FLOATS, "i32", "float")):
        count = self.rng.choice(self.counts)
        return vector(count, self.rng.choice([it for it in elements if count * width(it) <= 8 * SLOT]))

    def emit(self, type_, text):
        name = f"%v{next(self.numbers)}"
        self.lines.append(f"{name} = {text}")
        return type_, name

    def read(self, index):
        type_, _ = value = self.variables[index]
        return self.emit(type_, f"load {type_}, ptr {self.allocas[index]}") if index in self.allocas else value

    def assign(self, index, value):
        if index in self.allocas:
            self.lines.append(f"store {' '.join(value)}, ptr {self.allocas[index]}")
        else:
            self.variables[index] = value

    def place(self):
        offset = self.rng.choice([0, 16, 32, self.rng.randrange(width(MEMORY) // 8 - SLOT)])
        return self.emit("ptr", f"getelementptr i8, ptr %operands, i64 {offset}")[1]

    def load(self, type_):
        return self.emit(type_, f"load {type_}, ptr {self.place()}, align 1")

    def bits(self, value):
        """As integers of at least 8 bits. A NaN, whose bits are not certain, becomes zero."""
        type_, name = value
        count, element = shape(type_)
        integers = vector(count, f"i{max(8, width(element))}")
        if element in FLOATS:
            mask = " ".join(self.emit(vector(count, "i1"), f"fcmp ord {type_} {name}, {name}"))
            _, name = self.emit(type_, f"select {mask}, {type_} {name}, {type_} zeroinitializer")
        return self.emit(integers, f"{'zext' if element == 'i1' else 'bitcast'} {type_} {name} to {integers}")

    def shuffle(self, first, second, length):
        count, element = shape(first[0])
        indices = f"{vector(length, 'i32')} {constant('i32', shuffle_indices(self.rng, count, length))}"
        return self.emit(vector(length, element), f"shufflevector {' '.join(first)}, {' '.join(second)}, {indices}")

    def convert(self, value, type_):
        (count, element), rng = shape(type_), self.rng
        if shape(value[0])[0] != count:
            value = self.shuffle(value, value, count)
        source = shape(value[0])[1]
        if source == element:
            return value
        if source in FLOATS and element not in FLOATS:
            return self.convert(self.bits(value), type_)
        grows = width(element) > width(source)
        if element in FLOATS:
            name = ("fpext" if grows else "fptrunc") if source in FLOATS else rng.choice(["sitofp", "uitofp"])
        else:
            name = rng.choice(["zext", "sext"]) if grows else "trunc"
        return self.emit(type_, f"{name} {' '.join(value)} to {type_}")

    def constant(self, type_, lane=None):
        (count, element), is_uniform = shape(type_), self.rng.random() < 0.7
        lanes = [lane() if lane else some_element(self.rng, element) for _ in range(count)]
        return type_, constant(element, lanes[:1] * count if is_uniform else lanes)

    def leaf(self, type_):
        chance, indices = self.rng.random(), range(len(self.variables))
        if chance < 0.2:
            return self.constant(type_)
        if chance < 0.35 and shape(type_)[1] != "i1":
            return self.load(type_)
        alike = [index for index in indices if self.variables[index][0] == type_]
        return self.convert(self.read(self.rng.choice(alike if alike and chance < 0.7 else indices)), type_)

    def intrinsic(self, name, *values):
        type_ = values[0][0]
        arguments = ", ".join(" ".join(it) for it in values)
        return self.emit(type_, f"call {type_} @llvm.{name}.{suffix(*shape(type_))}({arguments})")

    def expression(self, type_, depth):
        rng, (count, element) = self.rng, shape(type_)
        if depth == 0:
            return self.leaf(type_)

        def inner(of=type_):
            return self.expression(of, rng.randrange(depth))

        match rng.choice(["own"] * 6 + ["select", "shuffle", "convert", "convert", "element", "call"]):
            case "select":
                condition = inner(vector(count, "i1")) if rng.random() < 0.8 else self.condition()
                return self.emit(type_, f"select {' '.join(condition)}, {' '.join(inner())}, {' '.join(inner())}")
            case "shuffle":
                return self.shuffle(inner(), inner(), count)
            case "convert":
                return self.convert(inner(self.some_type()), type_)
            case "element":
                _, scalar = self.emit(element, f"extractelement {' '.join(inner())}, i32 {rng.randrange(count)}")
                position = rng.randrange(count)
                return self.emit(type_, f"insertelement {' '.join(inner())}, {element} {scalar}, i32 {position}")
            case "call":
                return self.call(inner(self.some_type()), inner())
        return self.computation(type_, inner)

    def computation(self, type_, inner):
        rng, (count, element) = self.rng, shape(type_)
        if element == "i1" and rng.random() < 0.6:
            compared = rng.choice([*INTEGERS, *FLOATS])
            name = f"fcmp {rng.choice(FLOAT_PREDICATES)}" if compared in FLOATS else f"icmp {rng.choice(PREDICATES)}"
            left, right = inner(vector(count, compared)), inner(vector(count, compared))
            return self.emit(type_, f"{name} {' '.join(left)}, {right[1]}")
        if element in FLOATS:
            name = rng.choice(["fadd", "fsub", "fmul", "fdiv", "fneg", "fabs", "floor", "fma"])
            if name in ("fabs", "floor", "fma"):
                return self.intrinsic(name, *(inner() for _ in range(3 if name == "fma" else 1)))
            return self.emit(type_, f"{name} {type_} {', '.join(inner()[1] for _ in range(1 + (name != 'fneg')))}")
        name = rng.choice(["and", "or", "xor", *["add", "sub", "mul", "shift", "intrinsic"] * (element != "i1")])
        if name == "intrinsic":
            return self.intrinsic(
                rng.choice(["smin", "smax", "umin", "umax", "uadd.sat", "ssub.sat"]), inner(), inner()
            )
        if name == "shift":
            name, right = (
                rng.choice(["shl", "lshr", "ashr"]),
                self.constant(type_, lambda: rng.randrange(width(element))),
            )
            if rng.random() < 0.3:
                right = self.emit(type_, f"and {' '.join(right)}, {inner()[1]}")
            return self.emit(type_, f"{name} {' '.join(inner())}, {right[1]}")
        return self.emit(type_, f"{name} {' '.join(inner())}, {inner()[1]}")

    def call(self, ignored, returned):
        """The callee gives back its second argument, in a structure."""
        first, second = ignored[0], returned[0]
        name, pair = f"@pass.{self.level}.{suffix(*shape(first))}.{suffix(*shape(second))}", f"{{{first}, {second}}}"
        self.helpers[name] = f"""define internal {pair} {name}({first} %x, {second} %y) noinline {LEVELS[self.level]} {{
  %some = insertvalue {pair} poison, {first} %x, 0
  %both = insertvalue {pair} %some, {second} %y, 1
  ret {pair} %both
}}"""
        _, both = self.emit(pair, f"call {pair} {name}({' '.join(ignored)}, {' '.join(returned)})")
        return self.emit(second, f"extractvalue {pair} {both}, 1")

    def condition(self):
        mask = self.expression(vector(self.rng.choice(self.counts), "i1"), 1)
        return self.emit("i1", f"call i1 @llvm.vector.reduce.xor.{suffix(*shape(mask[0]))}({' '.join(mask)})")

    def begin(self, label):
        self.lines.append(f"{label}:")
        self.block = label

    def statements(self, depth):
        rng = self.rng
        for _ in range(rng.randint(1, 3 + depth)):
            chance, index = rng.random(), rng.randrange(len(self.variables))
            if depth and chance < 0.4:
                rng.choice([self.branch, self.loop])(depth - 1)
            elif chance > 0.85:
                value = self.bits(self.expression(self.some_type(), 1))
                self.lines.append(f"store {' '.join(value)}, ptr {self.place()}, align 1")
            else:
                self.assign(index, self.expression(self.variables[index][0], rng.randrange(4)))

    def branch(self, depth):
        inside, after = (f"b{next(self.numbers)}" for _ in range(2))
        self.lines.append(f"br {' '.join(self.condition())}, label %{inside}, label %{after}")
        first, before = self.block, list(self.variables)
        self.begin(inside)
        self.statements(depth)
        last = self.block
        self.lines.append(f"br label %{after}")
        self.begin(after)
        for index, ((type_, old), (_, new)) in enumerate(zip(before, self.variables, strict=True)):
            if old != new:
                self.variables[index] = self.emit(type_, f"phi {type_} [{old}, %{first}], [{new}, %{last}]")

    def loop(self, depth):
        head, after = (f"b{next(self.numbers)}" for _ in range(2))
        self.lines.append(f"br label %{head}")
        first, before = self.block, list(self.variables)
        self.begin(head)
        start, carried = len(self.lines), [n for n in range(len(before)) if n not in self.allocas]
        for index in carried:
            self.variables[index] = self.emit(
                before[index][0], f"phi {before[index][0]} [{before[index][1]}, %{first}]"
            )
        _, counter = self.emit("i32", f"phi i32 [0, %{first}]")
        self.statements(depth)
        _, stepped = self.emit("i32", f"add i32 {counter}, 1")
        for offset, value in enumerate([*(self.variables[index][1] for index in carried), stepped]):
            self.lines[start + offset] += f", [{value}, %{self.block}]"
        _, is_done = self.emit("i1", f"icmp eq i32 {stepped}, 3")
        self.lines.append(f"br i1 {is_done}, label %{after}, label %{head}")
        self.begin(after)


class Programs(RowsTest):
    def test_random_programs(self):
        for seed in SEEDS:
            rng = random.Random(seed)
            programs = [Program(rng, level) for level in itertools.islice(itertools.cycle(LEVELS), FUNCTIONS)]
            functions = [program.function() for program in programs]
            helpers = {name: text for program in programs for name, text in program.helpers.items()}
            functions[0].declarations = "\n".join(helpers.values())
            with self.subTest(seed=seed):
                self.compare(functions)


unittest.main()
