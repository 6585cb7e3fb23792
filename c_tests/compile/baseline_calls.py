"""Compiled IR and gcc's code call each other as the System V ABI says.

`baseline_calls.py [COUNT | FIRST-LAST]` tries those seeds, each a set of random signatures.
"""

import random
import unittest
from pathlib import Path

from compile.baseline.common import HERE, LLVM, BaselineTest, pointer, seeds, target_lines
from support.harness import CLANG, run

SEEDS = seeds(1)
SIGNATURES = 40
LEVELS = ["-O0", "-O2"]
INTEGERS = {"_Bool": 1, "signed char": 8, "unsigned char": 8, "short": 16, "unsigned short": 16, "int": 32}
INTEGERS |= {"unsigned": 32, "long": 64, "void *": 64}
VECTORS = {"Floats": ("float", 4), "Doubles": ("double", 2), "Ints": ("int", 4), "Shorts": ("short", 8)}
PLAIN = [*INTEGERS, "long", "float", "float", "double", "double"]
WIDE = ["long double", "_Complex float", "_Complex double", "_Complex long double"]
# With older LLVMs, a module that passes one on the stack is left to LLVM.
WIDE = ["__int128", *WIDE] if LLVM >= 22 else WIDE
PROMOTED = {"float": "double"} | {name: "int" for name, width in INTEGERS.items() if width < 32}
PRELUDE = "#include <stdarg.h>\nvoid wrong(const char *what);\nvoid start(const char *name);\n"
PRELUDE += "".join(f"typedef {lane} {name} __attribute__((vector_size(16)));\n" for name, (lane, _) in VECTORS.items())
MAIN = r"""#include <stdio.h>
void call_all(void);
void start(const char *name) { printf("\n%s:", name), fflush(stdout); }
void wrong(const char *what) { printf(" wrong %s", what); }
int main(void) { call_all(), puts(""); }
"""


