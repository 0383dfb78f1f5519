"""An AMD GPU, through AMD SMI. Nothing here changes a setting."""

import io
import threading
from collections import defaultdict
from contextlib import redirect_stdout, suppress
from typing import Any

from workbench_health.library import TRIES, Absent, Check, Lost, Values
from workbench_health.pcie import GENERATIONS

_THROTTLE_TIMES = {
    "ppt_residency_acc": "power_cap",
    "prochot_residency_acc": "hw_thermal",
    "socket_thm_residency_acc": "sw_thermal",
    "vr_thm_residency_acc": "regulator_thermal",
    "hbm_thm_residency_acc": "memory_thermal",
}
_EVENTS = ("VMFAULT", "GPU_PRE_RESET", "THERMAL_THROTTLE")
_MOST_EVENTS = 64
# The statuses that say "this GPU, driver or user has no such query".
_NOT_OFFERED = (
    1,  # INVAL, for a sensor that it does not know
    2,  # NOT_SUPPORTED
    3,  # NOT_YET_IMPLEMENTED
    10,  # NO_PERM
)
_NO_DATA = 40
_BUSY = 50  # per cent

# A process has one queue of events, for all its GPUs.
_queued = defaultdict[int, list[str]](list)
_listening: set["AmdGpu"] = set()
_lock = threading.Lock()


