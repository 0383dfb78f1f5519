"""What the user has asked for, done in order by one of Textual's thread workers.

A worker for each job would not do: Textual runs them side by side.
"""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from textual.message import Message
from textual.worker import get_current_worker

from workbench.tui.catalog import Catalog

if TYPE_CHECKING:
    from workbench.tui.controller import Controller

Job = Callable[["Controller"], str | None]
Asker = Literal["key", "console", ""]
_RESCAN_EVERY = 0.5
_TURN, _LONGEST_WAIT = 0.002, 0.1
_IDLE = 0.0003  # a UI that answers this soon has nothing else to do


@dataclass
class Finished(Message):
    """A job has ended."""

    text: str
    bad: bool
    by: Asker = ""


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
        self._jobs: queue.Queue[tuple[Job, Asker, int]] = queue.Queue()
        self._turn_ends = 0.0
        self._cancels = 0
        self._cancels_at_job = 0  # how many there had been when the current job was submitted

    @property
    def busy(self) -> bool:
        return not self.controller or self._jobs.unfinished_tasks > 0

    def submit(self, job: Job, *, by: Asker = "") -> None:
        self._jobs.put((job, by, self._cancels))

    def cancel(self) -> None:
        """End the job in progress, and void those that wait."""
        self._cancels += 1
        if self.controller:
            self.controller.worker.kill()
        # This job counts as cancelled too, so the worker's death is not reported as a crash.
        self._jobs.put((lambda controller: controller.recover(), "", -1))

    def _cancelled(self) -> bool:
        return self._cancels != self._cancels_at_job

    def _take_turns(self, loop: asyncio.AbstractEventLoop) -> None:
        """Wait while the UI is busy, which would otherwise get only half of the interpreter."""
        asked = began = time.monotonic()
        while asked > self._turn_ends:
            loop.call_soon_threadsafe((answered := threading.Event()).set)
            answered.wait(_LONGEST_WAIT)
            if (now := time.monotonic()) < asked + _IDLE or now > began + _LONGEST_WAIT:
                self._turn_ends = now + _TURN
            asked = now

    def serve(self, loop: asyncio.AbstractEventLoop) -> None:
        """The body of the thread worker. It posts `Finished` to whoever started it."""
        from workbench.tui.controller import Controller  # it would hold up the first paint

        thread = get_current_worker()
        post = thread.node.post_message
        give_way = partial(self._take_turns, loop)
        controller = Controller(self._catalog, *self._settings, self._cancelled, give_way)
        for plugin in controller.registry.broken:
            post(Finished(f"plugin {plugin.name} did not load: {plugin.error}", True))
        with controller.worker:
            self.submit(Controller.connect)
            self.controller = controller
            while not thread.is_cancelled:
                try:
                    job, by, self._cancels_at_job = self._jobs.get(timeout=_RESCAN_EVERY)
                except queue.Empty:
                    if (outcome := controller.attempt(Controller.rescan))[0]:
                        post(Finished(*outcome))
                    continue
                outcome = controller.attempt(job)
                self._catalog.touch()
                self._jobs.task_done()
                post(Finished(*outcome, by))
