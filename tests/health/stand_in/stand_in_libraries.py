"""libnvidia-ml and libamd_smi, in Python, under the vendors' real bindings.

Each function gets its GPU and then the C arguments. Any other answers "not supported".
"""

import ctypes
import threading
from types import SimpleNamespace

from stand_in_node import NODE


def by_handle(handle):
    return NODE.gpus[ctypes.cast(handle, ctypes.c_void_p).value - 1]


def give_handle(out, number):
    ctypes.cast(out, ctypes.POINTER(ctypes.c_void_p))[0] = number + 1


def give(out, value=None, **fields):
    target = getattr(out, "_obj", out)
    for name, item in (fields or {"value": value}).items():
        setattr(target, name, item.encode() if isinstance(item, str) else item)


class Library:
    def __init__(self, plain, of_gpu, not_supported, lost):
        self._parts = plain, of_gpu, not_supported, lost

    def __getattr__(self, name):
        plain, of_gpu, not_supported, lost = self._parts

        def call(*args):
            if name in plain:
                return plain[name](*args) or 0
            if name not in of_gpu:
                return not_supported
            gpu = by_handle(args[0])
            if gpu.hangs:
                threading.Event().wait()
            if gpu.lost:
                return lost
            return gpu.status(name, not_supported) or of_gpu[name](gpu, *args[1:]) or 0

        return call


