"""The GPUs' state, which all of a test's processes share through a folder."""

import json
import os
from pathlib import Path

FOLDER = Path(os.environ["STAND_IN_NODE"])
SOUND = {
    "driver": "580.1", "vbios": "96.00.01", "width": 16, "generation": 5, "state": 0, "links": 4,
    "corrected": 7, "uncorrected": 1, "rows": 2, "pending": 0, "replays": 40, "link_errors": 3,
    "reasons": 0x4, "thermal_time": 5, "temperature": 40, "clock": 1980, "busy": 0, "xid": None,
    "lost": False, "unsupported": [], "speed": 1, "link_speed": 1, "peer_speed": 1, "decay": 1,
    "flips": None, "crashes": False, "hidden": False, "held": 0, "hangs": False,
}  # fmt: skip


class Gpu:
    """It has its `later` values from its first allocation on."""

    def __init__(self, number, now, later):
        self.number = number
        self.bus_id = f"0000:{0x10 + 0x10 * number:02X}:00.0"
        self.uuid = f"GPU-{number:08}-0000-0000-0000-000000000000"
        self._now, self._later = SOUND | {"temperature": 40 + number} | now, later
        self._mark = FOLDER / f"used-{number}"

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
