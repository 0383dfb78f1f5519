"""What work changes: its stream's clock, the history of its bytes, and what those hold."""

from msgspec.structs import replace

from workbench.checker import block_work
from workbench.checker.addresses import (
    WRITTEN,
    Allocation,
    Content,
    Mapping,
    Piece,
    all_written,
    contents,
    least_certain,
    set_contents,
)
from workbench.checker.calls import Work
from workbench.checker.capture import Resolved
from workbench.checker.clocks import HOST, Clock, Queue, Started
from workbench.checker.flags import FlagUse
from workbench.checker.footprint import ATOMIC, COPY, READ, WRITE, Coherence, Footprint
from workbench.checker.history import Access
from workbench.checker.runs import extent
from workbench.checker.state import State, Unjudged

_MOST_FLAG_RUNS = 32


def queued(state: State, work: Work) -> Work:
    """Recorded work with its clock. It has run, so its place is fixed before it is judged."""
    queue, footprints = state.streams.get(work.stream), work.footprints
    if not queue:
        clock = HOST
    elif footprints and not footprints[0].mode.touches:  # nothing overlaps an allocation
        return replace(work, clock=state.clocks.advance(queue))
    else:
        clock = start(state, queue, work)
    block_work.refresh(state, work)
    if not work.fault:
        if work.anywhere or (state.process.anywhere and (footprints or work.flags)):
            _beside_unknown_stores(state, work, clock)
        for footprint in work.flags:
            _use_flag(state, work, footprint, clock)
    return replace(work, clock=clock)


def start(state: State, queue: Queue, work: Work) -> Clock:
    """With a programmatic launch, or in a batch of copies, work may overlap the work before it."""
    clocks, awaited = state.clocks, list[Clock]()
    if queue.triggered and work.by_kernel:
        awaited, queue.triggered = queue.triggered, []
        for other in awaited if work.grid_wait == "first" else ():
            clocks.advance(queue, other)
    before, latest = queue.last, queue.started
    if (
        work.early
        and work.grid_wait != "first"
        and latest
        and latest.end is before
        and clocks.past(queue).root is before.root  # the default stream's rule adds nothing
    ):
        after, clock = latest.after, clocks.beside(queue, latest.after)
        awaited.append(before)
    else:
        clock = clocks.advance(queue)
        if before is HOST or clock.root is not before.root:
            before, clock = clock, clocks.advance(queue)
        after = [before]
    if awaited and work.grid_wait == "maybe":
        for other in awaited:
            state.flags.link(other, clock, "programmatic launch")
        # A kernel that waits at all does so before it triggers, as a rule.
        after = [c for c in after if not any(o.follows(c.lane, c.tick) for o in awaited)] + awaited
    queue.started = Started(after, queue.last)
    return clock


def _beside_unknown_stores(state: State, work: Work, clock: Clock) -> None:
    """A kernel that may write anywhere may race with all work that has no order with it."""
    stores = state.process.anywhere
    for lane, (tick, site) in list(stores.items()):
        if not clock.follows(lane, tick):
            state.unjudged.append(Unjudged("tensor map race", site))
        elif tick > lane.waited:
            continue
        del stores[lane]
    if work.anywhere and clock is not HOST:
        busy = state.clocks.busy(state.process.devices)
        if all(clock.follows(each.lane, each.tick) for each in busy):
            stores[clock.lane] = clock.tick, work.site
        else:
            state.unjudged.append(Unjudged("tensor map race", work.site))


def _use_flag(state: State, work: Work, footprint: Footprint, clock: Clock) -> None:
    flag, runs, allocation = (
        footprint.flag,
        footprint.runs,
        state.allocations.get(footprint.allocation),
    )
    assert flag
    runs = (extent(runs),) if len(runs) > _MOST_FLAG_RUNS else runs
    for memory, own, _ in allocation.parts(runs) if allocation else ():
        if memory:
            state.flags.use(memory, FlagUse(clock, own, flag.coherence, flag.loads, flag.stores))
    if not flag.on_host or flag.coherence is not Coherence.VOLATILE or clock is HOST:
        return
    if flag.loads:
        state.flags.poll(clock)
    if flag.stores and work.watched:
        state.process.watched[clock.lane] = clock
    elif flag.stores:
        state.flags.link(clock, HOST)


