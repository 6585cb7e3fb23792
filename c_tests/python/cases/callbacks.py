"""Generated code calls Python."""

import ctypes
import sys
import traceback
import weakref

import jitney
from common import CLANG, Case, compiled, constant, in_new_process

TWICE = "long given(long); long f(long x) { return given(given(x)); }"


class Failure(Exception):
    pass


def fail(*arguments):
    raise Failure(*arguments)


class Definitions(Case):
    def test_the_type_is_the_one_that_is_declared_before_or_after(self):
        self.session.define("given", lambda x: 3 * x)
        self.assertEqual(self.function(compiled(TWICE))(-2), -18)
        module = self.session.add(compiled("float later(char, double); float f(void) { return later(3, 0.5); }"))
        self.session.define("later", lambda n, x: n + x)
        self.assertEqual(module["f"](), 3.5)

    def test_an_object_needs_it_given(self):
        self.session.define("labs", lambda x: x + 1)
        module = self.session.add(compiled(TWICE.replace("given", "labs"), "gcc -fno-builtin -xc"))
        with self.fails("HOST", "give one to Session.define"):
            module["f"]
        self.session.undefine("labs")
        self.session.define("labs", lambda x: x + 1, "i64 (i64)")
        self.assertEqual(module.function("f", "i64 (i64)")(1), 3)

    def test_every_declaration_must_agree(self):
        self.session.add("define double @given() { ret double 1.0 }", private=True)
        self.session.define("given", abs)
        f = self.function(compiled(TWICE))
        self.assertRaisesRegex(TypeError, r"'given' as i32 \(\)", self.session.add, "declare i32 @given()")
        self.session.add("declare i32 @other()")
        self.assertRaisesRegex(TypeError, "'other' as", self.session.define, "other", abs, "double ()")
        self.session.define("other", abs)
        self.assertEqual(f(-2), 2)

    def test_a_ctypes_function_is_called_directly_and_kept(self):
        self.session.define("length", ctypes.CDLL(None).strlen)
        self.session.define("given", ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(lambda x: 2 * x))
        source = "long length(char *), given(long); long f(char *text) { return given(length(text)); }"
        self.assertEqual(self.function(compiled(source))(b"four"), 8)

    def test_a_result_cannot_point_into_an_object(self):
        results = [b"text", ctypes.c_char_p(b"text")]
        self.session.define("given", results.pop)
        f = self.function(compiled("char *given(void); int f(void) { return *given(); }"))
        while results:
            self.assertRaisesRegex(TypeError, "keep the object alive", f)

    def test_aggregates_and_pointers(self):
        self.session.define("given", lambda pair, address: (pair[1], pair[0] + address))
        ir = """declare { double, i64 } @given({ i8, double }, ptr)
            define { double, i64 } @f() {
              %r = call { double, i64 } @given({ i8, double } { i8 -1, double 2.0 }, ptr inttoptr (i64 16 to ptr))
              ret { double, i64 } %r
            }"""
        self.assertEqual(self.function(ir)(), (2.0, 15))

    def test_any_name_will_do(self):
        self.session.define('a "b"\\\né', lambda: 5)
        name = r'@"a \22b\22\5C\0A\C3\A9"'
        self.assertEqual(
            self.function(f"declare i8 {name}() define i8 @f() {{ %r = call i8 {name}() ret i8 %r }}")(), 5
        )

    def test_an_address(self):
        self.session.define("other", self.function(constant(9)).address)
        self.assertEqual(self.function(compiled("int other(void); int f(void) { return other(); }"))(), 9)

    def test_one_is_taken_back_once_nothing_uses_it(self):
        def given(x):
            return x

        reference = weakref.ref(given)
        self.session.define("given", given)
        with self.fails("DUPLICATE_SYMBOL"):
            self.session.define("given", given)
        del given
        f = self.function(compiled(TWICE))
        with self.fails("IN_USE"):
            self.session.undefine("given")
        self.assertEqual(f(1), 1)
        f.module.remove()
        self.session.undefine("given")
        self.assertIsNone(reference())
        self.assertRaises(KeyError, self.session.undefine, "given")

    def test_a_module_that_cannot_use_one_is_not_added(self):
        self.session.define("given", print)
        with self.fails("UNSUPPORTED", "variadic"):
            self.session.add("declare void @given(...)\n" + constant(1))
        self.assertEqual(self.session.add(constant(2))["f"](), 2)


