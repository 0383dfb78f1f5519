"""One GPU's readings since a start: counters as differences, and all that was seen meanwhile."""

import time
from collections import Counter
from typing import Any

from workbench import Monitor
from workbench_health import pcie
from workbench_health.amd_smi import AmdGpu
from workbench_health.library import Absent, Gpu, Lost, Values, credible
from workbench_health.nvml import NvidiaGpu

COUNTERS = ("ecc_corrected", "ecc_uncorrected", "remapped_rows", "pcie_replays", "nvlink_errors")
HARMLESS = ("power_cap", "clock_setting")  # a GPU under load sits at its power limit
# Seconds that these must last. NVML also shows a slowdown for a moment when the clock changes.
_LASTING = {"hw_slowdown": 0.4, "low_clock": 3.0}
_LOADED = 90  # per cent
TEMPERATURES = ("temperature", "memory_temperature")


def open_gpu(vendor: str, device: Any) -> Gpu:
    return NvidiaGpu(device.uuid, device.bus_id) if vendor == "nvidia" else AmdGpu(device.bus_id)


class HealthMonitor(Monitor):
    facts = (
        "uuid", "serial", "driver", "vbios", "firmware", "temperature", "memory_temperature",
        "power", "power_limit", "clock", "max_clock", "utilization", "memory_used", "throttled",
        "throttle_reasons", "xids", "xid_codes", "remap_pending", "remap_failed", "pcie_width",
        "pcie_max_width", "pcie_generation", "pcie_max_generation", "pcie_slot_width",
        "pcie_slot_generation", "nvlinks", "fabric_state", "fabric_health", "recovery_action",
        "channel_repair_pending", "tpc_repair_pending", "unrepairable_memory",
        "sram_threshold_exceeded", *COUNTERS, *(f"{name}_total" for name in COUNTERS),
        *(f"{name}_{end}" for name in TEMPERATURES for end in ("peak", "limit")),
    )  # fmt: skip

    def __init__(self, vendor: str, device: Any) -> None:
        super().__init__(vendor, device)
        self._began = time.monotonic()
        self._known: Values = {}
        self._xids: Counter[int | str] | None = Counter()
        self._reasons: set[str] | None = None
        self._due: dict[str, float] = {}  # when each reason that holds now begins to count
        self._first: Values = {}
        self._gpu: Gpu | None = None
        try:
            gpu = self._gpu = open_gpu(vendor, device)
            gpu.listen()
            self._first = gpu.counters() | gpu.throttle_times() | gpu.state()
            now = gpu.sensors() | gpu.link()
            before = {f"{n}_before": now[n] for n in ("utilization", "memory_used", "pcie_width")}
            self._known = gpu.identity() | before | pcie.slot(device.bus_id)
        except Absent as reason:
            self._known = {"absent": str(reason)}
        except Lost as reason:
            self._known = {"lost": str(reason)}

    def sample(self) -> Values:
        if not (gpu := self._gpu):
            return {}
        events = gpu.events()  # first, as the Xid of a lost GPU says why
        if events is None and not self._xids:
            self._xids = None  # for good: those of the gap are unknown
        elif events:
            self._xids = (self._xids or Counter()) + Counter(events)
        try:
            sensors, reasons = gpu.sensors(), gpu.throttle_reasons()
            limits = gpu.temperature_limits()
        except Lost as reason:
            self._known["lost"] = str(reason)
            return {}
        self._known |= sensors
        for name in TEMPERATURES:
            self._keep_highest(f"{name}_peak", sensors[name])
            # A limit from NVML's margin is too low while the memory is nearer to its own limit.
            self._keep_highest(f"{name}_limit", credible(limits[f"{name}_limit"]))
        if reasons is not None:
            if not reasons - {"clock_setting"} and self._crawls():
                reasons.add("low_clock")
            now = time.monotonic()
            self._due = {name: self._due.get(name, now + _LASTING.get(name, 0)) for name in reasons}
            self._saw({name for name, due in self._due.items() if due <= now})
        return sensors

    def _keep_highest(self, name: str, value: float | None) -> None:
        self._known[name] = highest(self._known.get(name), value)

    def _crawls(self) -> bool:
        """Busy at under half its top clock. Only NVML says if the power limit is the cause."""
        clock, most, busy = map(self._known.get, ("clock", "max_clock", "utilization"))
        slow = clock and most and busy and busy >= _LOADED and clock < most / 2
        return self.vendor == "nvidia" and bool(slow)

    def _saw(self, reasons: set[str]) -> None:
        self._reasons = (self._reasons or set()) | reasons

    def read(self) -> Values:
        if not self._gpu:
            return dict(self._known)
        last = max(self._due.values(), default=0)
        while time.monotonic() <= last and self._due.keys() - (self._reasons or ()):
            time.sleep(0.1)  # to see if it lasts
            self.sample()
        if "lost" not in self._known:
            try:
                self._update(self._gpu)
            except Lost as reason:
                self._known["lost"] = str(reason)
        xids, reasons = self._xids, self._reasons
        failed = {"failed_queries": dict(self._gpu.failed)} if self._gpu.failed else {}
        return (
            self._known
            | failed
            | {
                "seconds": round(time.monotonic() - self._began, 3),
                "xids": None if xids is None else xids.total(),
                "xid_codes": None if xids is None else list(xids),
                "throttled": None if reasons is None else bool(reasons.difference(HARMLESS)),
                "throttle_reasons": None if reasons is None else sorted(reasons),
            }
        )

    def _update(self, gpu: Gpu) -> None:
        first, known = self._first, self._known
        for name, total in gpu.counters().items():
            known[f"{name}_total"], known[name] = total, _since(first[name], total)
        # These catch what is over between two samples.
        times = {name: _since(first[name], total) for name, total in gpu.throttle_times().items()}
        if any(value is not None for value in times.values()):
            self._saw({name for name, value in times.items() if value})
        known |= gpu.state() | gpu.link()
        known["nvlinks_down"] = max((first["nvlinks"] or 0) - (known["nvlinks"] or 0), 0)

    def close(self) -> None:
        if self._gpu:
            self._gpu.close()


def highest(*values: float | None) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _since(first: int | None, total: int | None) -> int | None:
    if first is None or total is None:
        return None
    return total - first if total >= first else total  # it was cleared meanwhile
