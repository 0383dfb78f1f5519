"""For a program's own allocator, such as a paged cache. With no recorder, both calls do nothing."""

import ctypes
import operator
import os
from functools import cache


@cache
def _shim() -> ctypes.PyDLL | None:
    path = os.environ.get("CUDA_INJECTION64_PATH", "")
    return ctypes.PyDLL(path) if path.endswith("/workbench-shim.so") else None


def _number(name: str, value: int) -> ctypes.c_size_t:
    if not 0 <= operator.index(value) < 1 << 63:
        raise ValueError(f"{value} is no {name} of a block")
    return ctypes.c_size_t(value)


def block_allocated(address: int, size: int, *, written: bool = False) -> None:
    """These bytes have been handed out. Unless they are `written`, nothing may read them yet."""
    if shim := _shim():
        block = _number("address", address), _number("size", size), ctypes.c_size_t(0)
        shim.workbench_allocated(b"program", *block, False, None, bool(written))


def block_freed(address: int) -> None:
    """The block that starts here has been taken back."""
    if shim := _shim():
        shim.workbench_freed(b"program", _number("address", address), ctypes.c_size_t(0))