class Program:
    """Callers and callees that agree on the value of every argument and result, and report each wrong one."""

    def __init__(self, rng, scalars, records):
        self.rng, self.scalars = rng, scalars
        self.header, self.members, self.prototypes = PRELUDE, {}, {}
        self.callers = self.callees = ""
        for n in range(records):
            self.add_record(n)
        for n in range(SIGNATURES):
            self.add_function(f"f{n}")
        self.callers += f"void call_all(void) {{ {' '.join(f'call_{name}();' for name in self.prototypes)} }}\n"

    def add_record(self, number):
        rng = self.rng
        name = f"{rng.choice(['struct'] * 4 + ['union'])} R{number}"
        choices = rng.choice([self.scalars, ["float", "double", "int"], [*self.scalars, *list(self.members)[:6]]])
        fields, members = [], []
        for n in range(rng.choice([1, 1, 2, 2, 2, 3, 4, 7])):
            type_, length = rng.choice(choices), rng.choice([0] * 6 + [2, 3, 9])
            fields.append(f"{type_} m{n}{f'[{length}]' if length else ''};")
            members.append([(f".m{n}[{k}]", type_) for k in range(length)] or [(f".m{n}", type_)])
        attribute = rng.choice([""] * 12 + ["packed", "aligned(16)", "aligned(32)", "aligned(64)"])
        self.header += f"{name} {{ {' '.join(fields)} }}{attribute and f' __attribute__(({attribute}))'};\n"
        self.members[name] = rng.choice(members) if name.startswith("union") else sum(members, [])

    def leaves(self, place, type_):
        """Each scalar within an object, with a value for it."""
        rng = self.rng
        if type_ in self.members:
            return [leaf for path, member in self.members[type_] for leaf in self.leaves(place + path, member)]
        if type_ in VECTORS:
            lane, count = VECTORS[type_]
            return [leaf for n in range(count) for leaf in self.leaves(f"{place}[{n}]", lane)]
        if type_.startswith("_Complex"):
            part = type_.removeprefix("_Complex ")
            return self.leaves(f"__real__ {place}", part) + self.leaves(f"__imag__ {place}", part)
        if type_ == "__int128":
            value = f"((unsigned __int128){rng.getrandbits(64):#x} << 64 | {rng.getrandbits(64):#x})"
        elif type_ in INTEGERS:
            value = f"{rng.getrandbits(INTEGERS[type_]):#x}ul"
        else:
            digits = {"float": 24, "double": 53, "long double": 64}[type_]
            value = f"{rng.choice('+-')}{rng.getrandbits(digits):#x}p-20L"
        return [(place, f"({type_}){value}")]

    def value(self, name, type_):
        """Code that makes a variable, and code that checks it."""
        leaves = self.leaves(name, type_)
        make = f"  {type_} {name} = {{0}};\n" + "".join(f"  {place} = {value};\n" for place, value in leaves)
        if len(leaves) > 8:
            leaves = [leaves[0], *self.rng.sample(leaves[1:-1], 6), leaves[-1]]
        return make, "".join(f'  if ({place} != {value}) wrong("{place}");\n' for place, value in leaves)

    def add_function(self, name):
        rng = self.rng
        everything = [*self.scalars, *self.members]
        choices = rng.choice([everything, everything, rng.sample(everything, 3), ["long", "double", *everything[-4:]]])
        types = rng.choices(choices, k=rng.choice([1, 2, 4, 7, 10, 14, 22]))
        variadic = rng.random() < 0.35
        named = rng.randint(1, len(types)) if variadic else len(types)
        if variadic:
            types[named - 1 :] = [PROMOTED.get(type_, type_) for type_ in types[named - 1 :]]
        result = rng.choice(everything)
        parameters = [f"{type_} a{n}" for n, type_ in enumerate(types[:named])] + ["..."] * variadic
        prototype = f"{result} {name}({', '.join(parameters)})"
        self.prototypes[name] = prototype + (f" with {', '.join(types[named:])}" if types[named:] else "")
        self.header += f"{prototype};\n"

        makes, checks = zip(*(self.value(f"a{n}", type_) for n, type_ in enumerate(types)), strict=True)
        make_result, check_result = self.value("result", result)
        call = f"  {result} result = {name}({', '.join(f'a{n}' for n in range(len(types)))});\n"
        self.callers += f'void call_{name}(void) {{\n  start("{name}");\n{"".join(makes)}{call}{check_result}}}\n'
        body = ""
        if variadic:
            body = f"  va_list first, copy;\n  va_start(first, a{named - 1});\n"
            switch = rng.randint(named, len(types))
            for n in range(named, len(types)):
                body += "  va_copy(copy, first);\n" * (n == switch)
                body += f"  {types[n]} a{n} = va_arg({'first' if n < switch else 'copy'}, {types[n]});\n"
            body += "  va_end(copy);\n" * (switch < len(types)) + "  va_end(first);\n"
        self.callees += f"{prototype} {{\n{body}{''.join(checks)}{make_result}  return result;\n}}\n"


def tail_calls(rng, integers, doubles):
    """Two functions that call each other, with their arguments permuted, more often than any stack could hold."""
    types = ["i64"] * integers + ["double"] * doubles
    rng.shuffle(types)
    parameters = "i64 %left" + "".join(f", {type_} %a{n}" for n, type_ in enumerate(types))
    text = target_lines()
    for name, other in [("ping", "pong"), ("pong", "ping")]:
        pools = {kind: [f"%a{n}" for n, type_ in enumerate(types) if type_ == kind] for kind in ("i64", "double")}
        first = pools["i64"][0]
        pools["i64"][0] = "%changed"
        for pool in pools.values():
            rng.shuffle(pool)
        arguments = "".join(f", {type_} {pools[type_].pop()}" for type_ in types)
        digest = "".join(
            f"  %word{n} = bitcast {type_} %a{n} to i64\n  %scaled{n} = mul i64 %hash{n}, 31\n"
            f"  %hash{n + 1} = add i64 %scaled{n}, %word{n}\n"
            for n, type_ in enumerate(types)
        )
        callee = f"@{other}"
        if name == "pong":
            entry = pointer(f"i64 ({', '.join(['i64', *types])})")
            text += f"@target = global {entry} @ping\n"
            callee = "%callee"
        load = f"%callee = load volatile {entry}, {pointer(entry)} @target" if name == "pong" else ""
        text += f"""define i64 @{name}({parameters}) {{
  %done = icmp eq i64 %left, 0
  br i1 %done, label %end, label %again
again:
  %next = sub i64 %left, 1
  %changed = add i64 {first}, %left
  {load}
  %result = musttail call i64 {callee}(i64 %next{arguments})
  ret i64 %result
end:
  %hash0 = add i64 %left, 1
{digest}  ret i64 %hash{len(types)}
}}
"""
    declared = ", ".join(["long"] + ["long" if type_ == "i64" else type_ for type_ in types])
    values = ", ".join(str(rng.getrandbits(40)) for _ in types)
    main = f"""#include <stdio.h>
        long ping({declared});
        int main(void) {{
          for (long count = 1; count < 5000000; count *= 9) printf("%ld: %lx\\n", count, ping(count, {values}));
        }}"""
    return text, main


