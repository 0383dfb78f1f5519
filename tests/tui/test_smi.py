"""Polling, against stand-ins for the vendors' libraries."""

import sys
from types import SimpleNamespace

import pytest

from terminal import using
from workbench.tui import smi
from workbench.tui.catalog import Catalog
from workbench.tui.viewer import Viewer


def stand_ins(used):
    def find(bus_id):
        return bus_id.lower()

    nvml = SimpleNamespace(
        nvmlInit=lambda: None,
        nvmlMemory_v2=2,
        nvmlDeviceGetHandleByPciBusId=find,
        nvmlDeviceGetMemoryInfo=lambda handle, version: SimpleNamespace(used=used[handle]),
    )
    amd = SimpleNamespace(
        amdsmi_init=lambda: None,
        AmdSmiMemoryType=SimpleNamespace(VRAM=0),
        amdsmi_get_processor_handle_from_bdf=find,
        amdsmi_get_gpu_memory_usage=lambda handle, kind: used[handle],
    )
    return {"nvidia": ("pynvml", nvml), "amd": ("amdsmi", amd)}


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
async def test_the_drivers_figure_follows_the_bus_id_while_idle(vendor, monkeypatch):
    used = {"0000:1a:00.0": 1 << 30, "0000:3b:00.0": 3 << 30}
    monkeypatch.setitem(sys.modules, *stand_ins(used)[vendor])
    catalog = Catalog()
    devices = [
        {"name": "Stand-in", "memory": 8 << 30, "bus_id": b} for b in ("0000:3B:00.0", "gone")
    ]
    catalog.machine = {
        "backend": "test", "vendor": vendor, "simulated": False, "fell_back": False,
        "devices": devices,
    }  # fmt: skip
    async with using(Viewer(catalog)) as user:
        user.app.run_worker(lambda: smi.poll(catalog), thread=True)
        await user.sees("0 B of 8 GiB driver 3 GiB", "no driver figure", panel="memory")
        used["0000:3b:00.0"] = 4 << 30
        await user.sees("driver 4 GiB", panel="memory")
