"""The symbols that Python gives a session.

A callable becomes a thunk as soon as its type is known: at once if that is given, or else when some module's IR
declares it. Until then its name is only reserved, so that no module can be linked to another of that name.
"""

from __future__ import annotations

import sys
from _thread import allocate_lock

import jitney

from . import _adapters, _native
from ._signature import EXTENSIONS, Signature
from ._sources import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Callback:
    """A Python callable under a name."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self.name = name
        self.function = function
        # That of its thunk, once it has one.
        self.type: str | None = None


class Definitions:
    """Those of one session."""

    def __init__(self, session: _native.Handle, modules: set[_native.Handle]) -> None:
        self.session = session
        self.modules = modules
        self.handles: dict[bytes, _native.Handle] = {}
        self.callbacks: dict[bytes, Callback] = {}
        # `threading` takes long to import.
        self.lock = allocate_lock()

    def add(self, name: str, value: Callable[..., object] | int, type: str | None) -> None:
        """See `Session.define`."""
        symbol = encode(name)
        if callable(value) and self.session.is_remote:
            raise jitney.Error(jitney.Code.UNSUPPORTED, "code in an executor cannot call this process")
        if not callable(value):
            self.handles[symbol] = _native.define(self.session, symbol, value)
        elif (ctypes := sys.modules.get("ctypes")) and isinstance(value, ctypes._CFuncPtr):
            self.handles[symbol] = _native.define(self.session, symbol, ctypes.c_size_t.from_buffer(value).value)
            _native.keep(self.handles[symbol], (value,))
        else:
            self.add_callback(symbol, Callback(name, value), type)

    def remove(self, name: str) -> None:
        """See `Session.undefine`."""
        symbol = encode(name)
        with self.lock:
            if symbol not in self.handles:
                raise jitney.SymbolError(jitney.Code.SYMBOL_NOT_FOUND, f"{name!r} has not been defined")
            self.handles[symbol].close()
            del self.handles[symbol]
            self.callbacks.pop(symbol, None)

    def clear(self) -> None:
        """For a session that ends. It keeps what its code may still call."""
        self.handles.clear()
        self.callbacks.clear()

    def serve(self, module: _native.Handle) -> None:
        """Gives a new module the callables that it declares. That fails if one has another type."""
        for symbol in _native.imports(module) if self.callbacks else []:
            if (callback := self.callbacks.get(symbol)) and (type := _native.symbol_type(module, symbol)):
                with self.lock:
                    self.settle(symbol, callback, type)

    def add_callback(self, symbol: bytes, callback: Callback, type: str | None) -> None:
        """It must suit the modules that are there already."""
        advice = f"no module's IR says what type the callable {callback.name!r} has; give one to Session.define"
        try:
            with self.lock:
                self.handles[symbol] = _native.reserve(self.session, symbol, advice)
                self.callbacks[symbol] = callback
                for its in filter(None, [type, *self.declared_types(symbol)]):
                    self.settle(symbol, callback, its)
        except Exception:
            if self.callbacks.get(symbol) is callback:
                self.remove(callback.name)
            raise

    def declared_types(self, symbol: bytes) -> set[str | None]:
        """Those with which modules import a symbol."""
        modules = (module for module in list(self.modules) if not module.is_closed)
        having = (module for module in modules if _native.symbol_type(module, symbol))
        return {_native.symbol_type(module, symbol) for module in having if symbol in _native.imports(module)}

    def settle(self, symbol: bytes, callback: Callback, type: str) -> None:
        """Makes the thunk for a type, unless there is one, which must then suit it."""
        if callback.type is None:
            self.add_thunk(symbol, callback, type)
        elif type != callback.type and not Signature(type).is_like(Signature(callback.type), EXTENSIONS):
            raise TypeError(f"a module declares {callback.name!r} as {type}, but its type is {callback.type}")

    def add_thunk(self, symbol: bytes, callback: Callback, type: str) -> None:
        """It takes the place of the reservation."""
        try:
            signature = Signature(type)
            kept = (callback.function, callback.name, signature.items())
        except jitney.Error as error:
            raise jitney.Error(error.code, f"the callable {callback.name!r}: {error}") from None
        ir = _adapters.thunk(symbol, signature, *_native.expect_callback(self.session, kept))
        options = {**_adapters.OPTIONS, "private": False, "name": b"Python's " + symbol}
        self.handles[symbol].close()
        self.handles[symbol] = _native.add(self.session, ir, options)
        _native.keep(self.handles[symbol], kept)
        callback.type = type
