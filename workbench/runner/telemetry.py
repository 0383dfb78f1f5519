"""The monitors of a whole run. They live outside the workers, and so outlast a crash."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from workbench.backends.driver import DeviceInfo
from workbench.context.journal import plain
from workbench.context.monitors import Monitor, Poller, Readings, Sample
from workbench.runner.events import DeviceTelemetry, Listener, MachineData, SeriesData

_MOST_POINTS = 256


class Series:
    """When it is full, each two points become their mean. The extremes stay exact."""

    def __init__(self) -> None:
        self._sums: list[tuple[int, float, float]] = []  # a count, and its times and values
        self._per_point = 1
        self._least, self._most = math.inf, -math.inf

    def add(self, at: float, value: float) -> None:
        self._least, self._most = min(self._least, value), max(self._most, value)
        sums = self._sums
        if sums and sums[-1][0] < self._per_point:
            sums[-1] = _merged(sums[-1], (1, at, value))
            return
        if len(sums) == _MOST_POINTS:
            sums[:] = map(_merged, sums[::2], sums[1::2])
            self._per_point *= 2
        sums.append((1, at, value))

    def data(self) -> SeriesData:
        points = [[round(at / n, 2), float(f"{value / n:.5g}")] for n, at, value in self._sums[:]]
        return {"min": self._least, "max": self._most, "points": points}


def _merged(a: tuple[int, float, float], b: tuple[int, float, float]) -> tuple[int, float, float]:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


_EVERY = 10.0  # a cluster's report has only what a node has sent before Ctrl-C, or before it died


class Telemetry:
    def __init__(
        self, monitors: Sequence[type[Monitor]], machine: MachineData, listener: Listener
    ) -> None:
        self._listener = listener
        self._began = self._sent = time.monotonic()
        real = machine["devices"] if monitors and not machine["simulated"] else []
        self._devices = [DeviceInfo(**each) for each in real]
        self._series = [defaultdict[str, Series](Series) for _ in real]
        self._pollers = [
            Poller(monitors, str(machine["vendor"]), device, partial(self._add, series))
            for device, series in zip(self._devices, self._series, strict=True)
        ]
        for poller in self._pollers:
            poller.wait()

    def _add(self, series: defaultdict[str, Series], sample: Sample) -> None:
        for name, value in sample.items():
            if value is not None and math.isfinite(value):
                series[name].add(time.monotonic() - self._began, float(value))

    def readings(self) -> dict[str, Readings]:
        """By bus address, since a worker may number the devices otherwise."""
        return {d.bus_id: _read(p) for d, p in zip(self._devices, self._pollers, strict=True)}

    def send_if_due(self) -> None:
        if time.monotonic() - self._sent > _EVERY:
            self._send()

    def _send(self) -> None:
        devices: list[DeviceTelemetry] = [
            {
                "device": index,
                "readings": _read(poller),
                "samples": {name: each.data() for name, each in list(series.items())},
            }
            for index, (poller, series) in enumerate(zip(self._pollers, self._series, strict=True))
        ]
        self._sent = time.monotonic()
        if devices:
            self._listener({"type": "telemetry", "devices": devices})

    def close(self) -> None:
        try:
            self._send()
        finally:
            for poller in self._pollers:
                poller.close()


def _read(poller: Poller) -> Readings:
    with suppress(Exception):  # a case that needs this monitor will report it, with its traceback
        return {name: plain(value) for name, value in poller.read().items()}
    return {}
