"""The three ways to do a transfer: a kernel, the CPU's threads, and DMA."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workbench import Buffer, Context, Stopwatch, Stream
from workbench_fill import numa
from workbench_fill.fill import DEFAULT
from workbench_fill.notation import MOST_BLOCKS, Transfer

_THREAD_SHARE = 1 << 20  # bytes; for less, a thread costs more than it gives
_MOST_TUNED_THREADS = 16
_CHUNK = 1 << 18  # floats: a partial sum then stays in the cache


class Job(NamedTuple):
    """A transfer with its memory."""

    transfer: Transfer
    sources: Sequence[Buffer]
    destinations: Sequence[Buffer]


class Shape(NamedTuple):
    blocks: int
    threads: int
    unroll: int


def shape(transfer: Transfer) -> Shape:
    # A few blocks reach the memory's limit only with many loads in flight in each.
    if transfer.workers:
        return Shape(transfer.workers, 1024, 4)
    threads, unroll = 256, 1 if transfer.destinations else 4
    return Shape(min(-(-transfer.size // (16 * threads * unroll)), MOST_BLOCKS), threads, unroll)


@cache
def kernel_source(sources: int, destinations: int, threads: int, unroll: int) -> str:
    read, written = [f"s{n}" for n in range(sources)], [f"d{n}" for n in range(destinations)]
    parameters = [f"const float* {name}" for name in read] + [f"float* {name}" for name in written]
    lists = {"PARAMETERS": parameters, "FROM": read, "TO": written}
    counts = {
        "SOURCES": sources,
        "DESTINATIONS": destinations,
        "THREADS": threads,
        "UNROLL": unroll,
    }
    macros = counts | {name: "".join(f"{x}, " for x in items) for name, items in lists.items()}
    head = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    return head + Path(__file__).with_name("transfer.cu").read_text()


def by_kernel(ctx: Context, watch: Stopwatch, job: Job, stream: Stream) -> None:
    transfer, sources, destinations = job
    blocks, threads, unroll = shape(transfer)
    source = kernel_source(len(sources), len(destinations), threads, unroll)
    twin = partial(_twin, len(sources))
    kernel = ctx.kernels.get(source, "transfer", stream.device, twin=twin)
    args: list[Any] = [*sources, *destinations, np.int64(transfer.size // 4)]
    with watch.part(stream):
        ctx.kernels.launch(
            kernel, blocks, threads, args, stream, reads=sources, writes=destinations
        )


def _twin(sources: int, *args: Any) -> None:
    _sum_into(args[:sources], args[sources:-1])


def by_dma(ctx: Context, watch: Stopwatch, job: Job, stream: Stream) -> None:
    transfer, sources, destinations = job
    if not sources:
        with watch.part(None):
            ctx.data.fill(destinations, DEFAULT, "dma", device=stream.device)
        return
    pageable = any(place.letter == "H" for place in transfer.places)
    on_host = sources[0].device is None and any(to.device is None for to in destinations)
    with watch.part(stream, blocking=pageable or on_host or transfer.engine is not None):
        for to in destinations:
            if transfer.engine is not None:
                ctx.data.copy(sources[0], to, stream, engine=transfer.engine)
            else:  # only the driver's own choice of copy can stage pageable memory
                ctx.data.copy(sources[0], to, stream, engine=None if pageable else "dma")


def by_cpu(ctx: Context, watch: Stopwatch, job: Job) -> None:
    transfer, node = job.transfer, job.transfer.executor.number
    cpus = len(numa.nodes().get(node, ()))
    tuned = max(1, min(cpus, _MOST_TUNED_THREADS, transfer.size // _THREAD_SHARE))
    threads, count = transfer.workers or tuned, transfer.size // 4
    cuts = [count * n // threads for n in range(threads + 1)]
    with ExitStack() as stack:
        sources = [stack.enter_context(ctx.array(x, "r")) for x in job.sources]
        destinations = [stack.enter_context(ctx.array(x, "w")) for x in job.destinations]

        def share(start: int, end: int) -> None:
            with numa.on_node(node):
                _sum_into([x[start:end] for x in sources], [x[start:end] for x in destinations])

        watch.threads([partial(share, start, end) for start, end in pairwise(cuts)])


def _sum_into(sources: Sequence[Any], destinations: Sequence[Any]) -> None:
    """NumPy lets go of the interpreter's lock in each of these calls, so threads run together."""
    if not destinations:
        for source in sources:
            source.view(np.uint32).max(initial=0)
    elif not sources:
        for to in destinations:
            to.view(np.uint8).fill(DEFAULT[0])
    elif len(sources) == len(destinations) == 1:
        np.copyto(destinations[0], sources[0])
    else:
        for at in range(0, len(sources[0]), _CHUNK):
            total, *terms = (source[at : at + _CHUNK] for source in sources)
            targets = [to[at : at + _CHUNK] for to in destinations]
            for term in terms:
                total = np.add(total, term, out=targets[0])
            for target in targets[1:] if terms else targets:
                np.copyto(target, total)
