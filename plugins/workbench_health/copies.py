"""Timed and verified copies, of buffers that no step can name."""

from contextlib import ExitStack
from typing import Any, Literal

import numpy as np

from workbench import Buffer, Context, Finding, Span, Stream, Timing

_PERIOD = 1021  # a prime, so that no page that lands in the wrong place matches there
_WORD = np.dtype("uint32")


def pattern(seed: int) -> bytes:
    return np.random.default_rng(seed).bytes(4 * _PERIOD)


def buffer(
    ctx: Context,
    undo: ExitStack,
    name: str,
    size: int,
    memory: Literal["device", "pinned"],
    device: int,
) -> Buffer:
    if size <= 0 or size % 4:
        raise Finding("invalid-argument", f"the size must be a multiple of 4 above 0, not {size}")
    extent, allocator = ctx.memory.extent(size, dtype=_WORD), ctx.memory.allocator(memory, device)
    made = ctx.memory.alloc(name, extent, allocator, listed=False)
    undo.callback(ctx.memory.free, made)
    return made


def timed(ctx: Context, source: Buffer | Span, to: Buffer | Span, stream: Stream) -> Timing | None:
    """None on the simulator."""
    with ctx.stopwatch() as watch:
        with watch.part(stream):
            ctx.data.copy(source, to, stream)
        ctx.streams.sync(stream)
        timings = watch.time()
    return timings and timings[0]


def figures(size: int, timing: Timing | None) -> dict[str, Any]:
    if not timing:
        return {"bytes": size}
    return {"bytes": size, **timing._asdict(), "gb_per_s": size / timing.seconds / 1e9}


def report(ctx: Context, transfers: list[dict[str, Any]]) -> None:
    """The step's own figures are those of its copies, one after another."""
    whole = None
    if all("seconds" in each for each in transfers):
        seconds, spread = (
            sum(t["seconds"] for t in transfers),
            max(t["spread"] for t in transfers),
        )
        whole = Timing(seconds, transfers[0]["timer"], transfers[0]["runs"], spread)
    for name, value in figures(sum(each["bytes"] for each in transfers), whole).items():
        ctx.metric(name, value)
    ctx.metric("transfers", transfers)
