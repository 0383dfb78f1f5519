"""One line of transfers: allocate, run, time, verify and free."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import Literal

import numpy as np

from workbench import Buffer, Context, Resource, Stream, Timing
from workbench_fill import executors, numa
from workbench_fill.executors import Job
from workbench_fill.fill import DEFAULT
from workbench_fill.notation import Place, Transfer

_MEMORY: dict[str, Literal["device", "pinned", "pageable"]] = {
    "G": "device",
    "C": "pinned",
    "H": "pageable",
}
_PERIOD = 1021  # a prime, so that no tile or share that lands in the wrong place matches there
_BLANK = b"\xff"  # fresh memory may still hold the right answer from the line before


def run(ctx: Context, transfers: Sequence[Transfer]) -> tuple[Timing, list[Timing]] | None:
    """However it ends, it leaves no memory, stream or peer access behind."""
    with ctx.stopwatch() as watch, ExitStack() as undo:
        jobs = [_prepare(ctx, transfer, undo) for transfer in transfers]
        for device in sorted({p.number for t in transfers for p in t.places if p.letter == "G"}):
            ctx.streams.sync_device(device)
        streams = []
        for job in jobs:
            if (letter := job.transfer.executor.letter) == "C":
                executors.by_cpu(ctx, watch, job)
            else:
                streams.append(_stream(ctx, job.transfer, undo))
                execute = executors.by_kernel if letter == "G" else executors.by_dma
                execute(ctx, watch, job, streams[-1])
        for stream in streams:
            ctx.streams.sync(stream)
        timings = watch.time()
        for job in jobs:
            terms = [_values(slot) for slot in range(len(job.sources))]
            expected = np.sum(terms, axis=0, dtype=np.float32).tobytes() if terms else DEFAULT
            for buffer in job.destinations:
                ctx.data.verify(buffer, expected, _default(ctx, buffer))
        return timings


def _values(slot: int) -> np.ndarray[tuple[int, ...], np.dtype[np.float32]]:
    """What a source repeats: other values for each, and small enough that every sum is exact."""
    return (np.arange(_PERIOD) * (2 * slot + 1) % _PERIOD + slot + 1).astype(np.float32)


def _default(ctx: Context, buffer: Buffer) -> Stream | None:
    """Not the current stream, which is the scenario's own affair."""
    return None if buffer.device is None else ctx.streams.default(buffer.device)


def _prepare(ctx: Context, transfer: Transfer, undo: ExitStack) -> Job:
    extent = ctx.memory.extent(transfer.size, dtype=np.dtype("float32"))

    def filled(role: str, place: Place, pattern: bytes) -> Buffer:
        on_device = place.letter == "G"
        allocator = ctx.memory.allocator(_MEMORY[place.letter], place.number if on_device else 0)
        with nullcontext() if on_device else numa.on_node(place.number):
            name = f"{role} {place} of {transfer.name}"
            buffer = ctx.memory.alloc(name, extent, allocator, listed=False)
            undo.callback(ctx.memory.free, buffer)
            ctx.data.fill(
                [buffer], pattern, "kernel" if on_device else "cpu", _default(ctx, buffer)
            )
        return buffer

    sources = [filled("source", p, _values(n).tobytes()) for n, p in enumerate(transfer.sources)]
    return Job(transfer, sources, [filled("destination", p, _BLANK) for p in transfer.destinations])


def _stream(ctx: Context, transfer: Transfer, undo: ExitStack) -> Stream:
    """A stream of its own, on a device that reaches its peers directly wherever it can."""
    device = transfer.executor.number
    peers = ctx.facts(ctx.lookup(f"device{device}", Resource))["peers"]()
    for peer in sorted({p.number for p in transfer.places if p.letter == "G"} - {device, *peers}):
        if ctx.memory.can_peer(device, peer):
            ctx.memory.set_peer(device, peer, enabled=True)
            undo.callback(ctx.memory.set_peer, device, peer, enabled=False)
    stream = ctx.streams.create(transfer.name, device, nonblocking=True, listed=False)
    undo.callback(ctx.streams.destroy, stream)
    undo.callback(ctx.streams.sync, stream)
    return stream
