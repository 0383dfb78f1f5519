"""A case's monitors."""

from collections.abc import Mapping, Sequence

from workbench.backends.driver import Driver
from workbench.context.monitors import Monitor, Poller, Readings


class CaseReadings:
    """`of_run` has, by bus address, what the run's own monitors read when the case began."""

    def __init__(
        self,
        driver: Driver,
        monitors: Sequence[type[Monitor]] = (),
        of_run: Mapping[str, Readings] | None = None,
    ) -> None:
        self.facts = [name for monitor in monitors for name in monitor.facts]
        self.started = driver.simulated or not monitors
        self._driver = driver
        self._monitors = monitors
        self._of_run = of_run or {}
        self._pollers: list[Poller] = []

    def start(self) -> None:
        """Not for every case: it takes time, and its threads could disturb a measurement."""
        if self.started:
            return
        self.started, driver = True, self._driver
        self._pollers = [Poller(self._monitors, driver.vendor, each) for each in driver.devices]
        for poller in self._pollers:
            poller.wait()

    def read(self, device: int) -> Readings:
        return self._pollers[device].read() if self._pollers else {}

    def before(self, device: int) -> Readings:
        return self._of_run.get(self._driver.devices[device].bus_id, {})

    def close(self) -> None:
        while self._pollers:
            self._pollers.pop().close()
