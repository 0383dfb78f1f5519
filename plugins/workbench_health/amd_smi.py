"""An AMD GPU, through AMD SMI. Nothing here changes a setting."""

import io
import threading
from collections import defaultdict
from contextlib import redirect_stdout, suppress
from typing import Any

from workbench_health.library import Absent, Lost, Values

_THROTTLE_TIMES = {
    "ppt_residency_acc": "power_cap",
    "prochot_residency_acc": "hw_thermal",
    "socket_thm_residency_acc": "sw_thermal",
    "vr_thm_residency_acc": "regulator_thermal",
    "hbm_thm_residency_acc": "memory_thermal",
}
_GENERATIONS = {2500: 1, 5000: 2, 8000: 3, 16000: 4, 32000: 5, 64000: 6}  # by MT/s
_EVENTS = ("VMFAULT", "GPU_PRE_RESET", "THERMAL_THROTTLE")
_MOST_EVENTS = 64

# A process has one queue of events, for all its GPUs.
_queued = defaultdict[int, list[str]](list)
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
        self._answered = self._hot = False
        self._reader: Any = None
        with suppress(smi.AmdSmiException):
            kinds = [smi.AmdSmiEvtNotificationType[name] for name in _EVENTS]
            self._reader = smi.AmdSmiEventReader(self._handle, kinds)

    def _ask(self, name: str, *args: Any) -> Any:
        try:
            function = getattr(self._smi, f"amdsmi_{name}", None)
            return _known(function(self._handle, *args)) if function else None
        except self._smi.AmdSmiException:
            return None

    def _record(self, name: str, *args: Any) -> Values:
        return self._ask(name, *args) or {}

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
        places, now = smi.AmdSmiTemperatureType, smi.AmdSmiTemperatureMetric.CURRENT
        values = {
            "temperature": self._ask("get_temp_metric", places.HOTSPOT, now),
            "memory_temperature": self._ask("get_temp_metric", places.VRAM, now),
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

    def state(self) -> Values:
        pages, pcie = self._ask("get_gpu_bad_page_info"), self._record("get_pcie_info")
        statuses = {page["status"] for page in pages or ()}
        kinds = self._smi.AmdSmiMemoryPageStatus
        links = self._record("get_gpu_xgmi_link_status").get("status", [])
        most, now = pcie.get("pcie_static", {}), pcie.get("pcie_metric", {})
        return {
            "remap_pending": None if pages is None else kinds.PENDING in statuses,
            "remap_failed": None if pages is None else kinds.UNRESERVABLE in statuses,
            "pcie_width": now.get("pcie_width"),
            "pcie_max_width": most.get("max_pcie_width"),
            "pcie_generation": _GENERATIONS.get(now.get("pcie_speed")),
            "pcie_max_generation": _GENERATIONS.get(most.get("max_pcie_speed")),
            "nvlinks": links.count("U") if {"U", "D"} & {*links} else None,
        }

    def counters(self) -> Values:
        ecc, pages = self._record("get_gpu_total_ecc_count"), self._ask("get_gpu_bad_page_info")
        if not self._ask("get_gpu_ecc_enabled"):  # the total of no blocks would be 0
            ecc = {}
        uncorrected = ecc.get("uncorrectable_count")
        links = self._record("get_gpu_ecc_count", self._smi.AmdSmiGpuBlock.XGMI_WAFL)
        pcie = self._record("get_pcie_info").get("pcie_metric", {})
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
        metrics = self._record("get_gpu_metrics_info")
        return {reason: metrics.get(name) for name, reason in _THROTTLE_TIMES.items()}

    def events(self) -> list[int | str] | None:
        if not self._reader:
            return None
        with _lock:
            with suppress(self._smi.AmdSmiException):  # as when there is none
                for event in self._reader.read(0, _MOST_EVENTS):
                    _queued[_address(event["processor_handle"])].append(event["event"])
            own = _queued.pop(_address(self._handle), [])
        self._hot |= "THERMAL_THROTTLE" in own
        return [name for name in own if name != "THERMAL_THROTTLE"]

    def close(self) -> None:
        if self._reader:
            with suppress(self._smi.AmdSmiException):
                self._reader.stop()


def _address(handle: Any) -> int:
    return int(getattr(handle, "value", handle) or 0)


def _known(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _known(item) for key, item in value.items()}
    return None if value in ("N/A", "") else value
