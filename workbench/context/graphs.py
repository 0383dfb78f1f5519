"""`ctx.graphs`: capturing work, and launching it."""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from functools import partial

from workbench.backends.driver import DriverError
from workbench.base.text import listed
from workbench.checker import calls
from workbench.checker.calls import LaunchGraph, Work
from workbench.checker.footprint import COPY, WRITE, Mode
from workbench.checker.hazards import Kinds
from workbench.checker.sites import Replayed, Site
from workbench.context.copies import wait_after_copy
from workbench.context.core import Core
from workbench.context.explain import in_replay
from workbench.context.memory import Extent, MemoryCalls, wrap
from workbench.context.turns import at
from workbench.findings.finding import Finding
from workbench.resources.base import Stream
from workbench.resources.graph import Graph
from workbench.resources.memory import Block, Buffer, Span

_GONE = ("use-after-free", "unmapped")


class GraphCalls:
    def __init__(self, core: Core, memory: MemoryCalls) -> None:
        self._core = core
        self._memory = memory

    def begin(self, stream: Stream, *, relaxed: bool = False) -> None:
        core, graph = self._core, Graph(stream.device)
        if any(not meter.loop for meter in core.meters):
            message = "measuring waits for the device, which a capture does not allow"
            raise Finding("capture-violation", message, hint="measure graph.launch")
        core.run_late_checks()
        call = calls.BeginCapture(core.site, graph, stream, relaxed)
        core.submit(call, core.driver.begin_capture, stream, relaxed)
        core.driver.capturing = True
        graph.capture, graph.name = core.captures[stream], f"(capture on {stream.name})"
        core.enlist(graph)

    def end(self, name: str, stream: Stream | None = None) -> Graph:
        """By default it ends the one capture that is open."""
        core = self._core
        call = calls.EndCapture(core.site, stream := stream or self._only_origin())
        core.check(call)
        core.claim(name)
        try:
            captured = core.driver.end_capture(stream)
        except DriverError as error:
            if "invalidated" not in error.error.lower() or core.unchecked:
                raise
            abandon(core, stream)
            message = f"a library made a call that a capture does not allow, so {error}"
            raise Finding("capture-violation", message) from None
        graph: Graph = core.captures[stream].graph
        core.commit(call)
        core.driver.capturing = bool(core.captures)
        graph.captured, graph.line = captured, core.site.line
        core.name(name, graph)
        core.changed(graph)
        self._note_memory(graph)
        # Instantiating can fail if memory has gone: CUDA refuses a memset of freed memory.
        if not self._hazard(LaunchGraph(core.site, graph, stream), _GONE):
            self._instantiate(graph)
        return graph

    def _instantiate(self, graph: Graph) -> None:
        driver = self._core.driver
        if graph.captured:
            with driver.relaxed():  # another capture may be open in global mode
                graph.handle, graph.captured = driver.instantiate(graph.captured, graph.device), 0

    def _only_origin(self) -> Stream:
        origins = list({capture.origin: None for capture in self._core.captures.values()})
        if not origins:
            raise Finding("invalid-argument", "no capture is open", hint="put graph.begin first")
        if len(origins) > 1:
            message = f"captures are open on {listed(stream.name for stream in origins)}"
            raise Finding("invalid-argument", message, hint="name the stream")
        stream: Stream = origins[0]
        return stream

    def _note_memory(self, graph: Graph) -> None:
        capture, seen, used = graph.capture, set[Block](), Counter[int]()
        graph.footprints = tuple(each for work, _ in capture.nodes for each in work.footprints)
        for work, _ in capture.nodes:
            for footprint in (*work.footprints, *(r for _, reads in work.models for r in reads)):
                span, region = footprint.label, footprint.allocation
                if region in capture.allocations:
                    sign = {Mode.ALLOCATE: 1, Mode.FREE: -1}.get(footprint.mode, 0)
                    used[region.device] += sign * region.size
                    graph.peaks[region.device] = max(
                        used[region.device], graph.peaks.get(region.device, 0)
                    )
                elif span.block.captured and span.block.end:
                    graph.temporaries.append((span, work.site))
                elif span.block not in seen:
                    seen.add(span.block)
                    graph.spans.append((span, work.site))
                if region.device is None:
                    graph.host_memory.setdefault(region, (region.registered, work.site))
        graph.outputs = dict.fromkeys(r for r in capture.allocations if r not in capture.freed)
        for buffer in self._named_outputs(graph):
            graph.outputs[buffer.block.region] = copy(buffer)

    def _named_outputs(self, graph: Graph) -> list[Buffer]:
        live = self._core.live if graph.outputs else ()
        buffers = (each for each in live if isinstance(each, Buffer) and each.allocator)
        return [buffer for buffer in buffers if buffer.block.region in graph.outputs]

    def launch(self, graph: Graph, stream: Stream) -> None:
        core = self._core
        # ROCm's GraphExec::Run queues the nodes with no wait for the graph's earlier launches.
        call = LaunchGraph(core.site, graph, stream, in_turn=core.driver.vendor != "amd")
        if finding := self._hazard(call):
            core.hazard(finding)
        self._instantiate(graph)
        for device, peak in graph.peaks.items():
            core.check_room(device, peak)
            core.changes_state()
        with core.driver.relaxed():
            for prepare in graph.before_launch:
                prepare(stream)
        for meter in core.meters if graph.poisons else ():
            meter.note = "the time includes poisoning the graph's own allocations"
        run = partial(core.driver.launch_graph, graph.handle, stream)
        whole = Work(core.site, stream, graph.footprints, stream.device)
        core.run(whole, graph.payload if graph.repeatable else None, lambda: run, ())
        core.commit(call)
        core.changed(graph)
        self._allocate(graph)
        if any(region.kind == "pageable" for region in graph.host_memory):
            modes = {each.mode for work, _ in graph.capture.nodes for each in work.footprints
                     if work.driver_copy and each.allocation.kind == "pageable"}  # fmt: skip
            if modes & {COPY, WRITE}:
                wait_after_copy(core, stream, orders=WRITE in modes)

    def _hazard(self, call: LaunchGraph, kinds: Kinds | None = None) -> Finding | None:
        found = filter(None, [next(self._stale(call.graph), None), self._core.judge(call, kinds)])
        return min(found, key=lambda finding: finding.rank, default=None)

    def _stale(self, graph: Graph) -> Iterator[Finding]:
        """What has become of the memory that the graph points into, where no call shows it."""

        def replayed(site: Site, finding: Finding) -> Finding:
            number = graph.capture.launches + 1
            return in_replay(finding, Replayed(self._core.site, site, graph, number))

        for span, site in graph.spans:
            if (end := span.block.end) and graph.alive:
                message = f"it touches the memory that {span} had before line {end.line} {end.note}"
                hint = f"a graph holds addresses: keep that memory, or capture {graph.name} again"
                yield replayed(site, Finding("use-after-free", message, related=[end], hint=hint))
        for span, site in graph.temporaries:
            if finding := _handed_out_again(span):
                yield replayed(site, finding)
        for region, (registered, site) in graph.host_memory.items():
            if registered and registered is not region.registered and region.unregistered:
                message = f"{region.name} has been unregistered since the capture"
                related = [at(region.unregistered, f"unregisters {region.name}")]
                hint = f"keep it registered, or capture {graph.name} again"
                yield replayed(site, Finding("no-access", message, related=related, hint=hint))
            elif region.registered and not registered:
                message = f"{region.name} was pageable then, and a driver may still treat it so"
                hint = "register it before the capture"
                yield replayed(site, Finding("unsupported", message, hint=hint))

    def _allocate(self, graph: Graph) -> None:
        """A launch has made the graph's allocations. Those that were freed get their names back."""
        core, kept = self._core, Counter[int]()
        for region, first in graph.outputs.items():
            kept[region.device or 0] += region.size
            core.regions[region] = None
            core.changed(region)
            if first and first.block.end:
                first.block.end, holder = None, core.names[first.name]
                extent = Extent(first.size, first.dtype, first.shape)
                buffer = wrap(
                    core, first.name, first.block, extent, first.allocator, listed=not holder.alive
                )
                if holder.alive:
                    core.enlist(buffer)
                if first.stream and first.stream.alive:
                    self._memory.associate(buffer, first.stream)
        for device, peak in graph.peaks.items():
            core.charge(device, peak)
            core.charge(device, kept[device] - peak)

    def destroy(self, graph: Graph) -> None:
        """Launches that are queued still run, and what they allocate stays until it is freed."""
        core = self._core
        core.submit(calls.DestroyGraph(core.site, graph), destroy_in_driver, core, graph)
        for buffer in () if graph.capture.launches else self._named_outputs(graph):
            note = f"destroys {graph.name}, which was to allocate {buffer.name}"
            self._memory.end(buffer, note)
        release_scratch(graph)
        core.changes_state()
        core.retire(graph, f"destroys {graph.name}")


def _handed_out_again(span: Span) -> Finding | None:
    blocks, end = span.region.blocks, span.block.end
    for start, stop in span.runs if blocks and end else ():
        for _, _, (block, given) in blocks.within(start, stop) if blocks else ():
            if end and not block.end:
                message = f"it touches {span}, but line {given.line} {given.note}"
                hint = "take the graph's temporaries from a zone that nothing else uses"
                return Finding("use-after-free", message, related=[end, given], hint=hint)
    return None


def destroy_in_driver(core: Core, graph: Graph) -> None:
    if graph.captured:
        core.driver.discard_graph(graph.captured)
    else:
        core.driver.destroy_graph(graph.handle)


def release_scratch(graph: Graph) -> None:
    while graph.at_destroy:
        graph.at_destroy.pop()()


def abandon(core: Core, stream: Stream) -> None:
    """End a capture with no graph."""
    graph = core.captures[stream].graph
    core.driver.abandon_capture(stream)
    core.commit(calls.EndCapture(core.site, stream))
    core.driver.capturing = bool(core.captures)
    release_scratch(graph)
    core.retire(graph, "abandons the capture")


def abandon_all(core: Core) -> None:
    while core.captures:
        abandon(core, next(iter(core.captures.values())).origin)
