"""Random functions made of the patterns that the baseline compiler folds and fuses give what they give natively.

    baseline_expressions.py [COUNT | FIRST-LAST]

Operands are mostly the latest values and telling constants, so that instructions meet as they do in real code. Stores,
calls, branches and loops come between them, since a fused instruction must not read what has changed since.
"""

import random
import struct
import unittest
from pathlib import Path

from compile.baseline.common import BaselineTest, pointer, seeds, signed, target_lines
from ir.common import IS_THOROUGH
from support.cross import CPUS
from support.harness import run

SEEDS = seeds(60 if IS_THOROUGH else 4)
FUNCTIONS = 100
INTEGERS = ["i1", "i8", "i16", "i32", "i32", "i32", "i64", "i64", "i64", "i24", "i40", "i128"]
FLOATS = {"float": "i32", "double": "i64"}
STORED = ["i8", "i16", "i32", "i64", "float", "double"]
RELATIONS = ["eq", "ne", "eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"]
FLOAT_RELATIONS = ["oeq", "olt", "ogt", "ole", "oge", "one", "ord", "uno", "ueq", "ult", "ugt", "ule", "uge", "une"]
WEIGHTS = {"arithmetic": 12, "select": 3, "condition": 4, "load": 4, "store": 3, "update": 1, "call": 1}

HOST = r"""
#include <stdint.h>
#include <stdio.h>

extern uint64_t (*const functions[])(uint64_t, uint64_t, uint64_t *);

uint64_t disturb(uint64_t *memory, uint64_t value) { return memory[value % 8] += value; }

static uint64_t next(void) {
  static uint64_t state;
  state = state * 6364136223846793005u + 1442695040888963407u;
  uint64_t edge = (128ull << (state >> 20) % 8 * 8 << (state >> 30) % 2) - (state >> 34) % 3;
  return (uint64_t[]){state ^ state >> 29, edge, (state >> 40) % 5 - 2, state >> 32}[state >> 62];
}

int main(void) {
  for (int n = 0; functions[n]; n++) {
    uint64_t sum = 0, memory[32];
    for (int round = 0; round < 40; round++) {
      for (int i = 0; i < 32; i++) memory[i] = next();
      uint64_t first = next();
      sum = sum * 31 + functions[n](first, next(), memory);
      for (int i = 0; i < 32; i++) sum = sum * 31 + memory[i];
    }
    printf("f%d %lx\n", n, sum);
    fflush(stdout);
  }
}
"""


def width(type_):
    return int(FLOATS.get(type_, type_)[1:])


