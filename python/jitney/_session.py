"""One JIT."""

from __future__ import annotations

import os

from . import _adapters, _native, _sources
from ._definitions import Definitions
from ._module import Module
from ._sources import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Literal, Union

    from . import _remote
    from ._sources import Source

    Compiler = Literal["tiered", "baseline", "llvm"]
    Path = Union[str, os.PathLike[str]]

# These two are in the order of the C API's numbers, from 1.
COMPILERS = ("llvm", "baseline", "tiered")
STATISTICS = (
    *("modules", "symbols", "code_bytes", "read_only_bytes", "data_bytes"),
    *("read_nanoseconds", "optimize_nanoseconds", "codegen_nanoseconds", "link_nanoseconds", "constructor_nanoseconds"),
    *("baseline_modules", "fallbacks", "lazy_functions", "reoptimizations", "loop_replacements"),
    *("cache_hits", "cache_misses", "stuck_functions"),
)

OWN_EXECUTOR = os.path.join(os.path.dirname(__file__), "bin", "jitney-executor")


class Session:
    """A JIT, whose modules can use each other's symbols and those of the process. Any number of threads may use it.

    It ends with its `with` block, with `close`, or when nothing refers to it or to any of its modules and functions.
    """

    __module__ = "jitney"

    def __init__(
        self,
        *,
        compiler: Compiler | None = None,
        optimization_level: int | None = None,
        lazy: bool = False,
        fallback: bool | None = None,
        verification: bool | None = None,
        tier_thresholds: tuple[int, int] | None = None,
        background_thread: bool | None = None,
        process_symbols: bool | None = None,
        cache: Path | None = None,
        cache_capacity: int = 0,
        executor: bool | Path = False,
        executor_secret: bytes | None = None,
        executor_timeout: float | None = None,
        gdb: bool = False,
        perf_map: bool = False,
        jitdump_folder: Path | None = None,
    ) -> None:
        """By default code starts at once, and what gets hot is optimised if there is an LLVM.

        compiler: `"baseline"` never optimises, and `"llvm"` optimises everything before it runs.
        optimization_level: from 0 to 3. Unless `compiler` is given too, it chooses LLVM.
        lazy: compile each function at its first call.
        fallback: whether LLVM gets what the baseline compiler does not take, as it does by default.
        verification: whether IR is checked, as it is by default.
        tier_thresholds: the calls that make a function hot, and the iterations that make a loop so.
        background_thread: whether hot code is optimised on a thread of Jitney's, as it is by default.
        process_symbols: whether modules can use the C library and the rest of the process, as they can by default.
        cache, cache_capacity: a folder that keeps compiled code for later runs, and its most bytes; 0 means 1 GiB.
        executor: run the code in another process. `True` starts one; or give a program or an address.
        executor_secret: the secret of an executor that is listening.
        executor_timeout: the most seconds that a call there may take.
        gdb, perf_map, jitdump_folder: tell gdb or perf about the code.
        """
        if executor and process_symbols is False:
            raise ValueError("a call in an executor needs the process's symbols")
        self._handle = _native.new_session(
            {
                "symbol_types": True,
                "compiler": compiler_number(compiler),
                "optimization_level": optimization_level,
                "lazy": lazy,
                "fallback": fallback,
                "verification": verification,
                "tier_thresholds": tier_thresholds,
                "background_thread": background_thread,
                "process_symbols": process_symbols,
                "cache_folder": None if cache is None else (os.fsencode(cache), cache_capacity),
                "executor": os.fsencode(OWN_EXECUTOR if executor is True else executor) if executor else None,
                "executor_secret": executor_secret,
                "gdb": gdb,
                "perf_map": perf_map,
                "jitdump_folder": None if jitdump_folder is None else os.fsencode(jitdump_folder),
            },
            bool(executor),
        )
        self._modules: set[_native.Handle] = set()
        self._definitions = Definitions(self._handle, self._modules)
        self._adapters: _adapters.Adapters | _remote.Adapters = _adapters.LOCAL
        if executor:
            from . import _remote as remote

            self._adapters = remote.Adapters(self._handle)
        if executor_timeout is not None:
            _native.set_executor_timeout(self._handle, int(1000 * min(executor_timeout, 1e9) + 0.999))
        if lazy:
            _native.expect_lazy_code(self._handle)

    def add(
        self,
        source: Source,
        *,
        name: str | None = None,
        private: bool | None = None,
        swappable: bool | None = None,
        compiler: Compiler | None = None,
        optimization_level: int | None = None,
        lazy: bool | None = None,
        passes: str | None = None,
        cpu: str | None = None,
        cpu_features: str | None = None,
    ) -> Module:
        """Adds IR as text or bitcode, an object, an archive, a module of llvmlite's, or the path of a file.

        It is linked, and its constructors run, when one of its symbols is first needed.

        name: what messages call it.
        private: other modules do not see its symbols, which may repeat their names.
        swappable: `Module.replace` can change its functions. This needs LLVM.
        compiler, optimization_level, lazy: in place of the session's.
        passes: LLVM's passes to run on it, as for `opt -passes`.
        cpu, cpu_features: what to compile for in place of this machine, such as `"x86-64-v3"` and `"+avx2,-fma"`.
        """
        options = module_options(name, compiler, optimization_level, passes, cpu, cpu_features)
        options.update(private=private, swappable=swappable, lazy=lazy)
        if lazy:
            _native.expect_lazy_code(self._handle)
        path = _sources.path_of(source)
        if path is None:
            handle = _native.add(self._handle, _sources.content_of(source), options)
        else:
            handle = _native.add_file(self._handle, path, options)
        self._modules.add(handle)
        module = Module(self, handle)
        try:
            self._definitions.serve(handle)
        except Exception:
            module.remove()
            raise
        return module

    def compile(
        self,
        source: Source,
        *,
        name: str | None = None,
        compiler: Compiler | None = None,
        optimization_level: int | None = None,
        passes: str | None = None,
        cpu: str | None = None,
        cpu_features: str | None = None,
    ) -> bytes:
        """Compiles IR to an ELF object, and adds nothing. The options are those of `add`."""
        options = module_options(name, compiler, optimization_level, passes, cpu, cpu_features)
        return _native.compile(self._handle, _sources.read(source), options)

    def define(self, name: str, value: Callable[..., object] | int, type: str | None = None) -> None:
        """Gives modules a symbol: a Python callable, a ctypes function or an address.

        A callable has the type with which a module's IR declares it. For an object, give the type. An exception in the
        callable is raised where Python called the generated code.
        """
        self._definitions.add(name, value, type)

    def undefine(self, name: str) -> None:
        """Takes back what `define` gave. That fails with `Code.IN_USE` while a module that is linked to it is there."""
        self._definitions.remove(name)

    def wait(self) -> None:
        """Returns when all the code that is hot by now has been optimised."""
        _native.wait_for_tasks(self._handle)

    @property
    def llvm_version(self) -> str | None:
        """That of the LLVM which optimises hot code, such as "22.1.8", or None if none was found. This loads it."""
        return _native.llvm_version()

    @property
    def statistics(self) -> dict[str, int]:
        """Figures such as `modules`, `code_bytes`, `cache_hits` and `reoptimizations`."""
        return {name: _native.statistic(self._handle, number) for number, name in enumerate(STATISTICS, 1)}

    def close(self) -> None:
        """Runs all destructors and frees all code. The session's functions raise from now on.

        If code is running, or there is a ctypes function, the code stays until that is over.
        """
        self._modules.clear()
        self._definitions.clear()
        self._handle.close()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def compiler_number(compiler: Compiler | None) -> int | None:
    """That of the C API."""
    if compiler is not None and compiler not in COMPILERS:
        raise ValueError(f"the compiler is one of {COMPILERS}, not {compiler!r}")
    return None if compiler is None else COMPILERS.index(compiler) + 1


def module_options(
    name: str | None,
    compiler: Compiler | None,
    optimization_level: int | None,
    passes: str | None,
    cpu: str | None,
    cpu_features: str | None,
) -> dict[str, object]:
    """Those that `add` and `compile` share."""
    return {
        "name": None if name is None else encode(name),
        "compiler": compiler_number(compiler),
        "optimization_level": optimization_level,
        "passes": None if passes is None else encode(passes),
        "cpu": None if cpu is None else encode(cpu),
        "cpu_features": None if cpu_features is None else encode(cpu_features),
    }
