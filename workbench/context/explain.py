"""From a hazard to a finding, in the scenario's own names.

A scenario gives the checker its resources as ids, and labels each footprint with its span.
"""

from collections.abc import Callable
from typing import Any

from workbench.base.text import counted, size_text
from workbench.checker import calls
from workbench.checker.calls import LaunchGraph, Work
from workbench.checker.footprint import COPY, WRITE, Footprint
from workbench.checker.hazards import (
    AddressInUse,
    BadArgument,
    BadBytes,
    BadLaunch,
    Hazard,
    InCapture,
    NoAccess,
    Overlap,
    Race,
    Released,
    Unwritten,
)
from workbench.checker.history import Access
from workbench.checker.rules.arguments import MOST_GRID
from workbench.checker.sites import Replayed
from workbench.context.journal import touched
from workbench.context.shapes import damage_shape
from workbench.context.turns import at, origin, step_of, when
from workbench.findings.finding import Finding, Related
from workbench.resources.base import Resource, Stream
from workbench.resources.memory import Buffer, Span, range_text


def explain(hazard: Hazard) -> Finding:
    finding, site = _WORDING[hazard.kind](*hazard), hazard.call.site
    finding.evidence = hazard.evidence
    return in_replay(finding, site) if isinstance(site, Replayed) else finding


def made(buffer: Buffer) -> Related:
    return Related(buffer.line, f"makes {buffer.name}, {size_text(buffer.size)}")


def last_written(span: Span) -> list[Related]:
    """The latest write to any byte of the span, if there is one."""
    parts = (m.history.written(start, end) for m, start, end, _ in span.pieces() if m)
    newest = (max(part, key=_step, default=None) for part in parts)
    writes = [access for access in newest if access and access.footprint.mode is WRITE]
    latest = max(writes, key=_step, default=None)
    return [Related(latest.site.line, _action(latest)), *origin(latest.site)] if latest else []


def other_device(subject: str, stream: Stream, *related: tuple[int, str]) -> Finding:
    return Finding(
        "wrong-device",
        f"{subject}, but {stream.name} is a stream of device {stream.device}",
        related=[*related, (stream.line, f"makes {stream.name} on device {stream.device}")],
        hint="name one device for both",
    )


def _step(access: Access) -> int:
    return step_of(access.site)


def _span(evidence: BadBytes | NoAccess | Race | Unwritten) -> Span:
    assert evidence.footprint
    span: Span = evidence.footprint.label
    return span


def _first_run(evidence: BadBytes | NoAccess | Unwritten) -> str:
    buffer, (start, end) = _span(evidence).buffer, evidence.runs[0]
    return range_text(buffer.name, start - buffer.start, end - start)


def _verb(footprint: Footprint) -> str:
    return "reads" if footprint.mode is COPY else footprint.mode.verb


def _party(stream: Stream | None) -> str:
    return f"on {stream.title}" if stream else "on the host"


def _action(access: Access) -> str:
    footprint = access.footprint
    return f"{_verb(footprint)} {footprint.label} {_party(access.stream)}{when(access.site)}"


def _dead(kind: str, call: Any, evidence: Released) -> Finding:
    dead = evidence.subject
    if isinstance(dead, Resource) and dead.workbench_end:
        subject, ended = f"{dead.kind} {dead.name}", dead.workbench_end
        related = [Related(dead.line, f"makes {dead.name}"), ended]
    else:  # a plugin has kept a kernel, or a block of some memory, past its end
        subject = dead.name
        ended = Related(evidence.ended.line if evidence.ended else 0, f"releases {dead.name}")
        related = [ended]
    line, note = ended
    if kind == "double-free" or isinstance(call, calls.DestroyStream):
        message = f"{subject} is released again, after line {line} {note}"
        return Finding(kind, message, related=related, hint="release it only once")
    hint = f"move this step before line {line}, or make {dead.name} again"
    return Finding(kind, f"{subject} is used after line {line} {note}", related=related, hint=hint)


