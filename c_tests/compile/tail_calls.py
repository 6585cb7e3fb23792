"""A `tail` call that LLVM's optimizing code generator makes a jump is a jump in every tier.

`tail_calls.py [COUNT | FIRST-LAST]` tries those seeds, each a set of random pairs of functions that call each other.
"""

import random
import unittest
from pathlib import Path

from compile.baseline.common import LLVM, PTR, BaselineTest, pointer, seeds, target_lines
from support.harness import CLANG, EXECUTOR, JITNEY, run

SEEDS = seeds(1)
PAIRS = 60
ROUNDS = 600
EAGER = ["--tier-threshold", "20", "--no-background"]
WAYS = [
    ["--no-fallback"],
    ["--compiler", "baseline", "--no-fallback"],
    ["--compiler", "llvm", "-O0"],
    ["--no-fallback", *EAGER],
    ["--no-fallback", "--lazy"],
    ["--no-fallback", "--executor", EXECUTOR],
]
# A frame takes at least 16 bytes, and there are two for each round.
MAIN = rf"""#include <stdio.h>
extern long (*const pairs[])(long);
static char *first, *last;
void note_depth(void) {{ last = __builtin_frame_address(0), first = first ? first : last; }}
int main(void) {{
  for (int n = 0; pairs[n]; n++) {{
    first = 0;
    long result = pairs[n]({ROUNDS} * 2);
    printf("%ld %s\n", result, first - last < {ROUNDS} * 16 ? "flat" : "deep");
  }}
}}
"""
BLOCK, PAIR, TRIPLE = "[5 x i64]", "{i64, double}", "{double, double, double}"
LIFETIME = f"@llvm.lifetime.end.{'p0i8' if LLVM < 15 else 'p0'}"
SIZE = ("i64, ", "i64 1, ") if LLVM < 22 else ("", "")
DECLARATIONS = f"declare void @note_depth()\ndeclare void @llvm.assume(i1)\ndeclare void {LIFETIME}({SIZE[0]}{PTR})\n"

# What the two functions return, what the last of them returns, and how the first makes an i64 of that.
RESULTS = [
    ("void", "", "add i64 0, 0"),
    ("i64", "1234", "add i64 %r, 7"),
    ("zeroext i8", "200", "zext i8 %r to i64"),
    ("signext i16", "-3", "sext i16 %r to i64"),
    ("i128", "18446744073709551621", "trunc i128 %r to i64"),
    (PTR, f"inttoptr (i64 9 to {PTR})", f"ptrtoint {PTR} %r to i64"),
    ("double", "2.0", "fptosi double %r to i64"),
    ("x86_fp80", "0xK4001A000000000000000", "fptosi x86_fp80 %r to i64"),
    ("<2 x i64>", "<i64 3, i64 4>", "extractelement <2 x i64> %r, i32 1"),
    (PAIR, "{i64 5, double 1.0}", f"extractvalue {PAIR} %r, 0"),
    (TRIPLE, "{double 1.0, double 2.0, double 3.0}", f"extractvalue {TRIPLE} %r, 2\n%v = fptosi double %w to i64"),
]
# Some give the result back unchanged, and after the others a jump would be wrong.
AFTERWARDS = {
    "i64": [
        "%n = trunc i64 %r to i32\n%r2 = zext i32 %n to i64",
        "%r2 = add i64 %r, 1",
        f"%n = inttoptr i64 %r to {PTR}\n%r2 = ptrtoint {PTR} %n to i64",
    ],
    "<2 x i64>": ["%n = bitcast <2 x i64> %r to <4 x float>\n%r2 = bitcast <4 x float> %n to <2 x i64>"],
    PAIR: [
        f"""%x = extractvalue {PAIR} %r, 0\n%y = extractvalue {PAIR} %r, 1
        %n = insertvalue {PAIR} undef, i64 %x, 0\n%r2 = insertvalue {PAIR} %n, double %y, 1""",
        f"%r2 = insertvalue {PAIR} %r, i64 %left, 0",
    ],
    TRIPLE: [f"%x = extractvalue {TRIPLE} %r, 0\n%r2 = insertvalue {TRIPLE} %r, double %x, 2"],
}


