"""What depends on the LLVM that the package finds. EXPECTED_LLVM is its major, or empty."""

import os
from pathlib import Path

import jitney
from common import Case, constant, in_new_process

MAJOR = os.environ["EXPECTED_LLVM"]
# LLVM 18 has changed the offset.
OFFSET = """target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-f80:128-n8:16:32:64-S128"
    define i64 @f(i64 %base) {
      %start = inttoptr i64 %base to {i8, i128}*
      %field = getelementptr {i8, i128}, {i8, i128}* %start, i32 0, i32 1
      %offset = ptrtoint i128* %field to i64
      ret i64 %offset
    }"""


class Optimizer(Case):
    def test_the_property_says_which(self):
        self.assertEqual((self.session.llvm_version or "").partition(".")[0], MAJOR)

    def test_hot_code_is_optimized_in_another_process_and_means_the_same(self):
        result = in_new_process(f"""
            import jitney
            session = jitney.Session(tier_thresholds=(10, 10))
            f = session.add({OFFSET!r})["f"]
            results = {{f(0) for _ in range(1000)}}
            session.wait()
            has_llvm = "LLVM" in open("/proc/self/maps").read()
            print(results | {{f(0)}}, session.statistics["reoptimizations"], has_llvm)""")
        offset = 16 if MAJOR and int(MAJOR) >= 18 else 8
        self.assertEqual(result.stdout, f"{{{offset}}} {int(bool(MAJOR))} False\n", result.stderr)

    def test_what_only_llvm_reads(self):
        old = "declare i32 @llvm.ctlz.i32(i32) define i32 @f() { %n = call i32 @llvm.ctlz.i32(i32 1) ret i32 %n }"
        if MAJOR:
            self.assertEqual(self.function(old, type="i32 ()")(), 31)
        else:
            with self.fails("NO_LLVM", "install LLVM 22"):
                self.function(old)

    def test_hot_swap(self):
        if not MAJOR:
            with self.fails("NO_LLVM"):
                self.session.add(constant(1), swappable=True)
            return
        module = self.session.add(constant(1), swappable=True)
        f, sizes = module["f"], []
        for value in range(20):
            Path("next.ll").write_text(constant(value))
            module.replace("next.ll" if value % 2 else constant(value))
            self.assertEqual((f(), module.release_code()), (value, True))
            sizes.append(self.session.statistics["code_bytes"])
        self.assertEqual(sizes[-1], sizes[1])
        foreign = f.ctypes
        module.replace(constant(99))
        self.assertEqual((foreign(), module.release_code()), (99, False))

    def test_a_process_whose_global_scope_has_another_llvm(self):
        result = in_new_process(f"""
            import ctypes, jitney
            ctypes.CDLL("libLLVM.so.19.1", ctypes.RTLD_GLOBAL)
            session = jitney.Session(compiler="llvm" if {MAJOR!r} else None)
            print(session.add({constant(4)!r})["f"](), (session.llvm_version or "").partition(".")[0])""")
        self.assertEqual(result.stdout, f"4 {MAJOR}\n", result.stderr)

    def test_options_reach_the_compiler(self):
        with jitney.Session(compiler="baseline", fallback=False) as session:
            session.add(constant(1), cpu="x86-64-v2")["f"]()
            self.assertEqual(session.statistics["baseline_modules"], 1)
            with self.fails("UNSUPPORTED", "inline assembly"):
                session.add('define void @g() { call void asm "cld", ""() ret void }')["g"]
        if MAJOR:
            self.assertEqual(self.session.add(constant(1), optimization_level=3, passes="instcombine")["f"](), 1)
            self.assertEqual(self.session.statistics["baseline_modules"], 0)
