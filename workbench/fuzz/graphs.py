"""The moves that capture and launch graphs."""

from contextlib import suppress

from workbench.fuzz import work
from workbench.fuzz.draft import Draft, NothingToPick
from workbench.resources.base import Stream
from workbench.resources.memory import Buffer


def capture(d: Draft) -> None:
    origin = d.pick([*d.live("stream"), None]) or d.make("stream.create", "s", nonblocking=True)
    if not d.add("graph.begin", stream=origin.name, mode=d.maybe(0.3, "relaxed")):
        return
    for _ in range(d.rng.randint(0, 8)):
        with suppress(NothingToPick):
            _add_to(d, origin)
    for branch in _members(d, origin):
        if branch is not origin:
            _wait(d, branch, origin)
    d.make("graph.end", "g", stream=origin.name)
    if d.chance(0.7):
        launch(d)


def _members(d: Draft, origin: Stream) -> list[Stream]:
    ours = origin.captures.get(origin)
    return [stream for stream in d.live("stream") if ours and stream.captures.get(stream) is ours]


def _wait(d: Draft, first: Stream, then: Stream) -> None:
    event = d.make("event.create", "e", device=first.device or None)
    d.add("event.record", event=event.name, stream=first.name)
    d.add("stream.wait", stream=then.name, event=event.name)


def _add_to(d: Draft, origin: Stream) -> None:
    stream = d.pick(_members(d, origin))
    what = d.pick(["work"] * 6 + ["fork", "fork", "delay", "alloc", "free", "any", "any"])
    if what == "work":
        d.pick([*work.ACCESSES[:-1], work.vector_add])(d, d.buffer(), d.on(stream))
    elif what == "fork":
        _wait(d, stream, d.pick([each for each in d.live("stream") if each is not stream]))
    elif what == "delay":
        d.delay(stream)
    elif what == "alloc":
        place = {"stream": stream.name, "device": stream.device or None}
        pool = d.pick([None, *(pool.name for pool in d.live("pool"))])
        work.initialize(d, d.make("alloc", "a", **d.extent(), **place, pool=pool))
    elif what == "free":
        own = d.buffer(lambda each: each.block.region.allocation.of_graph)
        d.add("free", buffer=own.name, stream=stream.name)
    else:  # most are refused, and the driver must take the rest
        d.pick(d.moves)(d)


def launch(d: Draft, stream: Stream | None = None) -> Buffer | None:
    """Gives a buffer that the graph has touched."""
    graph = d.pick(d.live("graph"))
    where = d.on(stream or d.pick(d.streams(graph.device)))
    for buffer in d.live("buffer") if graph.capture.launches else ():
        if buffer.allocator and buffer.block.region in graph.outputs:
            d.add("free", buffer=buffer.name, stream=where["stream"])
    if not d.add("graph.launch", graph=graph.name, **where) and not stream:
        d.add("device.sync", device=graph.device)
        d.add("graph.launch", graph=graph.name, **where)
    touched: list[Buffer] = [f.label.buffer for f in graph.footprints if f.label.buffer.alive]
    return d.pick(touched) if touched else None


def launch_twice(d: Draft) -> None:
    """The second launch is on another stream, so only the graph's own order holds it back."""
    graph = d.pick(d.live("graph"))
    first, then = (d.pick(d.streams(graph.device)) for _ in range(2))
    d.delay(first)
    with suppress(NothingToPick):
        work.fill(d, buffer := d.buffer(), d.on(first))
        for stream in (first, then):
            d.add("graph.launch", graph=graph.name, **d.on(stream))
        work.fill(d, buffer, d.on(then))
