"""`device.health`: the readings, compared with what a healthy GPU shows."""

from typing import Any, Literal, get_args

from workbench import Context, Finding, operation
from workbench_health import nvml
from workbench_health.library import Absent, Check, Values
from workbench_health.link import under_load
from workbench_health.monitor import COUNTERS, TEMPERATURES, highest
from workbench_health.rules import LOST, Fault, Rules


def _all_devices(device: object = "all", **rest: Any) -> bool:
    return device != 0


@operation("device.health", checks=True, several_devices=_all_devices, readings=True)
def health(
    ctx: Context,
    device: int | Literal["all"] = "all",
    since: Literal["case", "run"] = "case",
    only: list[Check] | None = None,
    ignore: list[Check] | None = None,
    max_corrected: int = 0,
    max_temperature: float | None = None,
    pcie_width: int | None = None,
    ignore_xids: list[int] | None = None,
    max_uncorrected: int = 0,
    load_link: bool = False,
) -> None:
    """Fail as `unhealthy` if a GPU's counters or state show a fault.

    The step first waits for the work queued so far, which adds no order. It is unjudged if a query
    fails, if the GPU does not report a reading that a check needs, and on the simulator.
    [Accepting a node](accept.md#health) has the rules.

    Args:
        since: When the counters start to count. Only `run` and `accept` know the start of a run.
        only: The checks to make; by default all.
        ignore: The checks to leave out.
        max_corrected: How many new corrected ECC errors may pass.
        max_temperature: In degrees Celsius; by default the GPU's own limit.
        pcie_width: The lanes that the link must have; by default all that card and slot have.
        ignore_xids: The Xids that may pass.
        max_uncorrected: How many uncorrected ECC errors from before the start may pass.
        load_link: If the PCIe link is narrow, run copies over it and read its width again. The
            host waits for those copies, which does add order.
    """
    checks = [check for check in only or get_args(Check) if check not in (ignore or ())]
    if max_temperature is not None:
        checks.append("temperature")
    if not checks:
        raise Finding("invalid-argument", "every check is ignored, so this checks nothing")
    limits = max_corrected, max_uncorrected, max_temperature, pcie_width, ignore_xids or ()
    rules = Rules(checks, *limits)
    devices = range(len(ctx.devices)) if device == "all" else [device]
    read = {index: ctx.readings(index) for index in devices}
    if ctx.simulated:
        ctx.unjudged("the simulator has no health to report", "unhealthy")
        return
    doubts: dict[int, list[str]] = {index: [] for index in read}
    for index in read:
        if since == "run" and (earlier := ctx.readings(index, earlier=True)):
            read[index] = _joined(earlier, read[index])
        elif since == "run":
            doubts[index].append("the readings from before this case are not known")
        if load_link:
            read[index] = _loaded(ctx, index, read[index], rules)
    faults: dict[int, list[Fault]] = {}
    for index, readings in read.items():
        alike = [r for d, r in read.items() if ctx.devices[d].name == ctx.devices[index].name]
        if found := rules.faults(readings, alike):
            faults[index] = found
        else:
            doubts[index] += rules.doubts(readings, alike)
    unlisted: list[str] = []
    looks = device == "all" and "lost" in checks and ctx.vendor == "nvidia"
    if looks and not any(readings.get("lost") for readings in read.values()):
        try:
            unlisted = nvml.lost_gpus()
        except Absent as reason:
            doubts = {index: [*own, str(reason)] for index, own in doubts.items()}
    ctx.metric("readings", {str(index): readings for index, readings in read.items()})
    _conclude(ctx, faults, unlisted, doubts)


def _conclude(
    ctx: Context, faults: dict[int, list[Fault]], unlisted: list[str], doubts: dict[int, list[str]]
) -> None:
    name = "" if len(ctx.devices) == 1 else "device {}: "
    unknown = {index: "; ".join(dict.fromkeys(own)) for index, own in doubts.items() if own}
    if unknown and len(doubts) > 1:  # so that `accept` can still judge the other GPUs
        ctx.metric("unjudged_devices", {str(index): text for index, text in unknown.items()})
    if faults or unlisted:
        texts = [name.format(d) + "; ".join(f.text for f in found) for d, found in faults.items()]
        advice = [f.advice for found in faults.values() for f in found] + [LOST] * bool(unlisted)
        hint = "; ".join(dict.fromkeys(advice))
        raise Finding("unhealthy", ". ".join(texts + unlisted), hint=hint, devices=faults)
    if len(unknown) == len(doubts) and len({*unknown.values()}) == 1:
        name = ""
    if unknown:
        texts = [name.format(index) + text for index, text in unknown.items()]
        ctx.unjudged(". ".join(dict.fromkeys(texts)), "unhealthy")


def _loaded(ctx: Context, device: int, readings: Values, rules: Rules) -> Values:
    try:
        return under_load(ctx, device, readings, rules.narrowed)
    except Finding as finding:
        if finding.kind != "out-of-memory":
            raise
        return readings  # the other checks can still be made


def _joined(earlier: Values, later: Values) -> Values:
    """What either part did not report, the whole does not, unless the other part has a fault."""
    joined = later | {"lost": later.get("lost") or earlier.get("lost")}
    for name in (*COUNTERS, "xids", "nvlinks_down", "seconds"):
        parts = earlier.get(name), later.get(name)
        joined[name] = sum(filter(None, parts)) or (None if None in parts else 0)
    for name in ("xid_codes", "throttle_reasons"):
        joined[name] = list(dict.fromkeys((earlier.get(name) or []) + (later.get(name) or [])))
    ends = (f"{name}_{end}" for name in TEMPERATURES for end in ("peak", "limit"))
    for name in (*ends, "pcie_width_before"):
        joined[name] = highest(earlier.get(name), later.get(name))
    if failed := later.get("failed_queries", {}) | earlier.get("failed_queries", {}):
        joined["failed_queries"] = failed
    parts = earlier.get("throttled"), later.get("throttled")
    return joined | {"throttled": any(parts) or (None if None in parts else False)}
