"""What can be added, and how long it lasts."""

import codecs
import ctypes
import gc
import os
import pickle
import subprocess
import unittest.mock
import weakref
from pathlib import Path

import jitney
from common import CLANG, Case, compiled, constant, identity, in_new_process

SEVEN = "int f(void) { return 7; }"


class Sources(Case):
    def test_every_form(self):
        text, bitcode = constant(7), compiled(SEVEN)
        for source in (text, text.encode(), bytearray(bitcode), memoryview(bitcode), "\ufeff; é\r\n" + text + "\r\n"):
            self.assertEqual(self.function(source)(), 7)
        for name in ("a.ll", "with @ and space.ll", "é", os.fsdecode(b"\xff.bc")):
            Path(name).write_bytes(codecs.BOM_UTF8 + text.encode() + b"\r\n")
            self.assertEqual([self.function(name)(), self.function(Path(name))()], [7, 7])
        with self.fails("INVALID_OBJECT", "empty"):
            self.session.add("")
        self.assertRaises(TypeError, self.session.add, 7)

    def test_objects_archives_and_libraries_need_a_type(self):
        Path("a.o").write_bytes(compiled(SEVEN, "gcc -xc"))
        subprocess.run("ar rc a.a a.o && gcc -shared a.o -o a.so", shell=True, check=True)
        for source in ("a.o", "a.a", "a.so", Path("a.o").read_bytes(), self.session.compile(constant(7))):
            with self.session.add(source) as module:
                self.assertRaisesRegex(TypeError, r"module\.function\('f'", module["f"])
                self.assertEqual(module.function("f", "i32 ()")(), 7)

    def test_a_type_that_is_given_is_checked(self):
        module = self.session.add(identity("i32"))
        self.assertEqual(module.function("f", "zeroext i32(i32 noundef)")(-1), 2**32 - 1)
        self.assertRaisesRegex(TypeError, r"is i32 \(i32\), not", module.function, "f", "i64 (i32)")
        for wrong in ("", "i32", "int (int)", "i32 (i32", "i32 (void)", "i32 (i32) { }", "i32 ([x x i8])", "i0 ()"):
            with self.fails("INVALID_ARGUMENT", "as a function's type"):
                module.function("f", wrong)

    def test_a_variable(self):
        module = self.session.add("@count = global i32 5\n" + constant(1))
        self.assertEqual((sorted(module), "count" in module, module.type_of("count")), (["count", "f"], True, "i32"))
        self.assertEqual(ctypes.c_int.from_address(module.address("count")).value, 5)
        self.assertRaisesRegex(TypeError, "variable", module.function, "count")

    def test_errors_have_a_code_and_a_message(self):
        with self.fails("INVALID_IR", "module 'mine'"):
            self.session.add("define i32 @f() {\n ret i32 %nothing }", name="mine")
        with self.fails("IO", "missing.ll"):
            self.session.add("missing.ll")
        with self.fails("IO", "missing.ll"):
            self.session.compile("missing.ll")
        with self.fails("UNDEFINED_SYMBOL", "nowhere"):
            self.function(compiled("int nowhere(void); int f(void) { return nowhere(); }"))
        module = self.session.add(constant(1))
        with self.fails("DUPLICATE_SYMBOL"):
            self.session.add(constant(2))
        with self.assertRaises(KeyError) as caught:
            module["g"]
        copy = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((copy.code, str(copy)), (jitney.Code.SYMBOL_NOT_FOUND, caught.exception.message))
        self.assertRaises(ValueError, module.function, "f\0")
        self.assertEqual(module["f"](), 1)

    def test_wrong_options_raise(self):
        self.assertRaises(ValueError, jitney.Session, compiler="gcc")
        self.assertRaisesRegex(TypeError, "tier_thresholds", jitney.Session, tier_thresholds=5)
        self.assertRaises(OverflowError, jitney.Session, optimization_level=-1)
        for level in (4, 2**32):
            with self.fails("INVALID_ARGUMENT"):
                jitney.Session(optimization_level=level)

    def test_a_first_result_imports_nothing_large(self):
        result = in_new_process(f"""
            import sys
            before = set(sys.modules)
            import jitney
            jitney.Session().add({constant(1)!r})["f"]()
            print([it for it in set(sys.modules) - before if not it.startswith(("jitney", "__future__"))])
            print("LLVM" in open("/proc/self/maps").read())""")
        self.assertEqual(result.stdout, "[]\nFalse\n", result.stderr)


