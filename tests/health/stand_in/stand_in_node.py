"""The GPUs' state, which all of a test's processes share through a folder."""

import json
import os
from pathlib import Path

FOLDER = Path(os.environ["STAND_IN_NODE"])
HEALTHY = {
    "driver": "580.95.05", "vbios": "96.00.01", "state": 0, "links": 4, "clock": 1980, "busy": 0,
    "width": 16, "generation": 5, "idle_width": None, "corrected": 7, "uncorrected": 0, "rows": 2,
    "pending": 0, "unmappable": 0, "repairs": [0, 0], "unrepairable": 0, "sram": 0, "recovery": 0,
    "replays": 40, "link_errors": 3, "reasons": 0x4, "thermal_time": 5, "xid": None, "held": 0,
    "temperature": 40, "limit": 89, "memory_temperature": 45, "memory_limit": 95,
    "lost": False, "speed": 1, "link_speed": 1, "peer_speed": 1, "decay": 1, "flips": None,
    "crashes": False, "hidden": False, "hangs": False,
    "fabric": {"state": 3, "healthSummary": 1},
    # The PCI bridges above the GPU, nearest first, each as its vendor, lanes and GT/s.
    "ports": [[0x8086, 16, 32]],
    # Words in the names of queries or fields. `errors` has the status that each gives.
    "unsupported": [], "errors": {},
}  # fmt: skip


class Gpu:
    """It has its `later` values from its first allocation on."""

    def __init__(self, number, now, later):
        self.number = number
        self.bus_id = f"0000:{0x19 + number:02X}:00.0"
        self.uuid = f"GPU-{number:08}-0000-0000-0000-000000000000"
        self._now, self._later = HEALTHY | {"temperature": 40 + number} | now, later
        self._mark = FOLDER / f"used-{number}"
        self.copying = False  # over the link, until this process waits
        self.awake = 0  # how often the link was read meanwhile

    def lanes(self):
        """A link that saves power is narrow, but for copies that have gone on for a while."""
        self.awake += self.copying
        return self.width if self.copying and self.awake > 1 else self.idle_width or self.width

    def status(self, query, not_supported):
        errors = dict.fromkeys(self.unsupported, not_supported) | self.errors
        return next((code for word, code in errors.items() if word.lower() in query.lower()), 0)

    def plug_in(self):
        """As in sysfs, where a device's folder lies in its bridge's."""
        folder = FOLDER / f"pci{self.number}"
        for vendor, lanes, speed in reversed(self.ports):
            (folder := folder / "port").mkdir(parents=True)
            (folder / "vendor").write_text(f"{vendor:#06x}\n")
            (folder / "max_link_width").write_text(f"{lanes}\n")
            (folder / "max_link_speed").write_text(f"{speed:.1f} GT/s PCIe\n")
        (folder / "gpu").mkdir(parents=True)
        (FOLDER / self.bus_id.lower()).symlink_to(folder / "gpu")

    def use(self):
        with self._mark.open("a") as file:
            file.write(".")

    def __getattr__(self, name):
        return self._later[name] if name in self._later and self._mark.exists() else self._now[name]


class Node:
    def __init__(self, given):
        self.vendor = given["vendor"]
        self.gpus = [
            Gpu(n, given["all"] | given["now"].get(str(n), {}), given["later"].get(str(n), {}))
            for n in range(given["gpus"])
        ]

    def visible(self):
        gpus = [gpu for gpu in self.gpus if not gpu.hidden]
        chosen = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
        return [gpus[int(n)] for n in chosen.split(",")] if chosen else gpus


NODE = Node(json.loads((FOLDER / "node.json").read_text()))
for each in NODE.gpus:
    if not (FOLDER / each.bus_id.lower()).exists():
        each.plug_in()
