"""Jitney's failures as exceptions."""

from enum import IntEnum


class Code(IntEnum):
    """Why a call failed. These are the `JITNEY_ERROR_` values of the C API."""

    __module__ = "jitney"

    INVALID_ARGUMENT = 1
    IO = 2
    INVALID_OBJECT = 3
    INVALID_IR = 4
    WRONG_TARGET = 5
    UNSUPPORTED = 6
    NO_LLVM = 7
    COMPILE_FAILED = 8
    SYMBOL_NOT_FOUND = 9
    UNDEFINED_SYMBOL = 10
    DUPLICATE_SYMBOL = 11
    RELOCATION_OUT_OF_RANGE = 12
    OUT_OF_MEMORY = 13
    IN_USE = 14
    HOST = 15
    INTERNAL = 16
    CALL_FAILED = 17
    DISCONNECTED = 18
    TIMED_OUT = 19
    OVER_LIMIT = 20


class Error(Exception):
    """A failure of Jitney's, with its `code` and its `message`."""

    __module__ = "jitney"

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class SymbolError(Error, KeyError):
    """A module has no symbol of some name."""

    __module__ = "jitney"


def from_native(number: int, message: bytes) -> Error:
    """The exception for an error of the C API."""
    code = Code(number)
    return (SymbolError if code == Code.SYMBOL_NOT_FOUND else Error)(code, message.decode(errors="replace"))
