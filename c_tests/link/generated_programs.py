"""Generated programs do under Jitney what they do when the system linker links them.

`generated_programs.py COUNT` tries that many csmith seeds. IR goes through every compiler.
"""

import subprocess
import sys
import unittest
from pathlib import Path

from support.harness import CLANG, EXECUTOR, HAS_LLVM, IS_X86, JITNEY, ScratchTest, run, runnable

SEEDS = int(sys.argv.pop(1)) if sys.argv[1:] and sys.argv[1].isdigit() else 4
VARIANTS = ["gcc -O0", "gcc -O2 -fno-pic -fdata-sections", f"{CLANG} -O1 -fPIC -ffunction-sections"]
if HAS_LLVM:
    VARIANTS += [f"{CLANG} -O0 -emit-llvm", f"{CLANG} -O2 -emit-llvm"]
COMPILERS = [
    ["--compiler", "llvm"],
    ["--compiler", "baseline", "--no-fallback"],
    ["--tier-threshold", "2", "--no-background"],
]


class GeneratedPrograms(ScratchTest):
    def check(self, inputs, expected):
        for where in [[], ["--executor", EXECUTOR], *(COMPILERS if inputs[0].endswith(".bc") else [])]:
            self.assertEqual(run(JITNEY, "run", *where, *inputs), expected)

    def test_csmith(self):
        compared = 0
        for seed in range(1, SEEDS + 1):
            run("csmith", "--seed", str(seed), "--output", "random.c")
            for variant in VARIANTS:
                output = "random.bc" if "-emit-llvm" in variant else "random.o"
                run(*variant.split(), "-w", "-I/usr/include/csmith", "-c", "random.c", "-o", output)
                run(CLANG, "-no-pie", output, "-o", "oracle")
                try:
                    expected = subprocess.check_output(runnable("./oracle"), text=True, timeout=1)
                except subprocess.TimeoutExpired:
                    break  # Not all of csmith's programs end.
                with self.subTest(seed=seed, variant=variant):
                    self.assertIn("checksum = ", expected)
                    self.check([output], expected)
                compared += 1
        self.assertGreater(compared, SEEDS * len(VARIANTS) // 2)

    def test_more_sections_than_the_elf_header_can_count(self):
        # The indices of these sections include those that mean "absolute" and "common" in a symbol.
        count = 34000
        load = "mov v{0}(%rip), %rax" if IS_X86 else "adrp x0, v{0}; ldr x0, [x0, :lo12:v{0}]"
        pieces = [
            f"""
            .section .data.v{n}, "aw"
            .balign 8
            v{n}: .quad {n}
            .section .text.f{n}, "axG", @progbits, f{n}, comdat
            .weak f{n}
            f{n}: {load.format(n)}; ret
            .section .data.table, "aw"
            .quad f{n}"""
            for n in range(count)
        ]
        start = '.section .note.GNU-stack, ""\n.section .data.table, "aw"\n.globl table\ntable:'
        many = self.compile("many.s", start + "".join(pieces) + "\n")
        source = f"""#include <stdio.h>
            extern long (*table[])(void);
            int main(void) {{
              long right = 0;
              for (long n = 0; n < {count}; n++) right += table[n]() == n;
              printf("%ld\\n", right);
            }}"""
        main = self.compile("main.c", source, "-Wall", "-Wextra", "-Werror")
        self.assertEqual(Path(many).read_bytes()[60:62], b"\0\0", "e_shnum must have overflowed")
        run("gcc", main, many, "-o", "oracle")
        self.assertEqual(run("./oracle"), f"{count}\n")
        self.check([main, many], f"{count}\n")


unittest.main()
