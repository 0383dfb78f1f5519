"""The part of every back end that the CPU does."""

import ctypes
import math
from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from workbench.backends import host
from workbench.backends.compute import Check, Compute, Job, Operand
from workbench.backends.driver import Driver, Run
from workbench.formula.terms import Array, Term, Tolerance
from workbench.resources.base import Stream


class CpuCompute(Compute):
    """Treats every pointer as host memory. A GPU overrides the work that has a stream."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.kept: list[Any] = []

    @abstractmethod
    def host_function(self, function: Run, stream: Stream) -> Run: ...

    def callback(self, job: Job, stream: Stream) -> Run:
        return self.host_function(self.write(job, None), stream)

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

    def whole_array_in_order(
        self, term: Term, buffers: dict[str, Operand], stream: Stream, *, on_host: bool
    ) -> int:
        def pinned(like: Operand | Term) -> tuple[Operand, int]:
            size = math.prod(like.shape) * like.dtype.itemsize
            return Operand(self.pinned_block(size, b"\0", stream), like.dtype, like.shape), size

        def evaluate() -> None:
            host.array(result)[...] = host.whole_array(term, held)

        result, held = pinned(term)[0], dict(buffers)
        for name, source in () if on_host else buffers.items():
            held[name], size = pinned(source)
            copy = self.kernel_copy(held[name].pointer, source.pointer, size, stream)
            self._driver.enqueue(stream, copy)
        self._driver.enqueue(stream, self.host_function(evaluate, stream))
        return result.pointer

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

    def set_aside(self) -> Run:
        kept, self.kept = self.kept, []
        return lambda: self.kept.extend(kept)

    def tidy(self, *, fully: bool) -> None:
        self.kept.clear()
