"""Comparing a range with what it should be, and saying how it differs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from workbench.backends.compute import Comparison, Job, Operand
from workbench.checker.addresses import Content, least_certain
from workbench.checker.calls import SyncStream
from workbench.context import explain
from workbench.context.core import Core
from workbench.context.formulas import Bound
from workbench.context.poison import POISON
from workbench.context.shapes import damage_shape
from workbench.context.spans import runs_on_gpu, work_on
from workbench.findings.finding import BeyondSimulator, Finding
from workbench.formula.terms import Array, Dtype, Tolerance
from workbench.resources.base import Stream
from workbench.resources.memory import Span

_AROUND = 4
_KEPT_AROUND = 1 << 15


class Expected(NamedTuple):
    """What a failed verify wanted. A formula's values are kept only near the damage's ends."""

    step: int
    span: Span
    dtype: Dtype
    tolerance: Tolerance | None
    as_bits: bool
    pattern: bytes
    windows: dict[int, Array]  # by their first index in the span

    def within(self, start: int, end: int) -> list[tuple[int, Array]]:
        """Runs of values, each with its first index. All indices count in the buffer."""
        base = self.span.offset // self.dtype.itemsize
        start, end = max(start - base, 0), min(end - base, self.span.size // self.dtype.itemsize)
        if self.pattern:
            return [(base + start, _repeated(self.pattern, self.dtype, start, end - start))]
        return [
            (base + max(start, at), values[max(start - at, 0) : max(end - at, 0)])
            for at, values in self.windows.items()
        ]


def verify(
    core: Core,
    span: Span,
    expected: Bound | bytes,
    tolerance: Tolerance | None,
    stream: Stream | None,
    device: int | None,
    wait: bool,
) -> None:
    reads = [span, *expected.reads] if isinstance(expected, Bound) else [span]
    on_device = [read.buffer for read in reads if read.buffer.device is not None]
    on_gpu = runs_on_gpu(span.buffer, stream, device)
    queue = core.where(stream, device, *on_device) if on_device or on_gpu else None
    executor = queue if on_gpu else None
    # Host memory is read by the CPU, unless a kernel can read it where it is.
    by_cpu = [
        r
        for r in reads
        if r.buffer.memory == "pageable" or not (executor or r.buffer.device is not None)
    ]
    works = [work_on(core, None, by_cpu, ())] if by_cpu else []
    if queue:
        queued = work_on(core, queue, [read for read in reads if read not in by_cpu], ())
        works.append(queued if executor else replace(queued, driver_copy=True))
    core.check(*works, *[SyncStream(core.site, queue)] * bool(queue and core.captures))
    if isinstance(expected, Bound):
        expected.check_defined(executor, queue)
    if unknown := first_unknown(core, reads):
        _check_can_fail(span, expected, tolerance)
        core.notes.unknown = unknown
        for work in works:
            core.commit(work)
        if queue and wait:
            core.sync_stream(queue)
        return

    dtype, job = span.buffer.dtype, None
    pattern = expected if isinstance(expected, bytes) else expected.constant
    if isinstance(expected, Bound) and (not pattern or tolerance or expected.is_nan):
        job = expected.job(executor, queue)
        check = core.compute.compare(job, tolerance, executor)
    else:
        if (
            span.size % dtype.itemsize
            or span.pointer % dtype.itemsize
            or span.offset % dtype.itemsize
        ):
            dtype = np.dtype("uint8")
        check = core.compute.compare_pattern(
            span.pointer, span.size, pattern or b"", dtype.itemsize, executor
        )
    core.queue(works.pop(-1 if executor else 0), span.size, lambda: check.run)
    for work in works:
        core.commit(work)
    found = check.result()
    if queue and wait:
        core.sync_stream(queue)
    if found.wrong:
        as_bits, source = isinstance(expected, bytes), job or pattern or b""
        if core.journal:
            windows = _windows(core, job, found, executor) if job else {}
            kept = b"" if job else pattern or b""
            core.expected = Expected(core.site.step, span, dtype, tolerance, as_bits, kept, windows)
        raise _mismatch(core, span, dtype, found, source, executor, as_bits=as_bits)
    if found.zeros_pass:
        raise Finding(
            "weak-check",
            f"this tolerance would also pass if {span} held only zeros",
            hint="lower atol below the size of the expected values, or use rtol",
        )
    _check_can_fail(span, expected, tolerance)


def _check_can_fail(span: Span, expected: Bound | bytes, tolerance: Tolerance | None) -> None:
    dtype = span.buffer.dtype
    if isinstance(expected, Bound) and expected.lossy:
        becomes = "wraps" if dtype.kind in "iub" else "rounds to 0 or infinity"
        raise Finding(
            "weak-check",
            f"{dtype} cannot hold {expected.text}: it {becomes}, so another value would pass",
            related=[explain.made(span.buffer)],
            hint="give the value that the elements should really hold, or use a wider dtype",
        )
    if tolerance and dtype.kind in "iub":
        most = 1 if dtype.kind == "b" else max(np.iinfo(dtype).max, -np.iinfo(dtype).min)
        if tolerance.atol >= most:
            message = f"an atol of {tolerance.atol:g} is as large as any value of {dtype}"
            raise Finding("weak-check", message, hint="lower atol")


def first_unknown(core: Core, reads: Sequence[Span]) -> BeyondSimulator | None:
    """No verdict may rest on bytes that a user's kernel would have written."""
    for read in reads:
        content = least_certain(read.pieces())
        if content is Content.UNKNOWN:
            return BeyondSimulator(
                f"the simulator does not know what a user's kernel left in {read}",
                related=explain.last_written(read),
                hint="give that launch a model, or run this on a GPU",
            )
        if content is Content.MODELLED:
            core.notes.blind_to += ("mismatch",)
    return None


