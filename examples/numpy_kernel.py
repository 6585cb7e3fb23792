"""Compiles a kernel with Jitney and runs it on NumPy arrays. It needs libjitney.so.1 where the loader finds it."""

import ctypes
from types import TracebackType
from typing import Self

import numpy

jitney = ctypes.CDLL("libjitney.so.1")
Pointer = ctypes.c_void_p
jitney.jitney_engine_new.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p, Pointer, Pointer]
jitney.jitney_engine_new.restype = Pointer
jitney.jitney_engine_entry.argtypes = [Pointer]
jitney.jitney_engine_entry.restype = ctypes.CFUNCTYPE(None, ctypes.POINTER(Pointer))
jitney.jitney_engine_free.argtypes = [Pointer]
jitney.jitney_error_message.argtypes = [Pointer]
jitney.jitney_error_message.restype = ctypes.c_char_p
jitney.jitney_error_free.argtypes = [Pointer]

Value = ctypes.c_int64 | ctypes.c_double | ctypes.c_void_p

# y = a * x + y, and the sum of that.
AXPY = """
define double @axpy(i64 %count, double %a, ptr %x, ptr %y) {
entry:
  br label %head
head:
  %i = phi i64 [0, %entry], [%next, %body]
  %sum = phi double [0.0, %entry], [%new_sum, %body]
  %is_done = icmp eq i64 %i, %count
  br i1 %is_done, label %end, label %body
body:
  %x_place = getelementptr double, ptr %x, i64 %i
  %y_place = getelementptr double, ptr %y, i64 %i
  %x_value = load double, ptr %x_place
  %y_value = load double, ptr %y_place
  %product = fmul double %a, %x_value
  %value = fadd double %product, %y_value
  store double %value, ptr %y_place
  %new_sum = fadd double %sum, %value
  %next = add i64 %i, 1
  br label %head
end:
  ret double %sum
}
"""


class Engine:
    """One function, called with a ctypes value for each argument and then one for the result."""

    def __init__(self, ir: str, entry: str) -> None:
        self.handle, text = Pointer(), ir.encode()
        if error := jitney.jitney_engine_new(text, len(text), entry.encode(), None, ctypes.byref(self.handle)):
            message = jitney.jitney_error_message(error).decode()
            jitney.jitney_error_free(error)
            raise ValueError(message)

    def __call__(self, *values: Value) -> None:
        jitney.jitney_engine_entry(self.handle)((Pointer * len(values))(*map(ctypes.addressof, values)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        jitney.jitney_engine_free(self.handle)


def main() -> None:
    x, y, total = numpy.arange(5.0), numpy.ones(5), ctypes.c_double()
    with Engine(AXPY, "axpy") as axpy:
        axpy(ctypes.c_int64(x.size), ctypes.c_double(2), Pointer(x.ctypes.data), Pointer(y.ctypes.data), total)
    print(y, total.value)


if __name__ == "__main__":
    main()
