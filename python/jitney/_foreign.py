"""Between this package and ctypes."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import jitney

from ._signature import Signature, Type

if TYPE_CHECKING:
    from ._native import Function, Handle

SCALARS: dict[str, Any] = {
    "void": None,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "ptr": ctypes.c_void_p,
    "i1": ctypes.c_bool,
    **{f"i{bits}": getattr(ctypes, f"c_int{bits}") for bits in (8, 16, 32, 64)},
}


class Pin:
    """Keeps a module's code, since nothing can stop a call through ctypes."""

    def __init__(self, function: Function, module: Handle) -> None:
        self.function = function
        self.module = module

    def __del__(self) -> None:
        self.module.let_go()


def as_ctypes(function: Function, type: str, module: Handle) -> Any:
    """The result keeps the code for as long as it lives."""
    signature = Signature(type)
    types = [signature.result, *signature.parameters]
    is_plain = all(it.text in SCALARS and set(it.attributes) <= {"signext", "zeroext"} for it in types)
    if not is_plain or signature.convention:
        raise jitney.Error(jitney.Code.UNSUPPORTED, f"ctypes has no type for '{type}'")
    result = ctypes.CFUNCTYPE(*map(ctype_of, types))(function.address)
    module.hold()
    result.__dict__["_pin"] = Pin(function, module)
    return result


def ctype_of(type: Type) -> Any:
    """That of a scalar."""
    return getattr(ctypes, f"c_uint{type.bits}") if type.is_unsigned and type.bits > 1 else SCALARS[type.text]


def as_pointer(value: Any) -> ctypes.c_void_p:
    """For an argument that is no buffer, address or function of Jitney's."""
    if not (hasattr(value, "_as_parameter_") or isinstance(value, type(ctypes.byref(ctypes.c_int())))):
        raise TypeError(f"a buffer, an address, a function or None is needed, not {type(value).__name__}")
    return ctypes.cast(value, ctypes.c_void_p)