class Lifetime(Case):
    def ending(self, session):
        """A function, and a list that has an element once its module's destructor has run."""
        ended = []
        session.define("end", lambda: ended.append(1))
        source = "void end(void); __attribute__((destructor)) static void last(void) { end(); }" + SEVEN
        return session.add(compiled(source))["f"], ended

    def test_a_function_keeps_its_session_and_no_longer(self):
        f, ended = self.ending(jitney.Session())
        gc.collect()
        self.assertEqual((f(), ended), (7, []))
        gc.disable()
        self.addCleanup(gc.enable)
        del f
        self.assertEqual(ended, [1])

    def test_a_cycle_through_a_callback_is_collected(self):
        session = jitney.Session()
        f, ended = self.ending(session)
        session.define("cycle", lambda f=f: f, "void ()")
        reference = weakref.ref(session)
        del session, f
        gc.collect()
        self.assertEqual((reference(), ended), (None, [1]))

    def test_a_module_stays_without_its_object(self):
        self.session.add(constant(3, "other"))
        gc.collect()
        self.assertEqual(self.function(compiled("int other(void); int f(void) { return other(); }"))(), 3)

    def test_everything_raises_after_the_end(self):
        for end, text in (lambda f: f.module.remove(), "removed"), (lambda f: f.module.session.close(), "closed"):
            for is_called in (False, True):
                f, ended = self.ending(jitney.Session())
                if is_called:
                    f()
                end(f), end(f)
                self.assertEqual(ended, [1])
                for use in ("f()", "f.address", "f.ctypes", "f.module['f']", "list(f.module)", "takes(f)"):
                    with self.fails("INVALID_ARGUMENT", text):
                        eval(use, {"f": f, "takes": self.function(identity("ptr"))})
        with self.fails("INVALID_ARGUMENT", "closed"):
            f.module.session.add(constant(1))

    def test_a_module_that_another_uses_stays(self):
        used = self.session.add(constant(3, "other"))
        f = self.function(compiled("int other(void); int f(void) { return other(); }"))
        with self.fails("IN_USE"):
            used.remove()
        self.assertEqual((f(), used["other"]()), (3, 3))

    def test_a_weak_function_keeps_the_one_that_it_has_lost_to(self):
        for linkage in ("", "linkonce_odr"):
            winner = self.session.add(f"define {linkage} i32 @f() {{ ret i32 1 }}")
            winner["f"]
            f = self.session.add("define linkonce_odr i32 @f() { ret i32 1 }")["f"]
            with self.fails("IN_USE"):
                winner.remove()
            self.assertEqual(f(), 1)
            f.module.remove(), winner.remove()

    def test_code_that_is_running_goes_when_it_returns(self):
        for end in (lambda f: f.module.remove(), lambda f: f.module.session.close()):
            session, events = jitney.Session(), []
            session.define("note", events.append)
            source = """void note(int), leave(void); __attribute__((destructor)) static void last(void) { note(2); }
                void f(void) { leave(); note(1); }"""
            module = session.add(compiled(source))
            session.define("leave", lambda end=end, module=module: end(module["f"]))
            module["f"]()
            self.assertEqual(events, [1, 2])

    def test_a_function_that_is_passed_stays_for_the_call(self):
        passed, ended = self.ending(jitney.Session())
        self.session.define("leave", lambda: passed.module.session.close() or len(ended))
        f = self.function(compiled("int leave(void); int f(int (*g)(void)) { int n = leave(); return n + g(); }"))
        self.assertEqual((f(passed), ended), (7, [1]))

    def test_a_late_removal_that_has_failed_can_be_repeated(self):
        used = self.session.add(constant(3, "other"))
        user = self.function(compiled("int other(void); int f(void) { return other(); }")).module
        foreign = used["other"].ctypes
        used.remove()
        with unittest.mock.patch("sys.unraisablehook", lambda report: None):
            del foreign
        user.remove(), used.remove()
        self.assertEqual(self.session.add(constant(4, "other"))["other"](), 4)

    def test_a_ctypes_function_keeps_the_code(self):
        with jitney.Session() as session:
            f, ended = self.ending(session)
            foreign = f.ctypes
            f.module.remove()
        self.assertEqual((foreign(), ended), (7, []))
        del foreign
        self.assertEqual(ended, [1])

    def test_removal_gives_everything_back(self):
        def churn():
            for value in range(2000):
                with self.session.add(constant(value)) as module:
                    self.assertEqual(module["f"](), value)
            return len(gc.get_objects())

        self.assertLess(abs(churn() - churn()), 100)
        self.assertEqual((self.session.statistics["modules"], self.session.statistics["code_bytes"]), (0, 0))

    def test_a_forked_child_has_its_own(self):
        f = self.function(constant(1))
        if (child := os.fork()) == 0:
            f.module.remove()
            os._exit(self.function(identity("i13"))(2))
        self.assertEqual((os.waitpid(child, 0)[1] >> 8, f(), self.function(identity("i14"))(3)), (2, 1, 3))


