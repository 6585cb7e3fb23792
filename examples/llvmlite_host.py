"""llvmlite makes the objects, and Jitney links, runs and frees them. Any build of libjitney.so.1 will do."""

import ctypes
from collections.abc import Callable

import llvmlite.binding as llvm  # type: ignore[import-untyped]

Pointer = ctypes.c_void_p
CODE_BYTES = 3  # JITNEY_STATISTIC_CODE_BYTES

jitney = ctypes.CDLL("libjitney.so.1")


def declare(name: str, result: type | None, *parameters: type) -> Callable[..., int]:
    function = getattr(jitney, f"jitney_{name}")
    function.restype, function.argtypes = result, parameters
    return function  # type: ignore[no-any-return]


session_new = declare("session_new", Pointer, Pointer, Pointer)
session_free = declare("session_free", None, Pointer)
session_main_library = declare("session_main_library", Pointer, Pointer)
session_statistic = declare("session_statistic", Pointer, Pointer, ctypes.c_uint32, Pointer)
module_options_new = declare("module_options_new", Pointer, Pointer)
module_options_set_private = declare("module_options_set_private", Pointer, Pointer, ctypes.c_bool)
module_options_free = declare("module_options_free", None, Pointer)
library_add = declare("library_add", Pointer, Pointer, ctypes.c_char_p, ctypes.c_size_t, Pointer, Pointer)
module_lookup = declare("module_lookup", Pointer, Pointer, ctypes.c_char_p, Pointer)
module_remove = declare("module_remove", Pointer, Pointer)
error_message = declare("error_message", Pointer, Pointer)
error_free = declare("error_free", None, Pointer)


class JitneyError(Exception):
    pass


def check(error: int | None) -> None:
    if error:
        message = ctypes.string_at(error_message(error)).decode(errors="replace")
        error_free(error)
        raise JitneyError(message)


class Kernel:
    """A function, whose code is freed with this."""

    __slots__ = ("address", "module", "session")

    def __init__(self, session: "Session", module: int, address: int) -> None:
        self.session, self.module, self.address = session, module, address

    def __del__(self) -> None:
        check(module_remove(self.module))


class Session:
    """It lives for as long as any of its kernels. Each is a private module, so they may all have one name."""

    def __init__(self) -> None:
        self.handle, self.options = Pointer(), Pointer()
        check(session_new(None, ctypes.byref(self.handle)))
        check(module_options_new(ctypes.byref(self.options)))
        check(module_options_set_private(self.options, True))
        self.library = session_main_library(self.handle)

    def link(self, code: bytes, name: str) -> Kernel:
        module, address = ctypes.c_uint64(), ctypes.c_uint64()
        check(library_add(self.library, code, len(code), self.options, ctypes.byref(module)))
        if error := module_lookup(module.value, name.encode(), ctypes.byref(address)):
            check(module_remove(module.value))
            check(error)
        return Kernel(self, module.value, address.value)

    def code_bytes(self) -> int:
        value = ctypes.c_uint64()
        check(session_statistic(self.handle, CODE_BYTES, ctypes.byref(value)))
        return value.value

    def __del__(self) -> None:
        module_options_free(self.options)
        session_free(self.handle)


def target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(reloc="pic", codemodel="small")


def compile_ir(machine: llvm.TargetMachine, ir: str) -> bytes:
    module = llvm.parse_assembly(ir)
    module.triple = machine.triple
    return bytes(machine.emit_object(module))


def main() -> None:
    machine, session = target_machine(), Session()
    texts = (f"define i64 @kernel(i64 %x) {{ %y = mul i64 %x, {factor}  ret i64 %y }}" for factor in range(3))
    kernels = [session.link(compile_ir(machine, text), "kernel") for text in texts]
    print([ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(kernel.address)(7) for kernel in kernels])
    kernels.clear()
    print(session.code_bytes(), "bytes of code are left")


if __name__ == "__main__":
    main()
