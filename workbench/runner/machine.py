"""The back end that a worker was asked for, and whether a case can run on it."""

import dataclasses
import itertools
import platform
import socket
from importlib import metadata
from typing import cast

from workbench.backends import choose
from workbench.backends.driver import Driver
from workbench.base.text import counted, rough_size
from workbench.plugins import DISTRIBUTION
from workbench.runner.events import MachineData
from workbench.scenario.settings import Requirements


class Machine:
    def __init__(self, name: str) -> None:
        present = choose.gpu_present() if name == "auto" else None
        self.fell_back = name == "auto" and not present
        self.backend = choose.open_backend((present or "sim") if name == "auto" else name)
        self._versions = {
            DISTRIBUTION: metadata.version(DISTRIBUTION),
            "python": platform.python_version(),
        }

    def backend_for(self, requires: Requirements) -> Driver:
        return self.backend.for_case(requires.vendor, requires.devices, requires.memory)

    def describe(self, backend: Driver) -> MachineData:
        described = {
            "host": socket.gethostname(),
            "backend": backend.name,
            "vendor": backend.vendor,
            "simulated": backend.simulated,
            "fell_back": self.fell_back,
            **({"notice": choose.fallback_notice()} if self.fell_back else {}),
            "versions": self._versions | backend.versions,
            "devices": [dataclasses.asdict(device) for device in backend.devices],
        }
        return cast(MachineData, described)  # mypy cannot follow a key that is there only at times


def unmet(requires: Requirements, backend: Driver) -> str | None:
    """Why the case must be skipped here, if it must."""
    count = requires.fewest_devices
    if requires.hardware and backend.simulated:
        return "requires real hardware, and this is the simulator"
    if requires.vendor not in (None, backend.vendor):
        return (
            f"requires an {str(requires.vendor).upper()} GPU, and this is {backend.vendor.upper()}"
        )
    if count > len(backend.devices):
        return f"requires {counted(count, 'device')}, and this machine has {len(backend.devices)}"
    if (least := min(device.memory for device in backend.devices[:count])) < requires.memory:
        return f"requires devices of {rough_size(requires.memory)}, and one has {rough_size(least)}"
    for a, b in itertools.permutations(range(count), 2) if requires.peer else ():
        if not backend.can_peer(a, b):
            return f"requires peer access, and device {a} has none to device {b}"
    return None