def _out_of_bounds(kind: str, call: Any, evidence: BadBytes | BadArgument) -> Finding:
    if isinstance(evidence, BadBytes):
        span = _span(evidence)
        return Finding(kind, f"{span} leaves the {size_text(span.region.size)} allocated")
    if not isinstance(call, calls.Slice):
        part = range_text(call.allocation.name, call.start, call.end - call.start)
        return Finding(kind, f"{part} leaves the {size_text(call.allocation.size)} reserved")
    buffer, length, offset, size = call.buffer, call.length, call.offset, call.size
    beyond = size_text(offset + size - length)
    how = "starts before" if offset < 0 else f"ends {beyond} past the end of"
    return Finding(
        kind,
        f"{range_text(buffer.name, offset, size)} {how} {buffer.name}",
        related=[made(buffer)],
        hint=f"stay within its {size_text(length)}; offset and size count bytes",
    )


def _misaligned(kind: str, call: Any, evidence: BadArgument) -> Finding:
    if isinstance(call, calls.Slice):
        part = range_text(call.buffer.name, call.offset, max(call.size, 0))
        return Finding(
            kind,
            f"{part} does not start and end on multiples of {call.unit} bytes",
            related=[made(call.buffer)],
            hint="offset and size count bytes, not elements",
        )
    if isinstance(call, calls.CreateHandle):
        value, granule = call.size, call.granule
    else:
        value = call.start if evidence.which == "offset" else call.end - call.start
        granule = call.allocation.allocation.granule
    return Finding(
        kind,
        f"the {evidence.which} is {value}, not a multiple of the granule, {size_text(granule)}",
        hint="round it up: (n + $granule - 1) // $granule * $granule",
    )


def _invalid(kind: str, call: Any, evidence: BadArgument | BadLaunch | InCapture) -> Finding:
    if isinstance(evidence, InCapture):
        return _invalid_in_graph(kind, call, evidence)
    if isinstance(evidence, BadArgument) and (mapping := evidence.mapping):
        part = range_text(call.allocation.name, mapping.offset, mapping.end - mapping.offset)
        related = [(mapping.line, "maps it")]
        if evidence.which == "mapped":
            return Finding(
                kind, f"{part} is already mapped", related=related, hint="unmap it first"
            )
        return Finding(kind, f"the range covers only a part of the mapping {part}", related=related)
    match evidence:
        case BadLaunch("block"):
            message = f"a block has 1 to 1024 threads (64 at most in z), not {[*call.launch.block]}"
        case BadLaunch("grid"):
            message = f"a grid is from 1 to {list(MOST_GRID)}, not {list(call.launch.grid)}"
        case BadLaunch("shared", load):
            message = f"a block has up to {size_text(load.most_shared)} of shared memory"
        case BadLaunch("arguments", load):
            sizes, given = list(load.parameter_sizes or ()), list(call.launch.argument_sizes)
            takes = f"{counted(len(sizes), 'argument')} of {sizes} bytes"
            message = f"{load.module.entry} takes {takes}, but these have {given}"
        case BadArgument("own peer"):
            message = f"device {call.device} is not its own peer"
        case BadArgument("peer"):
            state = "already has" if call.enabled else "has no"
            message = f"device {call.device} {state} access to device {call.peer}"
        case _:
            message = "the default stream cannot be destroyed"
    return Finding(kind, message)


def _overlap(kind: str, call: Any, evidence: Overlap | AddressInUse) -> Finding:
    if isinstance(evidence, AddressInUse):
        name, other = call.allocation.name, evidence.holder
        return Finding(
            kind,
            f"the library gave {name} memory that the live buffer {other.name} holds",
            related=[(other.line, f"makes {other.name}")] if isinstance(other, Buffer) else (),
        )
    source, to = evidence.source.label, evidence.target.label
    return Finding(
        kind,
        f"the source {source} and the destination {to} share bytes",
        related=[(span.buffer.line, f"makes {span.buffer.name}") for span in (source, to)],
        hint="go through a separate buffer",
    )