class AmdGpu:
    def __init__(self, bus_id: str) -> None:
        try:
            with _lock, redirect_stdout(io.StringIO()):  # it prints if its library is missing
                import amdsmi

                amdsmi.amdsmi_init()
        except ImportError:
            raise Absent("amdsmi is not installed") from None
        except Exception as error:  # its own errors cannot be named if it does not import
            raise Absent(f"AMD SMI does not start: {' '.join(str(error).split())}") from None
        self._smi = smi = amdsmi
        try:
            self._handle = smi.amdsmi_get_processor_handle_from_bdf(bus_id.lower())
        except smi.AmdSmiException:
            raise Absent(f"AMD SMI knows no GPU at {bus_id}") from None
        self.failed: dict[Check, str] = {}
        self._answered = self._hot = False
        self._reader: Any = None

    def _ask(self, name: str, *args: Any, check: Check = "queries") -> Any:
        function = getattr(self._smi, f"amdsmi_{name}", None)
        for _ in range(TRIES):
            try:
                return _known(function(self._handle, *args)) if function else None
            except self._smi.AmdSmiException as error:
                if _status(failure := error) in _NOT_OFFERED:
                    return None
        self._fail(check, f"amdsmi_{name}", failure)
        return None

    def _fail(self, check: Check, query: str, error: Any) -> None:
        self.failed.setdefault(check, f"{query} failed: {getattr(error, 'err_info', error)}")

    def _record(self, name: str, *args: Any, check: Check = "queries") -> Values:
        return self._ask(name, *args, check=check) or {}

    def identity(self) -> Values:
        return {
            "uuid": self._ask("get_gpu_device_uuid"),
            "serial": self._record("get_gpu_asic_info").get("asic_serial"),
            "driver": self._record("get_gpu_driver_info").get("driver_version"),
            "vbios": self._record("get_gpu_vbios_info").get("version"),
            "max_clock": self._record("get_clock_info", self._smi.AmdSmiClkType.GFX).get("max_clk"),
        }

    def sensors(self) -> Values:
        smi, power = self._smi, self._record("get_power_info")
        clock = self._record("get_clock_info", smi.AmdSmiClkType.GFX)
        memory = self._record("get_gpu_vram_usage")
        total = memory.get("vram_total")
        values = {
            "temperature": self._temperature("HOTSPOT", "CURRENT"),
            "memory_temperature": self._temperature("VRAM", "CURRENT"),
            "power": power.get("current_socket_power") or power.get("average_socket_power"),
            "clock": clock.get("clk", clock.get("cur_clk")),
            "utilization": self._record("get_gpu_activity").get("gfx_activity"),
            "memory_used": round(100 * memory["vram_used"] / total, 1) if total else None,
        }
        # It has no status for a GPU that has gone: the files that it reads just fail.
        answers = any(value is not None for value in values.values())
        if self._answered and not answers:
            raise Lost("AMD SMI can no longer read any of its sensors")
        self._answered = answers
        return values

    def _temperature(self, sensor: str, metric: str) -> Any:
        which = self._smi.AmdSmiTemperatureType[sensor], self._smi.AmdSmiTemperatureMetric[metric]
        return self._ask("get_temp_metric", *which, check="temperature")

    def temperature_limits(self) -> Values:
        return {
            "temperature_limit": self._temperature("HOTSPOT", "CRITICAL"),
            "memory_temperature_limit": self._temperature("VRAM", "CRITICAL"),
        }

    def link(self) -> Values:
        pcie = self._record("get_pcie_info", check="pcie")
        most, now = pcie.get("pcie_static", {}), pcie.get("pcie_metric", {})
        return {
            "pcie_width": now.get("pcie_width"),
            "pcie_max_width": most.get("max_pcie_width"),
            "pcie_generation": GENERATIONS.get(now.get("pcie_speed")),
            "pcie_max_generation": GENERATIONS.get(most.get("max_pcie_speed")),
        }

    def state(self) -> Values:
        pages = self._ask("get_gpu_bad_page_info", check="remapped_rows")
        statuses = {page["status"] for page in pages or ()}
        kinds = self._smi.AmdSmiMemoryPageStatus
        return {
            "remap_pending": None if pages is None else kinds.PENDING in statuses,
            "remap_failed": None if pages is None else kinds.UNRESERVABLE in statuses,
            "idle": (self._record("get_gpu_activity").get("gfx_activity") or 0) < _BUSY,
            "nvlinks": self._active_links(),
        }

    def _active_links(self) -> int | None:
        links = self._record("get_gpu_xgmi_link_status", check="nvlink").get("status", [])
        return links.count("U") if {"U", "D"} & {*links} else None

    def counters(self) -> Values:
        pages = self._ask("get_gpu_bad_page_info", check="remapped_rows")
        ecc, links = {}, {}
        if self._ask("get_gpu_ecc_enabled", check="ecc"):  # the total of no blocks would be 0
            ecc = self._record("get_gpu_total_ecc_count", check="ecc")
        if self._active_links():
            block = self._smi.AmdSmiGpuBlock.XGMI_WAFL
            links = self._record("get_gpu_ecc_count", block, check="nvlink")
        uncorrected = ecc.get("uncorrectable_count")
        pcie = self._record("get_pcie_info", check="pcie").get("pcie_metric", {})
        return {
            "ecc_corrected": ecc.get("correctable_count"),
            "ecc_uncorrected": uncorrected + ecc.get("deferred_count", 0) if ecc else None,
            "remapped_rows": None if pages is None else len(pages),
            "pcie_replays": pcie.get("pcie_replay_count"),
            "nvlink_errors": sum(links.values()) if links else None,
        }

    def throttle_reasons(self) -> set[str] | None:
        hot, self._hot = self._hot, False
        return ({"hw_thermal"} if hot else set()) if self._reader else None

    def throttle_times(self) -> Values:
        metrics = self._record("get_gpu_metrics_info", check="throttled")
        return {reason: metrics.get(name) for name, reason in _THROTTLE_TIMES.items()}

    def listen(self) -> None:
        smi = self._smi
        kinds = [smi.AmdSmiEvtNotificationType[name] for name in _EVENTS]
        with _lock:
            try:
                self._reader = smi.AmdSmiEventReader(self._handle, kinds)
                _listening.add(self)
            except smi.AmdSmiException as error:
                if _status(error) not in _NOT_OFFERED:
                    self.miss_events(error)

    def miss_events(self, error: Exception) -> None:
        self._fail("xids", "AMD SMI's event reader", error)
        self._fail("throttled", "AMD SMI's event reader", error)

    def events(self) -> list[int | str] | None:
        if not self._reader:
            return None
        with _lock:
            try:
                for event in self._reader.read(0, _MOST_EVENTS):
                    _queued[_address(event["processor_handle"])].append(event["event"])
            except self._smi.AmdSmiException as error:
                # A read that fails may have dropped any GPU's events.
                for gpu in _listening if _status(error) != _NO_DATA else ():
                    gpu.miss_events(error)
            own = _queued.pop(_address(self._handle), [])
        self._hot |= "THERMAL_THROTTLE" in own
        faults: list[int | str] = [name for name in own if name != "THERMAL_THROTTLE"]
        return faults or (None if "xids" in self.failed else [])

    def close(self) -> None:
        if self._reader:
            with _lock, suppress(self._smi.AmdSmiException):
                _listening.discard(self)
                self._reader.stop()


def _status(error: Exception) -> int | None:
    return getattr(error, "err_code", None)


def _address(handle: Any) -> int:
    return int(getattr(handle, "value", handle) or 0)


def _known(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _known(item) for key, item in value.items()}
    return None if value in ("N/A", "") else value
