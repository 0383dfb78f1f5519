"""An NVIDIA GPU, through NVML. Nothing here changes a setting."""

import re
from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref
from typing import Any

from workbench_health.library import TRIES, Absent, Check, Lost, Values, credible

# NVML's own numbers, since their names differ between releases of the bindings.
_REASONS = {
    0x02: "clock_setting",
    0x04: "power_cap",
    0x08: "hw_slowdown",
    0x20: "sw_thermal",
    0x40: "hw_thermal",
    0x80: "power_brake",
}
_THROTTLE_TIMES = {269: "sw_thermal", 270: "hw_thermal", 271: "power_brake"}
_THROTTLE_TIMES_SINCE = (580, 82)  # in earlier drivers, those fields are power settings
_MEMORY_TEMPERATURE = 82
_LINK_COUNT = 91
_SLOWDOWN_MARGIN = 194
_RECOVERY_ACTION = 230
# Hopper's replays and recoveries, then Blackwell's receive errors and recoveries.
_LINK_ERRORS = ((161, 162), (208, 215))
_FIELD_TYPES = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
_RECOVERY_ACTIONS = {
    0: "none",
    1: "reset the GPU",
    2: "reboot the node",
    3: "stop peer-to-peer work",
    4: "stop peer-to-peer work and reset the GPU",
    5: "recover the IMEX domain",
    6: "reset the GPU's PCIe bus",
    7: "reboot the system",
}
_FABRIC_STATES = {1: "not started", 2: "in progress", 3: "completed"}
_FABRIC_HEALTH = {1: "healthy", 2: "unhealthy", 3: "limited capacity"}
_FABRIC_FLAGS = {4: "unhealthy", 0: "limited capacity"}  # by their shift in the health mask
# The errors that say "this GPU, driver or user has no such query". A driver answers
# INVALID_ARGUMENT for a field or a link that it does not know.
_NOT_OFFERED = (
    2,  # INVALID_ARGUMENT
    3,  # NOT_SUPPORTED
    4,  # NO_PERMISSION
    6,  # NOT_FOUND
    13,  # FUNCTION_NOT_FOUND
    25,  # ARGUMENT_VERSION_MISMATCH
    26,  # DEPRECATED
)
_IDLE = 5  # the first performance state in which a link may save power
_MOST_EVENTS = 1000


def _library() -> Any:
    try:
        import pynvml
    except ImportError:
        raise Absent("nvidia-ml-py is not installed") from None
    if not hasattr(pynvml, "nvmlDeviceGetRepairStatus"):
        raise Absent("nvidia-ml-py is too old: install 13.580.65 or later")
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
            if error.value not in _NOT_OFFERED:
                lost.append(f"GPU {index} of nvidia-smi is lost: {error}")
    return lost