def pair(rng, number):
    """Two functions that take turns until `%left` is zero, and a third that starts them."""
    returned, last, to_number = rng.choice(RESULTS)
    result, convention = returned.removeprefix("zeroext ").removeprefix("signext "), rng.choice(["ccc", "fastcc"])
    types = rng.choices(["i64", "i64", "double"], k=rng.choice([0, 2, 5, 9]))
    extra = rng.choice(["", "", "byval", "sret"] if result == "void" else ["", "", "", "byval"])
    pointers = [f"{pointer(BLOCK)} {extra}({BLOCK})"] * bool(extra)
    signature = f"{result} ({', '.join([pointer(BLOCK)] * bool(extra) + ['i64', *types])})"

    def operands(block, left, values):
        return ", ".join([f"{it} {block}" for it in pointers] + [f"i64 {left}", *map("{} {}".format, types, values)])

    # An optimizer that knew the result would return it after the call.
    text = f"@last{number} = global {result} {last}\n" if last else ""
    names = [f"%a{n}" for n in range(len(types))]
    for name, other in [(f"ping{number}", f"pong{number}"), (f"pong{number}", f"ping{number}")]:
        passed = list(names)
        if len(types) > 1 and rng.random() < 0.3:
            a, b = rng.sample(range(len(types)), 2)
            if types[a] == types[b]:
                passed[a], passed[b] = passed[b], passed[a]
        callee = rng.choice([f"@{other}", "%callee"])
        call = f"tail call {convention} {returned} {callee}({operands('%block', '%next', passed)})"
        afterwards = rng.choice(AFTERWARDS.get(result, []) + [""] * 2)
        value = "%r2" if afterwards else "%r"
        marker = rng.choice(["", "call void @llvm.assume(i1 true)", f"call void {LIFETIME}({SIZE[1]}{PTR} %local)"])
        if result == "void":
            ending = rng.choice(
                [f"ret void\nend: {marker}\nret void", f"br label %end\nend: {marker}\nret void"]
                + [f"br label %middle\nmiddle: br label %end\nend: {marker}\nret void"]
            )
        else:
            call, end = f"%r = {call}", f"end: %p = phi {result} [%last, %test], [{{}}]\n{marker}\nret {result} %p"
            ending = rng.choice(
                [
                    f"{marker}\nret {result} {value}\nend: ret {result} %last",
                    "br label %end\n" + end.replace("{}", f"{value}, %again"),
                    f"br label %middle\nmiddle: %m = phi {result} [{value}, %again]\nbr label %end\n"
                    + end.replace("{}", "%m, %middle"),
                ]
            )
        # A loop may move to optimized code, which is then what makes the call.
        text += f"""@{other}.address = global {pointer(signature)} @{other}
            define internal {convention} {returned} @{name}({operands("%block", "%left", names)}) noinline {{
            entry:
              %local = alloca i8
              br label %loop
            loop:
              %round = phi i32 [0, %entry], [%following, %loop]
              call void @note_depth()
              %following = add i32 %round, 1
              %more = icmp ult i32 %following, {rng.choice([1, 1, 30])}
              br i1 %more, label %loop, label %test
            test:
              {f"%last = load volatile {result}, {pointer(result)} @last{number}" if last else ""}
              %is_done = icmp eq i64 %left, 0
              br i1 %is_done, label %end, label %again
            again:
              %next = sub i64 %left, 1
              %callee = load volatile {pointer(signature)}, {pointer(pointer(signature))} @{other}.address
              {call}
              {afterwards}
              {ending}
            }}
            """
    values = [f"{n}.0" if type_ == "double" else n for n, type_ in enumerate(types)]
    call = f"call {convention} {returned} @ping{number}({operands('%block', '%left', values)})"
    return f"""{text}define i64 @pair{number}(i64 %left) {{
          %block = alloca {BLOCK}
          {"" if result == "void" else "%r = "}{call}
          {"%w" if "%w" in to_number else "%v"} = {to_number}
          ret i64 %v
        }}
        """


class TailCalls(BaselineTest):
    def test_random_pairs(self):
        names = [f"pair{number}" for number in range(PAIRS)]
        table = f"long {'(long), '.join(names)}(long);\nlong (*const pairs[])(long) = {{{', '.join(names)}, 0}};\n"
        main = self.compile("main.c", MAIN + table)
        for seed in SEEDS:
            rng = random.Random(seed)
            Path("pairs.ll").write_text(target_lines() + DECLARATIONS + "".join(pair(rng, n) for n in range(PAIRS)))
            run(CLANG, "-O2", "-Xclang", "-disable-llvm-passes", "-w", "pairs.ll", main, "-o", "oracle")
            expected = run("./oracle").splitlines()
            self.assertGreater(sum(line.endswith("flat") for line in expected), PAIRS / 3)
            for way in WAYS:
                actual = run(JITNEY, "run", *way, "pairs.ll", main).splitlines()
                for number, (ours, native) in enumerate(zip(actual, expected, strict=True)):
                    self.assertIn(ours, (native, native.replace("deep", "flat")), f"seed {seed}, pair {number}, {way}")

    def test_a_loop_that_moved_to_optimized_code_leaves_no_frame_in_later_calls(self):
        source = """void note_depth(void);
            static long turn(long);
            static long (*volatile next)(long) = turn, rounds = 100000;
            static long turn(long left) {
              for (; rounds > 0; rounds--) note_depth();
              rounds = 1;
              return left ? next(left - 1) : 0;
            }
            long (*const pairs[])(long) = {turn, 0};"""
        run(CLANG, "-O2", "-fPIC", "-c", "-emit-llvm", "-xc", "-", "-o", "turn.bc", input=source)
        self.assertEqual(run(JITNEY, "run", "--no-background", "turn.bc", self.compile("main.c", MAIN)), "0 flat\n")

    def test_a_long_run_of_pure_calls_is_not_searched_for_each(self):
        """That would take many minutes."""
        count = 100_000
        calls = "".join(f"%v{n + 1} = tail call i32 @same(i32 %v{n})\n" for n in range(count))
        Path("pure.ll").write_text(f"""define i32 @same(i32 %x) readnone nounwind willreturn {{ ret i32 %x }}
            define i32 @main() {{ %v0 = add i32 0, 0  {calls}  ret i32 %v{count} }}""")
        run(JITNEY, "run", "--compiler", "baseline", "--no-fallback", "pure.ll")

    def test_a_function_can_forbid_them(self):
        Path("frames.ll").write_text(f"""declare {PTR} @llvm.returnaddress(i32)
            define {PTR} @inner() noinline {{ %to = call {PTR} @llvm.returnaddress(i32 0)  ret {PTR} %to }}
            define {PTR} @outer() noinline "disable-tail-calls"="true" {{
              %to = tail call {PTR} @inner()
              ret {PTR} %to
            }}""")
        main = self.compile("main.c", "void *outer(void); int main(void) { return outer() != outer(); }")
        for way in WAYS:
            run(JITNEY, "run", *way, "frames.ll", main)


unittest.main()
