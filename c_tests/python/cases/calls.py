"""Values pass to generated code and back."""

import array
import ctypes
import random
import sys
import threading

import jitney
from common import CLANG, Case, compiled, identity


class Scalars(Case):
    def test_the_type_comes_from_the_ir(self):
        f = self.function(
            "define double @f(i32 %n, double %x) {"
            "%m = sitofp i32 %n to double  %y = fmul double %m, %x  ret double %y }"
        )
        self.assertEqual((f(4, 10.5), f(-1, 3), f(True, -1.0)), (42, -3, -1))
        self.assertEqual((f.name, f.type), ("f", "double (i32, double)"))

    def test_an_integer_has_the_range_of_its_width_and_sign(self):
        for bits in (2, 8, 16, 17, 32, 63, 64):
            half = 2 ** (bits - 1)
            for sign, least, most in (
                ("", -half, 2 * half - 1),
                ("signext", -half, half - 1),
                ("zeroext", 0, 2 * half - 1),
            ):
                with self.subTest(bits=bits, sign=sign):
                    f = self.function(identity(f"i{bits}", before=sign, after=sign))
                    self.assertEqual([f(least), f(0), f(most)], [least, 0, most if sign else -1])
                    for wrong in (least - 1, most + 1, 2**200, -(2**200)):
                        self.assertRaisesRegex(OverflowError, rf"argument 1 of f\(\).* {least} to {most} ", f, wrong)

    def test_one_bit_is_a_bool(self):
        f = self.function(identity("i1"))
        self.assertIs(f(True), True)
        self.assertIs(f(0), False)
        self.assertRaises(OverflowError, f, 2)

    def test_floats_are_rounded_to_their_type(self):
        expected = {
            "half": 1366 / 4096 - 1 / 4096,
            "float": ctypes.c_float(1 / 3).value,
            "double": 1 / 3,
            "fp128": 1 / 3,
        }
        for type, value in expected.items():
            self.assertEqual(self.function(identity(type))(1 / 3), value, type)

    def test_wrong_arguments_raise(self):
        f = self.function("define void @f(i32 %n, double %x, ptr %p) { ret void }")
        self.assertIsNone(f(1, 2, None))
        self.assertRaisesRegex(TypeError, r"takes 3 arguments, not 2.*void \(i32, double, ptr\)", f, 1, 2)
        self.assertRaisesRegex(TypeError, "not 4", f, 1, 2, None, 4)
        self.assertRaisesRegex(TypeError, "keyword", f, 1, 2, None, x=1)
        for index, arguments in [
            (1, (1.0, 2, None)),
            (1, ("1", 2, None)),
            (2, (1, "2", None)),
            (3, (1, 2, "text")),
            (3, (1, 2, True)),
        ]:
            self.assertRaisesRegex(TypeError, f"argument {index} of f", f, *arguments)
        self.assertRaises(OverflowError, f, 1, 10**400, None)
        self.assertRaises(OverflowError, f, 1, 2, -1)
        self.assertRaises(TypeError, jitney.Function)

    def test_random_signatures_agree_with_gcc(self):
        types = {"signed char": "i8", "unsigned short": "i16", "int": "i32", "long": "i64"}
        types.update(float="float", double="double")
        generator = random.Random(1)
        lists = [generator.choices(list(types), k=generator.randrange(1, 30)) for _ in range(30)]
        source = "".join(
            f"double f{n}({', '.join(f'{type} a{i}' for i, type in enumerate(its))}) "
            f"{{ return {' + '.join(f'{i + 1}.0 * a{i}' for i in range(len(its)))}; }}"
            for n, its in enumerate(lists)
        )
        for command in ("gcc -O2 -xc", f"{CLANG} -O2 -xc", f"{CLANG} -O2 -emit-llvm -xc"):
            module = self.session.add(compiled(source, command), private=True)
            for n, its in enumerate(lists):
                given = None if "llvm" in command else f"double ({', '.join(map(types.get, its))})"
                values = [
                    generator.randrange(65536) if "unsigned" in it else generator.randrange(-128, 128) for it in its
                ]
                expected = sum(weight * value for weight, value in enumerate(values, 1))
                self.assertEqual(module.function(f"f{n}", given)(*values), expected, (command, its))

    def test_no_reference_is_lost_or_kept(self):
        f = self.function("define void @f(i64 %n, { ptr, double } %pair) { ret void }")
        number, buffer = 10**15, bytearray(1)
        watched = (number, buffer, f, None)
        counts = []
        for _ in range(3):
            for _ in range(1000):
                f(number, (buffer, 1.0))
                self.assertRaises(TypeError, f, number, (buffer, "wrong"))
            counts.append([sys.getrefcount(it) for it in watched])
        self.assertTrue(all(abs(early - late) < 100 for early, late in zip(counts[1], counts[2])), counts)
        buffer.append(0)


