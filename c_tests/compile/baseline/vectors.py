"""What the tests of vectors share: feature levels, types, edge values, and the making of small functions."""

import functools
import itertools
import random
import struct
from pathlib import Path

from compile.baseline.rows import FORMATS, THOROUGH, Function, RowsTest, width
from support.cross import IS_CROSS

FLAGS = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("flags")).split()
# Each is a CPU, more features, and the flag that this machine must have to run its code.
ALL_LEVELS = {
    "v1": ("x86-64", "", "sse2"),
    "v2": ("x86-64-v2", "", "sse4_2"),
    "avx": ("x86-64-v2", "+avx", "avx"),
    "v3": ("x86-64-v3", "", "avx2"),
    "v4": ("x86-64-v4", "", "avx512vl"),
}
LEVELS = {
    name: f'"target-cpu"="{cpu}" "target-features"="{features}"'
    for name, (cpu, features, flag) in ALL_LEVELS.items()
    if flag in FLAGS
}
if IS_CROSS:
    LEVELS = {"v1": '"target-cpu"="generic" "target-features"="+neon"'}
INTEGERS = ["i8", "i16", "i32", "i64"]
FLOATS = ["float", "double"]
PREDICATES = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"]
FLOAT_PREDICATES = ["false", "true", "ord", "uno", *(a + b for a in "ou" for b in ["eq", "gt", "ge", "lt", "le", "ne"])]
LENGTHS = [1, 2, 2, 3, 4, 4, 4, 5, 6, 7, 8, 8, 8, 12, 16, 16, 16, 24, 31, 32, 32, 64]
ELEMENTS_TRIED = 48
PACKING = {"half": "e", "float": "f", "double": "d"}


def vector(count, element):
    return f"<{count} x {element}>"


def suffix(count, element):
    """As in the name of an intrinsic."""
    name = {"ptr": "p0", "bfloat": "bf16"}.get(element) or (f"f{width(element)}" if element in FORMATS else element)
    return f"v{count}{name}" if count else name


def float_bits(element, number):
    if element == "bfloat":
        return float_bits("float", number) >> 16
    try:
        return int.from_bytes(struct.pack("<" + PACKING[element], number), "little")
    except OverflowError:
        return float_bits(element, number * float("inf"))


def float_value(element, bits):
    return struct.unpack("<" + PACKING[element], bits.to_bytes(width(element) // 8, "little"))[0]


@functools.cache
def edges(element):
    size = width(element)
    if element not in FORMATS:
        near = [
            (sign << power) + step
            for power in (0, 7, 8, 15, 16, 31, 32, 53, 63)
            for sign in (1, -1)
            for step in (-1, 0, 1)
        ]
        return sorted({number % (1 << size) for number in near})
    numbers = [
        0.0,
        0.5,
        1,
        1.5,
        2.5,
        3,
        127.5,
        255,
        32767,
        65535,
        2**23 + 1,
        2**31,
        2**32 - 256,
        2**52 + 1,
        2**63,
        1e30,
    ]
    positive = [float_bits(element, float(number)) for number in [*numbers, "inf", "nan"]]
    positive += [1, float_bits(element, 0.5) - 1, float_bits(element, float("inf")) - 1]
    return [bits | sign << size - 1 for bits in positive for sign in (0, 1)]


def some_element(rng, element):
    if rng.random() < 0.6:
        return rng.choice(edges(element))
    if element in FORMATS:
        return float_bits(element, rng.uniform(-1, 1) * 2 ** rng.randrange(34))
    return (rng.choice([1, -1]) * rng.getrandbits(rng.randint(1, width(element)))) % (1 << width(element))


def join(element, lanes):
    size = width(element)
    return sum(lane << size * index for index, lane in enumerate(lanes))


def spell(element, bits):
    return f"bitcast (i{width(element)} {bits} to {element})" if element in FORMATS else str(bits)


def constant(element, lanes):
    """A lane that is None is poison."""
    return f"<{', '.join(f'{element} ' + ('poison' if lane is None else spell(element, lane)) for lane in lanes)}>"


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


class VectorTest(RowsTest):
    seeds = range(1, 2)

    def check(self, family, elements, samples=1, kind=Case, lengths=None):
        """Each element type meets each level `samples` times, and 10 times as often under THOROUGH."""
        for seed in self.seeds:
            rng, functions = random.Random(seed), []
            for element, level in itertools.product(elements, LEVELS):
                choices = lengths or [it for it in LENGTHS if it * width(element) <= 1024]
                for count in rng.sample(choices, min(len(choices), samples * (10 if THOROUGH else 1))):
                    functions += family(kind(rng, count, level), element)
            with self.subTest(seed=seed):
                self.compare(functions)
