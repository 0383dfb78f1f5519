"""The words for hazards of captures and graphs."""

from typing import Any

from workbench.gpu.turns import at, origin, when
from workbench.model import calls
from workbench.model.findings import Finding
from workbench.model.hazards import Evidence
from workbench.model.replay import LaunchGraph
from workbench.model.sites import Replayed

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


def violation(kind: str, call: Any, evidence: Evidence) -> Finding:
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


def invalid(kind: str, call: Any, evidence: Evidence) -> Finding:
    capture, subject = evidence.capture, evidence.subject
    if not capture:
        return Finding(kind, f"{subject.title} is not being captured", hint="put graph.begin first")
    related = [at(capture.site, f"begins a capture on {capture.origin.title}")]
    if evidence.footprint:
        name = evidence.footprint.label.buffer.name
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
