"""One finding at length: its memory's life with whole stacks, and the waits that came near."""

from collections.abc import Iterator

from workbench.base.text import one_line
from workbench.checker import calls
from workbench.checker.hazards import Race
from workbench.findings import places, report, story, words
from workbench.findings.excerpt import Excerpt, excerpt_of
from workbench.findings.finding import Finding
from workbench.trace.reader import Recordings

_MOST_WAITS = 8
_POLLERS = {"allocator": "an allocator", "watchdog": "NCCL's watchdog"}


def explanation(finding: Finding, number: int, recordings: Recordings) -> str:
    lines = report.finding_lines(finding, finding.count, number)
    for row in story.rows(finding):
        lines += ["", *_stack(row)]
    if others := story.other_lines(finding):
        lines += ["", "other lines with the same cause:", *(f"  {each}" for each in others)]
    if isinstance(finding.evidence, Race):
        waits = list(_waits(excerpt_of(finding, recordings)))
        none = "no wait for the first access's stream comes near"
        lines += ["", "waits that came near:", *(f"  {each}" for each in waits or [none])]
    return "\n".join(map(one_line, lines))


def _stack(row: story.Row) -> Iterator[str]:
    call = row.call
    facts = {"rank": call.rank, "process": call.process, "thread": call.thread}
    parts = [f"{name} {value}" for name, value in facts.items() if value is not None]
    parts += [f"in {' / '.join(call.ranges)}"] if call.ranges else []
    yield ", ".join([f"{row.verb} at {row.origin.place}", f"call {call.index}", *parts])
    if call.kernel:
        yield f"  kernel {call.kernel}"
    for frame in story.stack(row.origin):
        if frame.line:
            yield f"  {places.place(frame)} in {story.function(frame)}   {frame.text}".rstrip()
        else:
            yield f"  {frame.file}: {story.function(frame)}"


def _waits(excerpt: Excerpt) -> Iterator[str]:
    """The last before the first access, those between the two, and the first after the second."""
    first, second = excerpt.accesses
    records: dict[object, int] = {}  # of events on the first access's stream
    early: list[str] = []
    between: dict[str, None] = {}
    late: list[str] = []
    for at, call in sorted([*excerpt.order, *excerpt.polls], key=lambda each: each[0]):
        if isinstance(call, calls.RecordEvent):
            records[call.event] = at if call.stream is first.stream else 0
            continue
        if isinstance(call, calls.SyncStream | calls.SyncDevice):
            covers, waiter = at * (getattr(call, "stream", first.stream) is first.stream), None
        else:
            covers, waiter = records.get(call.event, 0), getattr(call, "stream", None)
        if not covers or (waiter and waiter is first.stream) or not call.site.index:
            continue
        who = _POLLERS.get(getattr(call, "poller", ""))
        what = f"{who} polls" if who else f"{waiter.name if waiter else 'the CPU'} waits for"
        line = f"{call.site.origin.place}: {what} {words.stream(excerpt.finding, first.site.call)}"
        orders = not who and (not waiter or waiter is second.stream)
        if covers < first.at:
            early = [f"{line}, but only for work before the first access"] if orders else early
        elif at > second.at:
            late += [f"{line}, but after the second access"] * orders
        elif who:
            between[f"{line}, which depends on timing and is no wait of the program's"] = None
        else:
            between[f"{line}, but the second access does not follow that"] = None
    yield from (*early, *list(between)[-_MOST_WAITS:], *late[:1])
