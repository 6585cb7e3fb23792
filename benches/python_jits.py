"""Takes small functions from text to a result, with one JIT for Python. Prints "name value" pairs on one line.

Each set-up imports only what it needs, since the first result is timed from outside.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Function = Callable[[int, float], float]
    # From IR and a function's name.
    Compile = Callable[[str, str], Function]


def source(index: int) -> tuple[str, str]:
    ir = f"""define double @f{index}(i32 %n, double %x) {{
      %m = add i32 %n, {index}
      %y = sitofp i32 %m to double
      %z = fmul double %x, %y
      ret double %z
    }}"""
    return ir, f"f{index}"


def jitney() -> Compile:
    from jitney import Session

    session = Session()
    return lambda ir, name: session.add(ir)[name]


def llvmlite(engine: str) -> Compile:
    """One engine serves all. It does not optimise or verify, and keeps no IR."""
    import ctypes

    import llvmlite.binding as llvm  # type: ignore[import-untyped]

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
    prototype = ctypes.PYFUNCTYPE(ctypes.c_double, ctypes.c_int, ctypes.c_double)
    if engine == "mcjit":
        jit = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    else:
        jit = llvm.create_lljit_compiler(machine, use_jit_link=engine == "jitlink")

    def with_mcjit(ir: str, name: str) -> Function:
        with llvm.parse_assembly(ir) as module:
            jit.add_module(module)
            address = jit.get_function_address(name)
            jit.remove_module(module)
        return prototype(address)

    def with_orc(ir: str, name: str) -> Function:
        tracker = llvm.JITLibraryBuilder().add_ir(ir).export_symbol(name).link(jit, name)
        function = prototype(tracker[name])
        function.__dict__["tracker"] = tracker
        return function

    return with_mcjit if engine == "mcjit" else with_orc


def first_result(compile: Compile, index: int) -> Function:
    function = compile(*source(index))
    if function(4, 10.5) != (4 + index) * 10.5:
        raise SystemExit("A function gave a wrong result.")
    return function


def measure(compile: Compile, count: int) -> None:
    import time

    from resident import pss_bytes

    before, start = pss_bytes(), time.perf_counter()
    functions = [first_result(compile, index) for index in range(1, count + 1)]
    seconds = time.perf_counter() - start
    print("us", 1e6 * seconds / count, "bytes", (pss_bytes() - before) / len(functions))


def time_calls(function: Function) -> None:
    import ctypes
    import math
    import timeit

    types, address = (ctypes.c_double, ctypes.c_int, ctypes.c_double), function.address  # type: ignore[attr-defined]
    ways = {
        "jitney": function,
        "cfunctype": ctypes.CFUNCTYPE(*types)(address),
        "pyfunctype": ctypes.PYFUNCTYPE(*types)(address),
        "builtin": math.copysign,
    }
    for name, way in ways.items():
        print(name, 10 * min(timeit.repeat("f(4, 10.5)", "f = way", number=100_000, globals={"way": way})), end=" ")


def main(engine: str, workload: str) -> None:
    compile = jitney() if engine == "jitney" else llvmlite(engine)
    first = first_result(compile, 0)
    if workload == "calls":
        time_calls(first)
    elif workload != "first":
        measure(compile, int(workload))


if __name__ == "__main__" and sys.argv[1] != "nothing":
    main(*sys.argv[1:])
