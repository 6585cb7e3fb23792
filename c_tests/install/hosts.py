"""Hosts that are built in unusual ways, or that have an LLVM of their own."""

import os
import re
import signal
import unittest
from pathlib import Path

from support.harness import BACKENDS, BUILD, CLANG, HAS_LLVM, PYTHON, ROOT, ScratchTest, attempt, run

STAGE = BUILD / "stage"
HOSTS = ROOT / "c_tests/install/hosts"
STRICT = ["-Wall", "-Wextra", "-Werror", f"-I{STAGE}/include", "-o", "host"]
SHARED = [f"-L{STAGE}/lib", "-ljitney", f"-Wl,-rpath,{STAGE}/lib"]
VERSION = os.environ["JITNEY_LLVM"]
# scripts/test.sh installs these. All but the last can lose a registration.
LIBGCC_VERSIONS = ["13.2.0", "13.3.0", "14.2.0", "15.2.0"] if os.environ.get("THOROUGH") else ["14.2.0"]

RELAY = """#include <stdexcept>
    struct Guard { int *count; ~Guard() { ++*count; } };
    extern "C" int relay(int (*function)(int), int value) {
      int count = 0;
      try { Guard guard{&count}; function(value); } catch (int thrown) { throw thrown + count; }
      throw std::runtime_error("even");
    }"""
CAUGHT = f"{2 * sum(range(2, 41, 2))} {2 * 20 * len('even')}"


class Minimal(ScratchTest):
    def test_a_static_host_whose_loader_always_fails(self):
        environment = {**os.environ, "PKG_CONFIG_PATH": str(STAGE / "lib/pkgconfig")}
        flags = run("pkg-config", "--libs", "--static", "jitney", env=environment).replace("-ljitney", "-l:libjitney.a")
        run("gcc", *STRICT, HOSTS / "minimal.c", *flags.split())
        source = """int puts(const char *), atexit(void (*)(void)); static _Thread_local int value = 40;
            static void end(void) { puts("end"); } int run(void) { return atexit(end), value += 2; }"""
        files = [
            self.compile("bound.c", source),
            self.compile("unbound.c", "int rand(void); int run(void) { return rand(); }"),
        ]
        expected = "42\nend\n-10\n"
        if HAS_LLVM:
            run(CLANG, "-c", "-emit-llvm", "bound.c")
            files, expected = [*files, "bound.bc"], expected + "42\nend\n"
        self.assertEqual(run("./host", *files), 2 * expected)
        if not HAS_LLVM:
            self.assertNotIn("c++", run("ldd", "host"))


class Exceptions(ScratchTest):
    def build(self, *flags):
        Path("relay.cpp").write_text(RELAY)
        own = [flag for flag in flags if flag.startswith("-stdlib")]
        run("clang++-22", *own, "-O1", "-fPIC", "-c", "relay.cpp")
        run("clang++-22", "-std=c++17", *STRICT, HOSTS / "throwing.cpp", *flags, *SHARED)

    def test_the_registration_can_be_replaced_or_turned_off(self):
        self.build()
        self.assertEqual(run("./host", "relay.o", "jitney"), f"{CAUGHT} 0 0\n")
        self.assertEqual(run("./host", "relay.o", "host"), f"{CAUGHT} 30 0\n")
        self.assertEqual(attempt("./host", "relay.o", "nobody").returncode, -signal.SIGABRT)

    def test_libcxx_and_llvms_unwinder(self):
        self.build("-stdlib=libc++", "-lc++", "-lc++abi", "-l:libunwind.so.1")
        bindings = attempt("./host", "relay.o", "jitney", env={"LD_DEBUG": "bindings"})
        self.assertRegex(
            bindings.stderr, r"libjitney\.so\S* \[0\] to \S*libunwind\.so\S* \[0\]: normal symbol `__register_frame'"
        )
        self.assertEqual((bindings.returncode, bindings.stdout), (0, f"{CAUGHT} 0 0\n"))

    def test_sanitizers(self):
        self.build("-fsanitize=address,undefined,function", "-fno-sanitize-recover=all")
        result = attempt("./host", "relay.o", "jitney")
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, f"{CAUGHT} 0 0\n", ""))


