"""Each `llvm.x86.*` intrinsic in the baseline compiler's table computes what it does in LLVM's code.

The names and signatures come from that table, and LLVM checks them. One that this CPU lacks is not run.
"""

import random
import re
import struct
import unittest
from pathlib import Path

from compile.baseline.common import OPTIONS, shape, signed
from compile.baseline.rows import Function, RowsTest, width
from support.harness import JITNEY, ROOT, attempt

TABLE = (ROOT / "src/compile/baseline/x86_64/intrinsics/table.rs").read_text()
ROWS = re.findall(r'^    "(.*?)" "(.*?)" "(.*?):(.*?)" ', TABLE, re.MULTILINE)
ELEMENTS = {"b": "i8", "w": "i16", "d": "i32", "q": "i64", "s": "float", "f": "double"}
SCALARS = {"1": "i8", "2": "i16", "4": "i32", "8": "i64", "#": "i8", "%": "i32", "p": "ptr"}
# By the start of a name, the first that fits: LLVM's feature, and Linux's name for it.
FEATURES = {
    "sse3": ("sse3", "pni"),
    "ssse3": ("ssse3", "ssse3"),
    "sse41": ("sse4.1", "sse4_1"),
    "sse42": ("sse4.2,+crc32", "sse4_2"),
    "avx2": ("avx2", "avx2"),
    "avx": ("avx", "avx"),
    "fma": ("fma", "fma"),
    "vcvtps2ph": ("f16c", "f16c"),
    "bmi": ("bmi,+bmi2", "bmi2"),
    "aesni.*256": ("vaes", "vaes"),
    "aesni": ("aes", "aes"),
    "pclmulqdq.256": ("vpclmulqdq", "vpclmulqdq"),
    "pclmulqdq": ("pclmul", "pclmulqdq"),
    "rdrand": ("rdrnd", "rdrand"),
    "rdseed": ("rdseed", "rdseed"),
    "xgetbv": ("xsave", "xsave"),
    "": ("sse2", "sse2"),
}
CPU = set(Path("/proc/cpuinfo").read_text().split())
REALS = [0.0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, 1e-40, 3e38, 2.0**31, -(2.0**31), 2.0**63, 65520, 6e-8, 0.1]
REALS += [float("inf"), -float("inf"), float("nan")]
MEMORY = "<64 x i8>"
rng = random.Random(1)


def type_of(letter, is_long):
    if letter in SCALARS:
        return SCALARS[letter]
    element = ELEMENTS[letter.lower()]
    return f"<{(256 if is_long and letter.islower() else 128) // width(element)} x {element}>"


def edge(element):
    size = width(element)
    if element[0] != "i":
        number = rng.choice([*REALS, rng.uniform(-300, 300)])
        return int.from_bytes(struct.pack("<f" if size == 32 else "<d", number), "little")
    near = [0, 0, 1, -1, 127, 128, 255, 256, -129, 32767, 65536, 1 << size - 1, (1 << size - 1) - 1, size - 1, size]
    return rng.choice([rng.choice(near), rng.randrange(20), rng.getrandbits(size)]) % (1 << size)


def value(type_, lane=edge):
    count, element = shape(type_)
    return sum(lane(element) << n * width(element) for n in range(count))


def literal(type_, bits):
    return str(signed(bits, width(type_))) if type_[0] == "i" else f"bitcast (i{width(type_)} {bits} to {type_})"


def immediates(name, has_avx):
    if ".cmp." in name:
        return [*range(8), *[8, 13, 29, 31] * has_avx]
    if "gather" in name:
        return [1, 2, 4, 8]
    return [0, 1, 2, 3, 4, 9] if re.search("round|ps2ph", name) else [0, 0x0C, 0x31, 0x44, 0x7A, 0xFF]