def _wrong_device(kind: str, call: Any, evidence: BadArgument | BadLaunch) -> Finding:
    if isinstance(evidence, BadLaunch):
        load = evidence.load
        subject = f"{load.module.name} is loaded on device {load.device}"
        return other_device(subject, call.stream, (load.site.line, "loads it"))
    if evidence.which == "event":
        name, device = call.event.name, call.event.device
        related = (call.event.line, f"makes {name} on device {device}")
        return other_device(f"{name} is an event of device {device}", call.stream, related)
    return other_device(f"this step names device {call.device}", call.stream)


def _unmapped(kind: str, call: Any, evidence: BadBytes | BadArgument) -> Finding:
    if isinstance(evidence, BadBytes) and not evidence.runs:
        buffer = _span(evidence).buffer
        message = f"{buffer.name} belongs to a graph, and has no memory until that is launched"
        return Finding(kind, message, related=[made(buffer)], hint="put graph.launch first")
    hint = "map a handle there with vmm.map"
    if isinstance(evidence, BadBytes):
        span, part = _span(evidence), _first_run(evidence)
        related = [made(span.buffer), (span.region.unmapped_at, f"unmaps from {span.buffer.name}")]
        hint += ", then grant access with vmm.access"
    else:
        region, (start, end) = call.allocation, evidence.runs[0]
        part = range_text(region.name, start, end - start)
        related = [(region.unmapped_at, f"unmaps from {region.name}")]
    return Finding(kind, f"nothing is mapped at {part}", related=related, hint=hint)


def _no_access(kind: str, work: Work, evidence: NoAccess) -> Finding:
    buffer, device = _span(evidence).buffer, work.device
    name, related = buffer.name, made(buffer)
    if mapping := evidence.mapping:
        verb = "read" if evidence.footprint.mode.races_as == "read" else "write"
        grants = ", ".join(f"{at}: {mode}" for at, mode in mapping.grants.items())
        now = f"its grants are now {{{grants}}}" if grants else "it has no grants"
        message = f"device {device} has no grant to {verb} {_first_run(evidence)}"
        related = Related(mapping.line, f"maps it; {now}")
        hint = f"add vmm.access: {{buffer: {name}, locations: [{device}]}}"
    elif evidence.reason == "peer":
        message = (
            f"device {device} has no peer access to {name}, which is on device {buffer.device}"
        )
        hint = f"add peer.enable: {{from: {device}, to: {buffer.device}}}"
    elif evidence.reason == "pageable":
        message = f"device {device} cannot touch {name}, which is pageable host memory"
        hint = f"allocate {name} with memory: pinned, or use a driver copy"
    else:
        message = f"the CPU cannot touch {name}, which is device memory"
        hint = f"copy {name} to a host buffer first"
    return Finding(kind, message, related=[related], hint=hint)


def _unrecorded(kind: str, call: Any, evidence: BadArgument) -> Finding:
    event = call.event
    return Finding(
        kind,
        f"{event.name} was never recorded, so waiting for it orders nothing",
        related=[(event.line, f"makes {event.name}")],
        hint=f"record {event.name} before this step, after the work to wait for"
        + "; if that is meant, as in a loop's first turn, add if_recorded: true"
        * isinstance(call, calls.WaitEvent),
    )


