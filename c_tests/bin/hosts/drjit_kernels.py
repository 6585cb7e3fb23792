"""Runs loops, scatters and derivatives through Dr.Jit's LLVM back end, and prints the values of each on a line."""

import drjit as dr
from drjit.llvm.ad import Float, UInt32


@dr.syntax
def escape_times(x, y):
    real, imaginary, count = Float(0), Float(0), UInt32(0)
    while (real * real + imaginary * imaginary < 4) & (count < 200):
        real, imaginary = real * real - imaginary * imaginary + x, 2 * real * imaginary + y
        count += 1
    return count


counts = escape_times(*dr.meshgrid(dr.linspace(Float, -2, 1, 256), dr.linspace(Float, -1, 1, 256)))
histogram = dr.zeros(UInt32, 26)
dr.scatter_add(histogram, 1, counts // 8)
print("mandelbrot", *histogram)

inputs = dr.linspace(Float, 0, 3, 64)
wanted, weights = dr.sin(inputs) * dr.exp(-inputs), dr.zeros(Float, 8)
for _ in range(50):
    dr.enable_grad(weights)
    guess = dr.gather(Float, weights, dr.arange(UInt32, 64) // 8)
    dr.backward(dr.sum(dr.square(guess - wanted)))
    weights = dr.detach(weights) - 0.02 * dr.grad(weights)
    dr.eval(weights)
print("descent", *weights)
