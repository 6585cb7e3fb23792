"""Random control flow, with many live values, does what it does when clang compiles it.

`baseline_control.py [COUNT | FIRST-LAST]` tries those seeds, each a module of several functions. A function folds
its values into a hash, which chooses its path and which some blocks print.
"""

import itertools
import random
import unittest
from pathlib import Path

from compile.baseline.cases import edges, encode, literal
from compile.baseline.common import FLOATS, LLVM, OPTIONS, PTR, BaselineTest, bits, pointer, seeds, target_lines
from support.cross import LONG_DOUBLES
from support.harness import run

SEEDS = seeds(2)
FUNCTIONS = 16
PLAIN = ["i1", "i8", "i16", "i32", "i64", "i64", "float", "double"]
WIDE = [*PLAIN, "i7", "i33", "i100", "i128", *LONG_DOUBLES]
VECTOR = "<4 x i32>"
STACK = ".p0" if LLVM >= 19 else ""
DECLARATIONS = f"""
declare void @observe(i32, i64)
declare i64 @combine(i32, ...)
declare i64 @throw_if_odd(i64)
declare void @fill({PTR}, i64, i64, i64)
declare i64 @digest({PTR}, i64)
declare {PTR} @llvm.stacksave{STACK}()
declare void @llvm.stackrestore{STACK}({PTR})
declare {PTR} @__cxa_begin_catch({PTR})
declare void @__cxa_end_catch()
declare i32 @__gxx_personality_v0(...)
"""


class Block:
    def __init__(self, number):
        self.number, self.label = number, f"b{number}"
        self.kind, self.is_pad = "ret", False
        self.successors, self.predecessors = [], []  # One entry for each edge. The first successor lies ahead.
        self.phis, self.lines = [], []
        self.values, self.buffers = [], []  # What is defined at the end of the block.
        self.hash = self.fuel = self.invoked = None


