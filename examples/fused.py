"""Compiles a NumPy expression to one loop, which makes no array for any part of the expression.

The decorated function is called once, with placeholders in place of arrays. NumPy hands each operation on one to
`__array_ufunc__`, which writes it down as an instruction. Those become the body of the loop.
"""

from __future__ import annotations

import functools
import inspect
import struct
import timeit
from collections.abc import Callable
from typing import Any

import jitney
import numpy
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, NDArray

Array = NDArray[numpy.float64]

INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv", "negative": "fneg"}
INTRINSICS = {"absolute": "fabs", "power": "pow", **{name: name for name in ("sqrt", "exp", "log", "sin", "cos")}}

LOOP = """
define void @fused(i64 %count, ptr noalias %result, {parameters}) {{
entry:
  %is_empty = icmp eq i64 %count, 0
  br i1 %is_empty, label %end, label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  {body}
  %place = getelementptr double, ptr %result, i64 %i
  store double {value}, ptr %place
  %next = add i64 %i, 1
  %is_done = icmp eq i64 %next, %count
  br i1 %is_done, label %end, label %loop
end:
  ret void
}}
"""

session = jitney.Session()


class Body:
    """The instructions for one element."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: set[str] = set()

    def emit(self, instruction: str) -> Value:
        value = Value(self, f"%v{len(self.lines)}")
        self.lines.append(f"{value.name} = {instruction}")
        return value

    def load(self, array: str) -> Value:
        place = self.emit(f"getelementptr double, ptr {array}, i64 %i")
        return self.emit(f"load double, ptr {place.name}")


class Value(NDArrayOperatorsMixin):
    """Stands for an array, and is one element of it in the loop."""

    def __init__(self, body: Body, name: str) -> None:
        self.body, self.name = body, name

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: Any, *inputs: Any, **keywords: Any) -> Any:
        name, operands = ufunc.__name__, [operand(it) for it in inputs]
        if method != "__call__" or keywords:
            return NotImplemented
        if name in INSTRUCTIONS:
            return self.body.emit(f"{INSTRUCTIONS[name]} double {', '.join(operands)}")
        if name not in INTRINSICS:
            return NotImplemented
        callee = f"double @llvm.{INTRINSICS[name]}.f64"
        self.body.declarations.add(f"declare {callee}({', '.join(['double'] * len(operands))})")
        return self.body.emit(f"call {callee}({', '.join(f'double {it}' for it in operands)})")


def operand(value: Value | float) -> str:
    return value.name if isinstance(value, Value) else "0x" + struct.pack(">d", value).hex()


def fuse(expression: Callable[..., Any]) -> Callable[..., Array]:
    """Compiles a function of arrays. The result takes any that can be broadcast together, and computes in doubles."""
    body = Body()
    arrays = [f"%array{index}" for index in range(len(inspect.signature(expression).parameters))]
    value = operand(expression(*map(body.load, arrays)))
    ir = LOOP.format(parameters=", ".join(f"ptr {it}" for it in arrays), body="\n".join(body.lines), value=value)
    loop = session.add(ir + "\n".join(body.declarations), private=True).function("fused", release_gil=True)

    @functools.wraps(expression)
    def fused(*arguments: ArrayLike) -> Array:
        inputs = [numpy.asarray(it, numpy.float64, order="C") for it in numpy.broadcast_arrays(*arguments)]
        result = numpy.empty(inputs[0].shape)
        loop(result.size, result, *inputs)
        return result

    return fused


def main() -> None:
    def blend(x: Array, y: Array, z: Array) -> Array:
        return numpy.sqrt(x * x + y * y) * 0.5 + abs(z - x) / (1 + y)

    fused = fuse(blend)
    x, y, z = numpy.random.default_rng(1).random((3, 2_000_000))
    print("The results are", "the same" if numpy.array_equal(fused(x, y, z), blend(x, y, z)) else "different")
    for title, function in ("NumPy", blend), ("Fused", fused):
        print(f"{title}: {1000 * min(timeit.repeat(functools.partial(function, x, y, z), number=1, repeat=20)):.1f} ms")


if __name__ == "__main__":
    main()
