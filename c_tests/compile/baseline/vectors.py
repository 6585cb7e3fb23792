"""What the tests of vectors share: feature levels, types and edge values."""

import functools
import struct
from pathlib import Path

from compile.baseline.rows import FORMATS, width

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
INTEGERS = ["i8", "i16", "i32", "i64"]
FLOATS = ["float", "double"]
PREDICATES = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"]
FLOAT_PREDICATES = ["false", "true", "ord", "uno", *(a + b for a in "ou" for b in ["eq", "gt", "ge", "lt", "le", "ne"])]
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
