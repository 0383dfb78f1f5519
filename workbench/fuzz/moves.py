"""From a seed to a correct scenario, one move at a time."""

import random
from collections.abc import Callable
from contextlib import suppress

from workbench.fuzz import graphs, work
from workbench.fuzz.draft import DTYPES, LARGE, Draft, Move, NothingToPick
from workbench.fuzz.reference import Expectation, Layout, Reference
from workbench.fuzz.script import Step
from workbench.fuzz.state import facts
from workbench.resources.base import Stream
from workbench.resources.memory import Buffer

_DIRECTIONS = ("x_to_y", "y_to_x", "y_to_z", "z_to_y", "x_to_z", "z_to_x")
_OWN_KERNEL = (
    'extern "C" __global__ void mix(unsigned* x, unsigned k, unsigned n) {'
    " unsigned i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i] = x[i] * k + i; }"
)
_ENDINGS = {
    "graph": "graph.destroy", "buffer": "free", "zone": "zone.destroy", "handle": "vmm.release",
    "pool": "memory.pool.destroy", "kernel": "kernel.release", "event": "event.destroy",
    "stream": "stream.destroy",
}  # fmt: skip


def _end(kind: str) -> Move:
    return lambda d: d.add(_ENDINGS[kind], **{kind: d.pick(d.live(kind)).name})


def _on_any_buffer(access: Callable[..., None]) -> Move:
    return lambda d: access(d, buffer := d.buffer(), d.where(buffer))


def _stream_name(d: Draft, buffer: Buffer, probability: float) -> str | None:
    return d.maybe(probability, d.pick(d.streams(buffer.device)).name)


# Memory


def alloc(d: Draft) -> None:
    if d.chance(0.3):
        place = {"memory": d.pick(["pinned", "pinned", "pageable", "managed"])}
        work.initialize(d, d.make("alloc", "h", **d.extent(), **place))
        return
    stream = d.pick(d.streams(None))
    ordered = {"stream": d.maybe(0.35, stream.name), "device": stream.device or None}
    work.initialize(d, d.make("alloc", "a", **d.extent(), **ordered))


def free(d: Draft) -> None:
    buffer = d.buffer()
    d.add("free", buffer=buffer.name, stream=_stream_name(d, buffer, 0.3))


def view(d: Draft) -> None:
    buffer, dtype = d.buffer(), d.pick(d.dtypes)
    d.make("view", "v", of=buffer.name, dtype=dtype, **d.range(buffer, DTYPES[dtype]))


def peer(d: Draft) -> None:
    pair = {"from": d.device(), "to": d.device()}
    if not d.add("peer.enable", **pair):
        d.add("peer.disable", **pair)


def check(d: Draft) -> None:
    name, known = d.pick(list(facts(d.ctx).items()))
    fact = d.pick(list(known))
    d.add("check", of=name, **{fact: known[fact]})


def tear_down(d: Draft) -> None:
    for kind, op in _ENDINGS.items():
        for resource in d.live(kind):
            d.add(op, **{kind: resource.name})
    d.add("check.leaks")


def pool_alloc(d: Draft) -> None:
    if not d.live("pool") or d.chance(0.1):
        threshold = d.pick([None, 1 << 30])
        d.make("memory.pool.create", "q", release_threshold=threshold, device=d.device() or None)
    pool = d.pick(d.live("pool"))
    stream = d.pick(d.streams(pool.device)).name
    work.initialize(d, d.make("alloc", "a", **d.extent(), pool=pool.name, stream=stream))


def trim(d: Draft) -> None:
    d.add("memory.pool.trim", pool=d.pick(d.live("pool")).name, keep=d.maybe(0.3, 1 << 20))


def prefetch(d: Draft) -> None:
    if not any(each.memory == "managed" for each in d.live("buffer")):
        work.initialize(d, d.make("alloc", "h", **d.extent(), memory="managed"))
    buffer = d.buffer(lambda each: each.memory == "managed")
    d.add("memory.prefetch", buffer=buffer.name, to=d.locations()[0], **d.where(buffer))


