"""What docs/python.md shows. It needs NumPy, SciPy and an LLVM."""

import tempfile

import jitney
import numpy
import scipy.integrate  # type: ignore[import-untyped]

session = jitney.Session()

# Arrays
module = session.add("""
    define void @double_first(ptr %values) {
      %old = load double, ptr %values
      %new = fmul double %old, 2.0
      store double %new, ptr %values
      ret void
    }""")
values = numpy.array([21.0, 1.0])
module["double_first"](values)
print(values)  # [42.  1.]

# Objects
code = session.compile("define double @parabola(double %x) { %y = fmul double %x, %x  ret double %y }")
parabola = session.add(code).function("parabola", "double (double)")

# SciPy
area, _ = scipy.integrate.quad(scipy.LowLevelCallable(parabola.ctypes), 0, 3)
print(round(area))  # 9

# Callbacks
session.define("report", lambda number: print("got", number))
module = session.add("declare void @report(i64)  define void @run() { call void @report(i64 7)  ret void }")
module["run"]()  # got 7

# Errors
try:
    session.add("define i32 @broken() { ret i64 0 }")
except jitney.Error as error:
    print(error.code.name)  # INVALID_IR

# Hot swap
module = session.add("define i32 @answer() { ret i32 1 }", swappable=True)
answer = module["answer"]
module.replace("define i32 @answer() { ret i32 42 }")
print(answer())  # 42

# Options
with tempfile.TemporaryDirectory() as folder:
    session = jitney.Session(cache=folder, executor=True, executor_timeout=10)
    module = session.add("define i32 @crash() { %x = load volatile i32, ptr null  ret i32 %x }")
    try:
        module["crash"]()
    except jitney.Error as error:
        print(error.code.name, session.statistics["cache_misses"] > 0)  # DISCONNECTED True