def install_nvml():
    import pynvml as n

    sets = []

    def find(gpus, out):
        if not gpus:
            return n.NVML_ERROR_NOT_FOUND
        return n.NVML_ERROR_GPU_IS_LOST if gpus[0].lost else give_handle(out, gpus[0].number)

    def create_set(out):
        sets.append(SimpleNamespace(gpu=None, told=True))
        give_handle(out, len(sets) - 1)

    def set_of(handle):
        return sets[ctypes.cast(handle, ctypes.c_void_p).value - 1]

    def register(gpu, kinds, handle):
        assert kinds.value == n.nvmlEventTypeXidCriticalError
        set_of(handle).gpu, set_of(handle).told = gpu, bool(gpu.xid)

    def wait(handle, out, timeout):
        own = set_of(handle)
        if own.told or not own.gpu.xid:
            return own.gpu.status("EventSetWait", 0) or n.NVML_ERROR_TIMEOUT
        own.told = True
        return give(out, eventData=own.gpu.xid)

    def fields(gpu, count, values):
        for each in values._obj:
            known = {
                "NVLINK_LINK_COUNT": 4,
                "NVLINK_ERROR_DL_REPLAY": gpu.link_errors * (each.scopeId == 1),
                "NVLINK_ERROR_DL_RECOVERY": 0,
                "CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN": gpu.thermal_time,
                "GET_GPU_RECOVERY_ACTION": gpu.recovery,
                "MEMORY_TEMP": gpu.memory_temperature,
                "TEMPERATURE_SLOWDOWN_TLIMIT": -2,
            }
            name = next((k for k in known if getattr(n, f"NVML_FI_DEV_{k}") == each.fieldId), "")
            absent = n.NVML_ERROR_NOT_SUPPORTED
            each.nvmlReturn = gpu.status(name, absent) if name else absent
            each.valueType, each.value.sllVal = (
                n.NVML_VALUE_TYPE_SIGNED_LONG_LONG,
                known.get(name, 0),
            )

    def remapped(gpu, *outs):
        for out, value in zip(outs, (gpu.rows, 0, gpu.pending, gpu.unmappable), strict=True):
            give(out, value)

    def threshold(gpu, kind, out):
        limits = {
            n.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN: gpu.limit,
            n.NVML_TEMPERATURE_THRESHOLD_MEM_MAX: gpu.memory_limit,
        }
        give(out, limits[kind.value])

    def fabric(gpu, out):
        """A driver whose answer has no summary knows only the struct's second version."""
        if out._obj.version == n.nvmlGpuFabricInfo_v3 and "healthSummary" not in gpu.fabric:
            return n.NVML_ERROR_ARGUMENT_VERSION_MISMATCH
        return give(out, **gpu.fabric)

    plain = {
        "nvmlInitWithFlags": lambda flags: 0,
        "nvmlSystemGetDriverVersion": lambda out, size: give(out, NODE.gpus[0].driver),
        "nvmlDeviceGetCount_v2": lambda out: give(out, len(NODE.gpus)),
        # In another order than CUDA's, as on many machines.
        "nvmlDeviceGetHandleByIndex_v2": lambda at, out: find([NODE.gpus[-1 - at.value]], out),
        "nvmlDeviceGetHandleByUUID": lambda text, out: find(
            [gpu for gpu in NODE.gpus if gpu.uuid == text.value.decode()], out
        ),
        "nvmlEventSetCreate": create_set,
        "nvmlEventSetWait_v2": wait,
        "nvmlEventSetFree": lambda handle: 0,
    }
    of_gpu = {
        "GetName": lambda g, out, size: give(out, "Stand-in GPU"),  # which Dask asks for
        "GetUUID": lambda g, out, size: give(out, g.uuid),
        "GetVbiosVersion": lambda g, out, size: give(out, g.vbios),
        "GetTemperature": lambda g, sensor, out: give(out, g.temperature),
        "GetTemperatureThreshold": threshold,
        "GetMarginTemperature": lambda g, out: give(
            out, marginTemperature=g.limit - 2 - g.temperature
        ),
        "GetRepairStatus": lambda g, out: give(
            out, bChannelRepairPending=g.repairs[0], bTpcRepairPending=g.repairs[1]
        ),
        "GetUnrepairableMemoryFlag_v1": lambda g, out: give(out, unrepairableMemory=g.unrepairable),
        "GetSramEccErrorStatus": lambda g, out: give(out, bThresholdExceeded=g.sram),
        "GetGpuFabricInfoV": fabric,
        "GetPowerUsage": lambda g, out: give(out, 350_500),
        "GetClockInfo": lambda g, kind, out: give(out, g.clock),
        "GetMaxClockInfo": lambda g, kind, out: give(out, 1980),
        "GetUtilizationRates": lambda g, out: give(out, gpu=g.busy),
        "GetMemoryInfo_v2": lambda g, out: give(out, total=100, used=g.held),
        "GetPerformanceState": lambda g, out: give(out, g.state),
        "GetCurrentClocksEventReasons": lambda g, out: give(out, g.reasons),
        "GetTotalEccErrors": lambda g, kind, counter, out: give(
            out, g.uncorrected if kind.value else g.corrected
        ),
        "GetRemappedRows": remapped,
        "GetCurrPcieLinkWidth": lambda g, out: give(out, g.lanes()),
        "GetMaxPcieLinkWidth": lambda g, out: give(out, 16),
        "GetCurrPcieLinkGeneration": lambda g, out: give(out, g.generation),
        "GetMaxPcieLinkGeneration": lambda g, out: give(out, 5),
        "GetPcieReplayCounter": lambda g, out: give(out, g.replays),
        "GetNvLinkState": lambda g, link, out: give(out, link < g.links),
        "GetFieldValues": fields,
        "RegisterEvents": register,
    }
    of_gpu = {f"nvmlDevice{name}": function for name, function in of_gpu.items()}
    n.nvmlLib = Library(plain, of_gpu, n.NVML_ERROR_NOT_SUPPORTED, n.NVML_ERROR_GPU_IS_LOST)


