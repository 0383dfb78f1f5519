"""The rules of health: which readings are faults, what to do about each, and what stays unknown."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from workbench_health import pcie
from workbench_health.library import Check, Values
from workbench_health.monitor import HARMLESS

# Without these a check is unjudged. Other readings exist only on some GPUs or drivers, or for root.
_NEEDS: dict[Check, tuple[str, ...]] = {
    "lost": ("temperature",),  # some answer, to show that it is there
    "ecc": ("ecc_corrected", "ecc_uncorrected"),
    "remapped_rows": ("remapped_rows", "remap_pending"),
    "xids": ("xids",),
    "temperature": ("temperature",),
    "throttled": ("throttled",),
    "pcie": ("pcie_width", "pcie_max_width", "pcie_replays"),
    "nvlink": ("nvlink_errors",),
}
_HOTTEST = 100  # degrees Celsius, for a GPU that gives no limit of its own

LOST = "power-cycle the node, and if the GPU is lost again, reseat or replace it"
_RESET = "reset the GPU and test it again, and if errors come back, have it replaced"
_REPAIR = "reset the GPU, which completes the repair, and test it again"
_REPLACE = "have the GPU replaced"
_XID = "look up the event in the kernel's log (dmesg), then reset the GPU and test it again"
_COOLING = "check the GPU's cooling: fans, airflow and heat sink"
_POWER = "check the GPU's power cables, the power supply and any clock setting"
_LINKS = "reset the GPU, and if its links fail again, have the bridge or baseboard checked"
_FABRIC = "check that the fabric manager runs, and read its log"

_FLAGS: list[tuple[Check, str, str, str]] = [
    ("ecc", "sram_threshold_exceeded", "its SRAM has had too many uncorrected errors", _REPLACE),
    ("remapped_rows", "remap_failed", "a bad row of memory could not be replaced", _REPLACE),
    ("remapped_rows", "unrepairable_memory", "it has bad memory and no spare for it", _REPLACE),
    ("remapped_rows", "remap_pending", "a bad row of memory is not replaced yet", _REPAIR),
    ("remapped_rows", "channel_repair_pending", "a memory channel is not replaced yet", _REPAIR),
    ("remapped_rows", "tpc_repair_pending", "a bad group of SMs is not replaced yet", _REPAIR),
]


class Fault(NamedTuple):
    text: str
    advice: str


class Rules(NamedTuple):
    checks: Sequence[Check]
    max_corrected: int
    max_uncorrected: int
    max_temperature: float | None
    pcie_width: int | None
    ignore_xids: Sequence[int]

    def faults(self, readings: Values, alike: Sequence[Values]) -> list[Fault]:
        """`alike` has the readings of all GPUs of this model, with this GPU's own."""
        found: dict[Check, Iterator[Fault]] = {
            "lost": _lost(readings),
            "ecc": self._ecc(readings),
            "remapped_rows": _over(readings, "remapped_rows", _RESET),
            "xids": self._xids(readings),
            "recovery": _recovery(readings),
            "temperature": self._heat(readings),
            "throttled": _throttling(readings),
            "pcie": self._pcie(readings),
            "nvlink": _nvlink(readings, alike),
            "fabric": _fabric(readings),
        }
        faults = [fault for check in found if check in self.checks for fault in found[check]]
        return faults + [
            Fault(f"{name}: {meaning}", advice)
            for check, name, meaning, advice in _FLAGS
            if check in self.checks and readings.get(name)
        ]

    def doubts(self, readings: Values, alike: Sequence[Values]) -> Iterator[str]:
        if reason := readings.get("absent"):
            yield reason
            return
        if readings.get("lost"):
            yield "the GPU is lost"
        failed = readings.get("failed_queries", {})
        yield from dict.fromkeys(failed[check] for check in self.checks if check in failed)
        # A GPU with no NVLink has none to fail.
        checks = [check for check in self.checks if check != "nvlink" or readings.get("nvlinks")]
        needed = dict.fromkeys(name for check in checks for name in _NEEDS.get(check, ()))
        if missing := [name for name in needed if readings.get(name) is None]:
            yield f"the GPU does not report {', '.join(missing)}"
        most = max(each.get("nvlinks") or 0 for each in alike)
        if "nvlink" in self.checks and readings.get("nvlinks") is None and most:
            yield f"the GPU does not report nvlinks, while other GPUs have {most}"
        if narrow := self.narrowed(readings):
            idle = "the PCIe link is narrow, but an idle GPU may do that to save power"
            yield f"{idle} (load_link tests it under load)" if readings.get("idle") else narrow.text

    def narrowed(self, readings: Values) -> pcie.Shortfall | None:
        return pcie.narrowed(readings, self.pcie_width) if "pcie" in self.checks else None

    def _ecc(self, readings: Values) -> Iterator[Fault]:
        yield from _over(readings, "ecc_uncorrected", _RESET)
        total = readings.get("ecc_uncorrected_total") or 0
        if total - (readings.get("ecc_uncorrected") or 0) > self.max_uncorrected:
            yield Fault(f"ecc_uncorrected_total is {total}, since the driver was loaded", _RESET)
        yield from _over(readings, "ecc_corrected", _RESET, self.max_corrected)

    def _xids(self, readings: Values) -> Iterator[Fault]:
        if codes := [c for c in readings.get("xid_codes") or () if c not in self.ignore_xids]:
            named = ", ".join(f"Xid {code}" if isinstance(code, int) else code for code in codes)
            yield Fault(f"xids is {readings['xids']} ({named})", _XID)

    def _heat(self, readings: Values) -> Iterator[Fault]:
        own = readings.get("temperature_limit") or _HOTTEST
        limits = {
            "temperature": own if self.max_temperature is None else self.max_temperature,
            "memory_temperature": readings.get("memory_temperature_limit"),
        }
        for name, limit in limits.items():
            peak = readings.get(f"{name}_peak")
            if peak is not None and limit is not None and peak > limit:
                yield Fault(f"{name} reached {peak:g} C, over the limit of {limit:g}", _COOLING)

    def _pcie(self, readings: Values) -> Iterator[Fault]:
        if (narrow := self.narrowed(readings)) and narrow.certain and not readings.get("idle"):
            yield Fault(narrow.text, pcie.ADVICE)
        link = readings.get("pcie_max_generation"), readings.get("pcie_max_width")
        most = pcie.most_replays(*link, readings.get("seconds") or 0)
        yield from _over(readings, "pcie_replays", pcie.ADVICE, most)


