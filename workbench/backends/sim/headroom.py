"""Whether this machine has the memory for what the simulator is about to touch."""

import ctypes
import mmap
import re
from pathlib import Path

import numpy as np

from workbench.backends import host
from workbench.base.text import rough_size
from workbench.findings.finding import BeyondSimulator

_RECHECK = 64 << 20
_MARGIN = 512 << 20
_CGROUPS = (
    ("memory.max", "memory.current", "memory.stat"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"),
)


def available() -> int | None:
    """Bytes that can still be committed, within a container's limit too."""
    try:
        free = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) << 10
    except (OSError, IndexError):
        return None
    for names in _CGROUPS:
        try:
            limit, used, stat = (Path("/sys/fs/cgroup", name).read_text() for name in names)
            cached = sum(map(int, re.findall(r"^(?:in)?active_file (\d+)", stat, re.MULTILINE)))
            free = min(free, int(limit) - int(used) + cached)
        except (OSError, ValueError):
            continue
    return free


class Headroom:
    def __init__(self) -> None:
        self._unchecked = 0

    def touch(self, pointer: int, size: int) -> None:
        self._unchecked += size
        if self._unchecked >= _RECHECK:
            self._unchecked = 0
            self.need(size - _resident(pointer, size))

    def need(self, size: int) -> None:
        free = available()
        if free is not None and size > mmap.PAGESIZE and size + _MARGIN > free:
            raise BeyondSimulator(
                f"the simulator would need {rough_size(size)} more of this machine's memory, "
                f"and {rough_size(free)} is free",
                hint="run it on a GPU, or touch only the bytes that matter",
            )


def _resident(pointer: int, size: int) -> int:
    lead = pointer % mmap.PAGESIZE
    pages = np.zeros(-(-(lead + size) // mmap.PAGESIZE), np.uint8)
    start, vector = ctypes.c_void_p(pointer - lead), ctypes.c_void_p(pages.ctypes.data)
    host.libc.mincore(start, ctypes.c_size_t(lead + size), vector)
    return int(np.count_nonzero(pages & 1)) * mmap.PAGESIZE
