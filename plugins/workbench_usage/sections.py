"""The report as headings and rows, for the terminal and for the page alike."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench import Call, counted, rough_size, time_text
from workbench_usage import stacks, words
from workbench_usage.analysis import Analysis, Part
from workbench_usage.snapshot import KEPT, Row, Snapshot
from workbench_usage.waste import Wasted

_MUCH_MORE = 1.1


class Line(NamedTuple):
    label: str
    bytes: int
    detail: str
    call: Call | None = None
    inside: str = ""  # what is behind the call's line


class Section(NamedTuple):
    heading: str
    lines: list[Line]
    fix: str = ""
    bad: bool = False


def sections(analysis: Analysis, top: int, *, by_stack: bool = False) -> Iterator[Section]:
    """`top` is how many lines of the peak it shows. The other lists get half as many."""
    few, gpus = -(-top // 2), analysis.on_gpus
    for part in analysis.parts:
        if failure := part.failure:
            heading = f"out of memory {_at(failure.call)}{_on(part)}: {failure.message}"
            yield Section(heading, [], failure.fix, bad=True)
    for part in gpus[:1]:
        peak, most = part.peak, part.most_reserved
        lines = [*_held(peak, top, by_stack=by_stack), *_besides(peak)]
        yield Section(f"peak{_on(part)}: {_amounts(peak)}, {_when(peak, analysis)}", lines)
        if most.reserved > _MUCH_MORE * peak.reserved:
            heading = f"most reserved: {_amounts(most)}, {_when(most, analysis)}"
            yield Section(heading, list(_besides(most)))
    if others := gpus[1:]:
        lines = [Line("in use", part.peak.bytes, part.name) for part in others]
        yield Section("other peaks", _first(lines, few, "GPU"))
    yield _growth(analysis, few)
    for part in gpus[:1]:
        if part.unjudged < part.peak.bytes or part.idle:
            yield _waste(part, few)


def _on(part: Part) -> str:
    return f" {'in' if part.ledger.on_host else 'on'} {part.name}" * bool(part.name)


def _amounts(then: Snapshot) -> str:
    return f"{rough_size(then.bytes)} in use of {rough_size(then.reserved)} reserved"


def _when(then: Snapshot, analysis: Analysis) -> str:
    call = then.call
    seconds = (call.time or 0) - (analysis.began or 0)
    within = f' in "{call.ranges[0]}"' if call.ranges else ""
    return _at(call) + within + f", after {time_text(seconds)}" * (seconds > 0)


def _at(call: Call) -> str:
    return "at " * (not call.origin.approximate) + call.origin.place


def _first(lines: list[Line], count: int, noun: str) -> list[Line]:
    """And the sum of the others, so that all still adds up."""
    if len(rest := lines[count:]) < 2:
        return lines
    others = counted(len(rest), f"other {noun}")
    return [*lines[:count], Line(rest[0].label, sum(line.bytes for line in rest), others)]


def _held(then: Snapshot, top: int, *, by_stack: bool) -> list[Line]:
    rows: list[Row] = [each for row in then.held for each in row.stacks] if by_stack else then.held
    lines = [
        Line(
            "in use",
            row.bytes,
            counted(row.blocks, "block"),
            row.call,
            stacks.inside(row.call.origin) * by_stack,
        )
        for row in sorted(rows, key=lambda row: -row.bytes)
    ]
    return _first(lines, top, "stack" if by_stack else "line")


def _besides(then: Snapshot) -> Iterator[Line]:
    for reason, size in then.kept.items():
        yield Line("kept", size, KEPT[reason])
    if then.libraries:
        yield Line("libraries", then.outside, ", ".join(then.libraries))


def _growth(analysis: Analysis, few: int) -> Section:
    rows = [(row, part) for part in analysis.parts for row in part.growth]
    if not rows:
        return Section("growth: none", [])
    rows.sort(key=lambda each: -each[0].bytes)
    lines = [Line("grows", row.bytes, words.rate(row) + _on(part), row.call) for row, part in rows]
    heading = f"growth: {rough_size(sum(line.bytes for line in lines))}"
    if per_second := sum(row.per_second or 0 for row, _ in rows):
        heading += f", at {rough_size(per_second)}/s"
    fix = words.fix(rows[0][0])
    is_said = any(part.failure and part.failure.fix == fix for part in analysis.parts)
    return Section(heading, _first(lines, few, "line"), fix * (not is_said), bad=True)


def _waste(part: Part, few: int) -> Section:
    """What would lower the peak by less than a hundredth is not worth a line."""
    rows = [row for row in (*part.untouched, *part.idle) if 100 * row.saves >= part.peak.bytes]
    rows.sort(key=lambda row: -row.saves)
    if not rows:
        return Section("waste: none that would lower the peak by 1%", [])
    more = f", the first {few} of {len(rows)}" * (len(rows) > few)
    lines = list(map(_wasted, rows[:few]))
    return Section(f"waste{more}:", lines, words.fix_of_waste(rows[0].when, rows[0].call.origin))


def _wasted(row: Wasted) -> Line:
    detail = f"saves {rough_size(row.saves)}"
    if row.used_at:
        detail += f"; {row.when} {_at(row.used_at)}"
    return Line(
        "idle" if row.used_at else "untouched",
        row.bytes,
        detail,
        row.call,
        stacks.inside(row.call.origin),
    )
