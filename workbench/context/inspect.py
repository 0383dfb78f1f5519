"""A look inside a buffer, between two steps.

The checker hears nothing of it, so it adds no order. It polls where a step would synchronize,
because at a sync the driver trims its pools, which a later `check` could see.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from workbench.backends.driver import DriverError
from workbench.checker.addresses import Content
from workbench.context.core import Core
from workbench.context.touches import Touch
from workbench.context.turns import when
from workbench.context.verify import Expected, value_text
from workbench.formula.arrays import matches
from workbench.formula.terms import Array, Dtype, dtype_of
from workbench.resources.base import Stream
from workbench.resources.memory import Buffer, Span, span_of

_AROUND = 512  # elements
_RANGES_AROUND = 16
_STATES = {
    None: "unwritten",
    Content.WRITTEN: "",
    Content.MODELLED: "from a model of the kernel",
    Content.UNKNOWN: "unknown: the simulator cannot run the kernel",
}


class Range(NamedTuple):
    """Bytes with one history. A touch is a line, and words for its stream and turn."""

    start: int
    end: int
    state: str  # empty if they hold what was written
    written: tuple[int, str] | None
    read: tuple[int, str] | None


class Page(TypedDict):
    first: int  # the index of the first value
    values: list[str]  # `··` is unwritten or unmapped, and `?` cannot be known
    expected: dict[int, str]  # of the elements that the step's verify found wrong
    note: str  # what is missing, and why
    ranges: list[Range]  # those near the offset
    ranges_before: int
    ranges_after: int
    unwritten: int  # bytes, in all of the buffer
    map: str  # a cell for each part of it: `█` is written, `▒` partly and `·` not


def inspect(core: Core, name: str, offset: int, dtype_name: str, cells: int) -> Page:
    """`hex` as a dtype gives bytes."""
    buffer = core.lookup(name, Buffer)
    dtype = dtype_of("uint8" if dtype_name == "hex" else dtype_name)
    index, count = offset // dtype.itemsize, buffer.size // dtype.itemsize
    first, end = max(index - _AROUND, 0), min(index + _AROUND, count)
    ranges = _merged(_ranges(core, buffer))
    at = bisect_right(ranges, offset, key=lambda each: each.start) - 1
    low, high = max(at - _RANGES_AROUND, 0), min(at + _RANGES_AROUND + 1, len(ranges))
    gaps = [each for each in ranges if each.state in ("unwritten", "not mapped")]
    page: Page = {
        "first": first, "values": [], "expected": {}, "note": "",
        "ranges": ranges[low:high], "ranges_before": low, "ranges_after": len(ranges) - high,
        "unwritten": sum(gap.end - gap.start for gap in gaps),
        "map": _map(gaps, buffer.size, cells),
    }  # fmt: skip
    if core.captures:
        return page | {"note": "Values cannot be read during a capture."}
    span = Span(buffer, first * dtype.itemsize, (end - first) * dtype.itemsize)
    try:
        _add_values(page, core, span, dtype, as_bits=dtype_name == "hex")
    except DriverError as error:
        page["note"] = f"Values cannot be read: {error}."
    return page


def _ranges(core: Core, buffer: Buffer) -> Iterator[Range]:
    assert core.journal
    at = 0
    for memory, start, end, _ in span_of(buffer).pieces():
        shift, at = at - start, at + end - start
        if not memory:
            yield Range(start + shift, at, "not mapped", None, None)
            continue
        last = core.journal.touches.of(memory)
        for *run, content in memory.content.cover(start, end):
            for *part, write in last.writes.cover(*run):
                for low, high, read in last.reads.cover(*part):
                    yield Range(low + shift, high + shift, _STATES[content], _by(write), _by(read))


def _by(touch: Touch | None) -> tuple[int, str] | None:
    return touch and (touch.site.line, f"on {touch.stream or 'the host'}{when(touch.site)}")


def _merged(ranges: Iterator[Range]) -> list[Range]:
    merged: list[Range] = []
    for each in ranges:
        if merged and merged[-1][2:] == each[2:]:
            merged[-1] = merged[-1]._replace(end=each.end)
        else:
            merged.append(each)
    return merged


def _map(gaps: list[Range], size: int, cells: int) -> str:
    missing = [0] * cells  # in bytes times cells, so that a cell holds `size`
    for gap in gaps:
        start, end = gap.start * cells, gap.end * cells
        for cell in range(start // size, -(-end // size)):
            missing[cell] += min(end, (cell + 1) * size) - max(start, cell * size)
    return "".join("·" if each == size else "▒" if each else "█" for each in missing)


def _add_values(page: Page, core: Core, span: Span, dtype: Dtype, *, as_bits: bool) -> None:
    data, blank = np.zeros(span.size, np.uint8), dict[int, str]()
    for stream in core.live:
        if isinstance(stream, Stream) and stream.device in core.free_at_start:
            core.driver.query_stream(stream, True)
    for start, end, content in _contents(span):
        part = Span(span.buffer, span.offset + start, end - start)
        known = content in (Content.WRITTEN, Content.MODELLED)
        if not (known and _download(core, part, data[start:end])):
            elements = range(start // dtype.itemsize, -(-end // dtype.itemsize))
            blank |= dict.fromkeys(elements, "?" if content else "··")
            page["note"] = (
                "No device has a grant to read what shows as ?." if known else page["note"]
            )
    values, wanted = data.view(dtype), core.expected
    if wanted and (wanted.step, wanted.span.buffer) == (core.site.step, span.buffer):
        if wanted.dtype == dtype:
            as_bits |= wanted.as_bits
            _add_expected(page, wanted, values, as_bits=as_bits)
        else:
            page["note"] = f"The expected values are shown with {wanted.dtype}."
    page["values"] = [blank.get(at) or value_text(v, as_bits) for at, v in enumerate(values)]


def _contents(span: Span) -> Iterator[tuple[int, int, Content | None]]:
    """None of these runs crosses from one mapping to another."""
    for start, end, _ in span.stripes():
        at = start
        for low, high, content in Span(span.buffer, span.offset + start, end - start).contents():
            at = start + high
            yield start + low, at, content
        if at < end:
            yield at, end, None


def _download(core: Core, part: Span, into: Array) -> bool:
    """Whether anything may read it."""
    device, mapping = part.region.device, part.stripes()[0][2]
    if mapping:
        device = next((at for at in mapping.grants if isinstance(at, int)), None)
    if device is not None or part.region.kind == "managed":
        stream = core.devices[device or 0].default
        core.driver.copy(into.ctypes.data, part.pointer, part.size, stream)
        core.driver.query_stream(stream, True)
    elif mapping and "host" not in mapping.grants:
        return False
    else:
        into[:] = core.transfers.download(part, None)
    return True


def _add_expected(page: Page, wanted: Expected, values: Array, *, as_bits: bool) -> None:
    first, end, width = page["first"], page["first"] + len(values), wanted.dtype.itemsize
    verified = wanted.span.offset // width, (wanted.span.offset + wanted.span.size) // width
    uncompared = set(range(max(first, verified[0]), min(end, verified[1])))
    for start, expected in wanted.within(first, end) if uncompared else ():
        got = values[start - first :][: len(expected)]
        uncompared.difference_update(range(start, start + len(expected)))
        for at in np.flatnonzero(~matches(got, expected, wanted.tolerance)).tolist():
            page["expected"][start + at] = value_text(expected[at], as_bits)
    if uncompared:
        page["note"] = "Expected values are kept only near the first and the last wrong element."