class Function:
    """No instruction gives poison, and no NaN's bits are looked at."""

    def __init__(self, generator):
        self.random, self.lines, self.count, self.block = generator, ["entry:"], 0, "entry"
        # Those that dominate the current block, each with its type.
        self.values = [("i64", "%a"), ("i64", "%b")]
        self.locals = [(type_, self.emit(f"alloca {type_}")) for type_ in generator.choices(STORED, k=4)]
        self.sum = self.emit("alloca i64")
        for type_, local in [*self.locals, ("i64", self.sum)]:
            self.store(type_, self.constant(type_), local)
        self.statements(generator.choice([4, 12, 40]), depth=0)
        self.observe_some(0)
        self.lines.append(f"ret i64 {self.load('i64', self.sum)}")

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def emit(self, instruction):
        name = self.name("%v")
        self.lines.append(f"{name} = {instruction}")
        return name

    def keep(self, type_, value):
        self.values.append((type_, value))
        return value

    def load(self, type_, address):
        return self.emit(f"load {type_}, {pointer(type_)} {address}, align 1")

    def store(self, type_, value, address):
        self.lines.append(f"store {type_} {self.comparable(type_, value)}, {pointer(type_)} {address}, align 1")

    def comparable(self, type_, value):
        if type_ not in FLOATS:
            return value
        return self.emit(f"select i1 {self.emit(f'fcmp uno {type_} {value}, 0.0')}, {type_} 7.0, {type_} {value}")

    def constant(self, type_):
        if type_ in FLOATS:
            number = self.random.choice([0.0, -0.0, 1.0, -2.5, 2.0**31, 2.0**-20, float("inf")])
            return "0x" + struct.pack(">d", number).hex()
        power = 1 << self.random.choice([7, 8, 15, 16, 31, 32, 63, width(type_) - 1, self.random.randrange(64)])
        choices = [0, 1, -1, self.random.randrange(-12, 40), power, power - 1, -power, self.random.getrandbits(64)]
        return str(signed(self.random.choice(choices), width(type_)))

    def recent(self):
        return self.values[-1 - int(self.random.expovariate(self.random.choice([2, 2, 0.1]))) % len(self.values)]

    def operand(self, type_, constants=0.0):
        if self.random.random() < constants:
            return self.constant(type_)
        for _ in range(3):
            its, value = self.recent()
            if its == type_:
                return value
        return self.condition() if type_ == "i1" else self.convert(its, value, type_)

    def convert(self, source, value, target):
        if source == target:
            return value
        if source in FLOATS and target in FLOATS:
            return self.emit(f"{'fpext' if target == 'double' else 'fptrunc'} {source} {value} to {target}")
        if source in FLOATS:
            as_integer = self.emit(f"bitcast {source} {self.comparable(source, value)} to {FLOATS[source]}")
            return self.convert(FLOATS[source], as_integer, target)
        if target in FLOATS:
            cast = self.random.choice(["sitofp", "uitofp", "bitcast"])
            through = FLOATS[target] if cast == "bitcast" else source
            return self.emit(f"{cast} {through} {self.convert(source, value, through)} to {target}")
        cast = "trunc" if width(target) < width(source) else self.random.choice(["zext", "sext"])
        return self.emit(f"{cast} {source} {value} to {target}")

    def condition(self):
        type_, value = self.recent()
        other = self.operand(type_, 0.6) if type_ != "i1" or self.random.random() < 0.7 else "true"
        if type_ == "i1" and self.random.random() < 0.8:
            return self.emit(f"{self.random.choice(['and', 'or', 'xor'])} i1 {value}, {other}")
        left, right = (value, other) if self.random.random() < 0.8 else (other, value)
        compare, relations = ("fcmp", FLOAT_RELATIONS) if type_ in FLOATS else ("icmp", RELATIONS)
        return self.emit(f"{compare} {self.random.choice(relations)} {type_} {left}, {right}")

    def address(self, type_):
        """Of a local, or within the 256 bytes of memory."""
        own = [local for its, local in self.locals if its == type_]
        if own and self.random.random() < 0.6:
            return self.random.choice(own)
        index_type, element = self.random.choice(["i64", "i32"]), self.random.choice(["i8", "i16", "i64", "[3 x i8]"])
        index = self.emit(f"and {index_type} {self.operand(index_type, 0.3)}, 3")
        for step in self.random.sample(["add {} {}, -2", "shl {} {}, 1", "mul {} {}, -1"], self.random.randrange(3)):
            index = self.emit(step.format(index_type, index))
        middle = self.emit(f"getelementptr i8, {pointer()} %memory, i64 {self.random.choice([120, 128])}")
        base = self.emit(f"bitcast {pointer()} {middle} to {pointer(element)}")
        address = self.emit(f"getelementptr {element}, {pointer(element)} {base}, {index_type} {index}")
        return self.emit(f"bitcast {pointer(element)} {address} to {pointer(type_)}")

    def arithmetic(self, type_):
        left, right = self.operand(type_, 0.1), self.operand(type_, 0.5)
        if type_ in FLOATS:
            return self.emit(f"{self.random.choice(['fadd', 'fsub', 'fmul', 'fdiv'])} {type_} {left}, {right}")
        operation = self.random.choice(["add", "sub", "mul", "and", "and", "or", "xor", "shift", "shift", "divide"])
        if operation == "shift":
            operation, mask = self.random.choice(["shl", "lshr", "ashr"]), (1 << width(type_).bit_length() - 1) - 1
            is_variable = right.startswith("%")
            right = self.emit(f"and {type_} {right}, {mask}") if is_variable else int(right) % width(type_)
        elif operation == "divide" and type_ == "i1":
            operation = "xor"
        elif operation == "divide":
            operation = self.random.choice(["udiv", "sdiv", "urem", "srem"])
            if right.startswith("%") or right in ("0", "-1"):
                right = self.emit(f"or {type_} {self.emit(f'and {type_} {right}, -2')}, 4")
        return self.emit(f"{operation} {type_} {left}, {right}")

    def select(self, type_):
        first, second = self.operand(type_, 0.3), self.operand(type_, 0.3)
        if type_ in FLOATS and self.random.random() < 0.5:
            compared = ", ".join(self.random.sample([first, second], 2))
            condition = self.emit(f"fcmp {self.random.choice(FLOAT_RELATIONS)} {type_} {compared}")
        else:
            condition = self.operand("i1", 0.02)
        return self.emit(f"select i1 {condition}, {type_} {first}, {type_} {second}")

    def observe_some(self, first):
        """The others stay unused, or have one user."""
        for type_, value in self.values[first:]:
            if self.random.random() < 0.3 or value == self.values[-1][1]:
                scaled = self.emit(f"mul i64 {self.load('i64', self.sum)}, 33")
                self.store("i64", self.emit(f"add i64 {scaled}, {self.convert(type_, value, 'i64')}"), self.sum)

    def begin(self, block):
        self.lines.append(f"{block}:")
        self.block = block

    def arm(self, depth, types, known):
        """Fills a block, and gives what flows from it into phis. The values after the first `known` end with it."""
        self.statements(self.random.choice([0, 2, 8]), depth + 1)
        self.observe_some(known)
        results = [self.operand(type_, 0.2) for type_ in types]
        del self.values[known:]
        return results

    def some_types(self):
        return self.random.choices([*INTEGERS, *FLOATS], k=self.random.choice([0, 1, 2, 5]))

    def branches(self, depth):
        arms, join = [self.name("arm") for _ in range(self.random.choice([2, 2, 2, 7]))], self.name("join")
        if len(arms) == 2:
            self.lines.append(f"br i1 {self.operand('i1', 0.02)}, label %{arms[0]}, label %{arms[1]}")
        else:
            type_, first = self.random.choice(["i8", "i32", "i64"]), self.random.choice([0, 1, -3])
            cases = " ".join(f"{type_} {number}, label %{arm}" for number, arm in enumerate(arms[1:], first))
            self.lines.append(f"switch {type_} {self.operand(type_)}, label %{arms[0]} [{cases}]")
        types, edges = self.some_types(), []
        for arm in arms:
            self.begin(arm)
            results = self.arm(depth, types, len(self.values))
            edges.append([f"[{result}, %{self.block}]" for result in results])
            self.lines.append(f"br label %{join}")
        self.begin(join)
        for type_, incoming in zip(types, zip(*edges, strict=True), strict=True):
            self.keep(type_, self.emit(f"phi {type_} {', '.join(incoming)}"))

    def loop(self, depth):
        types, head, after = ["i32", *self.some_types()], self.name("loop"), self.name("after")
        firsts, before = ["0", *(self.operand(type_, 0.3) for type_ in types[1:])], self.block
        self.lines.append(f"br label %{head}")
        self.begin(head)
        place, phis = len(self.lines), [self.keep(type_, self.name("%p")) for type_ in types]
        self.statements(self.random.choice([0, 4]), depth + 1)
        others = self.arm(depth, types[1:], len(self.values))
        nexts = [self.emit(f"add i32 {phis[0]}, 1"), *others]
        again = self.emit(f"icmp ult i32 {self.random.choice([phis[0], nexts[0]])}, 3")
        self.lines.append(f"br i1 {again}, label %{head}, label %{after}")
        self.lines[place:place] = [
            f"{phi} = phi {type_} [{first}, %{before}], [{next_}, %{self.block}]"
            for phi, type_, first, next_ in zip(phis, types, firsts, nexts, strict=True)
        ]
        self.begin(after)

    def statements(self, count, depth):
        for _ in range(count):
            type_ = self.recent()[0] if self.random.random() < 0.7 else self.random.choice([*INTEGERS, *FLOATS])
            stored = type_ if type_ in STORED else self.random.choice(STORED)
            weights = WEIGHTS | ({"branches": 2, "loop": 1} if depth < 2 else {})
            match self.random.choices(list(weights), list(weights.values()))[0]:
                case "arithmetic":
                    self.keep(type_, self.arithmetic(type_))
                case "select":
                    self.keep(type_, self.select(type_))
                case "condition":
                    self.keep("i1", self.condition())
                case "load":
                    self.keep(stored, self.load(stored, self.address(stored)))
                case "store":
                    self.store(stored, self.operand(stored, 0.2), self.address(stored))
                case "update":
                    address = self.address(stored)
                    self.keep(stored, self.load(stored, address))
                    self.store(stored, self.arithmetic(stored), address)
                case "call":
                    self.keep("i64", self.emit(f"call i64 @disturb({pointer()} %memory, i64 {self.operand('i64')})"))
                case "branches":
                    self.branches(depth)
                case "loop":
                    self.loop(depth)


