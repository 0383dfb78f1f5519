"""What each call changes.

A call is applied even if it is a mistake, so it ignores whatever is no longer alive.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from workbench.checker import calls, work
from workbench.checker.addresses import Allocation, Mapping, Memory
from workbench.checker.capture import Capture
from workbench.checker.clocks import HOST, Clock, Queue
from workbench.checker.history import Dependents, History
from workbench.checker.state import Event, Module, State, Unjudged

# What is unjudged for any other reason may have written any block.
_NO_DEVICE = -1

Effect = TypeVar("Effect", bound=Callable[[State, Any], None])
EFFECTS: dict[type, Callable[[State, Any], None]] = {calls.Work: work.apply}


def effect(function: Effect) -> Effect:
    EFFECTS[function.__annotations__["call"]] = function
    return function


@effect
def _allocate(state: State, call: calls.Allocate) -> None:
    memory = None if call.kind == "mapped" else Memory()
    if shared := state.allocations.get(call.shares):
        memory = shared.memory
    made = Allocation(call.kind, call.device, call.size, call.address, call.granule, memory)
    state.allocations[call.allocation] = made
    if capture := state.captures.get(call.stream):
        made.memory, made.address, made.of_graph = None, 0, True
        capture.allocations[call.allocation] = made, Memory()
    elif call.address:
        state.addresses.assign(call.address, call.address + call.size, call.allocation)


@effect
def free(state: State, call: calls.Free) -> None:
    if freed := state.allocations.pop(call.allocation, None):
        # Its labels may lead back to it, and collecting cycles is slow.
        if freed.memory and not freed.of_graph:
            freed.memory.history = History()
        if freed.address:
            state.addresses.assign(freed.address, freed.address + freed.size, None)
        state.ended.append((call.allocation, call.site))


@effect
def _forget(state: State, call: calls.Forget) -> None:
    state.allocations.pop(call.allocation, None)


@effect
def _allocate_block(state: State, call: calls.AllocateBlock) -> None:
    call.block.renew(state.process.epoch)


@effect
def _free_block(state: State, call: calls.FreeBlock) -> None:
    block = call.block
    block.ended, block.temporary = call.site, block.capture in state.objects
    if not block.temporary:  # whatever still uses its bytes does so by their addresses alone
        block.uncheck()


@effect
def _guard_block(state: State, call: calls.GuardBlock) -> None:
    call.block.guarded = True


@effect
def _mark_written(state: State, call: calls.MarkWritten) -> None:
    if call.lasting:
        call.block.uncheck()
    else:
        call.block.write(call.runs)


@effect
def _set_content(state: State, call: calls.SetContent) -> None:
    work.set_content(work.pieces_of(*state.resolve([call.footprint])[0]), call.content)


@effect
def _register(state: State, call: calls.Register) -> None:
    if allocation := state.allocations.get(call.allocation):
        allocation.kind = "pinned" if call.pinned else "pageable"


@effect
def _set_peer_access(state: State, call: calls.SetPeerAccess) -> None:
    if call.enabled:
        state.peers[call.device].setdefault(call.peer, Dependents())
    else:
        state.peers[call.device].pop(call.peer, None)


@effect
def _create_handle(state: State, call: calls.CreateHandle) -> None:
    state.handles[call.handle] = Memory()


@effect
def _release_handle(state: State, call: calls.ReleaseHandle) -> None:
    if state.handles.pop(call.handle, None):
        state.ended.append((call.handle, call.site))


@effect
def _map(state: State, call: calls.Map) -> None:
    if reserved := state.allocations.get(call.allocation):
        memory = state.handles.get(call.handle) or Memory()
        mapping = Mapping(call.site, call.start, call.end, call.handle, memory)
        reserved.mappings.assign(call.start, call.end, mapping)


@effect
def _unmap(state: State, call: calls.Unmap) -> None:
    if reserved := state.allocations.get(call.allocation):
        reserved.mappings.assign(call.start, call.end, None)


@effect
def _set_access(state: State, call: calls.SetAccess) -> None:
    if reserved := state.allocations.get(call.allocation):
        for _, _, mapping in reserved.mappings.within(call.start, call.end):
            grants = mapping.grants | dict.fromkeys(call.locations, call.grant)
            mapping.grants = {at: grant for at, grant in grants.items() if grant != "none"}


@effect
def _create_stream(state: State, call: calls.CreateStream) -> None:
    state.streams[call.stream] = Queue(call.device, call.kind)
    state.process.devices.add(call.device)


@effect
def _destroy_stream(state: State, call: calls.DestroyStream) -> None:
    if call.stream in state.streams:
        state.clocks.destroy(call.stream)
        state.captures.pop(call.stream, None)
        state.ended.append((call.stream, call.site))


@effect
def _sync_stream(state: State, call: calls.SyncStream) -> None:
    queue = state.streams.get(call.stream)
    if queue and call.begins:
        state.syncs[call.begins] = state.clocks.in_stream(queue)
    elif queue:
        state.clocks.sync_stream(queue)


@effect
def _sync_device(state: State, call: calls.SyncDevice) -> None:
    if call.begins:
        state.syncs[call.begins] = state.clocks.in_device(call.device)
    else:
        state.clocks.sync_device(call.device)


@effect
def _create_event(state: State, call: calls.CreateEvent) -> None:
    state.events[call.event] = Event(call.device)


@effect
def _destroy_event(state: State, call: calls.DestroyEvent) -> None:
    if state.events.pop(call.event, None):
        state.ended.append((call.event, call.site))


@effect
def _record_event(state: State, call: calls.RecordEvent) -> None:
    if (event := state.events.get(call.event)) and (queue := state.streams.get(call.stream)):
        event.capture = capture = state.captures.get(call.stream)
        event.started, event.port = None if call.port == "end" else queue.started, call.port
        if event.started:
            event.clock = event.started.end
        else:
            event.clock = capture.advance(call.stream) if capture else state.clocks.advance(queue)


@effect
def _wait_event(state: State, call: calls.WaitEvent) -> None:
    event, queue = state.events.get(call.event), state.streams.get(call.stream)
    if not event or not queue or (call.if_recorded and not event.clock):
        return
    if event.started:
        for clock in event.started.after:
            state.clocks.advance(queue, clock)
        queue.triggered += [event.started.end] * (event.port == "trigger")
    elif not (capture := event.capture):
        if call.stream not in state.captures:
            state.clocks.advance(queue, event.clock or HOST)
    elif capture.open and state.captures.setdefault(call.stream, capture) is capture:
        if call.stream not in capture.joined:
            capture.join(call.site, call.stream)
        capture.advance(call.stream, event.clock or HOST)


@effect
def _sync_event(state: State, call: calls.SyncEvent) -> None:
    if (event := state.events.get(call.event)) and event.clock and not event.capture:
        awaited = event.started.after if event.started else [event.clock]
        if call.begins:
            state.syncs[call.begins] = awaited
        else:
            _found_over(state, awaited, call.poller)


@effect
def _end_sync(state: State, call: calls.EndSync) -> None:
    _found_over(state, state.syncs.pop(call.sync, []) * call.succeeded, call.poller)


def _found_over(state: State, clocks: list[Clock], poller: str) -> None:
    if not poller:
        _wait_for(clocks)
        return
    for clock in clocks:
        polls = state.polls.setdefault(poller, Queue(_NO_DEVICE, "nonblocking"))
        state.clocks.advance(polls, clock)


def _wait_for(clocks: list[Clock]) -> None:
    for clock in clocks:
        clock.wait()


@effect
def _begin_capture(state: State, call: calls.BeginCapture) -> None:
    if call.stream in state.streams and call.stream not in state.captures:
        capture = Capture(call.site, call.graph, call.stream, relaxed=call.relaxed)
        capture.join(call.site, call.stream)
        state.captures[call.stream] = capture


@effect
def _end_capture(state: State, call: calls.EndCapture) -> None:
    if capture := state.captures.get(call.stream):
        for stream in capture.joined:
            state.captures.pop(stream, None)
        for allocation in capture.freed.intersection(capture.allocations):
            free(state, calls.Free(call.site, allocation))
        capture.open, state.graphs[capture.graph] = False, capture


@effect
def _launch_nodes(state: State, call: calls.LaunchNodes) -> None:
    state.process.replay_epoch = state.process.epoch


@effect
def _destroy_graph(state: State, call: calls.DestroyGraph) -> None:
    if capture := state.graphs.pop(call.graph, None):
        state.ended.append((call.graph, call.site))
        for key, (allocation, _) in capture.allocations.items():
            if not allocation.memory:
                free(state, calls.Free(call.site, key))


@effect
def _load_module(state: State, call: calls.LoadModule) -> None:
    state.modules[call.module] = Module(call, {})


@effect
def _unload_module(state: State, call: calls.UnloadModule) -> None:
    if module := state.modules.pop(call.module, None):
        _wait_for(list(module.launches.values()))
        state.ended.append((call.module, call.site))


@effect
def _create(state: State, call: calls.Create) -> None:
    state.objects.add(call.subject)


@effect
def _release(state: State, call: calls.Release) -> None:
    if call.subject in state.objects:
        state.objects.remove(call.subject)
        state.ended.append((call.subject, call.site))


@effect
def _switch_process(state: State, call: calls.SwitchProcess) -> None:
    state.process = state.processes[call.process]


@effect
def _unseen(state: State, call: calls.Unseen) -> None:
    state.unjudged.append(Unjudged(call.reason, call.site))
    state.process.epoch += call.reason not in calls.TOUCHES_NOTHING
    if call.reason == "host node" and (queue := state.streams.get(call.stream)):
        state.flags.link(state.clocks.advance(queue), HOST)  # it can tell any thread of its turn
    elif call.reason in ("cpu unwatched", "shared page"):
        while state.process.watched:
            state.flags.link(state.process.watched.popitem()[1], HOST)


@effect
def _share_event(state: State, call: calls.ShareEvent) -> None:
    shared = state.shared_events
    while shared and (oldest := next(iter(shared))) not in state.events:
        if (clock := shared[oldest].clock) and clock.tick > clock.lane.waited:
            break
        del shared[oldest]
    if call.known:
        shared.pop(call.event, None)
    else:
        shared[call.event] = state.events[call.event]


@effect
def _pass_edge(state: State, call: calls.PassEdge) -> None:
    state.process.epoch += 1
    for device in call.devices:
        state.clocks.sync_device(device)


@effect
def _lose_context(state: State, call: calls.LoseContext) -> None:
    state.process.suspects, state.process.fault_explained = [], False


@effect
def _end_process(state: State, call: calls.EndProcess) -> None:
    """Its work cannot outlive it."""
    for device in state.process.devices:
        state.clocks.sync_device(device)
