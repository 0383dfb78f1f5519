"""What CUDA refuses during a capture, and of the graph afterwards."""

from workbench.checker import calls
from workbench.checker.calls import LaunchGraph, Work
from workbench.checker.capture import NodeHistory, Resolved
from workbench.checker.footprint import Id, Mode
from workbench.checker.graph_launch import unfreed
from workbench.checker.hazards import InCapture, Race, rule, work_rule
from workbench.checker.state import State

_KIND = "capture-violation"


def _implicit(state: State, stream: Id) -> InCapture | None:
    """The default stream would have to wait for a blocking stream whose work does not run."""
    queue = state.streams.get(stream)
    for member, capture in state.captures.items() if queue and queue.kind == "legacy" else ():
        other = state.streams[member]
        if queue and other.kind == "blocking" and other.device == queue.device:
            return InCapture("implicit", capture, member)
    return None


def _global(state: State) -> InCapture | None:
    strict = (capture for capture in state.captures.values() if not capture.relaxed)
    return InCapture("global", capture) if (capture := next(strict, None)) else None


def _captured(state: State, stream: Id) -> InCapture | None:
    capture = state.captures.get(stream)
    return InCapture("captured", capture, stream) if capture else None


def _waits(state: State, devices: tuple[int, ...] | None = None) -> InCapture | None:
    for stream, capture in state.captures.items():
        if devices is None or state.streams[stream].device in devices:
            return InCapture("waits", capture)
    return _global(state)


@work_rule(_KIND)
def work_in_capture(state: State, work: Work, touched: Resolved) -> InCapture | None:
    if not state.captures:
        return None
    return _waits(state, work.after) if work.after else _implicit(state, work.stream)


@rule(_KIND, calls.RecordEvent, calls.WaitEvent)
def on_default_stream(state: State, call: calls.RecordEvent | calls.WaitEvent) -> InCapture | None:
    return _implicit(state, call.stream) if state.captures else None


@rule(_KIND, calls.SyncStream, calls.QueryStream)
def asks_stream(state: State, call: calls.SyncStream | calls.QueryStream) -> InCapture | None:
    if not state.captures:
        return None
    return _captured(state, call.stream) or _implicit(state, call.stream) or _global(state)


@rule(_KIND, calls.SyncDevice)
def waits_for_device(state: State, call: calls.SyncDevice) -> InCapture | None:
    return _waits(state, (call.device,))


@rule(_KIND, calls.SyncEvent, calls.QueryEvent)
def asks_event(state: State, call: calls.SyncEvent | calls.QueryEvent) -> InCapture | None:
    event = state.events.get(call.event)
    if event and event.capture and event.capture.open:
        return InCapture("event", event.capture, call.event)
    return _global(state)


@rule(_KIND, calls.Unsafe)
def unsafe(state: State, call: calls.Unsafe) -> InCapture | None:
    return _waits(state) if call.waits else _implicit(state, call.stream) or _global(state)


@rule(_KIND, calls.DestroyGraph, calls.UnloadModule)
def releases_code(state: State, call: calls.DestroyGraph | calls.UnloadModule) -> InCapture | None:
    return _global(state)


@rule(_KIND, calls.Prefetch, LaunchGraph)
def cannot_be_captured(state: State, call: calls.Prefetch | LaunchGraph) -> InCapture | None:
    return _captured(state, call.stream) or _implicit(state, call.stream)


@rule(_KIND, calls.WaitEvent)
def crosses_capture(state: State, call: calls.WaitEvent) -> InCapture | None:
    event, queue = state.events.get(call.event), state.streams.get(call.stream)
    ours = state.captures.get(call.stream)
    if not event or not event.clock or not queue or event.capture is ours:
        return None
    if not event.capture:
        return InCapture("isolation", ours, call.event)
    if event.capture.open and (ours or queue.kind == "legacy"):
        return InCapture("merge" if ours else "legacy", event.capture, call.event)
    return None


@rule(_KIND, calls.BeginCapture)
def bad_begin(state: State, call: calls.BeginCapture) -> InCapture | None:
    queue = state.streams.get(call.stream)
    return (
        InCapture("legacy", None)
        if queue and queue.kind == "legacy"
        else _captured(state, call.stream)
    )


@rule(_KIND, calls.EndCapture)
def bad_end(state: State, call: calls.EndCapture) -> InCapture | None:
    if not (capture := state.captures.get(call.stream)):
        return None
    if call.stream != capture.origin:
        return InCapture("unmatched", capture, call.stream)
    return InCapture("unjoined", capture, work) if (work := capture.unjoined()) else None


@rule(_KIND, calls.DestroyStream)
def destroys_origin(state: State, call: calls.DestroyStream) -> InCapture | None:
    capture = state.captures.get(call.stream)
    return _captured(state, call.stream) if capture and capture.origin == call.stream else None


@rule("invalid-argument", calls.EndCapture)
def nothing_to_end(state: State, call: calls.EndCapture) -> InCapture | None:
    return None if call.stream in state.captures else InCapture("not capturing", None, call.stream)


@rule("invalid-argument", calls.WaitEvent, calls.SyncEvent, calls.QueryEvent)
def event_of_graph(state: State, call: calls.SyncEvent | calls.WaitEvent) -> InCapture | None:
    event = state.events.get(call.event)
    if event and event.capture and not event.capture.open:
        return InCapture("event", event.capture, call.event)
    return None


@work_rule("invalid-argument")
def frees_outside_memory(state: State, work: Work, touched: Resolved) -> InCapture | None:
    if state.captures and (capture := state.captures.get(work.stream)):
        for each in work.footprints:
            if each.mode in (Mode.FREE, Mode.UNMAP) and each.allocation not in capture.allocations:
                return InCapture("outside", capture, each)
    return None


@rule("invalid-argument", LaunchGraph)
def allocates_again(state: State, call: LaunchGraph) -> InCapture | None:
    capture = state.graphs.get(call.graph)
    live = unfreed(state, capture) if capture else ()
    return InCapture("unfreed", capture, live[0]) if live else None


@rule("stream-race", LaunchGraph)
def nodes_now_alias(state: State, call: LaunchGraph) -> Race | None:
    """Ranges that were apart at the capture may have been mapped to one handle since."""
    capture, history = state.graphs.get(call.graph), NodeHistory()
    for work, clock in capture.nodes if capture else ():
        mapped = [each for each in work.footprints if _is_mapped(state, each.allocation)]
        if clash := history.conflict(touched := state.resolve(mapped), clock):
            return Race(*clash, node=work)
        history.add(work, touched, clock)
    return None


def _is_mapped(state: State, key: Id) -> bool:
    return key in state.allocations and state.allocations[key].kind == "mapped"