def register(d: Draft) -> None:
    if d.chance(0.4):
        work.initialize(d, d.make("alloc", "h", **d.extent(), memory="pageable"))
    name = d.buffer(lambda each: each.memory == "pageable" or each.block.region.registered).name
    if not d.add("memory.register", buffer=name):
        d.add("memory.unregister", buffer=name)


def fail(d: Draft) -> None:
    d.add("memory.fail", after=d.pick([None, None, 1, 2]), device=d.locations()[0])
    d.pick([alloc, realloc, vmm_alloc])(d)


# Realloc


def realloc(d: Draft) -> None:
    buffer = d.buffer(lambda each: each.allocator)
    count = d.pick([d.count(), buffer.count + d.count(), d.rng.randint(1, buffer.count)])
    strategy = d.pick([None, None, None, "replace"])
    if buffer.memory == "mapped" and d.chance(0.7):
        strategy, count = "remap", count + d.pick([0, d.granule // buffer.dtype.itemsize])
    hosts = [each.name for each in d.live("buffer") if each.device is None]
    mirror = d.pick(hosts) if hosts and d.chance(0.25) else None
    stream = _stream_name(d, buffer, 0.3)
    d.add("realloc", buffer=buffer.name, count=count, strategy=strategy, mirror=mirror,
          stream=stream)  # fmt: skip


def zone_alloc(d: Draft) -> None:
    if not d.live("zone") or d.chance(0.1):
        size, unit = d.pick([16 << 10, LARGE]), d.pick([None, 8, 64, 4096])
        d.make("zone.create", "z", size=size, unit=unit, device=d.device() or None)
    work.initialize(d, d.make("zone.alloc", "b", zone=d.pick(d.live("zone")).name, **d.extent()))


def record_stream(d: Draft) -> None:
    buffer = d.buffer(lambda each: each.name.startswith("b"))
    stream = d.pick(d.streams(buffer.device))
    d.delay(stream)
    work.copy_from(d, buffer, d.on(stream))
    d.add("zone.record_stream", buffer=buffer.name, stream=stream.name)
    if d.add("free", buffer=buffer.name):
        zone_alloc(d)


# Fill


def transfer(d: Draft) -> None:
    source, to = (d.pick([f"G{d.device()}", f"G{d.device()}", "C0"]) for _ in range(2))
    route = f"{d.pick([source, source, 'N0'])}->{d.pick('GGD')}{d.device()}->{to}"
    d.add("transfer", spec=f"1 {d.rng.randint(1, 8)} ({route})", size=4 * d.count())


# Mapping


def vmm_alloc(d: Draft) -> None:
    dtype, resident = d.pick(d.dtypes), d.locations()
    count = d.count() + d.rng.randrange(len(resident)) * d.granule // DTYPES[dtype]
    users = [*d.devices, *["host"] * (set(resident) == {"host"})]
    place = {"resident": resident, "mapped": d.maybe(0.6, d.rng.sample(users, len(users)))}
    room = {"reserve": d.maybe(0.4, 6 * d.granule), "align": d.maybe(0.1, 4 * d.granule)}
    work.initialize(d, d.make("vmm.alloc", "m", count=count, dtype=dtype, **place, **room))


def map_by_hand(d: Draft) -> None:
    if not d.live("handle") or d.chance(0.5):
        d.make("vmm.create", "p", size=d.granule, location=d.locations()[0])
    if not d.places or d.chance(0.5):
        size = d.pick([d.granule, 2 * d.granule, 4096])
        buffer = d.make("vmm.reserve", "r", size=size, dtype=d.pick(d.dtypes))
    else:
        buffer = d.buffer(lambda each: each.name.startswith("r"))
    handle, slot = d.pick(d.live("handle")), d.rng.randrange(-(-buffer.size // d.granule))
    # Always at one place: a write to a buffer that held a handle twice would race with itself.
    offset = d.places.setdefault((buffer.name, handle.name), slot * d.granule)
    if d.add("vmm.map", buffer=buffer.name, handle=handle.name, offset=offset or None):
        d.add("vmm.access", buffer=buffer.name, locations=d.devices)
        work.fill(d, buffer, d.where(buffer))


def _mapping(d: Draft) -> dict[str, object]:
    buffer = d.buffer(lambda each: each.mappings)
    mapping = d.pick(buffer.mappings)
    part = {"offset": mapping.offset, "size": mapping.handle.size} if d.chance(0.5) else {}
    return {"buffer": buffer.name, **part}


def access(d: Draft) -> None:
    mode = d.pick([None, None, "r", "none"])
    d.add("vmm.access", **_mapping(d), locations=d.locations(), mode=mode)


def unmap(d: Draft) -> None:
    d.add("vmm.unmap", **_mapping(d))


# Kernels


def permute(d: Draft) -> None:
    dtype, device = d.pick(d.dtypes), d.device()
    kind: dict[str, object] = {"kind": "unpack"}
    if d.chance(0.8):
        kind = {"kind": "transpose", "direction": d.pick(_DIRECTIONS)}
        kind |= {"tile": d.pick([None, None, 5, 16, 64]), "padding": d.pick([None, 0, 3])}
    kernel = d.make("kernel.get", "k", **kind, element_size=DTYPES[dtype], device=device or None)
    extent = {"shape": d.shape(), "dtype": dtype, "device": device or None}
    source, to = d.make("alloc", "a", **extent), d.make("alloc", "a", **extent)
    work.initialize(d, source)
    d.add("kernel.launch", kernel=kernel.name, from_=source.name, to=to.name, **d.where(to))


def launch_again(d: Draft) -> None:
    kernel, source = d.pick(d.live("kernel")), d.buffer(lambda each: len(each.shape) > 1)
    to = d.buffer(lambda each: each.size >= source.size and each is not source)
    d.add("kernel.launch", kernel=kernel.name, from_=source.name, to=to.name, **d.where(to))


def own_kernel(d: Draft) -> None:
    x, k = d.buffer(lambda each: each.dtype == "int32" and each.size <= LARGE), d.count()
    kernel = d.make("kernel.get", "k", source=_OWN_KERNEL, entry="mix", device=x.device or None)
    args = [{"readwrite": x.name}, {"uint32": k}, {"uint32": x.count}]
    launch = {"kernel": kernel.name, "grid": -(-x.count // 64), "block": 64, "args": args}
    launch |= {"model": {x.name: f"{x.name} * {k} + i"}, **d.where(x)}
    fits = {x.name: {"count": x.count, "dtype": "int32"}}
    d.reference.attempt(Step("kernel.launch", launch, assumes=fits))


# Streams


def create_stream(d: Draft) -> None:
    kind = {"nonblocking": d.maybe(0.5, True), "priority": d.maybe(0.1, -1)}
    d.make("stream.create", "s", **kind, device=d.device() or None)


def destroy_stream(d: Draft) -> None:
    reset = d.pick([None, None, None, "buffers", "none"])
    d.add("stream.destroy", stream=d.pick(d.live("stream")).name, reset=reset)


def associate(d: Draft) -> None:
    buffer = d.buffer()
    d.add("stream.associate", buffer=buffer.name, stream=d.pick(d.streams(buffer.device)).name)


def use(d: Draft) -> None:
    d.add("stream.use", **d.on(d.pick(d.streams(None))))


def sync(d: Draft) -> None:
    d.add("device.sync", device=d.device())


def _link(d: Draft, first: Stream, then: Stream) -> None:
    """One of the ways to order two streams, or none, which may leave it to the default stream."""
    way = d.pick(["wait", "wait", "wait", "none", "none", "event", "stream", "default", "destroy"])
    verb, polling = ("query", d.maybe(0.8, True)) if d.chance(0.3) else ("sync", None)
    if way in ("wait", "event"):
        events = [event for event in d.live("event") if event.device == first.device]
        event = d.pick(events or [d.make("event.create", "e", device=first.device or None)])
        optional = d.maybe(0.15, True)
        if not optional or d.chance(0.7):
            d.add("event.record", event=event.name, stream=first.name)
        if way == "wait":
            d.add("stream.wait", **d.on(then), event=event.name, if_recorded=optional)
        else:
            d.add(f"event.{verb}", event=event.name, until_done=polling)
    elif way == "destroy":
        d.add("stream.destroy", stream=first.name)
    elif way != "none":
        waited = first if way == "stream" else d.ctx.streams.default(first.device)
        d.add(f"stream.{verb}", **d.on(waited), until_done=polling)


def hand_over(d: Draft) -> None:
    """A late access on one stream and the next on another: if the order is lost, it shows."""
    buffer = d.buffer(lambda each: each.memory != "pageable" or d.chance(0.3))
    first = d.pick(d.streams(buffer.device))
    then = d.pick([stream for stream in d.streams(buffer.device) if stream is not first])
    d.delay(first)
    with suppress(NothingToPick):
        if d.live("graph") and d.chance(0.4):
            buffer = graphs.launch(d, first) or buffer
        else:
            d.pick(work.ACCESSES[:-1])(d, buffer, d.on(first))  # not a verify, which would wait
    _link(d, first, then)
    if d.chance(0.15):
        d.add("free", buffer=buffer.name, stream=d.maybe(0.5, then.name))
    else:
        d.pick(work.ACCESSES)(d, buffer, d.on(then))


# Each move has its weight. Every case has the first family, and a random few of the others.
FAMILIES: dict[str, dict[Move, float]] = {
    "memory": {
        alloc: 3, free: 1, view: 1, peer: 1, check: 0.5, sync: 0.7, tear_down: 0.02,
        _on_any_buffer(work.write): 2, _on_any_buffer(work.compute): 2,
        _on_any_buffer(work.copy_from): 3, _on_any_buffer(work.verify): 1,
    },
    "driver memory": {
        pool_alloc: 2, trim: 0.7, _end("pool"): 0.5, prefetch: 1.5, register: 1.5, fail: 0.5,
    },
    "realloc": {realloc: 5, zone_alloc: 2, record_stream: 1, _end("zone"): 0.5},
    "graphs": {graphs.capture: 5, graphs.launch: 4, graphs.launch_twice: 1, _end("graph"): 0.7},
    "fill": {_on_any_buffer(work.fill): 7, transfer: 0.2},
    "vmm": {
        vmm_alloc: 1.5, map_by_hand: 1.5, access: 1.5, unmap: 1, _end("handle"): 0.5,
        _on_any_buffer(work.vector_add): 2,
    },
    "kernels": {
        permute: 1, launch_again: 2, own_kernel: 0.5, _end("kernel"): 0.7,
        lambda d: d.add("kernel.cleanup"): 0.5, _on_any_buffer(work.touch): 2,
    },
    "streams": {
        hand_over: 10, create_stream: 1, destroy_stream: 0.7, associate: 1, use: 0.5,
        _end("event"): 0.3,
    },
}  # fmt: skip


_MOST_MOVES = 200


def generate(layout: Layout, seed: int, number: int) -> Expectation:
    """Case `number` depends on nothing but the seed and the layout."""
    rng = random.Random(f"{seed}/{number}")
    # Leaving families out makes long runs of the others likely.
    odds = {"memory": 1.0, "streams": 0.85, "graphs": 0.6}
    chosen = [name for name in FAMILIES if rng.random() < odds.get(name, 0.45)]
    weights = {move: weight for name in chosen for move, weight in FAMILIES[name].items()}
    moves: list[Move] = [create_stream for _ in range(rng.randint(1, 3)) if "streams" in chosen]
    moves += [alloc, alloc, *rng.choices(list(weights), list(weights.values()), k=_MOST_MOVES)]
    length = rng.randint(20, 60)
    with Reference(layout) as reference:
        draft = Draft(reference, rng)
        draft.moves = list(weights)
        for move in moves:
            with suppress(NothingToPick):
                move(draft)
            if len(reference.steps) >= length:
                break
        return Expectation.of(reference)
