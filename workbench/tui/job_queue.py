"""The thread between the UI and the worker. It imports the heavy things after the first paint."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.tui import smi
from workbench.tui.catalog import Catalog

if TYPE_CHECKING:
    from workbench.tui.controller import Controller

Job = Callable[["Controller"], str | None]
Done = Callable[[str, bool], None]  # what a job has to say, and whether it went wrong
_RESCAN_EVERY = 0.5
_LEAST_TURN = 0.01  # so that a key that is held down does not stop the run
_SWITCH_INTERVAL = 0.0005  # the UI waits this long for the GIL after each of its system calls


class JobQueue:
    def __init__(
        self,
        catalog: Catalog,
        backend: str,
        paths: Sequence[Path],
        plugins: Sequence[Path],
        variables: Mapping[str, str],
    ) -> None:
        self.controller: Controller | None = None
        self._catalog = catalog
        self._settings = (backend, paths, plugins, variables)
        self._jobs: queue.Queue[tuple[Job, Done, int]] = queue.Queue()
        self._cancels = 0
        self._cancels_at_job = 0  # how many there had been when the current job was asked for
        self._held_until = self._turn_until = 0.0
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def busy(self) -> bool:
        return not self.controller or self._jobs.unfinished_tasks > 0

    def start(self, done: Done) -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL)
        self._thread = threading.Thread(target=self._serve, args=(done,), daemon=True)
        self._thread.start()
        threading.Thread(target=smi.poll, args=(self._catalog, self._stop), daemon=True).start()

    def submit(self, job: Job, done: Done) -> None:
        self._jobs.put((job, done, self._cancels))

    def cancel(self, done: Done) -> None:
        """End the job in progress, and void those that wait."""
        self._cancels += 1
        if self.controller:
            self.controller.worker.kill()
        # This job counts as cancelled too, so the worker's death is not reported as a crash.
        self._jobs.put((lambda controller: controller.recover(), done, -1))

    def close(self) -> None:
        self._stop.set()
        self.cancel(lambda text, bad: None)
        if self._thread and self.controller:
            self._thread.join(5)

    def hold(self, seconds: float) -> None:
        """Leave the interpreter to the UI, while it answers a key or draws."""
        self._held_until = max(self._held_until, time.monotonic() + seconds)

    def _give_way(self) -> None:
        now = time.monotonic()
        if self._turn_until < now < self._held_until:
            time.sleep(self._held_until - now)
            self._turn_until = time.monotonic() + _LEAST_TURN

    def _cancelled(self) -> bool:
        return self._cancels != self._cancels_at_job

    def _serve(self, done: Done) -> None:
        from workbench.tui.controller import Controller

        controller = Controller(self._catalog, *self._settings, self._cancelled, self._give_way)
        for plugin in controller.registry.broken:
            done(f"plugin {plugin.name} did not load: {plugin.error}", True)
        with controller.worker:
            self.submit(Controller.connect, done)
            self.controller = controller
            while not self._stop.is_set():
                try:
                    job, report, self._cancels_at_job = self._jobs.get(timeout=_RESCAN_EVERY)
                except queue.Empty:
                    if (outcome := self._do(controller, Controller.rescan))[0]:
                        done(*outcome)
                    continue
                outcome = self._do(controller, job)
                self._catalog.touch()
                self._jobs.task_done()
                report(*outcome)

    def _do(self, controller: "Controller", job: Job) -> tuple[str, bool]:
        from workbench.tui.controller import Refused

        try:
            return job(controller) or "", False
        except Refused as refusal:
            return str(refusal), True
        except Exception as error:  # the thread must outlive it, or every key would go dead
            return f"{type(error).__name__}: {error}", True
