"""The part of every back end that the CPU does."""

import ctypes
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from workbench.backends import host
from workbench.backends.compute import Check, Compute, Job, Operand
from workbench.backends.driver import Run
from workbench.formula.terms import Array, Term, Tolerance
from workbench.resources.base import Stream


class CpuCompute(Compute):
    """Treats every pointer as host memory. A GPU overrides the work that has a stream."""

    def __init__(self) -> None:
        self.kept: list[Any] = []

    def host_copy(self, to: int, source: int, size: int) -> None:
        self.about_to_touch(to, size)
        ctypes.memmove(to, source, size)

    def fill(self, pointer: int, size: int, pattern: bytes, stream: Stream | None) -> Run:
        return partial(host.fill, pointer, size, pattern)

    def write(self, job: Job, stream: Stream | None) -> Run:
        return partial(host.write, job)

    def compare(self, job: Job, tolerance: Tolerance | None, stream: Stream | None) -> Check:
        return host.check(host.compare, job, tolerance)

    def compare_pattern(
        self, pointer: int, size: int, pattern: bytes, unit: int, stream: Stream | None
    ) -> Check:
        return host.check(host.compare_pattern, pointer, size, pattern, unit)

    def whole_array(self, term: Term, buffers: dict[str, Operand], stream: Stream | None) -> int:
        return self.keep(host.whole_array(term, buffers))

    def array(
        self, operand: Operand, mode: str, stream: Stream | None
    ) -> AbstractContextManager[Any]:
        values = host.array(operand)
        values.flags.writeable = "w" in mode
        return nullcontext(values)

    def download(self, operand: Operand, stream: Stream | None) -> Array:
        return host.array(operand).copy()

    def scratch(self, size: int, stream: Stream | None) -> int:
        return self.keep(np.empty(size, np.uint8))

    def staged(self, data: Array, stream: Stream | None) -> int:
        return self.keep(np.ascontiguousarray(data))

    def keep(self, data: Array) -> int:
        self.kept.append(data)
        return int(data.ctypes.data)

    def tidy(self, *, fully: bool) -> None:
        self.kept.clear()