def apply(state: State, work: Work, judged: Resolved | None = None) -> None:
    """Work that was just judged to be correct brings what it touches."""
    if work.fault:
        _suspect(state, work)
        return
    site, stream, device, launch = work.site, work.stream, work.device, work.launch
    resolved = state.resolve(work.footprints) if judged is None else judged
    if state.captures and (capture := state.captures.get(stream)):
        capture.add(work, resolved)
        return
    clock = work.clock or (state.clocks.advance(q) if (q := state.streams.get(stream)) else HOST)
    if launch and (module := state.modules.get(launch.module)):
        module.launches[clock.lane] = clock
    correct, on_stream = judged is not None, clock is not HOST
    deferred, depends = correct and not state.keeps_writes, on_stream and state.knows_grants
    for footprint, allocation in resolved:
        if not allocation:
            continue
        races_as = footprint.mode.races_as
        # Of pageable memory, a copy has read all that it needs when it returns.
        is_over = not on_stream or (allocation.kind == "pageable" and device is not None)
        for memory, runs, mapping in allocation.parts(footprint.runs):
            if not memory:
                continue
            access = Access(
                site,
                stream,
                footprint,
                runs,
                races_as,
                clock.lane,
                clock.tick,
                clock,
                work.in_blocks,
            )
            if depends and (mapping or allocation.device != device) and footprint.mode.touches:
                _depend(state, work, access, allocation, mapping)
            if not is_over or races_as == "write":
                memory.history.add(access, correct, deferred)
    if state.knows_contents:
        write(state, work, resolved)
    elif work.in_blocks:
        block_work.apply(state, work)
    if work.partial:
        state.process.epoch += 1


def _depend(
    state: State, work: Work, access: Access, allocation: Allocation, mapping: Mapping | None
) -> None:
    """Note the grant or the peer access that it needs until it has run."""
    if work.device is None or allocation.device is None:
        return
    if mapping:
        mapping.dependents[work.device].add(access)
    elif not work.driver_copy and (peer := state.peers[work.device].get(allocation.device)):
        peer.add(access)


def _suspect(state: State, work: Work) -> None:
    """Of the kernels that had not finished at a fault, keep those that could have been running."""
    process = state.process
    if work.footprints:
        process.fault_explained = True
    elif work.fault and work.fault.begun:
        process.suspects = [*(each for each in process.suspects if not _before(each, work)), work]
    elif not any(_before(each, work) and not _may_be_over(each, work) for each in process.suspects):
        process.suspects.append(work)


def _before(first: Work, then: Work) -> bool:
    assert first.clock and then.clock
    return then.clock.follows(first.clock.lane, first.clock.tick)


def _may_be_over(first: Work, then: Work) -> bool:
    assert first.fault and then.fault
    return bool(first.fault.begun and first.fault.graph and first.fault.graph == then.fault.graph)


def pieces_of(footprint: Footprint, allocation: Allocation | None) -> list[Piece]:
    return allocation.pieces(footprint.runs) if allocation else []


def write(state: State, work: Work, resolved: Resolved) -> None:
    """Note what the bytes that the work writes now hold."""
    modelled = []
    for target, reads in work.models if work.content is Content.UNKNOWN else ():
        if all(
            least_certain(pieces_of(*read)) is not work.content for read in state.resolve(reads)
        ):
            modelled += state.resolve([target])
    copied, written = None, work.content or WRITTEN
    for footprint, allocation in resolved:
        mode = footprint.mode
        if mode is COPY and not all_written(pieces := pieces_of(footprint, allocation)):
            copied = contents(pieces)
        elif (mode is READ or mode is ATOMIC) and not work.content:
            written = least_certain(pieces_of(footprint, allocation), written)
    for footprint, allocation in resolved:
        if footprint.mode is WRITE and copied is not None:
            set_contents(pieces_of(footprint, allocation), copied)
        elif footprint.mode is WRITE or (footprint.mode is ATOMIC and work.content is not WRITTEN):
            set_content(pieces_of(footprint, allocation), written)
    for each in modelled:
        set_content(pieces_of(*each), Content.MODELLED)


def set_content(pieces: list[Piece], content: Content | None) -> None:
    for memory, start, end, _ in pieces:
        if memory and not (content and memory.content.throughout(start, end) is content):
            memory.content.assign(start, end, content)
