"""The readers of bitcode, of text and of LLVM's memory make the same IR of the same module, under each LLVM."""

import difflib
import random
import unittest
from pathlib import Path

from ir.common import IS_THOROUGH, SAMPLES, in_parallel, output, pipe, printed, tool
from support.harness import BACKENDS, BUILD, CLANG, JITNEY, PYTHON, ROOT, ScratchTest, run

PROGRAMS = ROOT / "c_tests/link/programs"
INPUTS = ROOT / "build/inputs"


def assert_same(what, expected, actual):
    if expected != actual:
        lines = (text.decode(errors="replace").splitlines() for text in (expected, actual))
        difference = [line[:400] for line in difflib.unified_diff(*lines, n=0, lineterm="")]
        raise AssertionError("\n".join([f"{what} differ:", *difference[:20]]))


def check(name, ir, major):
    """Has an LLVM write a module in both forms, and gives what Jitney makes of it."""
    bitcode = output(tool("opt", major), "-o", "-", data=ir)
    expected = printed(bitcode)
    text = output(tool("llvm-dis", major), "-o", "-", data=bitcode)
    assert_same(f"{name}: the bitcode and the text of LLVM {major}", expected, printed(text))
    assert_same(f"{name}: the bitcode and the memory of LLVM {major}", expected, printed(bitcode, through=major))
    return expected


def clang(compiler, source, *flags):
    # The older one has no such type on x86-64.
    flags += ("-D_Float16=float",) if compiler == "clang-14" else ()
    return output(compiler, "-w", "-emit-llvm", "-c", *flags, source, "-o", "-", data=b"")


def compiler_for(major):
    """One whose bitcode that LLVM can read."""
    return "clang-22" if major == "22" else "clang-14"


