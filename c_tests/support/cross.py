"""With JITNEY_TARGET=aarch64, the compiler's tests are of its code for that CPU, and Jitney itself still runs here.

Each command is then replaced by its counterpart. A compiler becomes a cross compiler, a program in the test's folder
runs under QEMU, and `jitney run` becomes `jitney compile --target` for each module, the cross linker, and QEMU.
"""

import os
import subprocess
import tempfile
from pathlib import Path

IS_CROSS = os.environ.get("JITNEY_TARGET") == "aarch64"
TRIPLE = "aarch64-linux-gnu" if IS_CROSS else "x86_64-pc-linux-gnu"
# The oldest CPU, and one with more instructions.
CPUS = ["generic", "neoverse-n1"] if IS_CROSS else ["x86-64", "native"]
LONG_DOUBLES = [] if IS_CROSS else ["x86_fp80"]
QEMU = os.environ.get("QEMU_AARCH64", Path(__file__).resolve().parents[2] / "build/conda/qemu/bin/qemu-execve-aarch64")
EMULATOR = [QEMU, "-L", "/usr/aarch64-linux-gnu", "-cpu", "max,pauth-impdef=on,sve=off"]
# GlobalISel, which LLVM uses at -O0, ignores the upper half of a wide `switch` and crashes on some odd vectors.
CLANG_FLAGS = [f"--target={TRIPLE}", "-fno-global-isel", "-Qunused-arguments"]
LIBRARIES = ["-lm", "-latomic", "-pthread", "-Wl,--as-needed", "-lstdc++"]


def execute(command, **options):
    """Like `subprocess.run`."""
    program, *arguments = map(str, command)
    name = Path(program).name
    if not IS_CROSS:
        return subprocess.run(command, check=False, **options)
    if name == "jitney" and arguments[0] == "run":
        return compile_and_run(program, arguments[1:], options)
    if name == "jitney" and arguments[:3] == ["compile", "--compiler", "llvm"]:
        command = ["clang-22", *CLANG_FLAGS, "-w", "-fPIC", "-c", *arguments[3:]]
    elif name == "jitney":
        command = [*command, "--target", TRIPLE]
    elif name in ("gcc", "g++"):
        command = [f"{TRIPLE}-{name}", *arguments]
    elif name.startswith("clang"):
        # Debian has compiler-rt only for this machine.
        command = [program, *CLANG_FLAGS, *(it for it in arguments if it != "--rtlib=compiler-rt")]
    elif program.startswith("./"):
        command = [*EMULATOR, *command]
    return subprocess.run(command, check=False, **options)


def compile_and_run(jitney, arguments, options):
    end = arguments.index("--") if "--" in arguments else len(arguments)
    files = [it for it in arguments[:end] if it.endswith((".ll", ".bc", ".o"))]
    flags = [it for it in arguments[:end] if it not in files]
    tools = {key: value for key, value in options.items() if key not in ("input", "stdin")}
    with tempfile.TemporaryDirectory() as folder:
        objects = [file if file.endswith(".o") else f"{folder}/{n}.o" for n, file in enumerate(files)]
        steps = [
            [jitney, "compile", *flags, file, "-o", it] for file, it in zip(files, objects, strict=True) if file != it
        ]
        for step in [*steps, ["gcc", *objects, "-o", f"{folder}/program", *LIBRARIES]]:
            if (result := execute(step, **tools)).returncode:
                return result
        return subprocess.run([*EMULATOR, f"{folder}/program", *arguments[end + 1 :]], check=False, **options)
