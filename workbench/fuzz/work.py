"""Moves that read and write a buffer. `where` puts them on a stream."""

from workbench.fuzz.draft import LARGE, Arguments, Draft
from workbench.fuzz.state import contents
from workbench.resources.memory import Buffer, Span

# Constants are kernel arguments, so each of these is compiled once for a dtype and an alignment.
_INTEGERS = ("i * {k} + {j}", "int(random({k}) * 60000) % 251 - i // 7")
_FLOATS = ("i * 0.{k} + {j}", "sqrt(random({k})) * exp(i % 5) / {j}")
_READING = "where({x} > {j}, {x} * {k} - i, abs({x}) + {j})"


def _on_one_device(where: Arguments, *buffers: Buffer) -> bool:
    """Only the driver knows which copy engines reach another device, so no step chooses one."""
    devices = {where.get("device"), *(buffer.device for buffer in buffers)} - {None}
    return len(devices) < 2 and all(buffer.memory != "mapped" for buffer in buffers)


def fill(d: Draft, buffer: Buffer, where: Arguments) -> None:
    engines = ["auto", "driver", "kernel", "copy", *["cpu"] * (buffer.device is None)]
    engine = d.pick([*engines, *["dma"] * d.amd])
    if d.chance(0.2):
        unit = buffer.dtype.itemsize
        what: Arguments = {"value": d.rng.randint(1, 120)}
    else:
        unit = d.pick([1, 2, 4] if engine in ("driver", "dma") else [1, 2, 3, 4, 4, 7, 8, 16, 24])
        what = {"pattern": list(d.rng.randbytes(unit))}
    if engine == "dma":
        unit, where = max(unit, 4), {}
    index = d.maybe(0.3, d.rng.randrange(2)) if engine == "copy" and d.amd else None
    part = (d.pitched if d.chance(0.15) else d.range)(buffer, unit)
    names = [buffer.name, d.buffer().name] if part and d.chance(0.1) else buffer.name
    if index is not None and names == buffer.name and _on_one_device(where, buffer):
        what["engine_index"] = 1 if buffer.device is None else index  # engine 0 may only upload
    d.add(
        "fill", buffer=names, **what, **part, engine=None if engine == "auto" else engine, **where
    )


def _formula(d: Draft, buffer: Buffer) -> str:
    template = d.pick(_INTEGERS if buffer.dtype.kind in "iu" else _FLOATS)
    return template.format(k=d.rng.randint(2, 99), j=d.rng.randint(2, 99))


def write(d: Draft, buffer: Buffer, where: Arguments) -> None:
    value, part = _formula(d, buffer), d.range(buffer, buffer.dtype.itemsize)
    if d.chance(0.1):
        value, part = str(d.rng.randint(1, 120)), {"index": d.rng.randrange(-1, buffer.count)}
    if d.add("write", buffer=buffer.name, value=value, **part, **where) and d.chance(0.15):
        d.add("verify", buffer=buffer.name, equals=value, **part, **where)


def compute(d: Draft, buffer: Buffer, where: Arguments) -> None:
    """A formula that reads the buffer."""
    target = d.buffer(lambda other: other.dtype == buffer.dtype)
    value = _READING.format(x=buffer.name, k=d.rng.randint(2, 99), j=d.rng.randint(2, 99))
    # Of integers only: the order of a float sum is the library's own choice.
    if buffer.dtype == "int32" and buffer.size <= LARGE and d.chance(0.2):
        value = f"sum({buffer.name}) + i"
    part = d.range(min(buffer, target, key=lambda each: each.size), buffer.dtype.itemsize)
    d.add("write", buffer=target.name, value=value, **part, **where)


