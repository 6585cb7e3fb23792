"""What the tests of Jitney's own IR share."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.harness import JITNEY, LLVM_CONFIGS, ROOT, run

IS_THOROUGH = bool(os.environ.get("THOROUGH"))
SAMPLES = ROOT / "c_tests/ir/samples"


def tool(name, major):
    """One of the programs of the LLVM that a back end was built with."""
    return Path(run(LLVM_CONFIGS[major], "--bindir").strip()) / name


def pipe(*command, data, major=None):
    """Runs a command on some bytes, perhaps with the back end for one LLVM."""
    environment = dict(os.environ, JITNEY_LLVM_BACKEND=major) if major else None
    return subprocess.run(command, input=data, capture_output=True, timeout=120, check=False, env=environment)


def output(*command, data, major=None):
    result = pipe(*command, data=data, major=major)
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stderr.decode(errors='replace')}"
    return result.stdout


def printed(ir, through=None):
    """As Jitney has read it: by itself, or from the memory of some LLVM."""
    return output(JITNEY, "print", *(["--through-llvm"] if through else []), data=ir, major=through)


def torture_sources():
    """GCC's, which are unpacked from its source package at the first use."""
    suite = ROOT / "build/torture"
    if not suite.exists():
        (archive,) = Path("/usr/src/gcc-12").glob("gcc-12*.tar.xz")
        unpacked = tempfile.mkdtemp(dir=suite.parent)
        run("tar", "xf", archive, "-C", unpacked, "--wildcards", "--strip-components=5", "*/gcc.c-torture/execute/*")
        os.rename(unpacked, suite)
    sources = sorted(suite.glob("*.c"))
    assert len(sources) > 1000
    return sources


def in_parallel(work, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))
