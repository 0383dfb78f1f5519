"""`device.link`: the link to the host, under load."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from time import perf_counter

from workbench import Context, Finding, Size, operation
from workbench_health import copies, pcie
from workbench_health.library import Absent, Lost, Values
from workbench_health.monitor import open_gpu

_WAKING = 1.0  # seconds of copies, in which a link that saves power must come up
_LOAD = 32 << 20
_QUEUED = 8  # copies, so that some still run while the link is read


@operation("device.link", checks=True, readings=True)
def link(
    ctx: Context,
    device: int = 0,
    size: Size = 256 << 20,
    min_share: float = 0.4,
    pcie_width: int | None = None,
    pcie_generation: int | None = None,
) -> None:
    """Time and verify a download and an upload, and compare each with what the link can carry.

    An idle PCIe link may drop lanes or speed to save power, so the link's width and generation are
    read under load. Either is `unhealthy` if it is lower than both the card and its slot can do.
    The step waits for all devices.

    Args:
        min_share: The share of the link's capacity under which a copy is `too-slow`.
        pcie_width: The lanes that the link must have; by default all that card and slot have.
        pcie_generation: The generation that it must have; by default the latest that both have.
    """
    if not 0 <= min_share <= 1:
        raise Finding("invalid-argument", f"min_share is from 0 to 1, not {min_share:g}")
    stream, data = ctx.streams.default(device), copies.pattern(0)
    with ctx.stopwatch(), ExitStack() as undo:
        host = copies.buffer(ctx, undo, "the download", size, "pinned", device)
        own = copies.buffer(ctx, undo, "the round trip", size, "device", device)
        ctx.data.fill([host], b"\0", "cpu")  # fresh memory may hold the last run's bytes
        ctx.data.fill([own], data, "kernel", stream)
        down = copies.figures(size, copies.timed(ctx, own, host, stream))
        ctx.data.fill([own], b"\0", "kernel", stream)
        up = copies.figures(size, copies.timed(ctx, host, own, stream))
        readings = ctx.readings(device)
        ctx.data.verify(own, data, stream)
    transfers = [{"name": "download", **down}, {"name": "upload", **up}]
    copies.report(ctx, transfers)
    if ctx.simulated:
        ctx.unjudged("the simulator has no link to judge", "unhealthy", "too-slow")
        return

    def shortfalls(link: Values) -> list[pcie.Shortfall]:
        found = pcie.narrowed(link, pcie_width), pcie.slowed(link, pcie_generation, ctx.vendor)
        return [each for each in found if each]

    readings = under_load(ctx, device, readings, shortfalls)
    if faults := [each.text for each in shortfalls(readings) if each.certain]:
        raise Finding("unhealthy", "; ".join(faults), hint=pcie.ADVICE, devices=[device])
    if doubts := [each.text for each in shortfalls(readings)]:
        ctx.unjudged("; ".join(doubts), "unhealthy")
    generation, width = readings.get("pcie_generation"), readings.get("pcie_width")
    capacity = pcie.capacity(pcie_generation or generation, pcie_width or width)
    lanes = pcie_width or readings.get("pcie_max_width")
    latest = pcie_generation or readings.get("pcie_max_generation")
    if not (capacity and generation and width and lanes and latest):
        reason = readings.get("absent") or "the GPU does not report its PCIe link"
        ctx.unjudged(reason, "unhealthy", "too-slow")
        return
    ctx.metric("link_gb_per_s", capacity / 1e9)
    for each in transfers:
        ctx.metric(f"{each['name']}_gb_per_s", each["gb_per_s"])
    slowest = min(transfers, key=lambda each: each["gb_per_s"])
    if (share := slowest["gb_per_s"] * 1e9 / capacity) < min_share:
        message = (
            f"the {slowest['name']} ran at {slowest['gb_per_s']:.4g} GB/s, which is {share:.0%} "
            f"of the link's {capacity / 1e9:.3g}, under {min_share:.0%}"
        )
        hint = "check what else uses the host's memory or this PCIe switch, and the IOMMU's mode"
        raise Finding("too-slow", message, hint=hint, devices=[device])


def under_load(
    ctx: Context, device: int, readings: Values, falls_short: Callable[[Values], object]
) -> Values:
    """The readings. If their link falls short, it is read again while copies run over it."""
    if not falls_short(readings) or readings.get("lost"):
        return readings
    info, stream = ctx.devices[device], ctx.streams.default(device)
    size = min(_LOAD, info.memory // 256 * 4)
    with ctx.stopwatch(), ExitStack() as undo, suppress(Absent, Lost):
        # Not through the monitor, whose readings wait until the copies are over.
        gpu = open_gpu(ctx.vendor, info)
        host = copies.buffer(ctx, undo, "the link's load on the host", size, "pinned", device)
        own = copies.buffer(ctx, undo, "the link's load", size, "device", device)
        ctx.data.fill([host], b"\0", "cpu")
        undo.callback(ctx.streams.sync, stream)
        end = perf_counter() + _WAKING
        while True:
            for _ in range(_QUEUED):
                ctx.data.copy(host, own, stream)
            loaded = readings | gpu.link() | {"idle": False}
            if not falls_short(loaded) or perf_counter() > end:
                return loaded
            ctx.streams.sync(stream)
    return readings
