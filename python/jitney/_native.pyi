"""The C API for the rest of the package. Its source is in python/native."""

from _ctypes import CFuncPtr
from collections.abc import Callable, Mapping
from typing import Any, final

from ._module import Module

version: str

@final
class Handle:
    """A session or a module of the C API."""

    @property
    def is_closed(self) -> bool: ...
    @property
    def is_remote(self) -> bool: ...
    @property
    def users(self) -> int: ...
    def close(self) -> None:
        """Frees the session or removes the module, now or when its last user has left."""

    def hold(self) -> None:
        """Counts as a user until `let_go`."""

    def let_go(self) -> None: ...

@final
class Function:
    """A function of a module, which is called like any other. It keeps its module and session alive."""

    def __call__(self, *arguments: Any) -> Any: ...
    @property
    def module(self) -> Module:
        """The module that defines it."""

    @property
    def name(self) -> str:
        """The name of its symbol."""

    @property
    def __name__(self) -> str: ...
    @property
    def type(self) -> str | None:
        """Its type, such as 'double (i32, ptr)', or None if unknown."""

    @property
    def address(self) -> int:
        """Where its code is. That holds until its module is removed."""

    @property
    def ctypes(self) -> CFuncPtr:
        """A ctypes function, as for SciPy's LowLevelCallable. It keeps the code."""

# A callable, its name, and its signature's items.
_Callback = tuple[Callable[..., object], str, bytes]

def new_session(options: Mapping[str, object], is_remote: bool, /) -> Handle: ...
def add(session: Handle, content: bytes, options: Mapping[str, object], /) -> Handle: ...
def add_file(session: Handle, path: bytes, options: Mapping[str, object], /) -> Handle: ...
def compile(session: Handle, ir: bytes, options: Mapping[str, object], /) -> bytes: ...
def define(session: Handle, name: bytes, address: int, /) -> Handle: ...
def expect_lazy_code(session: Handle, /) -> None: ...
def set_executor_timeout(session: Handle, milliseconds: int, /) -> None: ...
def call_wrapper(session: Handle, wrapper: int, arguments: bytes, /) -> bytes: ...
def wait_for_tasks(session: Handle, /) -> None: ...
def statistic(session: Handle, which: int, /) -> int: ...
def llvm_version() -> str | None: ...
def lookup(module: Handle, name: bytes, /) -> int: ...
def symbol_type(module: Handle, name: bytes, /) -> str | None: ...
def symbols(module: Handle, /) -> list[bytes]: ...
def imports(module: Handle, /) -> list[bytes]: ...
def replace(module: Handle, ir: bytes, /) -> None: ...
def release_code(module: Handle, /) -> bool:
    """Frees replaced code, unless the session has a user."""

def new_function(
    module: Module, handle: Handle, name: str, type: str | None, address: int, releases_gil: bool, /
) -> Function:
    """The function calls its module's `_plan` and `_as_ctypes`."""

def expect_callback(session: Handle, callback: _Callback, /) -> tuple[int, int, int]:
    """The address that a thunk calls, and its first two arguments."""

def keep(module: Handle, kept: tuple[object, ...], /) -> None:
    """Keeps a new tuple alive for as long as the module's code."""

def reserve(session: Handle, name: bytes, message: str, /) -> Handle:
    """Defines a name such that linking to it fails with the message."""
