"""Something that was added to a session."""

from __future__ import annotations

import jitney

from . import _native, _sources
from ._signature import Signature, is_function
from ._sources import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._adapters import Plan
    from ._session import Session
    from ._sources import Source


class Module:
    """Code and data in a session, from `Session.add`.

    It stays there until it is removed, as by a `with` block, or the session ends. This object need not be kept.
    """

    __module__ = "jitney"
    __slots__ = ("__weakref__", "_handle", "_session")

    def __init__(self, session: Session, handle: _native.Handle) -> None:
        self._session = session
        self._handle = handle

    @property
    def session(self) -> Session:
        """The session that it is in."""
        return self._session

    def function(self, name: str, type: str | None = None, *, release_gil: bool = False) -> _native.Function:
        """Links the module if need be, and gives one of its functions.

        The function's type comes from its IR. For an object, give it as IR would: `"double (i32, ptr)"`. With
        `release_gil`, other Python threads run during a call.
        """
        symbol = encode(name)
        address = _native.lookup(self._handle, symbol)
        known = _native.symbol_type(self._handle, symbol)
        if known and not is_function(known):
            raise TypeError(f"{name!r} is a variable of type {known}; Module.address says where it is")
        if type is not None and not Signature(type).is_like(Signature(known or type)):
            raise TypeError(f"the type of {name!r} is {known}, not {type}")
        return _native.new_function(self, self._handle, name, type or known, address, release_gil)

    def __getitem__(self, name: str) -> _native.Function:
        """The same as `function(name)`."""
        return self.function(name)

    def address(self, name: str) -> int:
        """Links the module if need be, and says where one of its functions or variables is."""
        return _native.lookup(self._handle, encode(name))

    def type_of(self, name: str) -> str | None:
        """The type that the module's IR gives a symbol which it exports or imports, or else None."""
        return _native.symbol_type(self._handle, encode(name))

    def __iter__(self) -> Iterator[str]:
        """The names that it defines for other modules."""
        return (name.decode("utf-8", "surrogateescape") for name in _native.symbols(self._handle))

    def replace(self, source: Source) -> None:
        """Gives functions of a swappable module new bodies, from IR. They keep their addresses, and may be running."""
        _native.replace(self._handle, _sources.read(source))

    def release_code(self) -> bool:
        """Frees the bodies that have been replaced, and says whether it could.

        It cannot while the session has a call under way or a ctypes function. No thread that Python does not know of
        may be in them.
        """
        collect_garbage(self._session._handle)
        return _native.release_code(self._handle)

    def remove(self) -> None:
        """Runs the module's destructors and frees it. Its functions raise from now on.

        That fails with `Code.IN_USE` if another module has been linked to it. If it is running, or has a ctypes
        function, its code and its names stay until that is over.
        """
        collect_garbage(self._handle)
        self._handle.close()
        self._session._modules.discard(self._handle)

    def __repr__(self) -> str:
        is_gone = self._handle.is_closed or self._session._handle.is_closed
        return "<jitney.Module, removed>" if is_gone else f"<jitney.Module of {', '.join(list(self)[:8])}>"

    def __enter__(self) -> Module:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def _plan(self, function: _native.Function) -> Plan:
        return self._session._adapters.plan(required_type(function))

    def _as_ctypes(self, function: _native.Function) -> object:
        from ._foreign import as_ctypes

        if self._session._handle.is_remote:
            raise jitney.Error(jitney.Code.UNSUPPORTED, "ctypes cannot call a function that is in an executor")
        return as_ctypes(function, required_type(function), self._handle)


def collect_garbage(handle: _native.Handle) -> None:
    """SciPy leaves a ctypes function in a cycle, where it counts as a user until the collector has run."""
    for generation in range(3):
        if handle.users:
            import gc

            gc.collect(generation)


def required_type(function: _native.Function) -> str:
    """Its type, which a call cannot do without."""
    if function.type is None:
        example = f"module.function({function.name!r}, 'double (i32, ptr)')"
        raise TypeError(f"the module does not say what type {function.name!r} has; give it, as in {example}")
    return function.type
