"""`ctx.data`: fills, copies, writes and verifies."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from workbench.backends.driver import Pitched, Run
from workbench.backends.transfers import in_turn, pitched
from workbench.checker.addresses import Content
from workbench.checker.footprint import READ
from workbench.context import copies, verify
from workbench.context.core import Core
from workbench.context.formulas import Bound
from workbench.context.spans import runs_on_gpu, work_on
from workbench.findings.finding import Finding
from workbench.formula.formula import Formula
from workbench.formula.terms import Tolerance
from workbench.resources.base import Stream
from workbench.resources.memory import Buffer, Span, one_row, span_of


class DataCalls:
    """Each call settles `stream` and `device` by the *where* rule, and is checked for hazards."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def _check_device(self, device: int | None) -> None:
        """Work on host memory needs no device, but one that is named must exist."""
        if device is not None:
            self._core.device(device)

    def pattern(self, pattern: int | Sequence[int], width: int | None = None) -> bytes:
        """The bytes of a list, or of a little-endian integer of `width` bytes (default 4)."""
        if not isinstance(pattern, int):
            if not pattern or not all(0 <= byte < 256 for byte in pattern):
                raise Finding("invalid-argument", "a pattern lists one or more bytes, 0 to 255")
            if width not in (None, len(pattern)):
                raise Finding(
                    "invalid-argument", f"the pattern has {len(pattern)} bytes, not {width}"
                )
            return bytes(pattern)
        if width is None and 0 < pattern < 256:
            raise Finding(
                "invalid-argument",
                f"pattern {pattern:#x} could be one byte, or the word {pattern:#010x}",
                hint="add width: 1 or width: 4",
            )
        width = 4 if width is None else width
        if not 0 < width <= 1 << 20:
            raise Finding("invalid-argument", f"a width is from 1 byte to 1 MiB, not {width}")
        try:
            return pattern.to_bytes(width, "little", signed=pattern < 0)
        except OverflowError:
            message = f"pattern {pattern:#x} does not fit in a width of {width}"
            raise Finding("invalid-argument", message) from None

    def element(self, buffer: Buffer, value: Formula) -> bytes:
        """The bytes of one element that holds a constant."""
        constant = Bound(self._core, value, Span(buffer, 0, buffer.dtype.itemsize)).constant
        if constant is None:
            raise Finding(
                "invalid-argument", f"{value} is not one value", hint="use write for that"
            )
        return constant

    def fill(
        self,
        parts: Sequence[Buffer | Span],
        pattern: bytes,
        engine: copies.FillEngine = "kernel",
        stream: Stream | None = None,
        device: int | None = None,
        *,
        engine_index: int | None = None,
        dry_run: bool = False,
    ) -> None:
        """Repeat a pattern that suits the engine over whole ranges. A `dry_run` only checks."""
        spans = [span_of(part) for part in parts]
        self._check_device(device)
        copies.fill(self._core, spans, pattern, engine, stream, device, engine_index, dry_run)

    def copy(
        self,
        source: Buffer | Span,
        to: Buffer | Span,
        stream: Stream | None = None,
        device: int | None = None,
        *,
        engine: int | Literal["kernel", "dma"] | None = None,
    ) -> None:
        """`engine` is a kernel, the copy engines, one of them, or the driver's choice."""
        source, to = span_of(source), span_of(to)
        if source.size != to.size or source.rows != to.rows:
            raise Finding("invalid-argument", f"{source} and {to} differ in size")
        queue = self._core.where(stream, device, to.buffer, source.buffer)
        copies.copy(self._core, source, to, queue, engine)

    def host_copy(self, source: Span, to: Span) -> None:
        """A copy that the CPU makes at once, with no stream and so no wait."""
        copies.host_copy(self._core, one_row(source), one_row(to))

    def check_apart(self, source: Span, to: Span, *, unless_same: bool = False) -> None:
        """Raise `overlap` if the two share bytes, unless they are the very same ones."""
        if not (unless_same and source.same_bytes(to)):
            copies.check_apart(self._core, source, to)

    def write(
        self,
        part: Buffer | Span,
        value: Formula,
        stream: Stream | None = None,
        device: int | None = None,
    ) -> None:
        core, span = self._core, one_row(part)
        self._check_device(device)
        on_gpu = runs_on_gpu(span.buffer, stream, device)
        queue = core.where(stream, device, span.buffer) if on_gpu else None
        bound = Bound(core, value, span)
        bound.check_not_shifted()
        core.queue(work_on(core, queue, bound.reads, [span]), span.size, bound.write, queue)

    def callback(self, part: Buffer | Span, value: Formula, stream: Stream) -> None:
        """Like `write`, by a host function in the stream's order."""
        core, span = self._core, one_row(part)
        bound = Bound(core, value, span)
        bound.check_not_shifted()
        work = replace(work_on(core, stream, bound.reads, [span]), device=None)
        core.queue(work, span.size, bound.callback, stream)

    def touch(
        self,
        stream: Stream,
        *,
        reads: Sequence[Buffer | Span] = (),
        writes: Sequence[Buffer | Span] = (),
        atomics: Sequence[Buffer | Span] = (),
    ) -> None:
        """Work that reads some bytes, adds 0 to some atomically, and then writes 0x4B to some."""
        core = self._core
        read, written, updated = ([*map(span_of, parts)] for parts in (reads, writes, atomics))
        work = work_on(core, stream, read, written, updated)
        work = replace(work, content=Content.WRITTEN, by_kernel=True)

        def prepare() -> Run:
            parts = [(each.mode, each.label) for each in work.footprints]
            runs = [
                core.compute.touch(mode, pitched(s), s.size, s.rows, stream) for mode, s in parts
            ]
            return in_turn(runs or [core.compute.touch(READ, Pitched(0, 0), 0, 1, stream)])

        core.queue(work, sum(span.total for span in (*read, *written, *updated)), prepare)

    def verify(
        self,
        part: Buffer | Span,
        expected: Formula | bytes,
        stream: Stream | None = None,
        device: int | None = None,
        *,
        atol: float | None = None,
        rtol: float | None = None,
        wait: bool = True,
    ) -> None:
        """Raise `mismatch` unless every element is as a formula or a repeated pattern says."""
        core, span = self._core, one_row(part)
        self._check_device(device)
        tolerance = None if atol is None and rtol is None else Tolerance(atol or 0.0, rtol or 0.0)
        bound = expected if isinstance(expected, bytes) else Bound(core, expected, span)
        if not span.size:
            raise Finding("invalid-argument", f"{span} is empty, so this would check nothing")
        if tolerance and (isinstance(expected, bytes) or not all(t >= 0 for t in tolerance)):
            raise Finding("invalid-argument", "atol and rtol are 0 or more, and go with equals")
        verify.verify(core, span, bound, tolerance, stream, device, wait)
