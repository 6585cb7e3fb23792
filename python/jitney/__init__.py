"""Runs LLVM IR and object files, with no LLVM installed.

>>> with Session() as session:
...     module = session.add("define i32 @square(i32 %x) { %y = mul i32 %x, %x  ret i32 %y }")
...     module["square"](7)
49
"""

# A first result takes less time than importing `typing`, `enum`, `re` or `ctypes`, so it needs none of them.

from ._module import Module
from ._native import Function
from ._native import version as __version__
from ._session import Session

__all__ = ["Code", "Error", "Function", "Module", "Session", "SymbolError", "__version__"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._errors import Code, Error, SymbolError
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'jitney' has no attribute {name!r}")
        from . import _errors

        return getattr(_errors, name)

    def __dir__() -> list[str]:
        return __all__