class Function:
    """Each block burns fuel, and without fuel control only moves ahead. So every function ends."""

    def __init__(self, rng, types, invokes, allocas):
        self.rng, self.allocas = rng, allocas
        self.types = rng.choice([types, types, ["i64"], ["i32", "double"], rng.sample(types, 3)])
        self.pressure = rng.choice([2, 6, 14, 30])
        self.call_rate = rng.choice([0, 0.05, 0.2])
        self.names = (f"%v{n}" for n in itertools.count())
        self.blocks = [Block(n) for n in range(rng.choice([3, 6, 12, 24]))]
        self.connect(invokes)
        dominators = self.dominators()
        for block in sorted(self.blocks, key=lambda block: len(dominators[block])):
            above = dominators[block] - {block}
            self.write(block, max(above, key=lambda other: len(dominators[other]), default=None))

    def connect(self, invokes):
        rng = self.rng
        for block in self.blocks[2:-1]:
            block.is_pad = invokes and rng.random() < 0.25
        ordinary = [block for block in self.blocks[1:] if not block.is_pad]
        for block in self.blocks[:-1]:
            ahead = [other for other in ordinary if other.number > block.number]
            pads = [other for other in self.blocks[block.number + 1 :] if other.is_pad]
            block.kind = rng.choice(["jump", "branch", "branch", "branch", "switch"] + ["invoke"] * 3 * bool(pads))
            block.successors = [rng.choice(ahead[:1] * 3 + ahead[:3])]
            if block.kind == "invoke":
                block.successors.append(rng.choice(pads[:2]))
            elif block.kind == "branch":
                block.successors.append(block if block in ordinary and rng.random() < 0.2 else rng.choice(ordinary))
            elif block.kind == "switch":
                block.successors += rng.choices(rng.choices(ordinary, k=4), k=rng.randrange(1, 12))
            for successor in block.successors:
                successor.predecessors.append(block)

    def dominators(self):
        """A block that cannot be reached counts as dominated by the entry alone."""
        entry = self.blocks[0]
        found = {entry: {entry}}
        while True:
            before = dict(found)
            for block in self.blocks[1:]:
                if known := [found[other] for other in block.predecessors if other in found]:
                    found[block] = set.intersection(*known) | {block}
            if found == before:
                return {block: found.get(block, {entry, block}) for block in self.blocks}

    def let(self, instruction):
        name = next(self.names)
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def constant(self, type_):
        if type_ in FLOATS:
            return literal(type_, encode(type_, self.rng.randrange(-8, 8) / 4))
        return literal(type_, self.rng.getrandbits(128) if type_ == VECTOR else self.rng.choice(edges(type_, self.rng)))

    def pick(self, type_, block=None):
        names = [name for other, name in (block or self.block).values if other == type_]
        if not names or self.rng.random() < 0.1:
            return self.constant(type_)
        return self.rng.choice(self.rng.choice([names, names[-4:]]))

    def resize(self, value, source, target):
        if source == target:
            return value
        name = "trunc" if bits(source) > bits(target) else self.rng.choice(["zext", "sext"])
        return self.let(f"{name} {source} {value} to {target}")

    def to_word(self, type_, value):
        if not type_.startswith("i"):
            value, type_ = self.let(f"bitcast {type_} {value} to i{bits(type_)}"), f"i{bits(type_)}"
        if bits(type_) > 64:
            value = self.let(f"add {type_} {value}, {self.let(f'lshr {type_} {value}, 64')}")
        return self.resize(value, type_, "i64")

    def from_word(self, type_, word):
        if type_ in FLOATS:
            return self.let(f"sitofp i16 {self.resize(word, 'i64', 'i16')} to {type_}")
        whole = f"i{bits(type_)}"
        value = self.let(f"mul {whole} {self.resize(word, 'i64', whole)}, {self.rng.getrandbits(bits(whole) - 1) | 1}")
        return self.let(f"bitcast i128 {value} to {type_}") if type_ == VECTOR else value

    def mix(self, word):
        product = self.let(f"mul i64 {self.let(f'xor i64 {self.block.hash}, {word}')}, 6364136223846793005")
        self.block.hash = self.let(f"xor i64 {product}, {self.let(f'lshr i64 {product}, 32')}")

    def any_word(self):
        return self.to_word(*self.rng.choice(self.block.values))

    def operation(self, type_):
        rng, a, b = self.rng, self.pick(type_), self.pick(type_)
        choice = rng.random()
        if choice < 0.25:
            return self.from_word(type_, rng.choice([self.block.hash, self.any_word()]))
        if choice < 0.4:
            other = rng.choice([*self.types, "i64"])
            other = "i32" if other == VECTOR else other
            compare = "fcmp olt" if other in FLOATS else f"icmp {rng.choice(['ult', 'sge'])}"
            flag = self.let(f"{compare} {other} {self.pick(other)}, {self.pick(other)}")
            return self.let(f"select i1 {flag}, {type_} {a}, {type_} {b}")
        if type_ in FLOATS:  # Halving keeps the values finite.
            total = self.let(f"{rng.choice(['fadd', 'fsub'])} {type_} {a}, {b}")
            return self.let(f"fmul {type_} {total}, {literal(type_, encode(type_, 0.5))}")
        if choice < 0.6 and type_ not in ("i1", VECTOR):  # x86-64 wants these operands in particular registers.
            small = self.let(f"or {type_} {self.let(f'and {type_} {b}, 5')}, 1")
            return self.let(
                f"{rng.choice(['shl', 'lshr', 'ashr', 'udiv', 'sdiv', 'urem', 'srem'])} {type_} {a}, {small}"
            )
        return self.let(f"{rng.choice(['add', 'sub', 'mul', 'xor', 'or'])} {type_} {a}, {b}")

    def call(self):
        words = [f", i64 {self.any_word()}" for _ in range(self.rng.randrange(11))]
        self.mix(self.let(f"call i64 (i32, ...) @combine(i32 {len(words)}{''.join(words)})"))

    def allocate(self):
        block, alignment = self.block, self.rng.choice([1, 8, 16, 32, 64, 512])
        size = self.rng.choice([self.rng.randrange(1, 300), self.let(f"and i64 {block.hash}, 255")])
        buffer = self.let(f"alloca i8, i64 {size}, align {alignment}")
        block.lines.append(f"call void @fill({PTR} {buffer}, i64 {size}, i64 {alignment}, i64 {block.hash})")
        return f"call i64 @digest({PTR} {buffer}, i64 {size})"

    def use_stack(self):
        if self.rng.random() < 0.5:
            self.block.buffers.append(self.allocate())
            return
        saved = self.let(f"call {PTR} @llvm.stacksave{STACK}()")
        digest = self.allocate()
        self.call()
        self.mix(self.let(digest))
        self.block.lines.append(f"call void @llvm.stackrestore{STACK}({PTR} {saved})")

    def write(self, block, dominator):
        rng, self.block = self.rng, block
        if dominator:
            block.values, block.buffers = list(dominator.values), list(dominator.buffers)
        if block.predecessors:
            block.hash, block.fuel = f"%hash{block.number}", f"%fuel{block.number}"
            block.phis = [(rng.choice(self.types), next(self.names)) for _ in range(rng.randrange(self.pressure))]
            block.values += block.phis
        else:
            block.hash, block.fuel = "%input", 60
            self.mix(rng.getrandbits(60))
            for type_ in rng.choices(self.types, k=self.pressure):
                block.values.append((type_, self.from_word(type_, block.hash)))
        if block.is_pad:
            exception = self.let(f"extractvalue {{{PTR}, i32}} %pad{block.number}, 0")
            caught = self.let(f"call {PTR} @__cxa_begin_catch({PTR} {exception})")
            self.mix(self.let(f"call i64 @digest({PTR} {caught}, i64 8)"))
            block.lines.append("call void @__cxa_end_catch()")
        block.fuel = self.let(f"sub i32 {block.fuel}, 1")
        for type_ in rng.choices(self.types, k=rng.randrange(8)):
            block.values.append((type_, self.operation(type_)))
            if rng.random() < self.call_rate:
                self.call()
            if self.allocas and rng.random() < 0.15:
                self.use_stack()
        count = self.pressure * 2 if block.kind == "ret" else rng.randrange(1, self.pressure // 2 + 2)
        for value in rng.sample(block.values, min(count, len(block.values))):
            self.mix(self.to_word(*value))
        for digest in block.buffers if block.kind == "ret" else block.buffers[-1:]:
            self.mix(self.let(digest))
        if rng.random() < self.call_rate * 3:
            block.lines.append(f"call void @observe(i32 {block.number}, i64 {block.hash})")
        block.lines.append(self.terminator(block))

    def terminator(self, block):
        rng, labels = self.rng, [f"label %{other.label}" for other in block.successors]
        if block.kind == "ret":
            return f"ret i64 {block.hash}"
        if block.kind == "jump":
            return f"br {labels[0]}"
        if block.kind == "invoke":
            block.invoked = next(self.names)
            return f"{block.invoked} = invoke i64 @throw_if_odd(i64 {block.hash}) to {labels[0]} unwind {labels[1]}"
        fuelled = self.let(f"icmp sgt i32 {block.fuel}, 0")
        choice = self.let(f"select i1 {fuelled}, i64 {self.let(f'and i64 {block.hash}, 15')}, i64 16")
        if block.kind == "branch":
            if rng.random() < 0.5:
                return f"br i1 {self.let(f'icmp uge i64 {choice}, 9')}, {labels[0]}, {labels[1]}"
            return f"br i1 {self.let(f'icmp ult i64 {choice}, 9')}, {labels[1]}, {labels[0]}"
        stride = rng.choice([1, 1, -1, 1000])
        arms = zip(rng.sample(range(16), len(labels) - 1), labels[1:], strict=True)
        table = " ".join(f"i64 {key * stride}, {label}" for key, label in arms)
        return f"switch i64 {self.let(f'mul i64 {choice}, {stride}')}, {labels[0]} [{table}]"

    def incoming(self, block, source):
        """The values of a block's phis on one edge. Where they are in scope, the phis often trade places."""
        values = [self.pick(type_, source) for type_, _ in block.phis]
        if block.phis and block.phis[0] in source.values:
            for type_ in self.types:
                group = [n for n, phi in enumerate(block.phis) if phi[0] == type_ and self.rng.random() < 0.6]
                for n, other in zip(group, group[1:] + group[:1], strict=True):
                    values[n] = block.phis[other][1]
        return [source.invoked if source.invoked and not block.is_pad else source.hash, source.fuel, *values]

    def text(self, name):
        lines = [f"define i64 @{name}(i64 %input) personality {pointer('i32 (...)')} @__gxx_personality_v0 {{"]
        rest = self.blocks[1:]
        if self.rng.random() < 0.7:
            self.rng.shuffle(rest)
        for block in [self.blocks[0], *rest]:
            lines.append(f"{block.label}:")
            if block.predecessors:
                values = {source: self.incoming(block, source) for source in block.predecessors}
                phis = [("i64", f"%hash{block.number}"), ("i32", f"%fuel{block.number}"), *block.phis]
                for n, (type_, phi) in enumerate(phis):
                    arms = ", ".join(f"[{values[source][n]}, %{source.label}]" for source in block.predecessors)
                    lines.append(f"  {phi} = phi {type_} {arms}")
            if block.is_pad:
                lines.append(f"  %pad{block.number} = landingpad {{{PTR}, i32}} catch {PTR} null")
            lines += [f"  {line}" for line in block.lines]
        return "\n".join([*lines, "}\n"])


def module(seed, types, invokes, allocas):
    rng, entry = random.Random(f"{seed} {types} {invokes} {allocas}"), pointer("i64 (i64)")
    functions = [Function(rng, types, invokes, allocas).text(f"f{n}") for n in range(FUNCTIONS)]
    table = "".join(f"{entry} @f{n}, " for n in range(FUNCTIONS))
    table = f"@functions = constant [{FUNCTIONS + 1} x {entry}] [{table}{entry} null]\n"
    return "\n".join([target_lines(), DECLARATIONS, table, *functions])


def large_frames(attributes):
    def function(name, body):
        ending = f"%result = call i64 @touch({PTR} %bytes, i64 %size)\n  ret i64 %result"
        return f"define i64 @{name}(i64 %size) {attributes} {{\nentry:\n  {body}\n  {ending}\n}}\n"

    repeated = """br label %loop
loop:
  %used = phi i64 [0, %entry], [%next, %loop]
  %bytes = alloca i8, i64 2048
  %next = add i64 %used, 2048
  %more = icmp ult i64 %next, %size
  br i1 %more, label %loop, label %end
end:"""
    return (
        f"{target_lines()}declare i64 @touch({PTR}, i64)\n"
        + function("fixed_frame", "%bytes = alloca i8, i64 1048576")
        + function("aligned_frame", "%bytes = alloca i8, i64 1048576, align 256")
        + function("dynamic_frame", "%bytes = alloca i8, i64 %size")
        + function("repeated_frame", repeated)
    )


class Control(BaselineTest):
    def check(self, types, invokes=False, allocas=False):
        inputs = ["control.ll", self.native("control.cpp")]
        for seed in SEEDS:
            Path("control.ll").write_text(module(seed, types, invokes, allocas))
            self.link_oracle(*inputs)
            expected = run("./oracle").splitlines()
            self.assertEqual(sum(" returns " in line for line in expected), FUNCTIONS * 4)
            previous = None
            for want, got in itertools.zip_longest(expected, self.jitney(*inputs, where=f"seed {seed}").splitlines()):
                self.assertEqual(got, want, f"seed {seed}, after {previous}")
                previous = want

    def test_plain_values(self):
        self.check(PLAIN)

    def test_wide_values(self):
        self.check(WIDE)

    def test_vectors(self):
        self.check([*PLAIN, VECTOR, VECTOR, VECTOR])

    def test_invokes(self):
        self.check(PLAIN, invokes=True)

    def test_allocas(self):
        self.check(PLAIN, allocas=True)

    def test_everything(self):
        self.check([*WIDE, VECTOR], invokes=True, allocas=True)

    def check_frames(self, attributes):
        Path("frames.ll").write_text(large_frames(attributes))
        names = ["fixed_frame", "aligned_frame", "dynamic_frame", "repeated_frame"]
        expected = [f"{name} returns with room and meets the guard without" for name in names]
        self.assertEqual(self.jitney("frames.ll", self.native("frames.c")).splitlines(), expected)

    def test_large_frames_probe_when_asked(self):
        self.check_frames('"probe-stack"="inline-asm"')

    @unittest.skipUnless("baseline" in OPTIONS, "LLVM probes only when asked")
    def test_large_frames_probe_unasked(self):
        self.check_frames("")


unittest.main()
