"""What the user has asked for, done in order by one of Textual's thread workers.

A worker for each job would not do: Textual runs them side by side.
"""

import queue
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from textual.message import Message
from textual.worker import get_current_worker

from workbench.tui.catalog import Catalog

if TYPE_CHECKING:
    from workbench.tui.controller import Controller

Job = Callable[["Controller"], str | None]
_RESCAN_EVERY = 0.5
_LEAST_TURN = 0.01  # so that a key that is held down does not stop the run
_SWITCH_INTERVAL = 0.0005  # the UI waits this long for the GIL after each of its system calls


@dataclass
class Finished(Message):
    """A job has ended."""

    text: str
    bad: bool
    typed: bool = False  # it came from the console


class JobQueue:
    def __init__(
        self,
        catalog: Catalog,
        backend: str,
        paths: Sequence[Path],
        plugins: Sequence[Path],
        variables: Mapping[str, str],
        recent: Sequence[Path],
    ) -> None:
        self.controller: Controller | None = None
        self._catalog = catalog
        self._settings = (backend, paths, plugins, variables, recent)
        self._jobs: queue.Queue[tuple[Job, bool, int]] = queue.Queue()
        self._cancels = 0
        self._cancels_at_job = 0  # how many there had been when the current job was submitted
        self._held_until = self._turn_until = 0.0

    @property
    def busy(self) -> bool:
        return not self.controller or self._jobs.unfinished_tasks > 0

    def submit(self, job: Job, *, typed: bool = False) -> None:
        self._jobs.put((job, typed, self._cancels))

    def cancel(self) -> None:
        """End the job in progress, and void those that wait."""
        self._cancels += 1
        if self.controller:
            self.controller.worker.kill()
        # This job counts as cancelled too, so the worker's death is not reported as a crash.
        self._jobs.put((lambda controller: controller.recover(), False, -1))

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

    def serve(self) -> None:
        """The body of the thread worker. It posts `Finished` to whoever started it."""
        sys.setswitchinterval(_SWITCH_INTERVAL)
        from workbench.tui.controller import Controller  # it would hold up the first paint

        thread = get_current_worker()
        post = thread.node.post_message
        controller = Controller(self._catalog, *self._settings, self._cancelled, self._give_way)
        for plugin in controller.registry.broken:
            post(Finished(f"plugin {plugin.name} did not load: {plugin.error}", True))
        with controller.worker:
            self.submit(Controller.connect)
            self.controller = controller
            while not thread.is_cancelled:
                try:
                    job, typed, self._cancels_at_job = self._jobs.get(timeout=_RESCAN_EVERY)
                except queue.Empty:
                    if (outcome := controller.attempt(Controller.rescan))[0]:
                        post(Finished(*outcome))
                    continue
                outcome = controller.attempt(job)
                self._catalog.touch()
                self._jobs.task_done()
                post(Finished(*outcome, typed))