class Unwinders(ScratchTest):
    """The system's libgcc, newer ones from conda-forge, and LLVM's libunwind."""

    def check(self, host, arguments, expected):
        run("g++", "-std=c++17", "-fnon-call-exceptions", *STRICT, HOSTS / host, *SHARED)
        choices = {"libgcc_s": {}, "libunwind": {"LD_PRELOAD": "libunwind.so.1"}}
        for version in LIBGCC_VERSIONS:
            folder = ROOT / f"build/conda/libgcc-{version}/lib"
            choices[f"{folder}/libgcc_s"] = {"LD_LIBRARY_PATH": str(folder)}
        for library, environment in choices.items():
            with self.subTest(library):
                result = attempt("./host", *arguments, env={**environment, "LD_DEBUG": "bindings"})
                [binding] = re.findall(r"libjitney\.so.*`__register_frame'", result.stderr)
                self.assertIn(library, binding)
                self.assertNotIn("libunwind: ", result.stderr)
                self.assertEqual((result.returncode, result.stdout), (0, expected))

    def test_no_module_is_lost_wherever_others_have_been(self):
        source = """extern "C" void relay(void (*callback)()) {{
              try {{ asm("jmp 1f; .skip {size}; 1:"); callback(); }} catch (int one) {{ throw one + 0; }}
            }}"""
        objects = []
        for size, version in [(1, 1), (700, 4), (9000, 1), (50000, 3), (300000, 1)]:
            flags = ["-fPIC", f"-Wa,--gdwarf-cie-version={version}"]
            objects.append(self.compile(f"relay{size}.cpp", source.format(size=size), *flags))
        self.check("churn.cpp", objects, 2 * "4001\n")

    def test_a_handler_throws_out_of_a_rewritten_instruction(self):
        # gcc expects a fault only where there is an index, so the others are caught by the caller.
        source = """extern volatile long a[], b[]; volatile int zero;
            [[gnu::noipa]] static void store(bool is_a) { if (is_a) a[0] = 0; else b[0] = 0; }
            extern "C" int f(int which, int kept) {
              try {
                if (which == 0) return a[zero];
                if (which == 1) return b[zero];
                return store(which == 2), 0;
              } catch (int thrown) { return thrown + kept; }
            }"""
        variants = [["-O0"], ["-O2"], ["-O2", "-fno-pic"]]
        objects = [
            self.compile(f"f{n}.cpp", source, *flags, "-fnon-call-exceptions") for n, flags in enumerate(variants)
        ]
        self.check("faulting.cpp", objects, 3 * f"{4 * 107}\n")


class SignalHandlers(ScratchTest):
    def test_a_threads_first_use_of_a_thread_local(self):
        source = """extern __thread int hosts; __thread struct { int count; char rest[16 << 10]; } own = {10};
            int touch(void) {
              __atomic_add_fetch(&hosts, 1, __ATOMIC_RELAXED);
              return __atomic_add_fetch(&own.count, 1, __ATOMIC_RELAXED) - 10;
            }"""
        models = [[], ["-fPIC"], ["-fPIC", "-mtls-dialect=gnu2"], ["-fPIC", "-fvisibility=protected"]]
        objects = [self.compile(f"touch{index}.c", source, "-O2", *flags) for index, flags in enumerate(models)]
        run("gcc", *STRICT, "-rdynamic", HOSTS / "handlers.c")
        for keys in ["0", "100"]:
            result = attempt("./host", STAGE / "lib/libjitney.so", keys, *objects)
            self.assertEqual((result.returncode, result.stderr), (42, ""), keys)


class OwnLlvm(ScratchTest):
    def test_llvmlite_before_or_after_jitney(self):
        environment = {**os.environ, "LD_LIBRARY_PATH": str(STAGE / "lib"), "PYTHONPATH": str(ROOT / "examples")}
        for first in ["import llvmlite.binding", "import ctypes; ctypes.CDLL('libjitney.so.1')"]:
            output = run(PYTHON, "-Bc", f"{first}; import llvmlite_host; llvmlite_host.main()", env=environment)
            self.assertEqual(output, "[0, 7, 14]\n0 bytes of code are left\n")

    if HAS_LLVM:

        def test_a_module_of_another_copy_is_an_error(self):
            run("gcc", *STRICT, HOSTS / "other_llvm.c")
            config = f"llvm-config-{VERSION}"
            Path("exports").write_text("HOSTS { global: LLVMContext*; LLVMModuleCreate*; local: *; };")
            flags = [
                "-u",
                "LLVMContextCreate",
                "-Wl,--version-script=exports,--gc-sections,-Bsymbolic",
                "-lz",
                "-ltinfo",
            ]
            libraries = run(config, "--link-static", "--libfiles", "core").split()
            run("g++", "-shared", "-o", "hidden.so", *libraries, *flags)
            others = [f"/usr/lib/x86_64-linux-gnu/libLLVM-{it}.so" for it in ("14", "19", "22") if it not in BACKENDS]
            for other in ["./hidden.so", *others]:
                for order in [(other, STAGE / "lib/libjitney.so"), (STAGE / "lib/libjitney.so", other)]:
                    result = attempt("./host", *order)
                    self.assertEqual(result.returncode, 42, [order, result])
                    self.assertEqual(result.stdout.count("another copy of LLVM"), 3, order)


unittest.main()
