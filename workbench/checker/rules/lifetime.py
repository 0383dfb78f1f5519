"""An object is used only while it is alive."""

from workbench.checker import calls
from workbench.checker.calls import LaunchGraph, Work
from workbench.checker.capture import Resolved
from workbench.checker.footprint import Footprint, Id
from workbench.checker.hazards import Released, rule, work_rule
from workbench.checker.state import State


def _ended(state: State, subject: Id, footprint: Footprint | None = None) -> Released:
    sites = (site for ended, site in reversed(state.ended) if ended == subject)
    return Released(subject, next(sites, None), footprint)


@work_rule("use-after-free")
def dead_memory(state: State, work: Work, touched: Resolved) -> Released | None:
    for footprint, allocation in touched:
        if not allocation:
            return _ended(state, footprint.allocation, footprint)
    if work.launch and work.launch.module not in state.modules:
        return _ended(state, work.launch.module)
    return None


@rule("use-after-free", calls.Map, calls.Unmap, calls.SetAccess, calls.Register)
@rule("double-free", calls.Free)
def dead_allocation(state: State, call: calls.Free | calls.Map) -> Released | None:
    return None if call.allocation in state.allocations else _ended(state, call.allocation)


@rule("use-after-free", calls.Map)
@rule("double-free", calls.ReleaseHandle)
def dead_handle(state: State, call: calls.ReleaseHandle | calls.Map) -> Released | None:
    return None if call.handle in state.handles else _ended(state, call.handle)


@rule("use-after-free", calls.RecordEvent, calls.WaitEvent, calls.SyncEvent, calls.QueryEvent)
@rule("double-free", calls.DestroyEvent)
def dead_event(state: State, call: calls.DestroyEvent | calls.WaitEvent) -> Released | None:
    return None if call.event in state.events else _ended(state, call.event)


@rule("double-free", calls.UnloadModule)
def dead_module(state: State, call: calls.UnloadModule) -> Released | None:
    return None if call.module in state.modules else _ended(state, call.module)


@rule("use-after-free", LaunchGraph)
@rule("double-free", calls.DestroyGraph)
def dead_graph(state: State, call: calls.DestroyGraph | LaunchGraph) -> Released | None:
    return None if call.graph in state.graphs else _ended(state, call.graph)


@rule("use-after-free", calls.Use)
@rule("double-free", calls.Release)
def dead_object(state: State, call: calls.Use | calls.Release) -> Released | None:
    return None if call.subject in state.objects else _ended(state, call.subject)


@rule("dangling-stream", calls.Free, calls.RecordEvent, calls.WaitEvent)
@rule("dangling-stream", calls.SyncStream, calls.QueryStream, calls.DestroyStream)
@rule("dangling-stream", calls.Prefetch, calls.BeginCapture, calls.EndCapture, LaunchGraph)
def dead_stream(state: State, call: calls.Free | calls.SyncStream) -> Released | None:
    stream = call.stream
    return None if stream in state.streams or stream is None else _ended(state, stream)


@work_rule("dangling-stream")
def on_dead_stream(state: State, work: Work, touched: Resolved) -> Released | None:
    stream = work.stream
    return None if stream in state.streams or stream is None else _ended(state, stream)
