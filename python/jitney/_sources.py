"""What a user may give as a module, in the terms of the C API."""

from __future__ import annotations

import os
import sys

import jitney

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol, Union

    class BuiltModule(Protocol):
        """An `llvmlite.ir.Module`."""

        def get_unique_name(self, name: str = ...) -> str: ...

    class ParsedModule(Protocol):
        """An `llvmlite.binding.ModuleRef`."""

        def as_bitcode(self) -> bytes: ...

    Source = Union[str, bytes, bytearray, memoryview, os.PathLike[str], BuiltModule, ParsedModule]


def path_of(source: Source) -> bytes | None:
    """A `str` is a path if it is one line, and either names a file or has neither a global nor a body of IR."""
    if isinstance(source, str):
        may_be_ir = not source or "@" in source or "{" in source
        is_path = "\n" not in source and (not may_be_ir or os.access(source, os.F_OK))
        return os.fsencode(source) if is_path else None
    return os.fsencode(source) if isinstance(source, os.PathLike) else None


def content_of(source: Source) -> bytes:
    """Text, bitcode or an object, of a source that is no path."""
    if isinstance(source, str):
        return encode(source)
    if isinstance(source, (bytes, bytearray, memoryview)):
        return bytes(source)
    # Whoever has one of llvmlite's modules has imported that part of it.
    if (ir := sys.modules.get("llvmlite.ir")) and isinstance(source, ir.Module):
        return encode(str(source))
    if (binding := sys.modules.get("llvmlite.binding")) and isinstance(source, binding.ModuleRef):
        return bytes(source.as_bitcode())
    raise TypeError(f"a module is a str, bytes, a path or one of llvmlite's, not {type(source).__name__}")


def read(source: Source) -> bytes:
    """The content of any source, for a function of the C API that takes no path."""
    path = path_of(source)
    if path is None:
        return content_of(source)
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as cause:
        raise jitney.Error(jitney.Code.IO, f"cannot read {os.fsdecode(path)!r}: {cause.strerror}") from cause


def encode(text: str) -> bytes:
    """UTF-8, in which a byte that is not can stand as Python's file functions have it."""
    if not isinstance(text, str):
        raise TypeError(f"a str is needed, not {type(text).__name__}")
    return text.encode("utf-8", "surrogateescape")
