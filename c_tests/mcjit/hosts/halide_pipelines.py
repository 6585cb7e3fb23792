"""Runs vectorized and parallel image pipelines, and prints the values of each on a line."""

import halide as hl
import numpy as np
import timing

SIDE = 512 if timing.SECONDS else 64
x, y = hl.Var("x"), hl.Var("y")
work = {}
generator = np.random.default_rng(1)


def image(values):
    return hl.BoundaryConditions.repeat_edge(hl.Buffer(values.T).copy())


def stage(value):
    function = hl.Func()
    function[x, y] = value
    return function


def add(name, function, lanes):
    function.vectorize(x, lanes).parallel(y, 16)
    work[name] = lambda: np.asarray(function.realize([SIDE, SIDE])).ravel()


bytes_ = image(generator.integers(0, 256, (SIDE, SIDE), np.uint8))
shorts = image(generator.integers(-32768, 32768, (SIDE, SIDE), np.int16))
floats = image(generator.random((SIDE, SIDE), np.float32))

wide = stage(hl.u16(bytes_[x, y]))
across = stage((wide[x - 1, y] + wide[x, y] + wide[x + 1, y]) / 3)
blurred = stage(hl.u8((across[x, y - 1] + across[x, y] + across[x, y + 1]) / 3))
across.compute_at(blurred, y).vectorize(x, 16)
add("blur", blurred, 32)

edges = hl.absd(bytes_[x + 1, y], bytes_[x - 1, y])
brighter = hl.u8(hl.min(wide[x, y] + hl.u16(edges), 255))
average = hl.u8((wide[2 * x, y] + wide[2 * x + 1, y] + 1) / 2)
add("saturate", stage(hl.select(edges > 40, brighter, average)), 32)

product = hl.i32(shorts[x, y]) * shorts[x + 1, y] + hl.i32(shorts[x, y + 1]) * 77
add("fixed_point", stage(hl.i16(hl.clamp(product >> 12, -32768, 32767))), 16)

curve = hl.Func()
curve[x] = hl.pow(hl.f32(x) / 255, 0.45)
curve.compute_root().vectorize(x, 8)
level = hl.exp(-floats[x, y]) + hl.sqrt(floats[x + 1, y]) + hl.floor(floats[x, y + 1] * 8)
add("tone", stage(hl.lerp(curve[hl.i32(bytes_[x, y])], level, floats[x, y - 1])), 8)

k = hl.RDom([(0, 64)])
products = stage(hl.f32(0))
products[x, y] += floats[k.x, y] * floats[x, k.x]
products.compute_root().update().vectorize(x, 16)
add("matrix_product", stage(products[x, y]), 8)
timing.run(work)