class Services(Case):
    def test_the_cache_keeps_code_and_a_type_is_still_known(self):
        for hits in (0, 1):
            with jitney.Session(cache=Path("the cache")) as session:
                self.assertEqual(session.add(compiled(SEVEN))["f"](), 7)
                self.assertEqual(session.statistics["cache_hits"], hits)

    def test_an_executor_runs_the_code(self):
        source = """#include <unistd.h>
            int pid(void) { return getpid(); }
            double shift(char *to, const char *from, int n, double x) { while (n--) to[n] = from[n]; return -x; }
            long low_bits(char *p, char *q) { return (long)p % 64 + (long)q; }
            int length(char *a, char *b) { return __builtin_strlen(a) + __builtin_strlen(b); }
            void hang(void) { pause(); }"""
        with jitney.Session(executor=True, executor_timeout=60) as session:
            module = session.add(compiled(source))
            self.assertNotIn(module["pid"](), (0, os.getpid()))
            text = bytearray(b"abcdefgh")
            self.assertEqual((module["shift"](text, b"xy", 2, 1.5), text), (-1.5, b"xycdefgh"))
            module["shift"](memoryview(text)[2:], memoryview(text)[:4], 4, 0)
            self.assertEqual(text, b"xyxycdgh")
            self.assertEqual(module["low_bits"](text, 100), self.function(identity("ptr"))(text) % 64 + 100)
            self.assertEqual(session.add(identity("{ i8, [3 x double] }"))["f"]((1, (2, 3, 4))), (1, (2, 3, 4)))
            self.assertEqual([module["length"](b"a" * n, b"b" * n) for n in range(130)], list(range(0, 260, 2)))
            for local in (ctypes.c_char_p(b"a"), self.function(constant(1))):
                self.assertRaisesRegex(TypeError, "executor|another process", module["length"], local, b"")
            for refused in (lambda: module["pid"].ctypes, lambda: session.define("g", print)):
                with self.fails("UNSUPPORTED", "executor"):
                    refused()
        with jitney.Session(executor=True, executor_timeout=2) as session, self.fails("TIMED_OUT"):
            session.add(compiled(source))["hang"]()

    def test_a_crash_there_is_an_exception(self):
        with jitney.Session(executor=True) as session, self.fails("DISCONNECTED", "SIGSEGV"):
            session.add(compiled("int f(volatile int *p) { return *p; }", f"{CLANG} -emit-llvm -xc"))["f"](None)
