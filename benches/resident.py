"""The memory that this process has to itself."""

import ctypes
import gc
import re
from pathlib import Path


def pss_bytes() -> int:
    """Mapped files, and what `malloc` has free, do not count."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    sizes = re.findall(r"Pss_(?:Anon|Shmem):\s*(\d+)", Path("/proc/self/smaps_rollup").read_text())
    return 1024 * sum(map(int, sizes))