class Calls(BaselineTest):
    def to_ir(self, source, level):
        # The vectorisers would bring in operations that have nothing to do with calls.
        flags = ["-w", "-fPIC", "-fno-vectorize", "-fno-slp-vectorize", "-S", "-emit-llvm"]
        output = f"{Path(source).stem}{level}.ll"
        run(CLANG, level, *flags, source, "-o", output)
        return output

    def check(self, scalars, records):
        main = self.compile("main.c", MAIN)
        for seed in SEEDS:
            program = Program(random.Random(seed), scalars, records)
            sources = {"callers": program.callers, "callees": program.callees}
            native = {
                side: self.compile(f"{side}.c", program.header + text, "-w", "-Wno-psabi", "-fPIC")
                for side, text in sources.items()
            }
            for side, other in [("callers", "callees"), ("callees", "callers")]:
                for level in LEVELS:
                    inputs = [self.to_ir(f"{side}.c", level), native[other], main]
                    self.compare(program, inputs, f"seed {seed}, {inputs[0]}")

    def compare(self, program, inputs, where):
        def reports(output):
            return dict(line.split(":") for line in output.splitlines() if line)

        actual = reports(self.jitney(*inputs, where=where))
        self.assertEqual(list(actual), list(program.prototypes), where)
        if not any(actual.values()):
            return
        # clang and gcc disagree on a few signatures, such as some with __int128 on the stack. Those prove nothing.
        self.link_oracle(*inputs)
        disputed = [name for name, report in reports(run("./oracle")).items() if report]
        self.assertLess(len(disputed), SIGNATURES // 2, where)
        for name, report in actual.items():
            if report and name not in disputed:
                self.fail(f"{where}: {program.prototypes[name]}:{report}")

    def test_scalars(self):
        self.check(PLAIN, records=0)

    def test_records(self):
        self.check(PLAIN, records=20)

    def test_wide_scalars(self):
        self.check(PLAIN + WIDE * 2, records=10)

    def test_vectors(self):
        self.check([*PLAIN, *VECTORS, *VECTORS], records=10)

    def check_tail_calls(self, shapes):
        for seed in SEEDS:
            for integers, doubles in shapes:
                text, main = tail_calls(random.Random(seed), integers, doubles)
                Path("tail.ll").write_text(text)
                inputs = ["tail.ll", self.compile("main.c", main)]
                self.link_oracle(*inputs)
                where = f"seed {seed}, {integers} integers and {doubles} doubles"
                self.assertEqual(self.jitney(*inputs, where=where), run("./oracle"), where)

    def test_musttail_in_registers(self):
        self.check_tail_calls([(2, 0), (5, 8)])

    def test_musttail_on_the_stack(self):
        self.check_tail_calls([(6, 0), (11, 0), (9, 12)])

    def test_callee_saved_registers(self):
        natives = [self.native("registers.c"), self.native("catcher.cpp")]
        for level in LEVELS:
            with self.subTest(level=level):
                inputs = [self.to_ir(HERE / "unwinding.cpp", level), *natives]
                self.link_oracle(*inputs)
                expected = run("./oracle")
                self.assertEqual(expected.count("changed registers: 0\n"), 7)
                self.assertEqual(self.jitney(*inputs), expected)


unittest.main()