class Aggregates(Case):
    def test_they_are_tuples(self):
        for type, value in [
            ("{ i32, double }", (-1, 2.5)),
            ("<{ i8, [2 x { i1, float }] }>", (3, ((True, 0.5), (False, -1.0)))),
            ("<4 x float>", (1.0, 2.0, 3.0, 4.0)),
            ("{ <2 x i64>, ptr }", ((1, -2), 4096)),
            ("[9 x i64]", tuple(range(9))),
            ("{}", ()),
        ]:
            f = self.function(identity(type))
            self.assertEqual((f(value), f(list(value))), (value, value), type)
            self.assertRaisesRegex(TypeError, "values are needed", f, (*value, 0))

    def test_a_struct_in_memory_is_a_buffer(self):
        source = "typedef struct { long a[5]; } S; S f(S s, long n) { s.a[4] += n; return s; }"
        result, given = array.array("q", [0] * 5), array.array("q", range(5))
        self.function(compiled(source))(result, given, 10)
        self.assertEqual(list(result), [0, 1, 2, 3, 14])

    def test_another_convention(self):
        self.assertEqual(self.function(identity("i8", before="fastcc"))(-5), -5)

    def test_what_python_cannot_call_still_has_an_address(self):
        for ir, reason in [
            (identity("i128"), "over 64 bits"),
            (identity("{ <8 x float> }"), "depends on the CPU"),
            (identity("<8 x i1>"), "depends on the CPU"),
            (identity("[300 x i8]"), "over 255"),
            ("define void @f(i32 %n, ...) { ret void }", "variadic"),
        ]:
            f = self.function(ir)
            self.assertTrue(f.address)
            with self.fails("UNSUPPORTED", reason):
                f(0)


class Pointers(Case):
    def test_a_buffer_is_not_copied(self):
        f = self.function(identity("ptr"))
        values = array.array("d", [1, 2, 3])
        start = values.buffer_info()[0]
        self.assertEqual((f(values), f(memoryview(values)[1:])), (start, start + 8))
        number = ctypes.c_int64()
        self.assertEqual(f(number), ctypes.addressof(number))
        self.assertRaises(BufferError, f, memoryview(values)[::2])

    def test_bytes_are_a_c_string(self):
        f = self.function(compiled("unsigned long strlen(const char *); int f(char *s) { return strlen(s); }"))
        self.assertEqual(f(b"seven77"), 7)

    def test_other_things_are_addresses(self):
        f, number = self.function(identity("ptr")), ctypes.c_int()
        callback = ctypes.CFUNCTYPE(None)(print)
        for value, address in [
            (None, 0),
            (2**64 - 1, 2**64 - 1),
            (f, f.address),
            (ctypes.c_void_p(12), 12),
            (ctypes.pointer(number), ctypes.addressof(number)),
            (ctypes.byref(number, 1), ctypes.addressof(number) + 1),
            (ctypes.cast(24, ctypes.c_char_p), 24),
            (callback, ctypes.cast(callback, ctypes.c_void_p).value),
        ]:
            self.assertEqual(f(value), address, value)

    def test_ctypes_calls_it_too(self):
        f = self.function("define zeroext i8 @f(i32 %n, float %x, ptr %p) { ret i8 200 }")
        self.assertEqual(f.ctypes.argtypes, (ctypes.c_int, ctypes.c_float, ctypes.c_void_p))
        self.assertEqual((f.ctypes(1, 2, None), ctypes.CFUNCTYPE(ctypes.c_uint8)(f.address)()), (200, 200))
        with self.fails("UNSUPPORTED", "ctypes"):
            _ = self.function(identity("{ i8 }")).ctypes


class Threads(Case):
    def test_a_call_releases_the_gil_on_request(self):
        source = """int usleep(unsigned);
            int f(volatile int *flags, int rounds) {
              for (flags[0] = 1; rounds-- && !flags[1];) usleep(1000);
              return flags[1];
            }"""
        for release_gil in (False, True):
            flags = array.array("i", [0, 0])

            def answer(flags=flags):
                while not flags[0]:
                    pass
                flags[1] = 1

            thread = threading.Thread(target=answer)
            thread.start()
            was_answered = self.function(compiled(source), release_gil=release_gil)(flags, 60000 if release_gil else 50)
            thread.join()
            self.assertEqual(was_answered, release_gil)

    def test_compiling_releases_it(self):
        ir = "\n".join(identity("i64", f"f{n}") for n in range(50000))
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        events = []
        thread = threading.Thread(target=lambda: (events.append("begun"), self.session.add(ir), events.append("added")))
        thread.start()
        events.append("other")
        thread.join()
        self.assertEqual(events, ["begun", "other", "added"])

    def test_many_share_a_session(self):
        def work(n, results):
            for value in range(100):
                with self.session.add(identity(f"i{20 + n}", f"f{n}")) as module:
                    results.append(module.function(f"f{n}", release_gil=True)(value))

        results = [[] for _ in range(8)]
        threads = [threading.Thread(target=work, args=it) for it in enumerate(results)]
        for method in (threading.Thread.start, threading.Thread.join):
            list(map(method, threads))
        self.assertEqual(results, [list(range(100))] * 8)
