"""With NumPy, SciPy and llvmlite."""

import math

import llvmlite.binding
import llvmlite.ir
import numpy
import scipy.integrate
import scipy.ndimage
from common import Case, compiled, identity
from fused import fuse


class NumPy(Case):
    def test_an_array_is_passed_in_place(self):
        f = self.function(identity("ptr"))
        matrix = numpy.zeros((3, 4))
        for array in (matrix, matrix[1:], numpy.zeros(()), numpy.zeros(2, "datetime64[s]"), numpy.frombuffer(bytes(8))):
            self.assertEqual(f(array), array.ctypes.data)
        for array in (numpy.broadcast_to(5, ()), matrix):
            self.assertEqual((f(array), f(array.ctypes)), (array.ctypes.data,) * 2)
        for array in (matrix.T, matrix[:, 1]):
            self.assertRaisesRegex(ValueError, "argument 1.*contiguous", f, array)

    def test_its_scalars_are_numbers(self):
        f = self.function(identity("{ i32, float, ptr, i1 }"))
        given = (numpy.int8(-3), numpy.float32(0.5), numpy.uint64(8), numpy.True_)
        self.assertEqual(f(given), (-3, 0.5, 8, True))
        self.assertRaises(TypeError, f, (0, 0, numpy.float64(8), 0))
        self.assertRaises(TypeError, f, (numpy.float32(1), 0, 0, 0))

    def test_the_fused_loop_agrees_with_it(self):
        def formula(x, y):
            return -numpy.exp(numpy.sin(x) * numpy.cos(y)) + numpy.log(abs(y) + 1) ** 2.5 / 3

        x, y = numpy.random.default_rng(0).normal(size=(2, 50, 70))
        for arguments in ((x, y), (x.T, y.T), (x, 2), (x[0], y[:, :1]), ([], []), (1, 2)):
            numpy.testing.assert_allclose(fuse(formula)(*arguments), formula(*map(numpy.array, arguments)), 1e-12)


class SciPy(Case):
    def test_an_integrand_outlives_all_else(self):
        source = "double sin(double); double f(double x) { return sin(x); }"
        integrand = scipy.LowLevelCallable(self.function(compiled(source)).ctypes)
        self.session.close()
        self.assertAlmostEqual(scipy.integrate.quad(integrand, 0, math.pi)[0], 2)

    def test_a_name_is_free_again_once_it_is_done(self):
        for value in (1, 2):
            with self.session.add(f"define double @f(double %x) {{ ret double {value}.0 }}") as module:
                area, _ = scipy.integrate.quad(scipy.LowLevelCallable(module["f"].ctypes), 0, 1)
                self.assertAlmostEqual(area, value)

    def test_pointers_get_their_types_from_a_signature(self):
        f = self.function(
            compiled("int f(double *in, long n, double *out, void *data) { *out = in[n - 1]; return 1; }")
        )
        last = scipy.LowLevelCallable(f.ctypes, signature="int (double *, intptr_t, double *, void *)")
        self.assertEqual(list(scipy.ndimage.generic_filter(numpy.arange(4.0), last, 3, mode="wrap")), [1, 2, 3, 0])


class Llvmlite(Case):
    def test_both_kinds_of_module(self):
        module, double = llvmlite.ir.Module(), llvmlite.ir.DoubleType()
        function = llvmlite.ir.Function(module, llvmlite.ir.FunctionType(double, [double.as_pointer(), double]), "f")
        builder = llvmlite.ir.IRBuilder(function.append_basic_block())
        builder.ret(builder.fadd(builder.load(function.args[0]), function.args[1]))
        for source in (module, llvmlite.binding.parse_assembly(str(module))):
            for options in ({}, {"compiler": "llvm"}):
                self.assertEqual(self.session.add(source, private=True, **options)["f"](numpy.ones(1), 2), 3)
