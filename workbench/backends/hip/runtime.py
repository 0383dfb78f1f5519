"""Opening the HIP runtime through hip-python, calling it, and asking what devices it has."""

from typing import Any

from workbench.backends.driver import DeviceInfo, DriverError, Unavailable
from workbench.backends.hip import hiprtc
from workbench.backends.hip.hsa import Hsa
from workbench.checker.addresses import Location

_OLDEST = (6, 1)  # the first that can keep a copy off the compute units
# Only for HBM2 does the peak follow from the clock that HIP reports, at two transfers a cycle.
_HBM2 = ("gfx906", "gfx908", "gfx90a")


class Runtime:
    def __init__(self) -> None:
        try:
            import hip
        except ImportError:
            fix = "install gpu-workbench with its hip extra"
            raise Unavailable(f"hip-python is missing: {fix}") from None
        self.api: Any = hip.hip
        try:
            level = self.call("hipRuntimeGetVersion")
            release = (level // 10**7, level // 10**5 % 100)
            if release < _OLDEST:
                raise Unavailable(
                    "HIP {}.{} is too old: install ROCm {}.{}".format(*release, *_OLDEST)
                )
            count = self.call("hipGetDeviceCount")
        except RuntimeError as error:
            raise Unavailable(_why_not_loaded(str(error))) from None
        except DriverError as error:
            fix = "check rocminfo, access to /dev/kfd, and HIP_VISIBLE_DEVICES"
            raise Unavailable(f"the HIP runtime finds no AMD GPU ({error.error}): {fix}") from None
        self.versions = {
            "hip": "{}.{}".format(*release),
            "hiprtc": hiprtc.version(),
            "hip-python": hip.__version__,
        }
        self.hsa = Hsa()
        self.devices = [self._describe(device) for device in range(count)]

    def call(self, name: str, *args: Any) -> Any:
        status, *values = getattr(self.api, name)(*args)
        if status:
            self.api.hipGetLastError()  # or a library under test would take the error for its own
            raise DriverError(name, status.name, out_of_memory=status.name == "hipErrorOutOfMemory")
        return values[0] if len(values) == 1 else values

    def _ask(self, name: str, *args: Any) -> int:
        """Zero where this release or device has no answer."""
        try:
            return int(self.call(name, *args))
        except DriverError:
            return 0

    def attribute(self, device: int, name: str) -> int:
        key = getattr(self.api.hipDeviceAttribute_t, f"hipDeviceAttribute{name}")
        return self._ask("hipDeviceGetAttribute", key, device)

    def place(self, target: Any, location: Location) -> Any:
        kinds = self.api.hipMemLocationType
        if location == "host":
            target.type, target.id = kinds.hipMemLocationTypeHost, 0
        else:
            target.type, target.id = kinds.hipMemLocationTypeDevice, location
        return target

    def properties(self, location: Location) -> Any:
        properties = self.api.hipMemAllocationProp()
        properties.type = self.api.hipMemAllocationType.hipMemAllocationTypePinned
        self.place(properties.location, location)
        return properties

    def _granule(self, location: Location) -> int:
        smallest = self.api.hipMemAllocationGranularity_flags.hipMemAllocationGranularityMinimum
        return self._ask("hipMemGetAllocationGranularity", self.properties(location), smallest)

    def _describe(self, device: int) -> DeviceInfo:
        properties = self.call("hipGetDeviceProperties", device)
        arch, bus_id = _text(properties.gcnArchName), self.call("hipDeviceGetPCIBusId", 64, device)
        agent = self.hsa.gpu_at(_text(bus_id))
        transfers = 2e3 * self.attribute(device, "MemoryClockRate") * arch.startswith(_HBM2)
        peak = transfers * self.attribute(device, "MemoryBusWidth") / 8
        return DeviceInfo(
            name=_text(properties.name),
            memory=properties.totalGlobalMem,
            granule=self._granule(device) or 4096,
            arch=arch,
            bus_id=_text(bus_id),
            processors=self.attribute(device, "MultiprocessorCount") or 1,
            l2_size=self.attribute(device, "L2CacheSize"),
            peak_bandwidth=peak or _stated_peak(_text(bus_id)),
            copy_engines=0 if agent is None else self.hsa.engines(agent),
            host_mapping=bool(self._granule("host")),
            max_shared=self.attribute(device, "MaxSharedMemoryPerBlock"),
            pools=bool(self.attribute(device, "MemoryPoolsSupported")),
            mapping=bool(self.attribute(device, "VirtualMemoryManagementSupported")),
            managed=bool(self.attribute(device, "ManagedMemory")),
        )


def _stated_peak(bus_id: str) -> float | None:
    """The firmware's own figure, which AMD SMI has from ROCm 6.4 on."""
    try:
        import amdsmi

        amdsmi.amdsmi_init()
        handle = amdsmi.amdsmi_get_processor_handle_from_bdf(bus_id)
        return 1e9 * int(amdsmi.amdsmi_get_gpu_metrics_info(handle)["vram_max_bandwidth"]) or None
    except Exception:  # without it, only a limit that is a share of the peak cannot be judged
        return None


def _why_not_loaded(error: str) -> str:
    if "libamdhip64.so: cannot open" in error:
        return (
            "libamdhip64.so is missing: install ROCm, and set ROCM_PATH unless it is in /opt/rocm"
        )
    # The bindings wrap the loader's own reason in the repr of a bytes object.
    reason = error.rpartition("': b")[2].strip("'\"")
    fix = "put ROCm's lib folder first on LD_LIBRARY_PATH, or reinstall ROCm"
    return f"libamdhip64.so does not load ({reason}): {fix}"


def _text(value: Any) -> str:
    data = value.encode() if isinstance(value, str) else bytes(value)
    return data.split(b"\0")[0].decode()
