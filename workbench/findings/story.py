"""A finding as rows: where its memory was allocated, used, freed and used again."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench.base.text import counted, shortened
from workbench.checker.hazards import Race, Stale
from workbench.findings import places, words
from workbench.findings.finding import Finding
from workbench.findings.sites import Site, block_of, is_reuse
from workbench.findings.windows import in_ranges
from workbench.trace.calls import Call, Frame, Origin, short_name

_VERBS = {
    "read": "read", "atomic load": "read", "may read": "may read", "write": "written",
    "atomic store": "written", "may write": "may write", "allocate": "allocated", "free": "freed",
    "unmap": "unmapped", "fault": "running", "error": "reported", "": "called",
}  # fmt: skip
_LONGEST_NAME = 48


class Row(NamedTuple):
    verb: str
    call: Call
    origin: Origin
    detail: str = ""
    site: int | None = None  # which of the finding's it is


def rows(finding: Finding) -> list[Row]:
    """In program order."""
    made = [_row(finding, at) for at in range(len(finding.sites))]
    if finding.result:
        return made + [Row(role, call, call.origin, n) for role, call, n in finding.result.related]
    block, last = block_of(finding), finding.sites[-1].call
    if not block or not block.end or not (allocated := (block.original or block).allocated):
        return made
    more = [Row("allocated", allocated, allocated.origin, words.size(block.size))]
    if is_reuse(finding) and block.freed:
        more.append(Row("freed", block.freed, block.freed.origin))
        made[-1] = (
            made[-1]._replace(verb="reused") if finding.sites[-1].mode != "free" else made[-1]
        )
    elif finding.kind == "use-after-free" and block.reused and block.reused.index < last.index:
        more += [Row("reused", block.reused, block.reused.origin)] * bool(block.freed)
    more = [
        row for row in more if row.origin.own and all(row.call.index != e.call.index for e in made)
    ]
    return sorted([*made, *more], key=lambda row: row.call.index) if more else made


def _row(finding: Finding, at: int) -> Row:
    site, stale = finding.sites[at], finding.evidence
    call, verb = site.call, _VERBS.get(site.mode, "updated")
    if call.kind == "out-of-memory" and call.memory:
        return Row(
            "failed", call, site.origin, words.size(call.memory.size) * bool(call.memory.size), at
        )
    if isinstance(stale, Stale) and stale.cause.overwrite and not at:
        verb = "overwritten"
    parts = [_amount(finding, at), _where(finding, site), _means(call), in_ranges(call)]
    detail = " ".join(filter(None, parts))
    if others := len(finding.others[at]):
        detail += f"{', and ' if detail else 'also '}at {counted(others, 'other line')}"
    return Row(verb, call, site.origin, detail, at)


def _amount(finding: Finding, at: int) -> str:
    """A race's first access may have touched other blocks of the same allocation too."""
    block, site = block_of(finding), finding.sites[at]
    if block and block.allocator and site.mode == "free":
        return ""
    if block and block.allocator and isinstance(finding.evidence, Race):
        size = words.size(min(site.size, block.size) if not at else words.at_fault(finding))
        return size + " of pinned memory" * (block.memory == "pinned" and not at)
    return words.amounts(finding)[at]


def _where(finding: Finding, site: Site) -> str:
    call, process = site.call, words.process(finding, site)
    if call.detail == "cpu":
        return f"on the CPU{process}"
    if not call.stream_name:
        return f"on the host{process}" * bool(process)
    where = f"on {words.stream(finding, call)}{process}"
    if call.launch and call.launch.origin.own:
        return f"in the graph launched at {call.launch.origin.place}, {where}"
    return "in a graph " * bool(call.launch) + where


def _means(call: Call) -> str:
    name = short_name(call.kernel) if call.kernel else words.means(call)
    return f"({shortened(name, _LONGEST_NAME)})" * bool(name)


def callers(finding: Finding, row: Row) -> list[Frame]:
    """The lines to name besides the row's own."""
    origin = row.origin
    others = [site.origin for site in finding.sites if site.origin.key == origin.key]
    shared = row.site is not None and len(others) == 2
    caller = places.apart(origin, others[row.site == 0]) if shared else None
    frames = dict.fromkeys((places.in_library(origin), places.on_stream(origin), caller))
    return [frame for frame in frames if frame and frame != origin.own]


def lines(finding: Finding) -> Iterator[tuple[str, str, str, str]]:
    """Each has a verb, a place, its source, and more words. Some only go on with the one before."""
    for row in rows(finding):
        yield row.verb, row.origin.place, row.origin.text, row.detail
        for frame in callers(finding, row):
            yield "  from" if frame.users else "  in", places.place(frame), frame.text, ""


def other_lines(finding: Finding) -> list[str]:
    return sorted({each for site in finding.others.values() for each in site})


def stack(origin: Origin) -> list[Frame]:
    """Without the frames that are only an address."""
    return [frame for frame in origin.frames if frame.line or not frame.function.startswith("0x")]


def function(frame: Frame) -> str:
    """Without its parameters, and with the namespaces that tell one `call` from another."""
    return re.sub(r"(?<=\w)[<(].*", "", frame.function)
