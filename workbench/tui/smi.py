"""The driver's own figure for each device's memory.

It is polled here, outside the worker process, so it moves while the UI idles or a step takes long.
"""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

from textual.worker import get_current_worker

from workbench.runner.events import MachineData
from workbench.tui.catalog import Catalog

Gauge = Callable[[], int]
_EVERY = 0.25


def _nvml(bus_id: str) -> Gauge:
    nvml = importlib.import_module("pynvml")
    nvml.nvmlInit()
    handle = nvml.nvmlDeviceGetHandleByPciBusId(bus_id)
    # Version 2 leaves out what the driver reserves for itself, as nvidia-smi does.
    return lambda: int(nvml.nvmlDeviceGetMemoryInfo(handle, version=nvml.nvmlMemory_v2).used)


def _amd_smi(bus_id: str) -> Gauge:
    smi = importlib.import_module("amdsmi")
    smi.amdsmi_init()
    handle = smi.amdsmi_get_processor_handle_from_bdf(bus_id.lower())
    return lambda: int(smi.amdsmi_get_gpu_memory_usage(handle, smi.AmdSmiMemoryType.VRAM))


def _amd_sysfs(bus_id: str) -> Gauge:
    """For a ROCm that was installed without AMD SMI's Python package."""
    file = Path("/sys/bus/pci/devices", bus_id.lower(), "mem_info_vram_used")
    return lambda: int(file.read_text())


def _read(gauge: Gauge | None) -> int | None:
    try:
        return gauge() if gauge else None
    except Exception:  # each library has errors of its own, and none should end the UI
        return None


def _open(vendor: str | None, bus_id: str) -> Gauge | None:
    """By bus id, since these libraries ignore the variables that renumber visible devices."""
    for make in (_nvml,) if vendor == "nvidia" else (_amd_smi, _amd_sysfs):
        try:
            gauge = make(bus_id)
            gauge()
        except Exception:
            continue
        return gauge
    return None


def poll(catalog: Catalog) -> None:
    """A thread worker that keeps `catalog.driver_used` fresh, for the catalog's machine."""
    machine: MachineData | None = None
    gauges: list[Gauge | None] = []
    while not get_current_worker().cancelled_event.wait(_EVERY):
        if catalog.machine is not machine:
            machine, gauges = catalog.machine, []
            if machine and not machine["simulated"]:
                open_at = partial(_open, machine["vendor"])
                gauges = [open_at(device["bus_id"]) for device in machine["devices"]]
        if (used := tuple(map(_read, gauges))) != catalog.driver_used:
            catalog.driver_used = used
            catalog.touch()
