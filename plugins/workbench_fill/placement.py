"""Whether this machine can run a transfer as it is written."""

from collections.abc import Sequence

from workbench import Context, Finding
from workbench_fill import numa
from workbench_fill.notation import Place, Transfer


def indices(ctx: Context, letter: str, device: int) -> Sequence[int]:
    """What `*` stands for. Where there is nothing it is 0, so that the line says why it skips."""
    if letter in "GD":
        return range(len(ctx.devices))
    if letter in "CH" and not ctx.simulated:
        return sorted(node for node, cpus in numa.nodes().items() if cpus) or [0]
    if letter == "." and device < len(ctx.devices):
        return range(ctx.devices[device].copy_engines or 1)
    return [0]


def obstacle(ctx: Context, transfer: Transfer) -> str | None:
    """Why the transfer has to be skipped here, if it does."""
    if transfer.unsupported:
        return transfer.unsupported
    executor = transfer.executor
    for place in (*transfer.sources, executor, *transfer.destinations):
        if reason := _absent(ctx, place):
            return reason
    if executor.letter == "D":
        return _dma_obstacle(ctx, transfer)
    for place in transfer.places:
        if executor.letter == "C" and place.letter == "G":
            return f"the CPU cannot reach the device memory {place}"
        if executor.letter == "G" and place.letter == "H":
            return f"a kernel cannot reach the pageable memory {place}"
        if place.letter == "G" and not ctx.memory.can_peer(executor.number, place.number):
            return f"device {executor.number} cannot reach device {place.number} as a peer"
    return None


def _absent(ctx: Context, place: Place) -> str | None:
    if place.letter in "GD":
        if place.number >= len(ctx.devices):
            return f"there is no device {place.number}: this machine has {len(ctx.devices)}"
    elif ctx.simulated:
        if place.number:
            return f"there is no NUMA node {place.number}: the simulator has 1"
    elif place.number not in numa.nodes():
        return f"there is no NUMA node {place.number}: this machine has {len(numa.nodes())}"
    elif not numa.nodes()[place.number]:
        return f"this process may use no CPU of NUMA node {place.number}"
    return None


def _dma_obstacle(ctx: Context, transfer: Transfer) -> str | None:
    device, engine = transfer.executor.number, transfer.engine
    if not transfer.sources:
        if ctx.vendor != "amd":
            return "only an AMD GPU has a source-less DMA fill"
        if engine is not None:
            message = "a source-less DMA fill cannot choose its engine"
            raise Finding("invalid-argument", message, hint=f"write {transfer.executor}")
        if any(place.letter == "H" for place in transfer.destinations):
            return "a DMA fill cannot reach pageable memory"
    if engine is not None and engine >= (engines := ctx.devices[device].copy_engines):
        if not engines:
            return "only an AMD GPU has a choice of copy engine"
        return f"there is no copy engine {engine}: device {device} has {engines}"
    return None
