"""What CUDA refuses during a capture, and of the graph afterwards."""

from workbench.checker import calls
from workbench.checker.capture import NodeHistory
from workbench.checker.footprint import Id, Mode
from workbench.checker.graph_launch import LaunchGraph, unfreed
from workbench.checker.hazards import Evidence, rule, work_rule
from workbench.checker.state import Resolved, State
from workbench.checker.work import Work

_KIND = "capture-violation"


def _implicit(state: State, stream: Id) -> Evidence | None:
    """The default stream would have to wait for a blocking stream whose work does not run."""
    queue = state.streams.get(stream)
    for member, capture in state.captures.items() if queue and queue.kind == "legacy" else ():
        other = state.streams[member]
        if queue and other.kind == "blocking" and other.device == queue.device:
            return Evidence("implicit", member, capture=capture)
    return None


def _global(state: State) -> Evidence | None:
    strict = (capture for capture in state.captures.values() if not capture.relaxed)
    return Evidence("global", capture=capture) if (capture := next(strict, None)) else None


def _captured(state: State, stream: Id) -> Evidence | None:
    capture = state.captures.get(stream)
    return Evidence("captured", stream, capture=capture) if capture else None


def _waits(state: State, devices: tuple[int, ...] | None = None) -> Evidence | None:
    for stream, capture in state.captures.items():
        if devices is None or state.streams[stream].device in devices:
            return Evidence("waits", capture=capture)
    return _global(state)


@work_rule(_KIND)
def work_in_capture(state: State, work: Work, touched: Resolved) -> Evidence | None:
    if not state.captures:
        return None
    return _waits(state, work.after) if work.after else _implicit(state, work.stream)


@rule(_KIND, calls.RecordEvent, calls.WaitEvent)
def on_default_stream(state: State, call: calls.RecordEvent | calls.WaitEvent) -> Evidence | None:
    return _implicit(state, call.stream) if state.captures else None


@rule(_KIND, calls.SyncStream, calls.QueryStream)
def asks_stream(state: State, call: calls.SyncStream | calls.QueryStream) -> Evidence | None:
    if not state.captures:
        return None
    return _captured(state, call.stream) or _implicit(state, call.stream) or _global(state)


@rule(_KIND, calls.SyncDevice)
def waits_for_device(state: State, call: calls.SyncDevice) -> Evidence | None:
    return _waits(state, (call.device,))


@rule(_KIND, calls.SyncEvent, calls.QueryEvent)
def asks_event(state: State, call: calls.SyncEvent | calls.QueryEvent) -> Evidence | None:
    event = state.events.get(call.event)
    if event and event.capture and event.capture.open:
        return Evidence("event", call.event, capture=event.capture)
    return _global(state)


@rule(_KIND, calls.Unsafe)
def unsafe(state: State, call: calls.Unsafe) -> Evidence | None:
    return _waits(state) if call.waits else _implicit(state, call.stream) or _global(state)


@rule(_KIND, calls.DestroyGraph, calls.UnloadModule)
def releases_code(state: State, call: calls.DestroyGraph | calls.UnloadModule) -> Evidence | None:
    return _global(state)


@rule(_KIND, calls.Prefetch, LaunchGraph)
def cannot_be_captured(state: State, call: calls.Prefetch | LaunchGraph) -> Evidence | None:
    return _captured(state, call.stream) or _implicit(state, call.stream)


@rule(_KIND, calls.WaitEvent)
def crosses_capture(state: State, call: calls.WaitEvent) -> Evidence | None:
    event, queue = state.events.get(call.event), state.streams.get(call.stream)
    ours = state.captures.get(call.stream)
    if not event or not event.clock or not queue or event.capture is ours:
        return None
    if not event.capture:
        return Evidence("isolation", call.event, capture=ours)
    if event.capture.open and (ours or queue.kind == "legacy"):
        return Evidence("merge" if ours else "legacy", call.event, capture=event.capture)
    return None


@rule(_KIND, calls.BeginCapture)
def bad_begin(state: State, call: calls.BeginCapture) -> Evidence | None:
    queue = state.streams.get(call.stream)
    return Evidence("legacy") if queue and queue.kind == "legacy" else _captured(state, call.stream)


@rule(_KIND, calls.EndCapture)
def bad_end(state: State, call: calls.EndCapture) -> Evidence | None:
    if not (capture := state.captures.get(call.stream)):
        return None
    if call.stream != capture.origin:
        return Evidence("unmatched", call.stream, capture=capture)
    return Evidence("unjoined", work, capture=capture) if (work := capture.unjoined()) else None


@rule(_KIND, calls.DestroyStream)
def destroys_origin(state: State, call: calls.DestroyStream) -> Evidence | None:
    capture = state.captures.get(call.stream)
    return _captured(state, call.stream) if capture and capture.origin == call.stream else None


@rule("invalid-argument", calls.EndCapture)
def nothing_to_end(state: State, call: calls.EndCapture) -> Evidence | None:
    return None if call.stream in state.captures else Evidence("not capturing", call.stream)


@rule("invalid-argument", calls.WaitEvent, calls.SyncEvent, calls.QueryEvent)
def event_of_graph(state: State, call: calls.SyncEvent | calls.WaitEvent) -> Evidence | None:
    event = state.events.get(call.event)
    if event and event.capture and not event.capture.open:
        return Evidence("event", call.event, capture=event.capture)
    return None


@work_rule("invalid-argument")
def frees_outside_memory(state: State, work: Work, touched: Resolved) -> Evidence | None:
    if state.captures and (capture := state.captures.get(work.stream)):
        for each in work.footprints:
            if each.mode in (Mode.FREE, Mode.UNMAP) and each.allocation not in capture.allocations:
                return Evidence("outside", footprint=each, capture=capture)
    return None


@rule("invalid-argument", LaunchGraph)
def allocates_again(state: State, call: LaunchGraph) -> Evidence | None:
    capture = state.graphs.get(call.graph)
    live = unfreed(state, capture) if capture else ()
    return Evidence("unfreed", live[0], capture=capture) if live else None


@rule("stream-race", LaunchGraph)
def nodes_now_alias(state: State, call: LaunchGraph) -> Evidence | None:
    """Ranges that were apart at the capture may have been mapped to one handle since."""
    capture, history = state.graphs.get(call.graph), NodeHistory()
    for work, clock in capture.nodes if capture else ():
        mapped = [each for each in work.footprints if _is_mapped(state, each.allocation)]
        if clash := history.conflict(touched := state.resolve(mapped), clock):
            return Evidence("alias", work, footprint=clash[0], earlier=clash[1], capture=capture)
        history.add(work, touched, clock)
    return None


def _is_mapped(state: State, key: Id) -> bool:
    return key in state.allocations and state.allocations[key].kind == "mapped"