def row_for(name, types):
    """Addresses stay within the memory, shifts are not all too long, and tests are not all false."""
    row = [value(type_) for type_ in types]
    if "gather" in name:
        row[2] = value(types[2], lambda element: rng.randrange(-3, 4) % (1 << width(element)))
    elif re.search(r"\.ps(ll|rl|ra)\.", name) and rng.random() < 0.8:
        row[1] = row[1] >> 64 << 64 | rng.randrange(66)
    elif re.search("test|comi|str", name) and rng.random() < 0.5:
        row[len(row) // 2] = rng.choice([row[0], row[0] ^ (1 << width(types[0])) - 1, row[0] & row[-1]])
    return row


def functions(name, results, parameters, is_long, attributes):
    """A pointer is to the middle of a copy of an operand. With no other result, that memory is the result."""
    letters, last = parameters.rstrip("#%"), [SCALARS[it] for it in parameters if it in "#%"]
    types = [MEMORY if it == "p" else type_of(it, is_long) for it in letters]
    parts = [type_of(it, is_long) for it in results]
    result = "void" if not parts else parts[0] if len(parts) == 1 else f"{{{', '.join(parts)}}}"
    rows = [row_for(name, types) for _ in range(100)]
    start, arguments = "", [f"{type_} %{letter}" for type_, letter in zip(types, "abcd", strict=False)]
    if "p" in letters:
        start = f"%room = alloca {MEMORY}\nstore {arguments[letters.index('p')]}, ptr %room\n"
        start += "%middle = getelementptr i8, ptr %room, i64 28\n"
        arguments[letters.index("p")] = "ptr %middle"
    # Each operand in turn is a constant too.
    variants = [arguments] + [
        [*arguments[:n], f"{type_} {literal(type_, rng.choice(rows)[n])}", *arguments[n + 1 :]]
        for n, type_ in enumerate(types)
        if type_ != MEMORY
    ]
    numbers = immediates(name, "avx" in attributes or is_long) if last else [0]
    for given, number in [(arguments, it) for it in numbers] + [(it, rng.choice(numbers)) for it in variants[1:]]:
        call = (
            f"call {result} @llvm.x86.{name}({', '.join(given + [f'{it} {signed(number, width(it))}' for it in last])})"
        )
        endings = [(part, f"%all = {call}\n%r = extractvalue {result} %all, {n}") for n, part in enumerate(parts)]
        if len(parts) == 1:
            endings = [(result, f"%r = {call}")]
        elif not parts:
            endings = [
                (MEMORY, f"{call}\n%r = load {MEMORY}, ptr %room") if start else ("i8", f"{call}\n%r = add i8 1, 1")
            ]
        # Which of several NaNs comes out depends on the order of the operands, which LLVM may change.
        is_exact = not re.search("fma|dp|add|sub", name)
        yield from (
            Function(types, type_, start + body, rows, attributes=attributes, exact=is_exact) for type_, body in endings
        )


def attributes_for(name, more=""):
    feature, flag = next(it for start, it in FEATURES.items() if re.match(start, name))
    return f'"target-cpu"="x86-64" "target-features"="+{feature}{more}"' if flag in CPU else None


class Intrinsics(RowsTest):
    def check_table(self, more):
        cases = []
        for *names, results, parameters in ROWS:
            for name, is_long in zip(names, [False, True], strict=True):
                attributes = attributes_for(name, more)
                if name and attributes and not re.match("rd|xgetbv|sse.ldmxcsr|sse.stmxcsr", name):
                    cases += functions(name, results, parameters, is_long, attributes)
        self.assertGreater(len(cases), 400)
        self.compare(cases)

    def test_with_the_least_features(self):
        self.check_table("")

    @unittest.skipUnless("avx2" in CPU, "this CPU lacks AVX2")
    def test_with_avx2(self):
        self.check_table(",+avx2")

    def test_the_state_of_the_cpu(self):
        def case(name, result, body, types=(), rows=((),)):
            return [Function(types, result, body, rows, attributes=it) for it in [attributes_for(name)] if it]

        rounding = """%saved = alloca i32\n%new = alloca i32\nstore i32 %b, ptr %new
            call void @llvm.x86.sse.stmxcsr(ptr %saved)\ncall void @llvm.x86.sse.ldmxcsr(ptr %new)
            %r = call <4 x i32> @llvm.x86.sse2.cvtps2dq(<4 x float> %a)\nstore volatile <4 x i32> %r, ptr %result
            call void @llvm.x86.sse.ldmxcsr(ptr %saved)"""
        modes = [(value("<4 x float>"), 0x1F80 | n % 4 << 13) for n in range(40)]
        cases = case("sse", "<4 x i32>", rounding, ["<4 x float>", "i32"], modes)
        cases += case("xgetbv", "i64", "call i64 @llvm.x86.xgetbv(i32 0)")
        for first in ["x86.rdtsc", "readcyclecounter"]:
            ticks = f"""%before = call i64 @llvm.{first}()\n%both = call {{i64, i32}} @llvm.x86.rdtscp()
                %after = extractvalue {{i64, i32}} %both, 0\n%time = sub i64 %after, %before
                %soon = icmp ult i64 %time, {2**40}\n%late = icmp ugt i64 %before, {2**32}\n%r = and i1 %soon, %late"""
            cases += case("rdtsc", "i1", ticks)
        for name, size in [(name, size) for name in ("rdrand", "rdseed") for size in (16, 32, 64)]:
            until_a_high_bit = f"""br label %again\nagain:\n%both = call {{i{size}, i32}} @llvm.x86.{name}.{size}()
                %number = extractvalue {{i{size}, i32}} %both, 0\n%r = extractvalue {{i{size}, i32}} %both, 1
                %high = icmp slt i{size} %number, 0\nbr i1 %high, label %end, label %again\nend:"""
            cases += case(name, "i32", until_a_high_bit)
        self.compare(cases)

    def test_the_first_element_that_is_set(self):
        self.compare(
            Function(
                [f"<{length} x i1>"],
                "i32",
                f"call i32 @llvm.experimental.cttz.elts.i32.v{length}i1(<{length} x i1> %a, i1 false)",
                [(((1 << length) - 1 >> n) << n,) for n in range(length + 1)],
            )
            for length in (8, 16, 128)
        )

    def test_what_llvm_would_reject_is_refused(self):
        for result, name, arguments, features in [
            ("<4 x i32>", "sse.min.ps", "<4 x i32> zeroinitializer, <4 x i32> zeroinitializer", "+sse2"),
            ("<4 x float>", "sse41.round.ps", "<4 x float> %v, i32 %n", "+sse4.1"),
            ("<4 x float>", "sse41.round.ps", "<4 x float> %v, i32 1", "+sse2"),
            ("<4 x float>", "sse.cmp.ps", "<4 x float> %v, <4 x float> %v, i8 9", "+sse2"),
        ]:
            types = ", ".join(it.rpartition(" ")[0] for it in arguments.split(", "))
            Path("bad.ll").write_text(f"""declare {result} @llvm.x86.{name}({types})
                define {result} @f(<4 x float> %v, i32 %n) "target-cpu"="x86-64" "target-features"="{features}" {{
                  %r = call {result} @llvm.x86.{name}({arguments})
                  ret {result} %r
                }}""")
            self.assertIn(f"llvm.x86.{name}", attempt(JITNEY, "compile", *OPTIONS, "bad.ll", "-o", "bad.o").stderr)


unittest.main()
