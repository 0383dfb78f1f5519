"""A finding's small timeline: the calls around its accesses, with a lane for each stream."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.checker import calls
from workbench.findings import story, words
from workbench.findings.finding import Finding
from workbench.findings.verdict import Verdict
from workbench.trace.calls import Call, short_name

_MOST_KEPT = 4096  # calls, so that a job may be of any length
_NEAR = 3  # calls on either side of an access
_SHOWN = ("kernel", "copy", "fill", "cpu", "record", "wait", "sync")


class Mark(NamedTuple):
    lane: int
    call: Call
    label: str
    role: str  # access, memory, or the call's kind
    after_gap: bool  # calls are left out before it


class Diagram(NamedTuple):
    lanes: list[str]
    marks: list[Mark]  # in the order of the calls


class Diagrams:
    """It draws each finding when that arises, from the latest calls."""

    def __init__(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self._latest: deque[Call] = deque(maxlen=_MOST_KEPT)
        self._made: dict[Finding, Diagram] = {}
        self._due: deque[Finding] = deque()
        self._counts = 0, 0
        verdict.followers.append(self._follow)

    def _follow(self, decoded: Sequence[calls.Call]) -> None:
        new, known = self._verdict.findings, self._verdict.known
        if self._counts != (len(new), len(known)):
            fresh = *new[self._counts[0] :], *list(known)[self._counts[1] :]
            self._due += sorted(fresh, key=lambda each: each.sites[-1].call.index)
            self._counts = len(new), len(known)
        for site in (call.site for call in decoded if call.site.kind in _SHOWN):
            while self._due and self._due[0].sites[-1].call.index + _MOST_KEPT // 16 < site.index:
                self.of(self._due.popleft())
            if not self._latest or self._latest[-1].index < site.index:
                self._latest.append(site)

    def of(self, finding: Finding) -> Diagram:
        if finding not in self._made:
            self._made[finding] = _diagram(finding, self._latest)
        return self._made[finding]


def _lane(call: Call) -> tuple[int, int | None]:
    """The host is one. A block is allocated and freed there, whichever stream it belongs to."""
    return (
        call.process_index,
        None if call.kind == "sync" or call.detail == "block" else call.stream,
    )


def _diagram(finding: Finding, latest: Iterable[Call]) -> Diagram:
    rows = {row.call.index: row for row in story.rows(finding)}
    names = {}
    for site in finding.sites:
        process = words.process(finding, site)
        if _lane(site.call)[1] is not None:
            names[_lane(site.call)] = words.stream(finding, site.call) + process
        names[site.call.process_index, None] = f"the CPU{process}"
    for row in rows.values():
        names.setdefault(_lane(row.call), row.call.stream_name or "the CPU")
    lanes = sorted(names, key=lambda lane: (lane[0], lane[1] is None))
    on_lanes = {call.index: call for call in latest if _lane(call) in names}
    ordered = sorted((on_lanes | {at: row.call for at, row in rows.items()}).items())
    oldest = min(on_lanes, default=0)

    def marks() -> Iterator[Mark]:
        accesses = [
            at
            for at, (index, _) in enumerate(ordered)
            if index in rows and rows[index].site is not None
        ]
        last = None
        for at, (index, call) in enumerate(ordered):
            if row := rows.get(index):
                label, role = row.verb, "memory" if row.site is None else "access"
            elif any(abs(at - each) <= _NEAR for each in accesses):
                label, role = short_name(call.kernel) or call.kind, call.kind
            else:
                continue
            gap = last is not None and (at > last + 1 or ordered[last][0] < oldest - _NEAR)
            yield Mark(lanes.index(_lane(call)), call, label, role, gap)
            last = at

    return Diagram([names[lane] for lane in lanes], list(marks()))