class Readers(ScratchTest):
    def check_sources(self, sources, flag_sets, majors=BACKENDS):
        cases = [(source, flags, major) for source in sources for flags in flag_sets for major in majors]
        self.assertTrue(cases)

        def check_case(case):
            source, flags, major = case
            standard = ["-std=c++20"] if source.suffix == ".cpp" else []
            check(f"{source.name} {flags}", clang(compiler_for(major), source, *standard, *flags.split()), major)

        in_parallel(check_case, cases)

    def test_every_construct(self):
        sample = (SAMPLES / "everything.ll").read_bytes()
        for major in BACKENDS:
            check("everything.ll", sample, major)
        # LLVM 14 keeps the types of pointers, and so changes nothing when it reads this.
        assert_same(
            "the sample and LLVM 14's bitcode of it", printed(sample), printed(output("llvm-as-14", data=sample))
        )

    def test_text_as_people_save_it(self):
        sample = (SAMPLES / "everything.ll").read_bytes()
        for variant in (b"\xef\xbb\xbf" + sample, sample.replace(b"\n", b"\r\n"), sample.rstrip(), sample + b"\0"):
            assert_same("the sample and a variant", printed(sample), printed(variant))

    def test_llvms_own_spacing_and_any_other(self):
        """The first has a quick way through the reader."""
        text = output(tool("llvm-dis", BACKENDS[0]), data=clang(CLANG, PROGRAMS / "arithmetic.c", "-g"))
        assert_same("LLVM's text and a variant", printed(text), printed(text.replace(b"\n", b" \n")))

    def test_what_is_printed_is_llvms_text(self):
        once = printed(clang("clang-22", PROGRAMS / "exceptions.cpp", "-std=c++20", "-O2"))
        output("llvm-as-22", data=once)
        code = [line.split(b";")[0].rstrip() for line in once.splitlines() if not line.startswith(b";")]
        self.assertEqual(code, printed(once).splitlines())

    def test_c_and_cpp_programs(self):
        sources = sorted([*PROGRAMS.glob("*.c*"), *(ROOT / "c_tests/compile/baseline").glob("*.c*")])
        if IS_THOROUGH:
            self.check_sources(sources, ["-O0", "-O2 -g"])
        else:
            self.check_sources(sources[::9], ["-O0 -g", "-O2"])

    def test_sqlite_and_lua(self):
        run(ROOT / "scripts/fetch-inputs.sh", INPUTS)
        lua = sorted((INPUTS / "lua").glob("*.c"))
        self.check_sources(lua if IS_THOROUGH else [INPUTS / "lua/lvm.c"], ["-O1"])
        if IS_THOROUGH:
            self.check_sources([INPUTS / "sqlite/sqlite3.c"], ["-O0"], BACKENDS[:1])

    def test_postgresqls_bitcode(self):
        files = sorted(Path("/usr/lib/postgresql/15/lib/bitcode/postgres/utils/adt").glob("*.bc"))
        self.assertGreater(len(files), 50)
        for major in BACKENDS:
            chosen = random.Random(major).sample(files, 30 if IS_THOROUGH else 3)
            in_parallel(lambda file, major=major: check(file.name, file.read_bytes(), major), chosen)
        in_parallel(lambda file: printed(file.read_bytes()), files)

    def test_csmith(self):
        for seed in range(6 if IS_THOROUGH else 1):
            run("csmith", "--seed", str(seed), "--output", f"{seed}.c")
        self.check_sources(sorted(self.folder.glob("*.c")), ["-O0 -I/usr/include/csmith", "-O2 -I/usr/include/csmith"])

    def test_llvm_stress(self):
        def check_seed(case):
            major, seed = case
            text = output(tool("llvm-stress", major), f"--seed={seed}", "--size=200", data=b"")
            # It also makes types that are not read.
            if b"x86_mmx" not in text:
                check(f"llvm-stress {seed}", text, major)

        in_parallel(check_seed, [(major, seed) for major in BACKENDS for seed in range(40 if IS_THOROUGH else 6)])

    def test_rust(self):
        source = ROOT / "c_tests/link/real_programs/rust_main.rs"
        for flags in (["-g"], ["-O"]):
            run("rustc", "--edition=2024", "--crate-type=lib", "--emit=llvm-bc,llvm-ir", *flags, source)
            bitcode = Path("rust_main.bc").read_bytes()
            assert_same("rustc's bitcode and text", printed(bitcode), printed(Path("rust_main.ll").read_bytes()))
            if "22" in BACKENDS:
                check("rust_main", bitcode, "22")

    def test_llvmlite(self):
        script = """
import sys
from llvmlite import binding, ir
module, double, index = ir.Module(), ir.DoubleType(), ir.IntType(64)
function = ir.Function(module, ir.FunctionType(double, [double.as_pointer(), index]), "square at")
builder = ir.IRBuilder(function.append_basic_block())
value = builder.load(builder.gep(function.args[0], [function.args[1]]))
builder.ret(builder.call(module.declare_intrinsic("llvm.pow", [double]), [value, double(2)]))
open("text.ll", "w").write(str(module))
open("bitcode.bc", "wb").write(binding.parse_assembly(str(module)).as_bitcode())
"""
        run(PYTHON, "-c", script)
        text = printed(Path("text.ll").read_bytes())
        self.assertIn(b"call double @llvm.pow.f64(double %4, double 0x4000000000000000)", text)
        assert_same("llvmlite's text and bitcode", text, printed(Path("bitcode.bc").read_bytes()))

    def test_a_wrapper_and_several_modules_in_a_file(self):
        Path("a.c").write_text("int half(void); int main(void) { return 2 * half(); }")
        Path("b.c").write_text("static int value = 21; int half(void) { return value; }")
        run(CLANG, "-emit-llvm", "-c", "a.c", "b.c")
        run("llvm-cat-22", "-b", "a.bc", "b.bc", "-o", "both.bc")
        both = Path("both.bc").read_bytes()
        header = b"".join(word.to_bytes(4, "little") for word in (0x0B17C0DE, 0, 20, len(both), 7))
        for ir in (both, header + both + bytes(12)):
            Path("file").write_bytes(ir)
            result = pipe(
                JITNEY, "run", "--compiler=baseline", "--no-fallback", "file", data=b"", major=str(BUILD / "none")
            )
            self.assertEqual(result.returncode, 42, result.stderr)


unittest.main()
