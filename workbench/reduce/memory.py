"""The findings with one access: to memory that is freed, too small, unwritten, and so on."""

from collections.abc import Iterator

from workbench.findings.excerpt import Excerpt
from workbench.reduce.steps import (
    Draft,
    NotReducible,
    Pair,
    Step,
    cut_down,
    fix_before,
    line,
    needs_values,
)


def use_after_free(excerpt: Excerpt) -> Iterator[Pair]:
    (access,), sites = excerpt.accesses, excerpt.finding.sites
    (run,) = cut_down([access.run])
    draft = Draft(excerpt, run[1])
    stream = draft.stream_of(access)
    ordered = stream if excerpt.memory.pooled and draft.memory == "device" else None
    draft.setup.append(draft.allocation(access, ordered))
    draft.setup += [draft.values(access, stream)] * needs_values(access)
    use = draft.access(access, run, stream)
    if access.launch and stream:
        capture, use = draft.captured(use, access, stream)
        draft.setup += capture
    freed_at = line(sites[0].origin) if len(sites) > 1 else draft.label(None, access)
    free = Step("free", {"buffer": draft.buffer, "stream": ordered}, freed_at)
    bug = [*draft.setup, free, use._replace(expect="use-after-free")]
    yield Pair(bug, [*draft.setup, use, free])


def out_of_bounds(excerpt: Excerpt) -> Iterator[Pair]:
    (access,), end = excerpt.accesses, excerpt.memory.size
    if excerpt.memory.is_heap:
        raise NotReducible("an access that is near no block cannot be written as a scenario")
    if access.run[0] < 0:
        raise NotReducible("an access before the start of a buffer cannot be written as a scenario")
    run, (_, size) = cut_down([access.run, (end - 1, end)])
    draft = Draft(excerpt, size)
    stream = draft.stream_of(access)
    small, use = draft.allocation(access), draft.access(access, run, stream)
    large = Step("alloc", small.arguments | {"size": run[1]}, f"the fix, at {small.label}")
    values = [draft.values(access, stream)] * needs_values(access)
    bug = [*draft.setup, small, use._replace(expect="out-of-bounds")]
    yield Pair(bug, [*draft.setup, large, *values, use])


def uninitialized(excerpt: Excerpt) -> Iterator[Pair]:
    (access,) = excerpt.accesses
    (run,) = cut_down([access.run])
    draft = Draft(excerpt, run[1])
    stream = draft.stream_of(access)
    draft.setup.append(draft.allocation(access))
    use = draft.access(access, run, stream)
    if access.launch and stream:
        capture, use = draft.captured(use, access, stream)
        draft.setup += capture
    fix = draft.values(access, stream)._replace(label=fix_before(access))
    yield Pair([*draft.setup, use._replace(expect="uninitialized")], [*draft.setup, fix, use])


def capture_violation(excerpt: Excerpt) -> Iterator[Pair]:
    """The work goes to the default stream, where CUDA refuses it beside a blocking capture."""
    (access,) = excerpt.accesses
    (run,) = cut_down([access.run])
    draft = Draft(excerpt, run[1])
    stream, label = "default", draft.label(None, access)
    captured, graph = draft.new_stream("capture", label, nonblocking=False), draft.name("graph")
    inside = [
        Step("graph.begin", {"stream": captured}, label),
        draft.allocation(access, captured),
        *[draft.values(access, captured)] * needs_values(access),
    ]
    bug, fixed = (draft.access(access, run, each) for each in (stream, captured))
    end = [
        Step("free", {"buffer": draft.buffer, "stream": captured}, label),
        Step("graph.end", {"name": graph}, label),
        Step("graph.launch", {"graph": graph, "stream": captured}, label),
    ]
    before = [*draft.setup, *inside]
    yield Pair([*before, bug._replace(expect="capture-violation")], [*before, fixed, *end])


def overlap(excerpt: Excerpt) -> Iterator[Pair]:
    (access,) = excerpt.accesses
    starts = {each.mode: each.groups[0][0] for each in access.site.call.accesses if each.groups}
    (start, end), shift = access.run, starts["read"] - starts["write"]
    if abs(shift) >= end - start:  # other rows meet, or two mappings of the same bytes
        shift = 0
    source, target = cut_down([(start + shift, end + shift), (start, end)])
    draft = Draft(excerpt, max(source[1], target[1]))
    stream, size = draft.stream_of(access), source[1] - source[0]
    before = [*draft.setup, draft.allocation(access)]
    reading = {"from": draft.buffer, "from_offset": source[0] or None, "size": size}
    writing = {"to": draft.buffer, "to_offset": target[0] or None, "stream": stream}
    between, fix = draft.name("between"), f"the fix, at {access.site.origin.place}"
    fixed = [
        Step("alloc", {"name": between, "size": size}, fix),
        Step("copy", reading | {"to": between, "stream": stream}, fix),
        Step("copy", {"from": between} | writing, fix),
    ]
    bug = Step("copy", reading | writing, line(access.site.origin), "overlap")
    yield Pair([*before, bug], [*before, *fixed])


def unmapped(excerpt: Excerpt) -> Iterator[Pair]:
    (access,) = excerpt.accesses
    (run,) = cut_down([access.run])
    draft = Draft(excerpt, 2 * run[1])  # so that the access states its size
    stream, buffer = draft.stream_of(access), draft.buffer
    use = draft.access(access, run, stream)
    reserve = Step(
        "vmm.reserve", {"name": buffer, "size": "$granule"}, draft.allocation(access).label
    )
    handle, fix = draft.name("handle"), fix_before(access)
    fixed = [
        Step("vmm.create", {"name": handle, "size": "$granule"}, fix),
        Step("vmm.map", {"buffer": buffer, "handle": handle}, fix),
        Step("vmm.access", {"buffer": buffer, "locations": [0]}, fix),
        *[draft.values(access, stream)] * needs_values(access),
    ]
    before = [*draft.setup, reserve]
    yield Pair([*before, use._replace(expect="unmapped")], [*before, *fixed, use])
