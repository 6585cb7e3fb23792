"""Any operand may be a constant, or an expression of constants."""

import re
import unittest

from compile.baseline.programs import LLD, ProgramTest
from support.harness import JITNEY, attempt

ARITHMETIC = ["add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor"]


class Constants(ProgramTest):
    def test_aliases(self):
        source = """@table = global [2 x i32] [i32 30, i32 7]
            @before = alias i32, i32* getelementptr (i32, i32* bitcast ([2 x i32]* @table to i32*), i64 -1)
            @beyond = alias i32, i32* getelementptr (i32, i32* bitcast ([2 x i32]* @table to i32*), i64 1000)
            @number = alias i8, i8* inttoptr (i64 3 to i8*)
            @again = alias i8, i8* @number
            @inside = alias i8, i8* getelementptr (i8, i8* bitcast (i32 ()* @two to i8*), i64 1)
            define i32 @two() { ret i32 2 }"""
        main = """extern int before[], beyond[]; extern char again[], inside[];
            int main(void) { int *volatile low = before, *volatile high = beyond;
              char *volatile n = again, *volatile in = inside;
              return low[1] + high[-999] + (long)n + ((int (*)(void))(in - 1))(); }"""
        files = [self.ir("aliases.ll", source), self.compile("main.c", main, "-w", "-fno-pic", "-mcmodel=large")]
        self.check(*files, needs_llvm=True, oracle=["-no-pie"])

    def test_exception_handling(self):
        head = """declare i32 @__gxx_personality_v0(...)
            declare i32 @sched_yield()
            @type = constant [2 x i64] zeroinitializer\n"""
        personality = "personality i32 (...)* @__gxx_personality_v0"
        function = """define i32 @main(i32 %count) {} {{
              invoke i32 @sched_yield() to label %end unwind label %pad
            end:
              ret i32 42
            pad:
              %caught = landingpad {} {}
              resume {} {}
            }}"""
        pair = "{ i8*, i32 }"
        for clause, resumed in [
            ("cleanup", "undef"),
            ("cleanup", "zeroinitializer"),
            ("catch i8* null", "{ i8* bitcast ([2 x i64]* @type to i8*), i32 1 }"),
            ("filter [2 x i8*] zeroinitializer", "%caught"),
            ("filter [0 x i8*] zeroinitializer", "poison"),
        ]:
            self.check(self.ir("pad.ll", head + function.format(personality, pair, clause, pair, resumed)))
        for operand in ["{} undef", "[0 x i8] zeroinitializer", "i32 7", "i8* null"]:
            source = (
                f"{head}define void @never() {personality} {{ resume {operand} }}\ndefine i32 @main() {{ ret i32 42 }}"
            )
            self.check(self.ir("resume.ll", source), oracle=["-O2", *LLD])
        for type_ in ["{}", "i8*", "{ i8*, i32, i32 }"]:
            source = head + function.format(personality, type_, "cleanup  call i32 @sched_yield()", type_, "%caught")
            self.check_refused(self.ir("odd.ll", source), "landingpad")

    def test_each_operand_as_each_kind_of_constant(self):
        """Most of these would be wrong to run, so they only have to compile and link."""
        address = "ptrtoint (i64* @variable to i64)"
        constants = {
            "i1": ["true", f"trunc (i64 {address} to i1)"],
            "i8": ["-1", f"trunc (i64 {address} to i8)"],
            "i32": ["-2147483648", "ptrtoint (i64* @variable to i32)"],
            "i64": ["-9223372036854775808", address, f"sub (i64 {address}, i64 ptrtoint (void ()* @function to i64))"],
            "i128": ["-1", "ptrtoint (i64* @variable to i128)"],
            "double": ["0x7FF8000000000000", f"bitcast (i64 {address} to double)"],
            "i8*": ["inttoptr (i64 -1 to i8*)", "bitcast (i64* @local to i8*)", "bitcast (void ()* @weak to i8*)"],
            "i64*": ["@variable", "@local", "getelementptr (i64, i64* @variable, i64 1000000000000)"],
            "void ()*": ["@weak", "bitcast (i64* @variable to void ()*)", "inttoptr (i64 1 to void ()*)"],
            "<2 x i64>": [
                f"<i64 {address}, i64 undef>",
                "bitcast (i128 ptrtoint (i64* @variable to i128) to <2 x i64>)",
            ],
            "{i64, {}}": [f"{{i64 {address}, {{}} undef}}"],
        }
        binary = [*ARITHMETIC, "icmp slt", "icmp eq"]
        uses = [f"{name} {type_} `{type_}`, `{type_}`" for name in binary for type_ in ["i8", "i32", "i64", "i128"]]
        uses += """add <2 x i64> `<2 x i64>`, `<2 x i64>`
            fdiv double `double`, `double`
            fcmp ult double `double`, `double`
            fptoui double `double` to i64
            sitofp i128 `i128` to double
            sext i1 `i1` to i128
            select i1 `i1`, {i64, {}} `{i64, {}}`, {i64, {}} `{i64, {}}`
            insertvalue {i64, {}} `{i64, {}}`, i64 `i64`, 0
            extractvalue {i64, {}} `{i64, {}}`, 1
            extractelement <2 x i64> `<2 x i64>`, i128 `i128`
            insertelement <2 x i64> `<2 x i64>`, i64 `i64`, i8 `i8`
            shufflevector <2 x i64> `<2 x i64>`, <2 x i64> `<2 x i64>`, <2 x i32> <i32 3, i32 undef>
            getelementptr i64, i64* `i64*`, i128 `i128`
            getelementptr i64, i64* `i64*`, <2 x i64> `<2 x i64>`
            alloca i64, i8 `i8`
            freeze i64 `i64`
            load volatile i64, i64* `i64*`
            store atomic i64 `i64`, i64* `i64*` seq_cst, align 8
            cmpxchg i64* `i64*`, i64 `i64`, i64 `i64` seq_cst seq_cst
            atomicrmw max i64* `i64*`, i64 `i64` seq_cst
            va_arg i8* `i8*`, double
            call void `void ()*`()
            tail call void `void ()*`()
            call void (...) @any(i128 `i128`, <2 x i64> `<2 x i64>`, i64* byval(i64) `i64*`)
            call void @llvm.memmove.p0i8.p0i8.i64(i8* `i8*`, i8* `i8*`, i64 `i64`, i1 false)
            call void @llvm.memset.p0i8.i64(i8* `i8*`, i8 `i8`, i64 `i64`, i1 false)
            call i64 @llvm.fshl.i64(i64 `i64`, i64 `i64`, i64 `i64`)
            call i128 @llvm.ctlz.i128(i128 `i128`, i1 false)
            call {i64, i1} @llvm.smul.with.overflow.i64(i64 `i64`, i64 `i64`)
            br i1 `i1`, label %a, label %b  a: br label %b  b: fence acquire
            switch i64 `i64`, label %a [i64 0, label %b]  a: br label %b  b: fence acquire
            indirectbr i8* `i8*`, [label %a]  a: fence acquire""".splitlines()
        text = """@variable = global i64 0\n@local = thread_local global i64 0
            declare extern_weak void @weak()\ndefine void @function() { ret void }\ndefine void @any(...) { ret void }
            declare void @llvm.memmove.p0i8.p0i8.i64(i8*, i8*, i64, i1)
            declare void @llvm.memset.p0i8.i64(i8*, i8, i64, i1)
            declare i64 @llvm.fshl.i64(i64, i64, i64)\ndeclare i128 @llvm.ctlz.i128(i128, i1)
            declare {i64, i1} @llvm.smul.with.overflow.i64(i64, i64)
            define i32 @main() { ret i32 42 }\n"""
        for number, use in enumerate(uses):
            parts = use.strip().split("`")
            types = parts[1::2]
            choices = [["undef", "poison", "zeroinitializer", *constants[type_]] for type_ in types]
            names = [f"%x{n}" for n in range(len(types))]
            rows = [[*names[:n], it, *names[n + 1 :]] for n, column in enumerate(choices) for it in column]
            rows += [[column[(turn + n) % len(column)] for n, column in enumerate(choices)] for turn in range(6)]
            has_value = not re.match(r"(tail )?call void|store|br|switch|indirectbr|extractvalue", parts[0])
            for variant, row in enumerate(rows):
                parts[1::2] = row
                result = self.result_type("".join(parts), types) if has_value else None
                body = f"%r = {''.join(parts)}\n call void (...) @any({result} %r)" if has_value else "".join(parts)
                parameters = ", ".join(map("{} {}".format, types, names))
                text += f"define void @f{number}.{variant}({parameters}) {{ {body}\n ret void }}\n"
        file = self.ir("constants.ll", text)
        for way in [[], ["--compiler", "baseline"]]:
            result = attempt(JITNEY, "run", "--no-fallback", *way, file)
            self.assertEqual((result.returncode, result.stderr), (42, ""))

    @staticmethod
    def result_type(instruction, types):
        words = instruction.split()
        fixed = {"icmp": "i1", "fcmp": "i1", "fptoui": "i64", "sitofp": "double", "sext": "i128", "alloca": "i64*"}
        fixed |= {
            "extractelement": "i64",
            "load": "i64",
            "cmpxchg": "{i64, i1}",
            "atomicrmw": "i64",
            "va_arg": "double",
        }
        fixed |= {"select": types[-1], "call": instruction[5:].split(" @")[0]}
        fixed["getelementptr"] = "i64*" if types[-1] == "i128" else "<2 x i64*>"
        return fixed.get(words[0], types[0])

    def test_arithmetic_on_two_constants(self):
        """It is folded, by other code than makes the instructions."""
        lines, names = [], list(ARITHMETIC)
        names += [f"icmp {relation}" for relation in ["slt", "sge", "ult", "ne"]]
        for width in (1, 8, 24, 32, 33, 64, 100):
            edges = sorted({value % 2**width for value in (0, 1, 5, -7, -1, 2 ** (width - 1), 2 ** (width - 1) - 1)})
            for name, a, b in ((name, a, b) for name in names for a in edges for b in edges):
                divides, shifts = name[1:] in ("div", "rem"), "sh" in name
                if (divides and (b == 0 or (a, b) == (2 ** (width - 1), 2**width - 1))) or (shifts and b >= width):
                    continue
                n, type_ = len(lines), "i1" if "icmp" in name else f"i{width}"
                lines.append(f"%r{n} = {name} i{width} {a}, {b}\n%w{n} = zext {type_} %r{n} to i128\n")
                lines[-1] += f"call void @show(i128 %w{n})\n"
        source = f"declare void @show(i128)\ndefine i32 @main() {{ {''.join(lines)} ret i32 42 }}"
        show = 'int printf(); void show(unsigned long low, unsigned long high) { printf("%lx %lx\\n", high, low); }'
        files = [self.ir("folded.ll", source), self.compile("show.c", show, "-w")]
        self.check(*files, oracle=["-O0"], ways=[["--compiler", "baseline", "--no-fallback"]])


unittest.main()
