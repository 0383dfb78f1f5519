"""Which part of a run is measured. The shim follows the program's own marks, and we the clock."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

from workbench.base.text import time_text
from workbench.trace import events

MANUAL = "manual"


@dataclass
class Window:
    capture_range: str = ""  # profiler, nvtx:GLOB or manual
    delay: float = 0
    duration: float = 0  # from the first opening, which can take seconds
    switched_on: bool = field(default=False, init=False)  # by hand
    _gate: Path | None = field(default=None, init=False)  # its one byte is 0 while it is closed
    _is_open: bool = field(default=False, init=False)
    _from: float = field(default=math.inf, init=False)
    _until: float = field(default=math.inf, init=False)

    def __str__(self) -> str:
        times = ("--delay", self.delay), ("--duration", self.duration)
        parts = [f"--capture-range {self.capture_range}"] * bool(self.capture_range)
        return " ".join(parts + [f"{name} {time_text(value)}" for name, value in times if value])

    def switch(self) -> None:
        self.switched_on = not self.switched_on

    def start(self, folder: Path) -> dict[str, str]:
        """It returns what the program's environment needs."""
        self._gate, self._from = folder / "gate", time.monotonic() + self.delay
        self._gate.write_bytes(b"\0")
        self.follow(None)
        return {
            "WORKBENCH_RECORD_GATE": str(self._gate),
            "WORKBENCH_RECORD_RANGE": self.capture_range,
        }

    def follow(self, record: object) -> None:
        """It needs to be called often, with each record among the calls."""
        now = time.monotonic()
        if self.duration and self._until == math.inf and _opens(record):
            self._until = now + self.duration
        allowed = self.switched_on or self.capture_range != MANUAL
        is_open = allowed and self._from <= now < self._until
        if self._gate and is_open != self._is_open:
            with self._gate.open("r+b") as gate:  # the program has it mapped
                gate.write(bytes([is_open]))
            self._is_open = is_open


def _opens(record: object) -> bool:
    return isinstance(record, events.Events) and events.Window(True) in record.events