class NvidiaGpu:
    def __init__(self, uuid: str, bus_id: str) -> None:
        self._nvml = _library()
        self.failed: dict[Check, str] = {}
        self._events = None
        # A MIG instance has a UUID of its own, and only its whole GPU has sensors.
        self._handle = self._call("DeviceGetHandleByUUID", uuid) if uuid else None
        if not self._handle or self._ask("IsMigDeviceHandle"):
            self._handle = self._call("DeviceGetHandleByPciBusId", bus_id)
        if not self._handle:
            raise Absent(self.failed.get("queries", f"NVML knows no GPU at {bus_id}"))
        self._driver = self._call("SystemGetDriverVersion")
        (count,) = self._fields([_LINK_COUNT], "nvlink")
        self._link_count = 18 if count is None else int(count)
        self._links = self._active_links() or []

    def _call(self, name: str, *args: Any, check: Check = "queries") -> Any:
        function = getattr(self._nvml, f"nvml{name}", None)
        for _ in range(TRIES):
            try:
                return function(*args) if function else None
            except self._nvml.NVMLError as error:
                if not self._is_failure(code := error.value):
                    return None
        self._fail(check, f"nvml{name}", code)
        return None

    def _is_failure(self, code: int) -> bool:
        nvml = self._nvml
        if code in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED):
            raise Lost(f"NVML says: {nvml.NVMLError(code)}") from None
        return code != nvml.NVML_SUCCESS and code not in _NOT_OFFERED

    def _fail(self, check: Check, query: str, code: int) -> None:
        self.failed.setdefault(check, f"{query} failed: {self._nvml.NVMLError(code)}")

    def _ask(self, name: str, *args: Any, check: Check = "queries") -> Any:
        value = self._call(f"Device{name}", self._handle, *args, check=check)
        return value.decode() if isinstance(value, bytes) else value

    def _either(self, newer: str, older: str, *args: Any, check: Check) -> Any:
        value = self._ask(newer, *args, check=check)
        return self._ask(older, *args, check=check) if value is None else value

    def _filled(self, name: str, struct: Any, check: Check) -> Any:
        return None if self._ask(name, byref(struct), check=check) is None else struct

    def _fields(self, fields: Sequence[int | tuple[int, int]], check: Check) -> list[Any]:
        """Each field has a status of its own."""
        for _ in range(TRIES):
            values = self._ask("GetFieldValues", fields, check=check) or ()
            if not (failed := [v for v in values if self._is_failure(v.nvmlReturn)]):
                break
        else:
            self._fail(check, f"NVML's field {failed[0].fieldId}", failed[0].nvmlReturn)
        read = [
            None if v.nvmlReturn else getattr(v.value, _FIELD_TYPES[v.valueType]) for v in values
        ]
        return read or [None] * len(fields)

    def _active_links(self) -> list[int] | None:
        states = [self._ask("GetNvLinkState", n, check="nvlink") for n in range(self._link_count)]
        known = any(state is not None for state in states)
        return [link for link, state in enumerate(states) if state] if known else None

    def identity(self) -> Values:
        return {
            "uuid": self._ask("GetUUID"),
            "serial": self._ask("GetSerial"),
            "driver": self._driver,
            "vbios": self._ask("GetVbiosVersion"),
            "firmware": self._ask("GetGspFirmwareVersion"),
            "max_clock": self._ask("GetMaxClockInfo", self._nvml.NVML_CLOCK_SM),
            "power_limit": _watts(self._ask("GetEnforcedPowerLimit")),
        }

    def sensors(self) -> Values:
        nvml, rates = self._nvml, self._ask("GetUtilizationRates")
        memory = self._ask("GetMemoryInfo", nvml.nvmlMemory_v2)  # less the driver's own reserve
        return {
            "temperature": self._temperature(),
            "memory_temperature": self._fields([_MEMORY_TEMPERATURE], "temperature")[0] or None,
            "power": _watts(self._ask("GetPowerUsage")),
            "clock": self._ask("GetClockInfo", nvml.NVML_CLOCK_SM),
            "utilization": rates and rates.gpu,
            "memory_used": memory and round(100 * memory.used / memory.total, 1),
        }

    def _temperature(self) -> Any:
        sensor = self._nvml.NVML_TEMPERATURE_GPU
        return self._either("GetTemperatureV", "GetTemperature", sensor, check="temperature")

    def temperature_limits(self) -> Values:
        nvml = self._nvml
        kinds = nvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN, nvml.NVML_TEMPERATURE_THRESHOLD_MEM_MAX
        own, memory = (self._ask("GetTemperatureThreshold", k, check="temperature") for k in kinds)
        own = credible(own) or self._limit_from_margin()
        return {"temperature_limit": own, "memory_temperature_limit": memory}

    def _limit_from_margin(self) -> Any:
        """From Ada on, NVML may give only the margin that is left, and the margin of a slowdown."""
        margin = self._ask("GetMarginTemperature", check="temperature")
        now, (least,) = self._temperature(), self._fields([_SLOWDOWN_MARGIN], "temperature")
        return None if None in (now, margin, least) else now + margin - least

    def link(self) -> Values:
        return {
            "pcie_width": self._ask("GetCurrPcieLinkWidth", check="pcie"),
            "pcie_max_width": self._ask("GetMaxPcieLinkWidth", check="pcie"),
            "pcie_generation": self._ask("GetCurrPcieLinkGeneration", check="pcie"),
            "pcie_max_generation": self._ask("GetMaxPcieLinkGeneration", check="pcie"),
        }

    def state(self) -> Values:
        level, links = self._ask("GetPerformanceState") or 0, self._active_links()
        (action,) = self._fields([_RECOVERY_ACTION], "recovery")
        named = _RECOVERY_ACTIONS.get(action, f"take recovery action {action} of nvml.h")
        return {
            **self._repairs(),
            **self._fabric(),
            "recovery_action": None if action is None else named,
            "idle": _IDLE <= level < self._nvml.NVML_PSTATE_UNKNOWN,
            "nvlinks": None if links is None else len(links),
        }

    def _repairs(self) -> Values:
        rows = self._ask("GetRemappedRows", check="remapped_rows")
        # Before Ampere, whole pages are retired.
        pending = (
            rows[2] if rows else self._ask("GetRetiredPagesPendingStatus", check="remapped_rows")
        )
        channel, tpc = self._ask("GetRepairStatus", check="remapped_rows") or (None, None)
        sram = self._nvml.c_nvmlEccSramErrorStatus_v1_t()
        sram = self._filled("GetSramEccErrorStatus", sram, "ecc")
        flags = {
            "remap_pending": pending,
            "remap_failed": rows and rows[3],
            "channel_repair_pending": channel,
            "tpc_repair_pending": tpc,
            "unrepairable_memory": self._ask("GetUnrepairableMemoryFlag_v1", check="remapped_rows"),
            "sram_threshold_exceeded": sram and sram.bThresholdExceeded,
        }
        return {name: None if flag is None else bool(flag) for name, flag in flags.items()}

    def _fabric(self) -> Values:
        nvml = self._nvml
        info = (
            self._filled("GetGpuFabricInfoV", nvml.c_nvmlGpuFabricInfo_v3_t(), "fabric")
            or self._filled("GetGpuFabricInfoV", nvml.c_nvmlGpuFabricInfo_v2_t(), "fabric")
            or self._filled("GetGpuFabricInfo", nvml.c_nvmlGpuFabricInfo_t(), "fabric")
        )
        state, health = info and _FABRIC_STATES.get(info.state), None
        # The status and the health mean nothing until the GPU's registration has completed.
        if state == "completed" and info.status == nvml.NVML_ERROR_NOT_SUPPORTED:
            state = None
        elif state == "completed" and info.status:
            state = f"failed ({nvml.NVMLError(info.status)})"
        elif state == "completed":
            mask = getattr(info, "healthMask", 0)
            flagged = (name for shift, name in _FABRIC_FLAGS.items() if mask >> shift & 3 == 1)
            health = _FABRIC_HEALTH.get(getattr(info, "healthSummary", 0)) or next(flagged, None)
        return {"fabric_state": state, "fabric_health": health}

    def counters(self) -> Values:
        nvml = self._nvml
        corrected, uncorrected = (
            self._ask("GetTotalEccErrors", kind, nvml.NVML_VOLATILE_ECC, check="ecc")
            for kind in (
                nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
                nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
            )
        )
        return {
            "ecc_corrected": corrected,
            "ecc_uncorrected": uncorrected,
            "remapped_rows": self._remapped(),
            "pcie_replays": self._ask("GetPcieReplayCounter", check="pcie"),
            "nvlink_errors": self._link_errors() if self._links else None,
        }

    def _remapped(self) -> int | None:
        if rows := self._ask("GetRemappedRows", check="remapped_rows"):
            return int(rows[0] + rows[1])
        pages = [self._ask("GetRetiredPages", cause, check="remapped_rows") for cause in (0, 1)]
        return None if None in pages else sum(map(len, pages))

    def _link_errors(self) -> float | None:
        """Not CRC errors, a few of which a healthy link has."""
        for fields in _LINK_ERRORS:
            values = self._fields([(field, n) for n in self._links for field in fields], "nvlink")
            if None not in values:
                return sum(filter(None, values))
        kinds = self._nvml.NVML_NVLINK_ERROR_DL_REPLAY, self._nvml.NVML_NVLINK_ERROR_DL_RECOVERY
        counts = [
            self._ask("GetNvLinkErrorCounter", link, kind, check="nvlink")
            for link in self._links
            for kind in kinds
        ]
        return None if None in counts else sum(counts)

    def throttle_reasons(self) -> set[str] | None:
        queries = "GetCurrentClocksEventReasons", "GetCurrentClocksThrottleReasons"
        mask = self._either(*queries, check="throttled")
        return None if mask is None else {name for bit, name in _REASONS.items() if mask & bit}

    def throttle_times(self) -> Values:
        if tuple(map(int, re.findall(r"\d+", self._driver or ""))) < _THROTTLE_TIMES_SINCE:
            return {}
        times = self._fields([*_THROTTLE_TIMES], "throttled")
        return dict(zip(_THROTTLE_TIMES.values(), times, strict=True))

    def listen(self) -> None:
        nvml = self._nvml
        self._events = self._call("EventSetCreate", check="xids")
        if self._events:
            try:
                kind = nvml.nvmlEventTypeXidCriticalError
                nvml.nvmlDeviceRegisterEvents(self._handle, kind, self._events)
            except nvml.NVMLError as error:
                self.close()
                if self._is_failure(error.value):
                    self._fail("xids", "nvmlDeviceRegisterEvents", error.value)

    def events(self) -> list[int | str] | None:
        if not self._events:
            return None
        codes: list[int | str] = []
        try:
            for _ in range(_MOST_EVENTS):
                codes.append(self._nvml.nvmlEventSetWait_v2(self._events, 0).eventData)
        except self._nvml.NVMLError as error:
            if error.value != self._nvml.NVML_ERROR_TIMEOUT:
                self._fail("xids", "nvmlEventSetWait", error.value)
                return codes or None
        return codes

    def close(self) -> None:
        events, self._events = self._events, None
        if events:
            with suppress(self._nvml.NVMLError):
                self._nvml.nvmlEventSetFree(events)


def _watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None else milliwatts / 1000
