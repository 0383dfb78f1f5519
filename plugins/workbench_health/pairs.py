"""`device.pairs`: copies between all GPUs."""

import itertools
import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from workbench import Buffer, Context, Finding, Resource, Size, operation
from workbench_health import copies

Pair = dict[str, Any]


@operation("device.pairs", checks=True, several_devices=lambda **arguments: True)
def pairs(ctx: Context, size: Size = 256 << 20, min_of_median: float = 0.7) -> None:
    """Time and verify a copy from each device to each, with the latency of a copy of 4 bytes.

    Not all pairs have the same link, but in most machines every GPU has the same set of links. So a
    GPU's fastest copy is compared with the others' fastest, its second with their second, and so
    on. Peer access is on wherever it can be. It waits for all devices.

    Args:
        min_of_median: The share of the other GPUs' median rate under which a copy is `too-slow`.
    """
    if not 0 <= min_of_median <= 1:
        raise Finding("invalid-argument", f"min_of_median is from 0 to 1, not {min_of_median:g}")
    devices = range(len(ctx.devices))
    done: list[Pair] = []
    wrong: dict[tuple[int, int], Finding] = {}
    with ctx.stopwatch(), ExitStack() as undo:
        sources, targets = (
            [copies.buffer(ctx, undo, f"{role} device {d}", size, "device", d) for d in devices]
            for role in ("the source on", "the copy on")
        )
        for device in devices:
            stream = ctx.streams.default(device)
            ctx.data.fill([sources[device]], copies.pattern(device), "kernel", stream)
            _enable_peers(ctx, device, undo)
        for a, b in itertools.product(devices, repeat=2):
            done.append(_copy(ctx, sources[a], targets[b], a, b))
            try:
                ctx.data.verify(targets[b], copies.pattern(a), ctx.streams.default(b))
            except Finding as finding:
                if finding.kind != "mismatch":
                    raise
                wrong[a, b] = finding
    copies.report(ctx, done)
    if wrong:
        raise _mismatch(wrong)
    if ctx.simulated:
        ctx.unjudged("the simulator cannot judge a speed limit", "too-slow")
    elif slow := {d: text for d in devices for text in _slow(ctx, done, d, min_of_median)}:
        hint = "check the GPU's links to the others (nvidia-smi topo -m, or amd-smi topology)"
        raise Finding("too-slow", "; ".join(slow.values()), hint=hint, devices=slow)


def _enable_peers(ctx: Context, device: int, undo: ExitStack) -> None:
    enabled = ctx.facts(ctx.lookup(f"device{device}", Resource))["peers"]()
    for peer in set(range(len(ctx.devices))) - {device, *enabled}:
        if ctx.memory.can_peer(device, peer):
            ctx.memory.set_peer(device, peer, enabled=True)
            undo.callback(ctx.memory.set_peer, device, peer, enabled=False)


def _copy(ctx: Context, source: Buffer, to: Buffer, a: int, b: int) -> Pair:
    ctx.data.fill([to], b"\0", "kernel", ctx.streams.default(b))
    ctx.streams.sync_device(b)
    stream = ctx.streams.default(a)
    pair = {"name": f"{a} to {b}", "from": a, "to": b, "peer": ctx.memory.can_peer(a, b)}
    if word := copies.timed(ctx, ctx.span(source, 0, 4), ctx.span(to, 0, 4), stream):
        pair["latency"] = word.seconds
    return pair | copies.figures(source.size, copies.timed(ctx, source, to, stream))


def _mismatch(wrong: dict[tuple[int, int], Finding]) -> Finding:
    """A GPU that is in every wrong copy is the one to blame."""
    ends = [set(pair) for pair in wrong]
    (a, b), first = next(iter(wrong.items()))
    others = f" (and {len(wrong) - 1} more)" * (len(wrong) > 1)
    message = f"the copy from device {a} to device {b}{others}: {first.message}"
    return Finding("mismatch", message, devices=set.intersection(*ends) or set().union(*ends))


def _slow(ctx: Context, done: list[Pair], device: int, least: float) -> Iterator[str]:
    """At most one text, about the copy that lags the most."""

    def ranked(device: int, end: str) -> list[Pair]:
        own = (pair for pair in done if pair[end] == device and pair["from"] != pair["to"])
        return sorted(own, key=lambda pair: pair["gb_per_s"])

    model = ctx.devices[device].name
    others = [d for d, info in enumerate(ctx.devices) if d != device and info.name == model]
    lags = []
    for end in ("from", "to") if others else ():
        for own, *theirs in zip(*(ranked(d, end) for d in (device, *others)), strict=True):
            usual = statistics.median(pair["gb_per_s"] for pair in theirs)
            lags.append((own["gb_per_s"] / usual, own["name"], own["gb_per_s"], usual))
    if lags and min(lags)[0] < least:
        share, name, rate, usual = min(lags)
        yield (
            f"the copy from device {name} ran at {rate:.4g} GB/s, which is {share:.0%} "
            f"of the other GPUs' {usual:.4g}, under {least:.0%}"
        )
