"""An object is used only while it is alive."""

from collections.abc import Container

from workbench.model import calls
from workbench.model.footprint import Id
from workbench.model.hazards import Evidence, rule
from workbench.model.state import State
from workbench.model.work import Work


def _dead(state: State, subject: Id, alive: Container[Id]) -> Evidence | None:
    return None if subject in alive else Evidence(subject=subject, ended=state.ended.get(subject))


@rule("use-after-free", Work)
def dead_memory(state: State, work: Work) -> Evidence | None:
    for footprint, allocation, _ in state.resolve(work.footprints):
        if not allocation:
            subject = footprint.allocation
            return Evidence(subject=subject, ended=state.ended.get(subject), footprint=footprint)
    return _dead(state, work.launch.module, state.modules) if work.launch else None


@rule("use-after-free", calls.Map, calls.Unmap, calls.SetAccess)
@rule("double-free", calls.Free)
def dead_allocation(state: State, call: calls.Free | calls.Map) -> Evidence | None:
    return _dead(state, call.allocation, state.allocations)


@rule("use-after-free", calls.Map)
@rule("double-free", calls.ReleaseHandle)
def dead_handle(state: State, call: calls.ReleaseHandle | calls.Map) -> Evidence | None:
    return _dead(state, call.handle, state.handles)


@rule("use-after-free", calls.RecordEvent, calls.WaitEvent, calls.SyncEvent)
@rule("double-free", calls.DestroyEvent)
def dead_event(state: State, call: calls.DestroyEvent | calls.WaitEvent) -> Evidence | None:
    return _dead(state, call.event, state.events)


@rule("double-free", calls.UnloadModule)
def dead_module(state: State, call: calls.UnloadModule) -> Evidence | None:
    return _dead(state, call.module, state.modules)


@rule("use-after-free", calls.Use)
@rule("double-free", calls.Release)
def dead_object(state: State, call: calls.Use | calls.Release) -> Evidence | None:
    return _dead(state, call.subject, state.objects)


@rule("dangling-stream", Work, calls.Free, calls.RecordEvent, calls.WaitEvent)
@rule("dangling-stream", calls.SyncStream, calls.DestroyStream)
def dead_stream(state: State, call: Work | calls.SyncStream) -> Evidence | None:
    return None if call.stream is None else _dead(state, call.stream, state.streams)
