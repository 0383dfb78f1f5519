"""The CPU's own memory, and work on it with NumPy."""

import ctypes
import math
import mmap
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from workbench.backends.compute import Check, Comparison, Job, Operand
from workbench.backends.driver import DriverError
from workbench.formula import arrays
from workbench.formula.terms import Array, Term, Tolerance

_CHUNK = 1 << 16  # elements: the temporaries of a formula then stay in the cache
_PATTERN_BLOCK = 1 << 20
_MAP_FIXED = 0x10
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0x40
_WRITABLE = 0x200

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = libc.aligned_alloc.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
libc.aligned_alloc.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
libc.free.argtypes = [ctypes.c_void_p]
_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


def map_pages(size: int, *, at: int | None = None, file: int = -1, usable: bool = True) -> int:
    """Pages that cost nothing until they are touched."""
    flags = mmap.MAP_SHARED if file >= 0 else mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_NORESERVE
    protection = mmap.PROT_READ | mmap.PROT_WRITE if usable else 0
    fixed = _MAP_FIXED if at else 0
    pointer = libc.mmap(at, size, protection, flags | fixed, file, 0) if size < 1 << 62 else None
    if pointer in (None, ctypes.c_void_p(-1).value):
        raise DriverError("mmap", "ENOMEM", out_of_memory=True)
    return int(pointer)


class Heap:
    """A driver registers whole pages, so by default no two blocks share one."""

    _LARGE = 1 << 20

    def __init__(self, unit: int = mmap.PAGESIZE) -> None:
        self._unit = unit
        self._large: dict[int, int] = {}

    def alloc(self, size: int) -> int:
        unit = self._unit
        if size < self._LARGE and (small := libc.aligned_alloc(unit, size + -size % unit)):
            return int(small)
        pointer = map_pages(size)
        self._large[pointer] = size
        return pointer

    def free(self, pointer: int) -> None:
        if size := self._large.pop(pointer, 0):
            libc.munmap(pointer, size)
        else:
            libc.free(pointer)


def elements(pointer: int, count: int, dtype: Any = np.dtype("uint8")) -> Array:  # noqa: B008
    return np.frombuffer(_view(pointer, count * dtype.itemsize, _WRITABLE), dtype)


def array(operand: Operand) -> Array:
    count = math.prod(operand.shape)
    return elements(operand.pointer, count, operand.dtype).reshape(operand.shape)


def whole_array(term: Term, buffers: dict[str, Operand]) -> Array:
    leaves = {name: array(operand) for name, operand in buffers.items()}
    return np.array(arrays.evaluate(term, leaves), order="C")


def _pattern_blocks(
    pointer: int, size: int, pattern: bytes, unit: int
) -> Iterator[tuple[int, Any, Any]]:
    times = unit * -(-min(size, _PATTERN_BLOCK) // (len(pattern) * unit))
    block, memory = pattern * max(times, 1), _view(pointer, size, _WRITABLE)
    for start in range(0, size, len(block)):
        part = memory[start : start + len(block)]
        yield start, part, block[: len(part)]


def fill(pointer: int, size: int, pattern: bytes) -> None:
    if len(pattern) == 1:
        ctypes.memset(pointer, pattern[0], size)
        return
    for _, part, block in _pattern_blocks(pointer, size, pattern, 1):
        part[:] = block


def _values(job: Job) -> Iterator[tuple[int, Array, Array]]:
    """Each chunk's start, its elements, and the formula's values for them."""
    ops = [(term.op, term.value) for term in job.term.walk() if not term.args]
    target = elements(job.target.pointer, job.count, job.target.dtype)
    for start in range(0, job.count, _CHUNK):
        count = min(_CHUNK, job.count - start)
        leaves: dict[int | None, Array] = {}
        for op, slot in ops:
            if op == "index":
                leaves[None] = np.arange(job.first + start, job.first + start + count)
            elif op != "const":
                pointer, dtype, _ = job.inputs[slot]
                at, many = (start, count) if op == "input" else (0, 1)
                leaves[slot] = elements(pointer + at * dtype.itemsize, many, dtype)
        yield start, target[start : start + count], arrays.evaluate(job.term, leaves)


def write(job: Job) -> None:
    for _, part, values in _values(job):
        part[:] = values


def _tally(so_far: Comparison, start: int, wrong: Array) -> Comparison:
    at = np.flatnonzero(wrong)
    first = so_far.first if so_far.wrong else start + int(at[0])
    return Comparison(so_far.wrong + len(at), first, start + int(at[-1]))


def compare(job: Job, tolerance: Tolerance | None) -> Comparison:
    found, zeros_pass, nonzero = Comparison(), tolerance is not None, False
    for start, part, values in _values(job):
        if not (good := arrays.matches(part, values, tolerance)).all():
            found = _tally(found, start, ~good)
        if zeros_pass:
            zeros_pass = bool(arrays.matches(np.zeros_like(values), values, tolerance).all())
            nonzero = nonzero or bool((values != 0).any())
    return replace(found, zeros_pass=zeros_pass and nonzero)


def compare_pattern(pointer: int, size: int, pattern: bytes, unit: int) -> Comparison:
    found = Comparison()
    for start, part, block in _pattern_blocks(pointer, size, pattern, unit):
        if part.tobytes() != block:
            wrong = np.frombuffer(part, np.uint8) != np.frombuffer(block, np.uint8)
            found = _tally(found, start // unit, wrong.reshape(-1, unit).any(axis=1))
    return found


def check(function: Any, *args: Any) -> Check:
    """A comparison that the CPU makes when it is run."""
    found: list[Comparison] = []
    return Check(lambda: found.append(function(*args)), lambda: found[0])