class Exceptions(Case):
    def test_one_reaches_the_caller_with_its_traceback(self):
        self.session.define("given", fail)
        for release_gil in (False, True):
            try:
                self.function(compiled(TWICE), release_gil=release_gil)(4)
            except Failure as failure:
                self.assertEqual((failure.args, traceback.extract_tb(failure.__traceback__)[-1].name), ((4,), "fail"))
            else:
                self.fail("nothing was raised")

    def test_the_code_goes_no_further(self):
        self.session.define("next", fail)
        source = "int *next(void); int f(void) { int sum = 0; for (int *p; *(p = next());) sum += *p; return sum; }"
        for compiler in ["baseline", "llvm"] if self.session.llvm_version else ["baseline"]:
            self.assertRaises(Failure, self.session.add(compiled(source), compiler=compiler, private=True)["f"])

    def test_a_wrong_result_is_one(self):
        results = ["text", 2**64]
        self.session.define("given", lambda x: results.pop())
        f = self.function(compiled(TWICE))
        self.assertRaisesRegex(OverflowError, "result of given", f, 0)
        self.assertRaisesRegex(TypeError, "result of given", f, 0)

    def test_no_clean_up_and_no_library_is_skipped(self):
        calls = []
        self.session.define("given", lambda *_: fail(calls.append(0)))
        guarded = """extern "C" int given(void *, void *); struct Guard { int *flag; ~Guard() { *flag = 1; } };
            extern "C" void f(int *flag) { Guard guard{flag}; given(0, 0); given(0, 0); }"""
        sorting = """#include <stdlib.h>
            int given(const void *, const void *);
            void f(int *flag) { int values[3] = {0}; qsort(values, 3, sizeof(int), given); *flag = 1; }"""
        for code in (compiled(guarded, f"{CLANG} -O1 -emit-llvm -xc++"), compiled(sorting)):
            flag = bytearray(4)
            self.assertRaises(Failure, self.function(code), flag)
            self.assertEqual(flag[0], 1)
        self.assertEqual(len(calls), 2)

    def test_an_inner_call_has_its_own(self):
        def given(x):
            if x == 0:
                raise Failure
            try:
                return f(0)
            except Failure:
                return x + 1

        self.session.define("given", given)
        f = self.function(compiled(TWICE))
        self.assertEqual(f(1), 3)

    def test_one_on_a_thread_that_the_code_has_started(self):
        self.session.define("given", fail)
        source = """#include <pthread.h>
            void *given(void *);
            void f(void) { pthread_t thread; pthread_create(&thread, 0, given, 0); pthread_join(thread, 0); }"""
        self.assertRaises(Failure, self.function(compiled(source), release_gil=True))

    def test_a_lazy_call_lets_a_constructor_on_another_thread_finish(self):
        made = (
            "void given(void); __attribute__((constructor)) static void make(void) { given(); } int g() { return 1; }"
        )
        result = in_new_process(f"""
            import threading, time, jitney
            session, has_begun = jitney.Session(), threading.Event()
            session.define("given", lambda: (has_begun.set(), time.sleep(0.2)))
            other = session.add({compiled(made)!r})
            f = session.add({compiled("int g(void); int f(void) { return g() + 1; }")!r}, lazy=True)["f"]
            threading.Thread(target=other.function, args=["g"]).start()
            has_begun.wait()
            print(f())""")
        self.assertEqual(result.stdout, "2\n", result.stderr)

    def test_one_in_a_constructor_or_a_destructor(self):
        self.session.define("given", fail)
        source = "void given(void); __attribute__((%s)) static void hook(void) { given(); } void f(void) {}"
        self.assertRaises(Failure, self.function, compiled(source % "constructor"))
        f = self.function(compiled(source % "destructor"))
        self.assertRaises(Failure, f.module.remove)
        with self.fails("INVALID_ARGUMENT", "removed"):
            f()

    def test_one_with_no_caller_is_reported(self):
        self.session.define("given", fail)
        reports = []
        self.addCleanup(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = lambda report: reports.append(report.exc_type)
        self.assertEqual((self.function(compiled(TWICE)).ctypes(1), reports), (0, [Failure] * 2))

    def test_a_lazy_function_that_cannot_be_linked(self):
        source = "long missing(void); long f(void) { return missing() + 1; }"
        with jitney.Session(lazy=True) as session:
            f = session.add(compiled(source))["f"]
            with self.fails("UNDEFINED_SYMBOL", "missing"):
                f()
            session.define("missing", lambda: 1)
            self.assertEqual(f(), 2)

    def test_a_destructor_may_outlast_python(self):
        code = compiled("void given(void); __attribute__((destructor)) static void end(void) { given(); } void f() {}")
        for keeper in ("", "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))"):
            result = in_new_process(f"""
                import jitney
                session = jitney.Session()
                session.define("given", lambda: session)
                session.add({code!r})["f"]
                {keeper}""")
            self.assertEqual((result.returncode, result.stderr), (0, ""))
