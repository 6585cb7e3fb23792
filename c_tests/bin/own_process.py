"""Under `jitney run` a program has the process to itself: its allocator, its definitions, the loader and the start.

Each program in own_process/ must do what it does when the system linker links it, however Jitney compiles and runs it.
"""

import os
import signal
import unittest
from itertools import product
from pathlib import Path

from support.harness import CLANG, EXECUTOR, HAS_LLVM, JITNEY, ROOT, ScratchTest, attempt, run, thinned

SOURCES = ROOT / "c_tests/bin/own_process"
HOT = ["--tier-threshold", "2"]
COMPILERS = [
    [],
    ["--compiler", "llvm"],
    ["--compiler", "baseline"],
    ["--lazy"],
    HOT,
    [*HOT, "--no-background", "--lazy"],
]


def build(command, sources, suffix):
    outputs = [Path(source).stem + suffix for source in sources]
    for source, output in zip(sources, outputs, strict=True):
        run(*command, "-w", SOURCES / source, "-o", output)
    return outputs


def library(source, name, *flags):
    run("gcc", "-shared", "-fPIC", SOURCES / source, *flags, "-o", name)
    return f"./{name}"


def outcome(*command, **options):
    result = attempt(*command, **options)
    return result.returncode, result.stdout, result.stderr


class OwnProcess(ScratchTest):
    def compare(self, sources, *rest, flags=(), link_flags=(), compilers=COMPILERS, **options):
        """`rest` is for both linkers. The oracle and the first input have one name, since programs print it."""
        # Without this, compilers assume that `strdup` changes no counter, and each in its own way.
        flags = ["-c", "-O2", "-fno-builtin", *flags]
        builds = [(["gcc", *flags], ".o", [[]])]
        if HAS_LLVM:
            builds += [([CLANG, *flags, "-fPIC", "-Xclang", "-disable-llvm-passes", "-emit-llvm"], ".bc", compilers)]
        for command, suffix, ways in builds:
            first, *others = build(command, sources, suffix)
            run(command[0], *link_flags, first, *others, *rest, "-lstdc++", "-lm", "-o", "program")
            expected = outcome("./program", **options)
            self.assertEqual(expected[0], 42, expected)
            os.replace(first, "program")
            for way, where in thinned(product(ways, [[], ["--executor", EXECUTOR]]), 3):
                with self.subTest(input=suffix, options=[*way, *where]):
                    actual = outcome(JITNEY, "run", "./program", *others, *rest, *way, *where, **options)
                    self.assertEqual(actual, expected)

    def allocating_libraries(self):
        library("allocating_library.c", "plugin.so")
        return library("allocating_library.c", "libgiven.so")

    def test_a_bump_allocator_serves_the_libraries(self):
        self.compare(["allocating.c", "allocator.c"], self.allocating_libraries(), flags=["-DBUMP"])

    def test_wrappers_of_the_c_librarys_allocator(self):
        given = self.allocating_libraries()
        for flags in [["-DNEXT"], []]:
            self.compare(["allocating.c", "allocator.c"], given, flags=flags, compilers=[[], ["--lazy"]])

    def test_an_allocator_from_an_archive_or_a_shared_library(self):
        given = self.allocating_libraries()
        run("ar", "rc", "liballocator.a", *build(["gcc", "-c"], ["allocator.c"], ".o"))
        for allocator in ["liballocator.a", library("allocator.c", "liballocator.so")]:
            self.compare(["allocating.c"], allocator, given, compilers=[[], ["--lazy"]])

    def test_an_allocator_with_a_lock_serves_threads_and_a_child(self):
        self.compare(["threads.cpp"], compilers=[[], ["--lazy"], HOT])

    def test_operators_serve_the_libraries(self):
        self.compare(["operators.cpp"], flags=["-std=c++17"])

    def test_definitions_prevail_over_the_libraries(self):
        library("definitions_library.cpp", "plugin.so", "-DPLUGIN")
        given = library("definitions_library.cpp", "libgiven.so", "-Wl,-z,now,-z,relro", "-lstdc++")
        self.compare(["definitions.cpp"], given, flags=["-std=c++17"])

    def test_another_cpp_runtime_is_kept_apart_from_llvms(self):
        (program,) = build(["clang-22", "-c", "-stdlib=libc++"], ["other_runtime.cpp"], ".o")
        run("clang-22", program, "-lc++", "-o", "program")
        self.assertEqual(outcome("./program")[0], 42)
        for where in [[], ["--executor", EXECUTOR]]:
            self.assertEqual(outcome(JITNEY, "run", program, "-lc++", *where), outcome("./program"))

    def test_the_loader_knows_the_modules(self):
        given = library("loader_library.c", "libgiven.so")
        # On AArch64 the system linker would otherwise put constants among the code.
        self.compare(["loader.c", "loader_other.c"], given, link_flags=["-rdynamic", "-Wl,-z,separate-code"])

    def test_the_loader_serves_a_handler_and_a_child(self):
        self.compare(["interrupted.c"], link_flags=["-rdynamic"], compilers=[[]])

    def test_a_librarys_thread_locals_are_there_for_a_handler(self):
        self.compare(["handler.c"], library("handler_library.c", "libgiven.so"), compilers=[["--compiler", "llvm"]])

    def test_threads_are_cancelled_and_joined(self):
        self.compare(["cancelled.c"], compilers=[[], ["--lazy"], HOT])

    def test_a_collector_finds_its_roots(self):
        self.compare(["collector.c"], "-lgc", compilers=[[], ["--lazy"]])

    def test_exit_handlers_take_turns_with_the_libraries(self):
        self.compare(["ending.c"], library("ending_library.c", "libgiven.so"), compilers=[[], ["--lazy"]])

    def test_nothing_of_jitneys_start_shows(self):
        def change_signals():
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

        self.compare(["start.c"], env={"LC_ALL": "C.UTF-8"}, preexec_fn=change_signals)


unittest.main()
