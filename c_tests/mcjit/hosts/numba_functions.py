"""Runs functions on arrays and containers through Numba, and prints the values of each on a line."""

import os
import time

import llvmlite.binding
import numpy as np
import timing

CACHES = "NUMBA_CACHE_DIR" in os.environ
in_engine = 0


def timed(method):
    def call(*arguments):
        global in_engine
        start = time.monotonic()
        result = method(*arguments)
        in_engine += time.monotonic() - start
        return result

    return call


for name in ["add_module", "add_global_mapping", "finalize_object", "get_function_address", "get_global_value_address"]:
    setattr(llvmlite.binding.ExecutionEngine, name, timed(getattr(llvmlite.binding.ExecutionEngine, name)))

# It keeps the methods that it finds.
import numba  # noqa: E402


@numba.njit(cache=CACHES)
def expression(a, b):
    return np.sqrt(a * a + b * b) + np.where(a > b, a, 2.0 * b)


@numba.njit(fastmath=True, cache=CACHES)
def dot(a, b):
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@numba.njit(cache=CACHES)
def mandelbrot(side):
    counts = np.zeros((side, side), np.int32)
    for row in range(side):
        for column in range(side):
            z, c = 0j, complex(3 * column / side - 2, 2 * row / side - 1)
            while abs(z) < 2 and counts[row, column] < 30:
                z = z * z + c
                counts[row, column] += 1
    return counts


@numba.njit(cache=CACHES)
def histogram(values):
    counts = {0: 0}
    for value in values:
        counts[value % 17] = counts.get(value % 17, 0) + 1
    return [counts[key] for key in range(17)]


@numba.njit(cache=CACHES)
def checked(values, index):
    if index >= values.size:
        raise IndexError("past the end")
    return values[index]


@numba.vectorize(["uint8(uint8, uint8)"], cache=CACHES)
def brighten(a, b):
    return min(a + b, 255)


def raising():
    try:
        return [checked(p, 5), checked(p, SIZE)]
    except IndexError:
        return [-1, checked(p, 5)]


SIZE, SIDE = (100_000, 128) if timing.SECONDS else (1000, 32)
generator = np.random.default_rng(1)
a, b = generator.random((2, SIZE))
p, q = generator.integers(0, 256, (2, SIZE), np.uint8)
work = {
    "expression": lambda: expression(a, b),
    "dot": lambda: [dot(a, b)],
    "mandelbrot": lambda: mandelbrot(SIDE).ravel(),
    "histogram": lambda: histogram(p),
    "brighten": lambda: brighten(p, q),
    "raising": raising,
}
timing.run(work, lambda: in_engine)