def _repeated(pattern: bytes, dtype: Dtype, start: int, count: int) -> Array:
    at = start * dtype.itemsize % len(pattern) + np.arange(count * dtype.itemsize)
    return np.frombuffer(pattern, np.uint8)[at % len(pattern)].view(dtype)


def _windows(core: Core, job: Job, found: Comparison, stream: Stream | None) -> dict[int, Array]:
    windows = {}
    for wrong in (found.first, found.last):
        start, end = max(wrong - _KEPT_AROUND, 0), min(wrong + _KEPT_AROUND, job.count)
        windows[start] = _expected(core, job, job.target.dtype, start, end - start, stream)
    return windows


def _expected(
    core: Core, source: Job | bytes, dtype: Dtype, start: int, count: int, stream: Stream | None
) -> Array:
    if isinstance(source, bytes):
        return _repeated(source, dtype, start, count)
    target = Operand(core.compute.scratch(count * dtype.itemsize, stream), dtype, (count,))
    core.compute.write(source.part(start, count, target), stream)()
    return core.compute.download(target, stream)


def value_text(value: Any, as_bits: bool) -> str:
    return f"0x{value.tobytes()[::-1].hex().upper()}" if as_bits else str(value)


def _mismatch(
    core: Core,
    span: Span,
    dtype: Dtype,
    found: Comparison,
    source: Job | bytes,
    stream: Stream | None,
    *,
    as_bits: bool,
) -> Finding:
    buffer, width = span.buffer, dtype.itemsize
    count, base = span.size // width, span.offset // width
    start = max(found.first - _AROUND, 0)
    shown = min(found.first + _AROUND + 1, count) - start
    window = Span(buffer, span.offset + start * width, shown * width)
    got = core.transfers.download(window, stream).view(dtype)
    expected = _expected(core, source, dtype, start, shown, stream)
    at, first, last = found.first - start, base + found.first, base + found.last
    noun = "element" if dtype == buffer.dtype else "byte"
    values = f"got {value_text(got[at], as_bits)}, expected {value_text(expected[at], as_bits)}"
    if found.wrong == 1:
        message = f"1 of {count} {noun}s of {buffer.name} is wrong, at index {first}: {values}"
    else:
        message = (
            f"{found.wrong} of {count} {noun}s of {buffer.name} are wrong, "
            f"from index {first} to {last}; at the first, {values}"
        )
    if shape := damage_shape(first, last, found.wrong, base + count, width):
        to_the_end = span.offset + span.size == buffer.size
        message += f". That is {shape}" if to_the_end or not base else ""
    hint = None
    if set(got[at].tobytes()) == set(POISON):
        hint = "0xED is poison: a step declared a write to this element, and did not write it"
    element = Span(buffer, first * width, width)
    finding = Finding("mismatch", message, related=explain.last_written(element), hint=hint)
    finding.detail = {
        "buffer": buffer.name,
        "dtype": str(dtype),
        "wrong": found.wrong,
        "count": count,
        "first": first,
        "last": last,
        "window": {
            "start": base + start,
            "got": [value_text(value, as_bits) for value in got],
            "expected": [value_text(value, as_bits) for value in expected],
        },
    }
    return finding
