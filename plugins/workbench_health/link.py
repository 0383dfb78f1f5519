"""`device.link`: the link to the host, under load."""

from contextlib import ExitStack

from workbench import Context, Finding, Size, operation
from workbench_health import copies, pcie
from workbench_health.health import narrowed
from workbench_health.library import Values


@operation("device.link", checks=True, readings=True)
def link(
    ctx: Context,
    device: int = 0,
    size: Size = 256 << 20,
    min_share: float = 0.4,
    pcie_width: int | None = None,
    pcie_generation: int | None = None,
) -> None:
    """Time and verify a download and an upload, and hold them against what the link can carry.

    A PCIe link saves power while it idles, so this is where its generation is judged, and its
    width. Either is `unhealthy` if it is lower than it could be. It waits for all devices.

    Args:
        min_share: The part of the link's capacity under which a copy is `too-slow`.
        pcie_width: The lanes that the link must have; by default the most that it can.
        pcie_generation: Likewise.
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
    generation = pcie_generation or readings.get("pcie_max_generation")
    _check_state(readings, device, pcie_width, generation)
    capacity = pcie.capacity(generation, pcie_width or readings.get("pcie_max_width"))
    if not (capacity and readings.get("pcie_width") and readings.get("pcie_generation")):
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
        raise Finding("too-slow", message, devices=[device])


def _check_state(readings: Values, device: int, width: int | None, generation: int | None) -> None:
    faults = [narrowed(readings, width)]
    if generation and (now := readings.get("pcie_generation")) and now < generation:
        faults.append(f"the PCIe link is slowed: pcie_generation is {now}, not {generation}")
    if any(faults):
        hint = "reseat the card; or if the slot is built so, give pcie_width or pcie_generation"
        raise Finding("unhealthy", "; ".join(filter(None, faults)), hint=hint, devices=[device])
