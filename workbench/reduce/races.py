"""A race, and the wait that fixes it."""

from collections.abc import Iterator
from itertools import product

from workbench.checker import calls
from workbench.checker.runs import Run
from workbench.findings.excerpt import Access, Excerpt, NearMiss, near_miss
from workbench.reduce import names
from workbench.reduce.steps import (
    Draft,
    Pair,
    Step,
    cut_down,
    fix_before,
    needs_values,
    races_as,
)

_LIFETIME = ("allocate", "free", "unmap")


def pairs(excerpt: Excerpt) -> Iterator[Pair]:
    """From the most faithful to the shortest."""
    first, second = excerpt.accesses
    if first.launch and first.launch is second.launch:
        yield _between_nodes(excerpt, graph=True)
        yield _between_nodes(excerpt, graph=False)
        return
    if first.stream is second.stream and not first.launch and not second.launch:
        # A batch, or a programmatic launch. A scenario needs two streams for unordered work.
        yield _between_nodes(excerpt, graph=False)
        return
    capturable = first.mode != "allocate"  # captures come first, and need the buffer
    for graphs, miss in product((capturable, False), (near_miss(excerpt), None)):
        yield _between_streams(excerpt, miss, graphs=graphs)


def _runs(first: Access, second: Access) -> list[Run]:
    """A reader keeps to the shared bytes, so that no others need values."""
    shared = max(first.run[0], second.run[0]), min(first.run[1], second.run[1])
    if first.mode in _LIFETIME or second.mode in _LIFETIME:  # these are of the whole buffer
        return cut_down([shared, shared])
    return cut_down([first.run, shared if needs_values(second) else second.run])


def _allocation(draft: Draft, stream: str | None) -> list[Step]:
    """With values for the first access. All is in its stream, so nothing else races."""
    first, second = draft.excerpt.accesses
    if first.mode == "allocate":
        return []
    made = draft.allocation(first, stream if second.mode == "free" else None)
    if second.mode == "unmap":
        made = made._replace(operation="vmm.alloc")
    unwritten = needs_values(first) or (needs_values(second) and races_as(first) != "write")
    return [made, *[draft.values(first, stream)] * unwritten]


def _late_values(draft: Draft, stream: str | None) -> list[Step]:
    first, second = draft.excerpt.accesses
    return [draft.values(second, stream)] * (first.mode == "allocate" and needs_values(second))


def _wait(event: str, stream: str | None, label: str) -> Step:
    if stream:
        return Step("stream.wait", {"stream": stream, "event": event}, label)
    return Step("event.sync", {"event": event}, label)


def _order(event: str, earlier: str, later: str | None, label: str) -> list[Step]:
    record = Step("event.record", {"event": event, "stream": earlier}, label)
    return [record, _wait(event, later, label)]


def _between_streams(excerpt: Excerpt, miss: NearMiss | None, *, graphs: bool) -> Pair:
    first, second = excerpt.accesses
    runs = _runs(first, second)
    draft = Draft(excerpt, max(end for _, end in runs))
    earlier, later = draft.stream_of(first) or "default", draft.stream_of(second)
    if second.mode == "free" and not later:  # a scenario's `free` would wait for the device
        later = draft.new_stream("other", draft.label(None, second))
    draft.setup += _allocation(draft, earlier)
    timed, captures = [], []  # each step with its place in the program
    for access, run, stream in zip((first, second), runs, (earlier, later), strict=True):
        step = draft.access(access, run, stream)
        if graphs and stream and access.launch and access.mode not in _LIFETIME:
            capture, step = draft.captured(step, access, stream)
            captures += capture
        timed.append((access.at, step))
    racing = timed[1][1]
    near, fix = _near(draft, miss, earlier, later)
    steps = [step for _, step in sorted([*timed, *near], key=lambda each: each[0])]
    at = next(at for at, step in enumerate(steps) if step is racing)
    before = [*draft.setup, *captures, *steps[:at]]
    bug = [*before, racing._replace(expect="stream-race"), *steps[at + 1 :]]
    return Pair(bug, [*before, *fix, *_late_values(draft, later), racing])


def _near(
    draft: Draft, miss: NearMiss | None, earlier: str, later: str | None
) -> tuple[list[tuple[int, Step]], list[Step]]:
    """The steps that come near to ordering the two accesses, and those that would."""
    first, second = draft.excerpt.accesses
    fix, near = fix_before(second), []
    if not miss or not miss.record:
        sync = Step("stream.sync", {"stream": earlier}, fix)
        if miss and miss.wait:
            at, call = miss.wait
            label = draft.label(call.site.origin, second)
            whole = isinstance(call, calls.SyncDevice)
            near.append(
                (at, Step("device.sync", {}, label) if whole else sync._replace(label=label))
            )
        if not later:
            return near, [sync]
        event = draft.name("done")
        return near, [
            Step("event.create", {"name": event}, fix),
            *_order(event, earlier, later, fix),
        ]
    recorded, record = miss.record
    label = draft.label(record.site.origin, first)
    event = draft.new_event(names.of_event(record.site.origin), label)
    near.append((recorded, _order(event, earlier, later, label)[0]))
    if miss.wait:
        at, call = miss.wait
        made = getattr(call, "stream", None)
        waiter = draft.stream(made, second, call.site.origin) if made else None
        near.append((at, _wait(event, waiter, draft.label(call.site.origin, second))))
    return near, _order(event, earlier, later, fix)[recorded > first.at :]


def _between_nodes(excerpt: Excerpt, *, graph: bool) -> Pair:
    """As a capture that forks. Without the graph, only its two streams are left."""
    first, second = excerpt.accesses
    runs = _runs(first, second)
    draft = Draft(excerpt, max(end for _, end in runs))
    label, fix = draft.label(None, second), fix_before(second)
    trunk = draft.new_stream(names.of_node_stream(first, "trunk"), draft.label(None, first))
    branch = draft.new_stream(names.of_node_stream(second, "branch"), label)
    event, inside = draft.new_event("edge", label), _allocation(draft, trunk)
    if second.mode != "free":  # a graph frees only what it has allocated
        draft.setup, inside = draft.setup + inside, []
    earlier = draft.access(first, runs[0], trunk)
    racing = draft.access(second, runs[1], branch)
    end = []
    if graph and first.launch:
        begin = Step("graph.begin", {"stream": trunk}, draft.label(None, first))
        inside = [begin, *inside, *_order(event, trunk, branch, label)]
        name = draft.name("graph")
        end = [
            *_order(event, branch, trunk, label),
            Step("graph.end", {"name": name}, label),
            Step(
                "graph.launch",
                {"graph": name, "stream": trunk},
                draft.label(first.launch.origin, second),
            ),
        ]
    before = [*draft.setup, *inside, earlier]
    fixed = [*before, *_order(event, trunk, branch, fix), *_late_values(draft, branch), racing]
    return Pair([*before, racing._replace(expect="stream-race")], [*fixed, *end])
