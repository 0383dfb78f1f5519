"""An NVIDIA GPU, through NVML. Nothing here changes a setting."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from workbench_health.library import Absent, Lost, Values

# NVML's own numbers, since older bindings lack some of their names.
_REASONS = {
    0x02: "clock_setting",
    0x04: "power_cap",
    0x08: "hw_slowdown",
    0x20: "sw_thermal",
    0x40: "hw_thermal",
    0x80: "power_brake",
}
_THROTTLE_TIMES = {269: "sw_thermal", 270: "hw_thermal", 271: "power_brake"}
_MEMORY_TEMPERATURE = 82
_LINK_COUNT = 91
# Hopper's replays and recoveries, then Blackwell's receive errors and recoveries.
_LINK_ERRORS = ((161, 162), (208, 215))
_FIELD_TYPES = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
_IDLE = 5  # the first performance state in which a link may save power
_MOST_EVENTS = 1000


def _library() -> Any:
    try:
        import pynvml
    except ImportError:
        raise Absent("nvidia-ml-py is not installed") from None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise Absent(f"NVML does not start: {error}") from None
    return pynvml


def lost_gpus() -> list[str]:
    """CUDA leaves out a GPU that was lost before it started, but NVML still counts it."""
    nvml, lost = _library(), []
    try:
        count = nvml.nvmlDeviceGetCount()
    except nvml.NVMLError as error:
        raise Absent(f"NVML does not count the GPUs: {error}") from None
    for index in range(count):
        try:
            nvml.nvmlDeviceGetHandleByIndex(index)
        except nvml.NVMLError as error:
            if error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_UNKNOWN):
                lost.append(f"GPU {index} of nvidia-smi is lost: {error}")
    return lost


class NvidiaGpu:
    def __init__(self, uuid: str, bus_id: str) -> None:
        self._nvml = nvml = _library()
        # A MIG instance has a UUID of its own, and only its whole GPU has sensors.
        self._handle = self._call("DeviceGetHandleByUUID", uuid) if uuid else None
        if not self._handle or self._ask("IsMigDeviceHandle"):
            self._handle = self._call("DeviceGetHandleByPciBusId", bus_id)
        if not self._handle:
            raise Absent(f"NVML knows no GPU at {bus_id}")
        self._events = self._call("EventSetCreate")
        if self._events:
            try:
                kind = nvml.nvmlEventTypeXidCriticalError
                nvml.nvmlDeviceRegisterEvents(self._handle, kind, self._events)
            except nvml.NVMLError:
                self.close()
        count = self._fields([_LINK_COUNT])[0]
        self._link_count = 18 if count is None else int(count)
        self._links = self._active_links() or []

    def _call(self, name: str, *args: Any) -> Any:
        nvml = self._nvml
        try:
            function = getattr(nvml, f"nvml{name}", None)
            return function(*args) if function else None
        except nvml.NVMLError as error:
            if error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED):
                raise Lost(f"NVML says: {error}") from None
            return None

    def _ask(self, name: str, *args: Any) -> Any:
        value = self._call(f"Device{name}", self._handle, *args)
        return value.decode() if isinstance(value, bytes) else value

    def _either(self, newer: str, older: str, *args: Any) -> Any:
        value = self._ask(newer, *args)
        return self._ask(older, *args) if value is None else value

    def _fields(self, fields: Sequence[int | tuple[int, int]]) -> list[float | None]:
        values = self._ask("GetFieldValues", fields) or [None] * len(fields)
        return [
            getattr(v.value, _FIELD_TYPES[v.valueType]) if v and not v.nvmlReturn else None
            for v in values
        ]

    def _active_links(self) -> list[int] | None:
        states = [self._ask("GetNvLinkState", link) for link in range(self._link_count)]
        known = any(state is not None for state in states)
        return [link for link, state in enumerate(states) if state] if known else None

    def identity(self) -> Values:
        return {
            "uuid": self._ask("GetUUID"),
            "serial": self._ask("GetSerial"),
            "driver": self._call("SystemGetDriverVersion"),
            "vbios": self._ask("GetVbiosVersion"),
            "firmware": self._ask("GetGspFirmwareVersion"),
            "max_clock": self._ask("GetMaxClockInfo", self._nvml.NVML_CLOCK_SM),
            "power_limit": _watts(self._ask("GetEnforcedPowerLimit")),
        }

    def sensors(self) -> Values:
        nvml, rates = self._nvml, self._ask("GetUtilizationRates")
        memory = self._ask("GetMemoryInfo", nvml.nvmlMemory_v2)  # less the driver's own reserve
        return {
            "temperature": self._either(
                "GetTemperatureV", "GetTemperature", nvml.NVML_TEMPERATURE_GPU
            ),
            "memory_temperature": self._fields([_MEMORY_TEMPERATURE])[0] or None,
            "power": _watts(self._ask("GetPowerUsage")),
            "clock": self._ask("GetClockInfo", nvml.NVML_CLOCK_SM),
            "utilization": rates and rates.gpu,
            "memory_used": memory and round(100 * memory.used / memory.total, 1),
        }

    def state(self) -> Values:
        rows = self._ask("GetRemappedRows")
        # Before Ampere, whole pages are retired.
        pending = rows[2] if rows else self._ask("GetRetiredPagesPendingStatus")
        level, links = self._ask("GetPerformanceState") or 0, self._active_links()
        return {
            "remap_pending": None if pending is None else bool(pending),
            "remap_failed": bool(rows[3]) if rows else None,
            "pcie_width": self._ask("GetCurrPcieLinkWidth"),
            "pcie_max_width": self._ask("GetMaxPcieLinkWidth"),
            "pcie_generation": self._ask("GetCurrPcieLinkGeneration"),
            "pcie_max_generation": self._ask("GetMaxPcieLinkGeneration"),
            "idle": _IDLE <= level < self._nvml.NVML_PSTATE_UNKNOWN,
            "nvlinks": None if links is None else len(links),
        }

    def counters(self) -> Values:
        nvml = self._nvml
        corrected, uncorrected = (
            self._ask("GetTotalEccErrors", kind, nvml.NVML_VOLATILE_ECC)
            for kind in (
                nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
                nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
            )
        )
        return {
            "ecc_corrected": corrected,
            "ecc_uncorrected": uncorrected,
            "remapped_rows": self._remapped(),
            "pcie_replays": self._ask("GetPcieReplayCounter"),
            "nvlink_errors": self._link_errors() if self._links else None,
        }

    def _remapped(self) -> int | None:
        if rows := self._ask("GetRemappedRows"):
            return int(rows[0] + rows[1])
        pages = [self._ask("GetRetiredPages", cause) for cause in (0, 1)]
        return None if None in pages else sum(map(len, pages))

    def _link_errors(self) -> float | None:
        """Not CRC errors, a few of which a sound link has."""
        for fields in _LINK_ERRORS:
            values = self._fields([(field, link) for link in self._links for field in fields])
            if None not in values:
                return sum(filter(None, values))
        kinds = self._nvml.NVML_NVLINK_ERROR_DL_REPLAY, self._nvml.NVML_NVLINK_ERROR_DL_RECOVERY
        counts = [
            self._ask("GetNvLinkErrorCounter", n, kind) for n in self._links for kind in kinds
        ]
        return None if None in counts else sum(counts)

    def throttle_reasons(self) -> set[str] | None:
        mask = self._either("GetCurrentClocksEventReasons", "GetCurrentClocksThrottleReasons")
        return None if mask is None else {name for bit, name in _REASONS.items() if mask & bit}

    def throttle_times(self) -> Values:
        return dict(zip(_THROTTLE_TIMES.values(), self._fields([*_THROTTLE_TIMES]), strict=True))

    def events(self) -> list[int | str] | None:
        if not self._events:
            return None
        codes: list[int | str] = []
        try:
            for _ in range(_MOST_EVENTS):
                codes.append(self._nvml.nvmlEventSetWait_v2(self._events, 0).eventData)
        except self._nvml.NVMLError as error:
            if error.value != self._nvml.NVML_ERROR_TIMEOUT and not codes:
                return None
        return codes

    def close(self) -> None:
        events, self._events = self._events, None
        if events:
            with suppress(Lost):
                self._call("EventSetFree", events)


def _watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None else milliwatts / 1000