def _race(kind: str, call: Any, evidence: Race) -> Finding:
    other = evidence.earlier
    stream, note = None, "takes away the access for that, and the host has not waited for it"
    if evidence.footprint:
        span, first, stream = _span(evidence), other.footprint.label, call.stream
        part = str(span) if first.buffer.name == span.buffer.name else f"the same bytes as {span}"
        part = "it" if str(first) == str(span) else part
        note = f"{_verb(evidence.footprint)} {part} {_party(stream)}, and nothing orders the two"
    earlier, line = other.stream, other.site.line
    related = [Related(line, _action(other)), *origin(other.site)]
    if evidence.node:
        node = evidence.node.site
        related.append(Related(node.line, f"touches {span}{when(node)}"))
        note = f"runs lines {line} and {node.line} in no order, now that they map the same bytes"
        hint = "map the two ranges to different handles, or order the two steps in the capture"
    elif evidence.footprint and evidence.footprint.mode is COPY and span.region.kind == "pageable":
        note = f"reads {part} at once, not in stream order, since it is pageable"
        hint = f"allocate {span.buffer.name} with memory: pinned"
    elif ended := earlier.workbench_end:
        related.append(Related(ended.line, f"destroys {earlier.name}; its work still runs"))
        hint = f"put stream.sync: {earlier.name} before line {ended.line}"
    elif stream:
        hint = (
            f"record an event on {earlier.title} after line {line}, "
            f"and wait for it on {stream.title}"
        )
        launches = [site for site in (call.site, other.site) if isinstance(site, Replayed)]
        if len(launches) == 2 and launches[0].graph is launches[1].graph:
            hint += ": unlike CUDA, HIP does not run the launches of one graph in turn"
    else:
        hint = f"wait for {earlier.title} with stream.sync before this step"
    message = f"line {line} {_action(other)}; this step {note}"
    finding = Finding(kind, message, related=related, hint=hint)
    finding.note = note
    finding.detail = {
        "earlier": {"n": _step(other), "line": line, "stream": earlier.workbench_id},
        "stream": stream.workbench_id if stream else None,
        **touched(call.footprints if isinstance(call, Work) else ()),
    }
    for side, site in ((finding.detail, call.site), (finding.detail["earlier"], other.site)):
        if isinstance(site, Replayed):
            graph = site.graph
            side |= {
                "graph": graph.name,
                "launches": graph.workbench_id,
                "node": site.captured.line,
            }
    return finding


