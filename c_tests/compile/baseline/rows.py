"""Compares small functions with LLVM 22's code for them, on rows of operands of any size. Values are bit patterns."""

import os
from pathlib import Path

from compile.baseline.common import BaselineTest, shape
from support.cross import TRIPLE
from support.harness import run

THOROUGH = os.environ.get("THOROUGH") == "1"
# The bits of each float's exponent, and of what lies below it.
FORMATS = {"half": (5, 10), "bfloat": (8, 7), "float": (8, 23), "double": (11, 52)}
FORMATS |= {"x86_fp80": (15, 64), "fp128": (15, 112)}


def width(type_):
    count, element = shape(type_)
    return count * (1 + sum(FORMATS[element]) if element in FORMATS else int(element[1:]))


def slot(type_):
    return (width(type_) + 511) // 512 * 64


def unify_nans(type_, value):
    count, element = shape(type_)
    exponent, fraction = FORMATS[element]
    size, infinity = width(element), ((1 << exponent) - 1) << fraction | (element == "x86_fp80") << 63
    lanes = [value >> n * size & (1 << size) - 1 for n in range(count)]
    return ["NaN" if lane % (1 << size - 1) > infinity else lane for lane in lanes]


class Function:
    """`body` computes %r from %a, %b and so on. If it has no `=`, it is one instruction."""

    def __init__(self, types, result, body, rows, declarations="", attributes="", exact=False):
        self.types, self.result, self.rows, self.exact = types, result, rows, exact
        self.body, self.declarations, self.attributes = (
            body if "=" in body else f"%r = {body}",
            declarations,
            attributes,
        )
        assert rows, body

    def text(self, name):
        lines, offset = [f"define void {name}(ptr %operands, ptr %result) {self.attributes} {{", "entry:"], 0
        for letter, type_ in zip("abcdefgh", self.types, strict=False):
            lines.append(f"%{letter}.place = getelementptr i8, ptr %operands, i64 {offset}")
            lines.append(f"%{letter} = load {type_}, ptr %{letter}.place, align 16")
            offset += slot(type_)
        lines.append(self.body)
        if self.result[0] == "i":  # This shows any spare bit that is set.
            whole = f"i{width(self.result) // 64 * 64 + 64}"
            if width(self.result) % 64:
                lines.append(f"%whole = zext {self.result} %r to {whole}\nstore {whole} %whole, ptr %result, align 16")
        return "\n".join([*lines, f"store {self.result} %r, ptr %result, align 16", "ret void\n}"])

    def plan(self):
        sizes = [slot(type_) for type_ in self.types]
        rows = (value.to_bytes(size, "little") for row in self.rows for value, size in zip(row, sizes, strict=True))
        return f"{len(self.rows)} {sum(sizes)} {(width(self.result) + 63) // 64 * 8}\n".encode() + b"".join(rows)

    def agree(self, want, got):
        is_loose = shape(self.result)[1] in FORMATS and not self.exact
        return want == got or (is_loose and unify_nans(self.result, want) == unify_nans(self.result, got))


class RowsTest(BaselineTest):
    def compare(self, functions, *options):
        functions = list(functions)
        names = [f"@f{n}" for n in range(len(functions))]
        parts = [f'target triple = "{TRIPLE}"', *dict.fromkeys(it.declarations for it in functions)]
        parts += map(Function.text, functions, names)
        parts.append(f"@functions = constant [{len(names)} x ptr] [{', '.join(f'ptr {name}' for name in names)}]\n")
        Path("functions.ll").write_text("\n".join(parts))
        Path("plan").write_bytes(b"".join(it.plan() for it in functions))
        # For AArch64, LLVM 22 miscompiles such a store of a truncated `<3 x i64>`, unless it is volatile.
        Path("oracle.ll").write_text("\n".join(parts).replace("store <3 x i8>", "store volatile <3 x i8>"))
        driver = self.native("rows.c")
        run("clang-22", "-O0", "-w", "--rtlib=compiler-rt", "oracle.ll", driver, "-o", "oracle", "-lm", "-latomic")
        inputs = ["functions.ll", driver]
        wrong = []
        for function, *lines in zip(
            functions, run("./oracle").splitlines(), self.jitney(*options, *inputs).splitlines(), strict=True
        ):
            results = zip(function.rows, *(line.split() for line in lines), strict=True) if lines[0] != lines[1] else []
            for row, want, got in results:
                if not function.agree(int(want, 16), int(got, 16)):
                    wrong.append(f"{function.body}\n  of {', '.join(map(hex, row))}\n  want {want}\n  got  {got}")
                    break
        if wrong:
            self.fail(f"{len(wrong)} of {len(functions)} functions differ:\n" + "\n".join(wrong[:12]))
