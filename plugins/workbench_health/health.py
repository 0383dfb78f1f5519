"""`device.health`: the readings, held against what a sound GPU shows."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

from workbench import Context, Finding, operation
from workbench_health import nvml, pcie
from workbench_health.library import Absent, Values
from workbench_health.monitor import COUNTERS, HARMLESS

Check = Literal["lost", "ecc", "remapped_rows", "xids", "throttled", "pcie", "nvlink"]

_NEEDS: dict[Check, tuple[str, ...]] = {
    "lost": ("temperature",),  # some answer, to show that it is there
    "ecc": ("ecc_corrected", "ecc_uncorrected"),
    "remapped_rows": ("remapped_rows", "remap_pending"),
    "xids": ("xids",),
    "throttled": ("throttled",),
    "pcie": ("pcie_width", "pcie_max_width", "pcie_replays"),
    "nvlink": ("nvlink_errors",),
}


class _Limits(NamedTuple):
    max_corrected: int
    max_temperature: float | None
    pcie_width: int | None
    ignore_xids: Sequence[int]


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
) -> None:
    """Fail as `unhealthy` if a GPU's counters or state show a fault.

    It first waits for the work queued so far, which adds no order. What the GPU does not report is
    unjudged, as is everything on the simulator. [Accepting a node](accept.md#health) has the rules.

    Args:
        since: From when counters count. Only `run` and `accept` know the start of a run.
        only: The checks to make; by default all.
        ignore: The checks to leave out.
        max_corrected: How many corrected ECC errors may pass.
        max_temperature: In degrees Celsius. Without it, heat is judged by throttling.
        pcie_width: The lanes that the link must have; by default the most that it can.
    """
    checks = [check for check in only or get_args(Check) if check not in (ignore or ())]
    if not checks and max_temperature is None:
        raise Finding("invalid-argument", "every check is ignored, so this checks nothing")
    limits = _Limits(max_corrected, max_temperature, pcie_width, ignore_xids or ())
    devices = range(len(ctx.devices)) if device == "all" else [device]
    read = {index: ctx.readings(index) for index in devices}
    if ctx.simulated:
        ctx.unjudged("the simulator has no health to report", "unhealthy")
        return
    faults: dict[int, list[str]] = {}
    doubts: dict[str, None] = {}
    for index, readings in read.items():
        if since == "run" and (earlier := ctx.readings(index, earlier=True)):
            readings = read[index] = _joined(earlier, readings)
        elif since == "run":
            doubts["the readings from before this case are not known"] = None
        found = list(_faults(readings, checks, limits))
        if "nvlink" in checks:
            model = ctx.devices[index].name
            found += _fewer_links(
                readings, [r for d, r in read.items() if ctx.devices[d].name == model]
            )
        if found:
            faults[index] = found
        doubts |= dict.fromkeys(_doubts(readings, checks, limits))
    ctx.metric("readings", {str(index): readings for index, readings in read.items()})
    name = "" if len(ctx.devices) == 1 else "device {}: "
    texts = [name.format(index) + "; ".join(found) for index, found in faults.items()]
    if device == "all" and "lost" in checks and ctx.vendor == "nvidia":
        try:
            texts += [] if any(r.get("lost") for r in read.values()) else nvml.lost_gpus()
        except Absent as reason:
            doubts[str(reason)] = None
    if texts:
        raise Finding("unhealthy", ". ".join(texts), devices=faults)
    if doubts:
        ctx.unjudged("; ".join(doubts), "unhealthy")


def _joined(earlier: Values, later: Values) -> Values:
    """What either part did not report, the whole does not, unless the other part has a fault."""
    joined = later | {"lost": later.get("lost") or earlier.get("lost")}
    for name in (*COUNTERS, "xids", "nvlinks_down", "seconds"):
        parts = earlier.get(name), later.get(name)
        joined[name] = sum(filter(None, parts)) or (None if None in parts else 0)
    for name in ("xid_codes", "throttle_reasons"):
        joined[name] = list(dict.fromkeys((earlier.get(name) or []) + (later.get(name) or [])))
    parts = earlier.get("throttled"), later.get("throttled")
    return joined | {"throttled": any(parts) or (None if None in parts else False)}


def _faults(readings: Values, checks: Sequence[Check], limits: _Limits) -> Iterator[str]:
    def over(name: str, most: float = 0) -> Iterator[str]:
        if (readings.get(name) or 0) > most:
            yield f"{name} is {readings[name]:g}" + f", over {most:g}" * bool(most)

    if "lost" in checks and readings.get("lost"):
        yield f"it is lost: {readings['lost']}"
    if "ecc" in checks:
        yield from over("ecc_uncorrected")
        yield from over("ecc_corrected", limits.max_corrected)
    if "remapped_rows" in checks:
        yield from over("remapped_rows")
        if readings.get("remap_failed"):
            yield "remap_failed: a bad row of memory could not be replaced"
        if readings.get("remap_pending"):
            yield "remap_pending: a bad row of memory stays in use until the GPU is reset"
    codes = [code for code in readings.get("xid_codes") or () if code not in limits.ignore_xids]
    if "xids" in checks and codes:
        named = ", ".join(f"Xid {code}" if isinstance(code, int) else code for code in codes)
        yield f"xids is {readings['xids']} ({named})"
    if "throttled" in checks and readings.get("throttled"):
        reasons = [name for name in readings["throttle_reasons"] if name not in HARMLESS]
        yield f"it was throttled by {', '.join(reasons)}"
    if limits.max_temperature is not None:
        yield from over("temperature", limits.max_temperature)
    if "pcie" in checks:
        if not readings.get("idle") and (narrow := narrowed(readings, limits.pcie_width)):
            yield narrow
        link = readings.get("pcie_max_generation"), readings.get("pcie_max_width")
        yield from over("pcie_replays", pcie.most_replays(*link, readings.get("seconds") or 0))
    if "nvlink" in checks:
        yield from over("nvlink_errors")
        yield from over("nvlinks_down")


def _fewer_links(readings: Values, alike: Sequence[Values]) -> Iterator[str]:
    """How many a GPU should have depends on the machine, so its neighbours say."""
    own, counts = readings.get("nvlinks"), [each.get("nvlinks") or 0 for each in alike]
    if own is not None and 2 * sum(count > own for count in counts) >= len(counts):
        yield f"nvlinks is {own}, while other GPUs have {max(counts)}"


def narrowed(readings: Values, least: int | None) -> str | None:
    width, least = readings.get("pcie_width"), least or readings.get("pcie_max_width")
    if width is not None and least and width < least:
        return f"the PCIe link is narrowed: pcie_width is {width}, not {least}"
    return None


def _doubts(readings: Values, checks: Sequence[Check], limits: _Limits) -> Iterator[str]:
    if reason := readings.get("absent"):
        yield reason
        return
    if readings.get("lost"):
        yield "the GPU is lost"
    # A GPU with no NVLink has none to fail.
    needed = [n for c in checks if c != "nvlink" or readings.get("nvlinks") for n in _NEEDS[c]]
    needed += ["temperature"] * (limits.max_temperature is not None)
    if missing := [name for name in dict.fromkeys(needed) if readings.get(name) is None]:
        yield f"the GPU does not report {', '.join(missing)}"
    if "pcie" in checks and readings.get("idle") and narrowed(readings, limits.pcie_width):
        yield "the PCIe link is narrow, but an idle GPU may do that to save power"
