"""A call's arguments suit the driver, and each other."""

import math

from workbench.checker import calls
from workbench.checker.calls import Dimensions, Work
from workbench.checker.capture import Resolved
from workbench.checker.hazards import BadArgument, BadLaunch, Evidence, rule, work_rule
from workbench.checker.state import State

MOST_BLOCK = (1024, 1024, 64)
MOST_GRID = (2**31 - 1, 65535, 65535)


@work_rule("invalid-argument")
def bad_launch(state: State, work: Work, touched: Resolved) -> BadLaunch | None:
    if not (launch := work.launch) or not (module := state.modules.get(launch.module)):
        return None
    if not _within(launch.block, MOST_BLOCK) or math.prod(launch.block) > 1024:
        return BadLaunch("block", module.load)
    if not _within(launch.grid, MOST_GRID):
        return BadLaunch("grid", module.load)
    if not 0 <= launch.shared <= module.load.most_shared:
        return BadLaunch("shared", module.load)
    if module.load.parameter_sizes not in (None, launch.argument_sizes):
        return BadLaunch("arguments", module.load)
    return None


def _within(sizes: Dimensions, most: Dimensions) -> bool:
    return 0 < sizes[0] <= most[0] and 0 < sizes[1] <= most[1] and 0 < sizes[2] <= most[2]


@rule("invalid-argument", calls.Map, calls.Unmap, calls.SetAccess)
def cuts_mapping(
    state: State, call: calls.Map | calls.Unmap | calls.SetAccess
) -> BadArgument | None:
    reserved = state.allocations.get(call.allocation)
    for start, end, mapping in reserved.mappings.within(call.start, call.end) if reserved else ():
        if isinstance(call, calls.Map):
            return BadArgument("mapped", mapping=mapping)
        if (start, end) != (mapping.offset, mapping.end):
            return BadArgument("part", mapping=mapping)
    return None


@rule("invalid-argument", calls.SetPeerAccess)
def no_change_of_peers(state: State, call: calls.SetPeerAccess) -> BadArgument | None:
    if call.device == call.peer:
        return BadArgument("own peer")
    return BadArgument("peer") if call.enabled == (call.peer in state.peers[call.device]) else None


@rule("invalid-argument", calls.DestroyStream)
def destroys_default(state: State, call: calls.DestroyStream) -> BadArgument | None:
    queue = state.streams.get(call.stream)
    is_default = queue and queue.kind == "legacy" and not call.with_context
    return BadArgument("default") if is_default else None


@work_rule("wrong-device")
def work_elsewhere(state: State, work: Work, touched: Resolved) -> Evidence | None:
    if not work.clock and (queue := state.streams.get(work.stream)):  # a node keeps its device
        module = work.launch and state.modules.get(work.launch.module)
        if module and module.load.device != queue.device:
            return BadLaunch("module", module.load)
        if work.device != queue.device and work.device is not None:
            return BadArgument("device")
    return None


@rule("wrong-device", calls.RecordEvent)
def event_elsewhere(state: State, call: calls.RecordEvent) -> BadArgument | None:
    event, queue = state.events.get(call.event), state.streams.get(call.stream)
    differs = event and queue and event.device not in (None, queue.device)
    return BadArgument("event") if differs else None
