"""The programs whose code compare_code.py and compare_warm.py measure, and how they are built."""

import hashlib
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

CODE = Path(__file__).resolve().with_name("code")
X86_64 = "x86_64-pc-linux-gnu"
KERNELS = CODE / "kernels.c"
UNOPTIMIZED = ("-O2", "-Xclang", "-disable-llvm-passes")
# The strategies of the higher levels take most of the time to compile, and the default level uses none of them.
ZSTD_UNUSED = ("GREEDY", "LAZY", "LAZY2", "BTLAZY2", "BTOPT", "BTULTRA")


@dataclass
class Program:
    """Its sources become one module. The driver, code/NAME_driver.c, calls that and checks the results."""

    name: str
    headers: Path
    sources: list[Path]
    flags: list[str]
    workloads: list[str]
    triple: str = X86_64


def programs(inputs: Path, triple: str = X86_64) -> list[Program]:
    """`inputs` is the folder that scripts/fetch-inputs.sh has filled."""
    sqlite, lua, zstd = (inputs.resolve() / name for name in ("sqlite", "lua", "zstd"))
    zstd_sources = [file for part in ("common", "compress", "decompress") for file in sorted(zstd.glob(f"{part}/*.c"))]
    zstd_flags = ["-include", "zstd_portable.h"]
    zstd_flags += [f"-DZSTD_EXCLUDE_{name}_BLOCK_COMPRESSOR" for name in ZSTD_UNUSED]
    kernel_flags = [*["-march=x86-64-v3"] * (triple == X86_64), "-fno-math-errno", "-DKERNELS=measured"]
    kernels = re.findall(r"^KERNEL\((\w+)\)", KERNELS.read_text(), re.MULTILINE)
    return [
        Program("sqlite", sqlite, [sqlite / "sqlite3.c"], [], ["sqlite"], triple),
        Program("lua", lua, sorted(lua.glob("*.c")), [], ["lua"], triple),
        Program("zstd", zstd, zstd_sources, zstd_flags, ["compress", "decompress"], triple),
        Program("kernels", CODE, [KERNELS], kernel_flags, kernels, triple),
    ]


def driver_sources(program: Program) -> list[Path]:
    """The kernels are there a second time, as their own reference."""
    driver = next(CODE.glob(f"{program.name}_driver.*"))
    return [CODE / "support.c", driver, *([KERNELS] if KERNELS in program.sources else [])]


def compile_driver(program: Program, folder: Path, main: str = "timer.c") -> list[Path]:
    """Gives the objects that make a whole program of the module, which takes a workload's name as its argument."""
    sources = [CODE / main, *driver_sources(program)]
    flags = ["-O1", "-fPIC", "-Wall", "-Wextra", "-Werror", "-DKERNELS=reference", f"-I{program.headers}"]
    subprocess.run(["clang-22", f"--target={program.triple}", *flags, "-c", *sources], cwd=folder, check=True)
    return [folder / f"{source.stem}.o" for source in sources]


def compile_module(program: Program, flags: Sequence[str], output: Path) -> None:
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        command = ["clang-22", f"--target={program.triple}", *flags, *program.flags, f"-I{CODE}", "-c", "-emit-llvm"]
        subprocess.run([*command, *program.sources], cwd=folder, check=True)
        subprocess.run(["llvm-link-22", *sorted(Path(folder).iterdir()), "-o", output], check=True)


def module_and_llvms_object(program: Program, level: str, cache: Path) -> tuple[Path, Path]:
    """These take minutes to make, so they are kept for as long as the sources and the flags stay the same."""
    module, llvms, stamp = (cache / f"{program.name}{level}{ending}" for ending in (".bc", "-llvm.o", ".digest"))
    files = [*program.sources, *sorted(program.headers.glob("*.h"))]
    digest = hashlib.sha256(repr(program.flags).encode() + b"".join(file.read_bytes() for file in files)).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        cache.mkdir(exist_ok=True)
        compile_module(program, [level], module)
        subprocess.run(["llc-22", level, "-relocation-model=pic", "-filetype=obj", module, "-o", llvms], check=True)
        stamp.write_text(digest)
    return module, llvms


def whole_programs(inputs: Path) -> list[Program]:
    """With two more, of which the one in C++ is all driver."""
    zlib = inputs.resolve() / "zlib"
    zlib_sources = [file for file in sorted(zlib.glob("*.c")) if not file.name.startswith("gz")]
    more = [Program("zlib", zlib, zlib_sources, [], ["deflate", "inflate"]), Program("stl", CODE, [], [], ["stl"])]
    return [*programs(inputs), *more]


def whole_module_and_library(program: Program, cache: Path) -> tuple[Path, Path]:
    """The program and its driver as one module that is not optimized yet, and what `clang -O2` makes of that module."""
    module, library = cache / f"{program.name}-whole.bc", cache / f"{program.name}-whole.so"
    newest = max(file.stat().st_mtime for file in [*program.sources, *driver_sources(program), Path(__file__)])
    if not library.exists() or library.stat().st_mtime < newest:
        cache.mkdir(exist_ok=True)
        flags = [*UNOPTIMIZED, "-fPIC", "-fvisibility=protected", f"-I{program.headers}"]
        parts = [replace(program, sources=driver_sources(program), flags=["-DKERNELS=reference"]), program]
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            for index, part in enumerate(part for part in parts if part.sources):
                compile_module(part, flags, Path(folder, f"{index}.bc"))
            subprocess.run(["llvm-link-22", *sorted(Path(folder).iterdir()), "-o", module], check=True)
        subprocess.run(["clang++-22", "-O2", "-fPIC", "-shared", "-Wl,-Bsymbolic", module, "-o", library], check=True)
    return module, library