def _over(readings: Values, name: str, advice: str, most: float = 0) -> Iterator[Fault]:
    if (readings.get(name) or 0) > most:
        yield Fault(f"{name} is {readings[name]:g}" + f", over {most:g}" * bool(most), advice)


def _lost(readings: Values) -> Iterator[Fault]:
    if reason := readings.get("lost"):
        yield Fault(f"it is lost: {reason}", LOST)


def _recovery(readings: Values) -> Iterator[Fault]:
    if (action := readings.get("recovery_action")) not in (None, "none"):
        yield Fault(f"recovery_action: the driver asks you to {action}", f"{action}")


def _throttling(readings: Values) -> Iterator[Fault]:
    if readings.get("throttled"):
        reasons = [name for name in readings["throttle_reasons"] if name not in HARMLESS]
        hot = any("thermal" in name for name in reasons)
        yield Fault(f"it was throttled by {', '.join(reasons)}", _COOLING if hot else _POWER)


def _nvlink(readings: Values, alike: Sequence[Values]) -> Iterator[Fault]:
    yield from _over(readings, "nvlink_errors", _LINKS)
    yield from _over(readings, "nvlinks_down", _LINKS)
    # How many links a GPU should have depends on the machine, so its neighbours say.
    own, counts = readings.get("nvlinks"), [each.get("nvlinks") or 0 for each in alike]
    if own is not None and 2 * sum(count > own for count in counts) >= len(counts):
        yield Fault(f"nvlinks is {own}, while other GPUs have {max(counts)}", _LINKS)


def _fabric(readings: Values) -> Iterator[Fault]:
    if readings.get("nvlinks") is None:  # NVLink is off, as for one GPU in a virtual machine
        return
    for name, healthy in (("fabric_state", "completed"), ("fabric_health", "healthy")):
        if readings.get(name) not in (None, healthy):
            yield Fault(f"{name} is {readings[name]}", _FABRIC)
