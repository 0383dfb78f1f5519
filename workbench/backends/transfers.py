"""Copies and fills of whole spans, made of the driver's calls."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from workbench.backends.compute import Operand
from workbench.backends.driver import CopyEngine, Driver, Pitched, Run
from workbench.formula.terms import Array
from workbench.resources.base import Stream
from workbench.resources.memory import Span

Engine = CopyEngine | Literal["kernel"]

_BYTE = np.dtype("uint8")
_PINNED_BLOCK = 8 << 20
_MOST_PITCH = (1 << 31) - 1


class Transfers:
    """A back end overrides what its driver needs done otherwise."""

    def __init__(self, driver: Driver) -> None:
        self.driver, self.compute = driver, driver.compute

    def parts(self, *spans: Span) -> list[tuple[int, int]]:
        """What one call may cover: all of it, or each mapping if any resides on the host.

        The CUDA driver crashes on one copy across a device stripe and a host stripe, and refuses
        one memset across two host stripes that the host may access. HIP is untested there.
        """
        cuts = {0, spans[0].size}
        for span in spans:
            if any(m and m.handle.location == "host" for _, _, m in span.stripes()):
                cuts.update(start for start, _, _ in span.stripes())
        return list(pairwise(sorted(cuts)))

    def copy(self, to: Span, source: Span, stream: Stream, engine: Engine) -> Run:
        if to.rows > 1 and engine is None and _fits_2d(to) and _fits_2d(source):
            return partial(
                self.driver.copy_2d, pitched(to), pitched(source), to.size, to.rows, stream
            )
        if to.rows > 1:
            rows = zip(to.each_row(), source.each_row(), strict=True)
            return in_turn([self.copy(*row, stream, engine) for row in rows])
        if engine != "kernel" and to.size and "mapped" not in (to.region.kind, source.region.kind):
            return partial(self.driver.copy, to.pointer, source.pointer, to.size, stream, engine)
        return self.copy_parts(to.pointer, source.pointer, self.parts(source, to), stream, engine)

    def copy_parts(
        self, to: int, source: int, parts: Sequence[tuple[int, int]], stream: Stream, engine: Engine
    ) -> Run:
        return in_turn([
            self.compute.kernel_copy(to + start, source + start, end - start, stream)
            if engine == "kernel"
            else partial(self.driver.copy, to + start, source + start, end - start, stream, engine)
            for start, end in parts
        ])  # fmt: skip

    def host_copy(self, to: Span, source: Span) -> Run:
        return in_turn([
            partial(self.compute.host_copy, to.pointer + start, source.pointer + start, end - start)
            for start, end in written_parts(source)
        ])  # fmt: skip

    def download(self, span: Span, stream: Stream | None) -> Array:
        """The bytes of a span, for the workbench's own use."""
        parts = self.parts(span) or [(0, 0)]
        operands = [Operand(span.pointer + start, _BYTE, (end - start,)) for start, end in parts]
        return np.concatenate([self.compute.download(operand, stream) for operand in operands])

    def memset(self, span: Span, pattern: bytes, stream: Stream) -> Run:
        memset, value, width = self.driver.memset, int.from_bytes(pattern, "little"), len(pattern)
        count = span.size // width
        if span.rows > 1 and _fits_2d(span):
            return partial(
                self.driver.memset_2d, pitched(span), value, width, count, span.rows, stream
            )
        if span.rows > 1:
            return in_turn([self.memset(row, pattern, stream) for row in span.each_row()])
        if span.region.kind != "mapped":
            return partial(memset, span.pointer, value, width, count, stream)
        return in_turn([
            partial(memset, span.pointer + start, value, width, (end - start) // width, stream)
            for start, end in self.parts(span)
        ])  # fmt: skip

    def fill_by_upload(self, span: Span, pattern: bytes, stream: Stream, engine: CopyEngine) -> Run:
        """Uploads use the copy engines on both vendors; copies within a device are kernels."""
        width = len(pattern)
        block = min(span.size, max(1, _PINNED_BLOCK // width) * width)
        source = self.compute.pinned_block(block + width, pattern, stream)
        upload = partial(self.driver.copy, stream=stream, engine=engine)
        return in_turn([
            partial(upload, row.pointer + at, source + at % width, min(block, end - at))
            for row in span.each_row()
            for start, end in self.parts(row)
            for at in range(start, end, block)
        ])  # fmt: skip

    def dma_fill(self, span: Span, pattern: bytes, device: int) -> Run:
        """A call for each mapping, since HSA takes only a range within one allocation."""
        word = int.from_bytes(pattern * (4 // len(pattern)), "little")
        return in_turn([
            partial(self.driver.dma_fill, device, row.pointer + start, word, (end - start) // 4)
            for row in span.each_row()
            for start, end, _ in row.stripes()
        ])  # fmt: skip


def pitched(span: Span) -> Pitched:
    return Pitched(span.pointer, span.pitch)


def _fits_2d(span: Span) -> bool:
    """Whether one call can take all the rows. Between mapped rows there may be nothing."""
    return span.size > 0 and span.region.kind != "mapped" and span.pitch <= _MOST_PITCH


def written_parts(span: Span) -> list[tuple[int, int]]:
    return [(start, end) for start, end, content in span.contents() if content]


def in_turn(runs: Sequence[Run]) -> Run:
    return runs[0] if len(runs) == 1 else lambda: [run() for run in runs]