def install_amd_smi():
    plain, of_gpu, told = {}, {}, {}
    load, ctypes.CDLL = ctypes.CDLL, lambda name: Library(plain, of_gpu, 2, 14)
    from amdsmi import amdsmi_wrapper as c

    ctypes.CDLL = load
    assert (c.AMDSMI_STATUS_NOT_SUPPORTED, c.AMDSMI_STATUS_FILE_ERROR) == (2, 14)

    def find(bdf, out):
        bus = bdf.as_uint >> 8 & 0xFF
        return give_handle(out, next(g.number for g in NODE.gpus if f":{bus:02X}:" in g.bus_id))

    def events(timeout, count, out):
        if failed := max(gpu.status("get_gpu_event", 0) for gpu in told):
            return failed
        new = [gpu for gpu, done in told.items() if gpu.xid and not done]
        for event, gpu in zip(out, new, strict=False):
            told[gpu] = True
            give(event, processor_handle=gpu.number + 1, event=getattr(c, gpu.xid))
        return give(count, len(new)) if new else c.AMDSMI_STATUS_NO_DATA

    def pcie(gpu, out):
        give(out._obj.pcie_static, max_pcie_width=16, max_pcie_speed=32000)
        speed = 1000 * 2**gpu.generation
        give(
            out._obj.pcie_metric,
            pcie_width=gpu.lanes(),
            pcie_speed=speed,
            pcie_replay_count=gpu.replays,
        )

    def pages(gpu, count, out):
        give(count, gpu.rows)
        if out:
            out[0].status = c.AMDSMI_MEM_PAGE_STATUS_PENDING * gpu.pending
            out[1].status = c.AMDSMI_MEM_PAGE_STATUS_UNRESERVABLE * gpu.unmappable

    def temperature(gpu, sensor, metric, out):
        hotspot, memory = c.AMDSMI_TEMPERATURE_TYPE_HOTSPOT, c.AMDSMI_TEMPERATURE_TYPE_VRAM
        values = {
            (hotspot, c.AMDSMI_TEMP_CURRENT): gpu.temperature,
            (hotspot, c.AMDSMI_TEMP_CRITICAL): gpu.limit,
            (memory, c.AMDSMI_TEMP_CURRENT): gpu.memory_temperature,
            (memory, c.AMDSMI_TEMP_CRITICAL): gpu.memory_limit,
        }
        give(out, values[sensor, metric])

    plain |= {
        "amdsmi_init": lambda flags: 0,
        "amdsmi_get_processor_handle_from_bdf": find,
        "amdsmi_get_gpu_event_notification": events,
    }
    own = {
        "get_gpu_device_uuid": lambda g, size, out: give(out, g.uuid.removeprefix("GPU-")),
        "get_gpu_driver_info": lambda g, out: give(out, driver_version=g.driver),
        "get_gpu_vbios_info": lambda g, out: give(out, version=g.vbios),
        "get_temp_metric": temperature,
        "get_power_info": lambda g, out: give(
            out, current_socket_power=0xFFFF, average_socket_power=350
        ),
        "get_clock_info": lambda g, kind, out: give(out, clk=g.clock, max_clk=1980),
        "get_gpu_activity": lambda g, out: give(out, gfx_activity=g.busy),
        "get_gpu_vram_usage": lambda g, out: give(out, vram_total=100, vram_used=g.held),
        "get_gpu_ecc_enabled": lambda g, out: give(out, 1),
        "get_gpu_total_ecc_count": lambda g, out: give(
            out, correctable_count=g.corrected, uncorrectable_count=g.uncorrected
        ),
        "get_gpu_ecc_count": lambda g, block, out: give(out, uncorrectable_count=g.link_errors),
        "get_gpu_xgmi_link_status": lambda g, out: give(
            out, total_links=4, status=(*[c.AMDSMI_XGMI_LINK_UP] * g.links,)
        ),
        "get_gpu_bad_page_info": pages,
        "get_pcie_info": pcie,
        "get_gpu_metrics_info": lambda g, out: give(
            out, socket_thm_residency_acc=g.thermal_time, vram_max_bandwidth=5300
        ),
        "init_gpu_event_notification": lambda g: told.update({g: bool(g.xid)}),
        "set_gpu_event_notification_mask": lambda g, mask: 0,
    }
    of_gpu |= {f"amdsmi_{name}": function for name, function in own.items()}
