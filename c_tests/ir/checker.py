"""Jitney's checker and LLVM's verifier agree on seeded mutations of valid modules.

A mutation is made in text, and so must get past both parsers too. Where LLVM's gets it, it is also checked as bitcode.
"""

import random
import re
import sys

from ir.common import IS_THOROUGH, SAMPLES, in_parallel, output, pipe, printed
from support.harness import JITNEY, ROOT

COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 2000 if IS_THOROUGH else 300

# Each word can be changed for another of its group.
GROUPS = [
    "i1 i8 i16 i32 i64 i128 float double ptr void",
    "add sub mul udiv shl and fadd fmul",
    "trunc zext sext fptrunc fpext fptosi sitofp ptrtoint inttoptr bitcast",
    "unordered monotonic acquire release acq_rel seq_cst",
    "eq ne slt ugt oeq uno",
    "icmp fcmp",
    "xchg umax fadd",
    "internal private weak_odr common external extern_weak appending available_externally",
    "signext zeroext returned",
    "tail musttail",
]
TOKEN = re.compile(r"[%@]?[\w.]+")

# Jitney is stricter where LLVM's code generator would crash, or its object would be wrong.
STRICTER = ["a landingpad does not have two integers", "a variable that is defined must have a size"]
# These rules are for the optimizer, or about what the readers drop.
LAXER = [
    "llvm.lifetime.start/end can only be used on alloca",
    "mangled incorrectly",
    "assume",
    "assumption",
    "constraint",
    "inline asm",
    *(f"{opcode} exact" for opcode in ("add", "sub", "mul", "shl", "and")),
    # LLVM 14 has them.
    "constexprs are no longer supported",
]


def mutate(lines, chance):
    lines = list(lines)
    at = chance.choice(
        [index for index, line in enumerate(lines) if re.match(r"  +[^]]|@|de", line) and line.strip() != "]"]
    )
    near = min(max(at + chance.choice([-9, -3, -2, -1, 1, 2, 3, 9]), 0), len(lines) - 1)
    kind = chance.random()
    if kind < 0.25 and lines[at].startswith("  ") and lines[near].startswith("  "):
        lines.insert(near, lines.pop(at))
    elif kind < 0.3:
        del lines[at]
    else:
        token = chance.choice(list(TOKEN.finditer(lines[at])))
        if token[0][0] in "%@":
            choices = [
                it for line in lines[max(at - 15, 0) : at + 15] for it in TOKEN.findall(line) if it[0] == token[0][0]
            ]
        elif token[0].isdigit():
            choices = ["0", "1", "2", "3", "64"]
        else:
            choices = [it for group in map(str.split, GROUPS) if token[0] in group for it in group]
        if not choices:
            return mutate(lines, chance)
        lines[at] = lines[at][: token.start()] + chance.choice(choices) + lines[at][token.end() :]
    return lines


def with_names(text):
    """So that a line can move without spoiling the sequence of numbers. Jitney's printer leaves parameters unnamed."""
    text = output("opt-22", "-S", "-passes=instnamer", data=text)
    return [line for line in text.decode().splitlines() if line and not line.startswith(";")]


def judge(case):
    seed, lines = case
    mutant = mutate(lines, random.Random(seed))
    text = "\n".join(mutant).encode()
    theirs = pipe("llvm-as-22", data=text)
    forms = {"text": text}
    if (unverified := pipe("llvm-as-22", "--disable-verify", data=text)).returncode == 0:
        forms["bitcode"] = unverified.stdout
    said = theirs.stderr.decode(errors="replace")
    for form, ir in forms.items():
        ours = pipe(JITNEY, "print", data=ir)
        message = ours.stderr.decode(errors="replace")
        is_excused = any(it in message for it in STRICTER) or (ours.returncode == 0 and any(it in said for it in LAXER))
        if ours.returncode not in (0, 125) or ((ours.returncode == 0) != (theirs.returncode == 0) and not is_excused):
            changed = [line for line in mutant if line not in lines]
            return f"seed {seed}, as {form}: {changed}\nLLVM: {said[:400]}\nJitney: {message[:400]}"
    return theirs.returncode == 0


def main():
    sources = ["link/programs/unwinding.cpp", "link/programs/arithmetic.c", "link/programs/computed_jump.c"]
    modules = [(SAMPLES / "everything.ll").read_bytes()] * 3
    for source in sources:
        bitcode = output("clang-22", "-w", "-O1", "-emit-llvm", "-c", ROOT / "c_tests" / source, "-o", "-", data=b"")
        # That leaves only what affects code.
        modules.append(re.sub(rb"blockaddress\(.*?\)", b"null", printed(bitcode)))
    modules = [with_names(module) for module in modules]
    verdicts = in_parallel(judge, [(seed, modules[seed % len(modules)]) for seed in range(COUNT)])
    faults = [verdict for verdict in verdicts if isinstance(verdict, str)]
    print(
        f"{verdicts.count(True)} mutants are valid, {verdicts.count(False)} are not, and on {len(faults)} they disagree"
    )
    assert not faults, "\n\n".join(faults[:40])
    assert min(verdicts.count(True), verdicts.count(False)) > COUNT / 10


main()