def _copy(d: Draft, source: Buffer, to: Buffer, where: Arguments) -> None:
    offset, size = d.part(source, most=min(to.size, LARGE))
    to_offset = min(d.part(to)[0], to.size - size)
    place = {"size": size, "from_offset": offset or None, "to_offset": to_offset or None}
    if d.chance(0.2):
        part = d.pitched(min(source, to, key=lambda each: each.size))
        place = {"size": part["size"], "rows": part["rows"]}
        for side, buffer in (("from", source), ("to", to)):
            at = d.rows(buffer, part["size"], part["rows"])
            place[f"{side}_offset"], place[f"{side}_pitch"] = at
    odds = 0.2 * (d.amd and _on_one_device(where, source, to))
    engine = {"engine": "kernel"} if d.chance(0.3) else {"engine_index": d.maybe(odds, 1)}
    d.add("copy", from_=source.name, to=to.name, **place, **engine, **where)


def copy_from(d: Draft, buffer: Buffer, where: Arguments) -> None:
    _copy(d, buffer, d.buffer(), where)


def copy_to(d: Draft, buffer: Buffer, where: Arguments) -> None:
    _copy(d, d.buffer(), buffer, where)


def verify(d: Draft, buffer: Buffer, where: Arguments) -> None:
    """Hold a few bytes to the simulator's, before a later step can hide a wrong one."""
    start, data = d.pick(list(contents(d.ctx, Span(buffer, *d.part(buffer)))))
    at = d.pick([0, max(0, len(data) - 6), d.rng.randrange(len(data))])
    pattern = list(data[at : at + 6])
    d.add(
        "verify", buffer=buffer.name, pattern=pattern, offset=start + at, size=len(pattern), **where
    )


def vector_add(d: Draft, buffer: Buffer, where: Arguments) -> None:
    # Of integers only: random bytes hold NaNs, and processors differ in the bits of their sum.
    if buffer.dtype.kind not in "iu":
        return
    b, other = (d.buffer(lambda each: each.dtype == buffer.dtype) for _ in range(2))
    a, out = d.pick([(buffer, other), (other, buffer)])
    d.add("vector_add", a=a.name, b=b.name, out=out.name, count=min(a.count, b.count, out.count),
          **where)  # fmt: skip


def touch(d: Draft, buffer: Buffer, where: Arguments) -> None:
    parts: dict[str, list[Arguments]] = {}
    for each in (buffer, *(d.buffer() for _ in range(d.pick([0, 0, 1, 2])))):
        part = {"buffer": each.name, **d.pick([d.range, d.range, d.pitched])(each)}
        parts.setdefault(d.pick(["reads", "writes", "writes", "atomics"]), []).append(part)
    d.add("kernel.touch", **parts, **where)


def callback(d: Draft, buffer: Buffer, where: Arguments) -> None:
    value = _formula(d, buffer)
    if d.chance(0.3):
        source = d.buffer(lambda each: each.device is None and each.dtype == buffer.dtype)
        value = _READING.format(x=source.name, k=d.rng.randint(2, 99), j=d.rng.randint(2, 99))
    part = d.range(buffer, buffer.dtype.itemsize)
    d.add(
        "stream.callback", buffer=buffer.name, value=value, **part, **{"stream": "default"} | where
    )


def on_host_or_not(d: Draft, buffer: Buffer, where: Arguments) -> None:
    (callback if buffer.device is None and d.chance(0.6) else touch)(d, buffer, where)


ACCESSES = (
    fill, fill, write, write, compute, copy_from, copy_from, copy_to, on_host_or_not, verify
)  # fmt: skip


def initialize(d: Draft, buffer: Buffer) -> None:
    """Most new buffers are written at once, or few later steps could read them."""
    where = d.on(buffer.stream) if buffer.stream else {}
    if buffer.size <= LARGE and d.chance(0.5):
        d.add("write", buffer=buffer.name, value=_formula(d, buffer), **where)
    elif d.chance(0.85):
        d.add("fill", buffer=buffer.name, pattern=list(d.rng.randbytes(1)), **where)
    if buffer.device is not None and d.chance(0.5):
        d.add("stream.sync", **(where or {"device": buffer.device}))
