"""Runs functions on arrays and containers through Numba, and prints the values of each on a line."""

import llvmlite.binding
import numpy as np

# Numba's own cache of objects would displace the one that substitute.cpp sets.
llvmlite.binding.ExecutionEngine.set_object_cache = lambda *_: None

import numba  # noqa: E402


@numba.njit
def expression(a, b):
    return np.sqrt(a * a + b * b) + np.where(a > b, a, 2.0 * b)


@numba.njit(fastmath=True)
def dot(a, b):
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@numba.njit
def mandelbrot(side):
    counts = np.zeros((side, side), np.int32)
    for row in range(side):
        for column in range(side):
            z, c = 0j, complex(3 * column / side - 2, 2 * row / side - 1)
            while abs(z) < 2 and counts[row, column] < 30:
                z = z * z + c
                counts[row, column] += 1
    return counts


@numba.njit
def histogram(values):
    counts = {0: 0}
    for value in values:
        counts[value % 17] = counts.get(value % 17, 0) + 1
    return [counts[key] for key in range(17)]


@numba.njit
def checked(values, index):
    if index >= values.size:
        raise IndexError("past the end")
    return values[index]


@numba.vectorize(["uint8(uint8, uint8)"])
def brighten(a, b):
    return min(a + b, 255)


generator = np.random.default_rng(1)
a, b = generator.random((2, 1000))
p, q = generator.integers(0, 256, (2, 1000), np.uint8)
print("expression", *expression(a, b))
print("dot", dot(a, b))
print("mandelbrot", *mandelbrot(32).ravel())
print("histogram", *histogram(p))
print("brighten", *brighten(p, q))
try:
    print("checked", checked(p, 5), checked(p, 1000))
except IndexError:
    print("raised", checked(p, 5))