def module(seed):
    generator, signature = random.Random(seed), pointer(f"i64 (i64, i64, {pointer()})")
    table = "".join(f"{signature} @f{n}, " for n in range(FUNCTIONS))
    lines = [target_lines(), f"declare i64 @disturb({pointer()}, i64)"]
    lines.append(f"@functions = constant [{FUNCTIONS + 1} x {signature}] [{table}{signature} null]")
    for n in range(FUNCTIONS):
        lines += [f"define i64 @f{n}(i64 %a, i64 %b, {pointer()} %memory) {{", *Function(generator).lines, "}"]
    return "\n".join(lines)


class Expressions(BaselineTest):
    def test_against_native_code(self):
        host = self.compile("host.c", HOST, "-O1", "-fPIC", "-Wall", "-Wextra", "-Werror")
        for seed in SEEDS:
            Path("functions.ll").write_text(module(seed))
            self.link_oracle(host, "functions.ll")
            expected = run("./oracle").splitlines()
            self.assertEqual(len(expected), FUNCTIONS)
            for cpu in CPUS:
                with self.subTest(seed=seed, cpu=cpu):
                    actual = self.jitney("--cpu", cpu, host, "functions.ll").splitlines()
                    self.assertEqual(
                        [ours for ours, theirs in zip(actual, expected, strict=True) if ours != theirs], []
                    )


unittest.main()
