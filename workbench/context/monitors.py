"""Readings of real GPUs, such as temperatures and error counters. Plugins supply the monitors."""

import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from typing import Any, ClassVar

from workbench.backends.driver import DeviceInfo

Readings = dict[str, Any]
Sample = Mapping[str, float | None]

_INTERVAL = 0.5
_PATIENCE = 30.0


class Monitor:
    """Reads one real GPU, from the start of a case or a run. None is what it does not report."""

    facts: ClassVar[tuple[str, ...]] = ()  # the readings that `check` can ask a device for

    def __init__(self, vendor: str, device: DeviceInfo) -> None:
        self.vendor = vendor
        self.device = device

    def sample(self) -> Sample:
        """The few numbers that reports plot over time. It is called twice a second."""
        return {}

    def read(self) -> Readings:
        """All readings, as numbers, text and lists of them."""
        return {}

    def close(self) -> None:
        """Called when the case or the run ends."""


class Poller:
    """One GPU's monitors, on a thread of their own, since a library can hang on a broken GPU."""

    def __init__(
        self,
        monitors: Sequence[type[Monitor]],
        vendor: str,
        device: DeviceInfo,
        on_sample: Callable[[Sample], None] = lambda sample: None,
    ) -> None:
        self._requests = queue.SimpleQueue[Future[Readings] | None]()
        self._last: Readings = {}
        self._late: Future[Readings] | None = None
        arguments = (monitors, vendor, device, on_sample)
        self._thread = threading.Thread(target=self._serve, args=arguments, daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Until the monitors have their first readings, from which they count."""
        with suppress(Exception):  # `read` will raise it again
            self.read()

    def read(self) -> Readings:
        """Raises what a monitor has raised."""
        if not self._late or self._late.done():
            self._requests.put(request := Future[Readings]())
            if wait([request], _PATIENCE).done:
                self._last = request.result()
                return self._last
            self._late = request
        return self._last | {"lost": f"its library gave no answer in {_PATIENCE:.0f} s"}

    def close(self) -> None:
        self._requests.put(None)
        self._thread.join(1)

    def _serve(
        self,
        kinds: Sequence[type[Monitor]],
        vendor: str,
        device: DeviceInfo,
        on_sample: Callable[[Sample], None],
    ) -> None:
        request: Future[Readings] | None = None
        with ExitStack() as stack:
            try:
                monitors = []
                for kind in kinds:
                    monitors.append(monitor := kind(vendor, device))
                    stack.callback(monitor.close)
                while True:
                    try:
                        if not (request := self._requests.get(timeout=_INTERVAL)):
                            return
                    except queue.Empty:
                        request = None
                    on_sample({k: v for each in monitors for k, v in each.sample().items()})
                    if request:
                        request.set_result({k: v for m in monitors for k, v in m.read().items()})
                        request = None
            except Exception as error:  # a plugin's, so it goes to whoever asks for a reading
                while request := request or self._requests.get():
                    request.set_exception(error)
                    request = None