def _unwritten(kind: str, call: Any, evidence: Unwritten) -> Finding:
    span, gaps = _span(evidence), evidence.runs
    buffer, width, start = span.buffer, span.buffer.dtype.itemsize, span.buffer.start + span.offset
    missing = sum(high - low for low, high in gaps)
    if missing == span.total:
        message = f"reads {span}, which was never written"
    else:
        others = f" ({size_text(missing)} in {len(gaps)} gaps)" if len(gaps) > 1 else ""
        message = f"reads {span}, but {_first_run(evidence)} was never written{others}"
        first, last = (gaps[0][0] - start) // width, (gaps[-1][1] - start - 1) // width
        shape = damage_shape(first, last, -(-missing // width), span.size // width, width)
        if shape and span.rows == 1:
            message += f": {shape}"
    related = [made(buffer), *last_written(span)]
    hint = f"write those bytes of {buffer.name} first, or read only what was written"
    if evidence.node:
        related.append(at(evidence.node.site, "is only captured"))
        hint = "captured work runs at graph.launch, so put that first"
    return Finding(kind, message, related=related, hint=hint)


_DOES: dict[type, str] = {
    calls.SyncStream: "waits for",
    calls.QueryStream: "queries",
    calls.SyncEvent: "waits for",
    calls.QueryEvent: "queries",
    calls.DestroyStream: "destroys",
    calls.BeginCapture: "begins another capture on",
    calls.Prefetch: "prefetches on",
    LaunchGraph: "launches a graph on",
}
_OUTSIDE = "move this step before graph.begin or after graph.end"


def in_replay(finding: Finding, site: Replayed) -> Finding:
    """A node's finding, as that of the launch."""
    node = f"line {site.captured.line}{when(site.captured)}"
    lead = f"launch {site.number} of {site.graph.name} replays {node}: "
    finding.message, finding.note = lead + finding.message, lead + finding.note
    finding.related += origin(site)
    return finding


def _violation(kind: str, call: Any, evidence: InCapture) -> Finding:
    capture, subject, hint = evidence.capture, evidence.subject, _OUTSIDE
    if not capture:
        return Finding(kind, "the default stream cannot be captured", hint="create a stream for it")
    began = capture.origin.title
    related = [at(capture.site, f"begins a capture on {began}")]
    if subject in capture.joined and subject is not capture.origin:
        related.append(at(capture.joined[subject], f"brings {subject.title} into it"))
    match evidence.reason:
        case "captured":
            message = f"this {_DOES[type(call)]} {subject.title}, which is being captured"
        case "implicit":
            message = f"the default stream would wait for {subject.title}, which is being captured"
            hint = f"name a stream for this step, or create {subject.name} with nonblocking: true"
        case "waits":
            what = getattr(call, "label", "") or "this step"
            message = f"{what} waits for the device, while {began} is being captured"
        case "global":
            message = f"{_subject(call)} is not allowed while {began} is captured in global mode"
            hint += ", or begin with mode: relaxed"
        case "event":
            message = f"this {_DOES[type(call)]} {subject.name}, whose record is only captured"
        case "isolation":
            message = (
                f"{call.stream.title} is being captured, and {subject.name} was recorded outside"
            )
            hint = "wait for it on the launch's stream, before graph.launch"
        case "merge":
            message = f"{subject.name} is of one capture, and {call.stream.title} of another"
            hint = f"fork {call.stream.title} from {began}, in place of a capture of its own"
        case "legacy":
            message = f"the default stream cannot join the capture that {subject.name} is in"
            hint = "create a stream for the branch"
        case "unmatched":
            message = f"the capture began on {began}, so it cannot end on {subject.title}"
            hint = f"end it on {began}"
        case _:
            branch = subject.stream.title
            message = f"the capture ends before {began} has waited for the branch on {branch}"
            related.append(at(subject.site, f"is the last step on {branch}"))
            hint = f"record an event on {branch} after that step, and wait for it on {began}"
    return Finding(kind, message, related=related, hint=hint)


def _subject(call: Any) -> str:
    if isinstance(call, calls.Unsafe):
        return call.label
    if isinstance(call, calls.DestroyGraph | calls.UnloadModule):
        return (
            "destroying a graph" if isinstance(call, calls.DestroyGraph) else "unloading a kernel"
        )
    return (
        "a query"
        if isinstance(call, calls.QueryEvent | calls.QueryStream)
        else "a wait by the host"
    )


def _invalid_in_graph(kind: str, call: Any, evidence: InCapture) -> Finding:
    capture, subject = evidence.capture, evidence.subject
    if not capture:
        return Finding(kind, f"{subject.title} is not being captured", hint="put graph.begin first")
    related = [at(capture.site, f"begins a capture on {capture.origin.title}")]
    if evidence.reason == "outside":
        name = subject.label.buffer.name
        message = f"a graph frees only its own allocations, and {name} is not one"
        return Finding(kind, message, related=related, hint=f"free {name} after graph.end")
    if evidence.reason == "event":
        message = f"{subject.name} was last recorded in a capture, so it marks no work that runs"
        hint = f"record {subject.name} again, after graph.launch"
        return Finding(kind, message, related=related, hint=hint)
    message = f"{subject.name} is not freed since launch {capture.launches} of {call.graph.name}"
    own = (w for w, _ in capture.nodes if any(f.allocation is subject for f in w.footprints))
    related = [at(next(own).site, f"allocates {subject.name} at each launch")]
    hint = f"free {subject.name} between the launches, or inside the capture"
    return Finding(kind, message, related=related, hint=hint)


_WORDING: dict[str, Callable[[str, Any, Any], Finding]] = {
    **dict.fromkeys(("use-after-free", "double-free", "dangling-stream"), _dead),
    "capture-violation": _violation,
    "out-of-bounds": _out_of_bounds,
    "misaligned": _misaligned,
    "invalid-argument": _invalid,
    "overlap": _overlap,
    "wrong-device": _wrong_device,
    "unmapped": _unmapped,
    "no-access": _no_access,
    "unrecorded-event": _unrecorded,
    "stream-race": _race,
    "uninitialized": _unwritten,
}
