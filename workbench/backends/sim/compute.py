"""The simulator's work on bytes: the CPU's, as long as this machine has the memory for it."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from workbench.backends import host
from workbench.backends.compute import Job, Operand
from workbench.backends.cpu_compute import CpuCompute
from workbench.backends.driver import Driver, Pitched, Run
from workbench.backends.sim.captured_array import CapturedArray
from workbench.backends.sim.headroom import Headroom
from workbench.backends.transfers import Engine, Transfers, written_parts
from workbench.checker.footprint import WRITE, Mode
from workbench.formula.terms import Term
from workbench.resources.base import Stream
from workbench.resources.memory import Span

_SPARSE = 16 << 20


class SimTransfers(Transfers):
    def copy(self, to: Span, source: Span, stream: Stream, engine: Engine) -> Run:
        if source.size < _SPARSE or source.rows > 1 or stream.capturing:
            return super().copy(to, source, stream, engine)
        # Never-written bytes have no value to copy, and moving them would commit real memory.
        return self.copy_parts(to.pointer, source.pointer, written_parts(source), stream, engine)


class SimCompute(CpuCompute):
    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        self._headroom = Headroom()

    def about_to_touch(self, pointer: int, size: int) -> None:
        self._headroom.touch(pointer, size)

    def delay(self, seconds: float, stream: Stream) -> Run:
        return tuple

    def fill(self, pointer: int, size: int, pattern: bytes, stream: Stream | None) -> Run:
        self.about_to_touch(pointer, size)
        return partial(host.fill, pointer, size, pattern)

    def kernel_copy(self, to: int, source: int, size: int, stream: Stream) -> Run:
        return partial(self.host_copy, to, source, size)

    def touch(self, mode: Mode, at: Pitched, size: int, rows: int, stream: Stream) -> Run:
        if mode is not WRITE:
            return tuple
        return partial(self._driver.memset_2d, at, 0x4B, 1, size, rows, stream)

    def host_function(self, function: Run, stream: Stream) -> Run:
        return function

    def write(self, job: Job, stream: Stream | None) -> Run:
        self.about_to_touch(job.target.pointer, job.count * job.target.dtype.itemsize)
        return super().write(job, stream)

    def whole_array(self, term: Term, buffers: dict[str, Operand], stream: Stream | None) -> int:
        made = (part for part in term.walk() if part.op != "buffer")
        self._headroom.need(sum(math.prod(part.shape) * part.dtype.itemsize for part in made))
        return super().whole_array(term, buffers, stream)

    def array(
        self, operand: Operand, mode: str, stream: Stream | None
    ) -> AbstractContextManager[Any]:
        if "w" in mode:
            self.about_to_touch(operand.pointer, math.prod(operand.shape) * operand.dtype.itemsize)
        if stream and stream.capturing:
            sample, enqueue = np.zeros(operand.shape, operand.dtype), self._driver.enqueue
            sample.flags.writeable = "w" in mode
            return nullcontext(CapturedArray(sample, host.array(operand), partial(enqueue, stream)))
        return super().array(operand, mode, stream)

    def pinned_block(self, size: int, pattern: bytes, stream: Stream) -> int:
        pointer = self.keep(np.empty(size, np.uint8))
        host.fill(pointer, size, pattern)
        return pointer
