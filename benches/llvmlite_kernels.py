"""Links many kernels from llvmlite with one engine, then drops them. Prints "name value" pairs on one line."""

import argparse
import ctypes
import time
from collections.abc import Callable

import llvmlite.binding as llvm  # type: ignore[import-untyped]
from llvmlite_host import Session, compile_ir, target_machine
from resident import pss_bytes

PLACEHOLDER = "kernel_00000000"
IR = f"""@calls = internal global i64 0
    define double @{PLACEHOLDER}(double %x) uwtable {{
      %old = atomicrmw add ptr @calls, i64 1 monotonic
      %y = fmul double %x, 1.5
      ret double %y
    }}"""

# Links an object and finds a name in it. Gives what keeps the code alive, and the address.
Link = Callable[[bytes, str], tuple[object, int]]


def jitney() -> Link:
    session = Session()

    def link(code: bytes, name: str) -> tuple[object, int]:
        kernel = session.link(code, name)
        return kernel, kernel.address

    return link


def mcjit() -> Link:
    """One engine for all, as in Numba. It cannot free a kernel."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())

    def link(code: bytes, name: str) -> tuple[object, int]:
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine, engine.get_function_address(name)

    return link


def orc(uses_jitlink: bool) -> Link:
    lljit = llvm.create_lljit_compiler(use_jit_link=uses_jitlink)

    def link(code: bytes, name: str) -> tuple[object, int]:
        tracker = llvm.JITLibraryBuilder().add_object_img(code).export_symbol(name).link(lljit, name)
        return tracker, tracker[name]

    return link


ENGINES: dict[str, Callable[[], Link]] = {
    "jitney": jitney,
    "mcjit": mcjit,
    "rtdyld": lambda: orc(uses_jitlink=False),
    "jitlink": lambda: orc(uses_jitlink=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    code, link = compile_ir(target_machine(), IR), ENGINES[options.engine]()
    names = [f"kernel_{index:08}" for index in range(1, options.count + 1)]
    objects = [code.replace(PLACEHOLDER.encode(), name.encode()) for name in names]
    first = link(code, PLACEHOLDER)

    before, start = pss_bytes(), time.perf_counter()
    kernels = list(map(link, objects, names))
    microseconds, live = 1e6 * (time.perf_counter() - start), pss_bytes()
    function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    if any(function(address)(2) != 3 for _, address in [first, *kernels]):
        raise SystemExit("A kernel gave a wrong result.")
    kernels.clear()
    totals = {"us": microseconds, "bytes": live - before, "left_bytes": pss_bytes() - before}
    print(*(f"{name} {total / options.count}" for name, total in totals.items()))


if __name__ == "__main__":
    main()
