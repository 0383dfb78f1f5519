"""The viewer, with a device behind it: running, stepping, the console and the editor."""

import asyncio
import os
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import BindingType

from workbench.base.formats import saved_format
from workbench.base.text import counted
from workbench.tui import smi, typed
from workbench.tui.catalog import BAD, Catalog, Entry, bare_heading
from workbench.tui.job_queue import Finished, Job, JobQueue
from workbench.tui.look import key
from workbench.tui.remembered import recall, remember
from workbench.tui.themed import typed_path
from workbench.tui.viewer import Viewer
from workbench.tui.widgets.choice import Choice
from workbench.tui.widgets.console import Console
from workbench.tui.widgets.prompt import SaveFirst

if TYPE_CHECKING:
    from workbench.tui.controller import Controller

_CLEAN_UP_TIME = 1.0
_SAVED_AS = "console.yaml"
_TAKE_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "micro", "kak")
_BACKENDS = {
    "auto": "a GPU if there is one, else the simulator",
    "sim": "the simulator, as whichever vendor each case requires",
    "sim:nvidia": "the simulator, as NVIDIA",
    "sim:amd": "the simulator, as AMD",
    "cuda": "NVIDIA GPUs",
    "hip": "AMD GPUs",
}


class Workbench(Viewer, inherit_bindings=False):
    ABOUT_OPEN = " Leave it empty to close the scenarios that you opened last."
    BINDINGS: ClassVar[list[BindingType]] = [
        key("r", "run", "Run", "Run the selected case or folder, or continue a paused case"),
        key("a", "run_all", "Run all", "Run all listed cases (benchmarks only if a filter is set)"),
        key("f", "run_failed", "", "Run the failed cases again"),
        key("g", "run_to_cursor", "", "Run up to the cursor in Steps"),
        key("v", "run_and_keep", "", "Run to the end, and keep the buffers for inspection"),
        key("x", "cancel", "Cancel", "Cancel the run, even during a step, and free its buffers"),
        key(
            "colon", "console", "Console", "Open the console, to type steps and run them one by one"
        ),
        key("e", "edit", "", "Open the file in $EDITOR"),
        key("B", "backend", "", "Switch to another back end"),
        *Viewer.BINDINGS,
    ]

    def __init__(
        self,
        paths: Sequence[Path] = (),
        backend: str = "auto",
        plugins: Sequence[Path] = (),
        variables: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(Catalog())
        self.catalog.console = Entry(bare_heading("console", ""))
        recent = [] if paths else [*map(Path, recall().paths)]
        if paths:
            remember(paths=[str(path.resolve()) for path in paths])
        self.jobs = JobQueue(self.catalog, backend, paths, plugins, variables or {}, recent)
        self.buffer.fetch = lambda: self.jobs.submit(lambda controller: controller.look())
        self._console = Console(self._offer, self._enter)
        self._submitted = 0  # jobs that keys have asked for, and that have not ended
        self._typed = 0  # lines of the console that have not run yet
        self._batch: list[Entry] = []  # the view follows these, until the user picks a case
        self._failed: set[tuple[str, str]] = set()  # by name, to outlast an edit of the file

    def prompts(self) -> ComposeResult:
        yield from super().prompts()
        yield self._console

    def on_ready(self) -> None:
        self.run_worker(partial(self.jobs.serve, asyncio.get_running_loop()), thread=True)
        self.run_worker(partial(smi.poll, self.catalog), thread=True)

    def on_unmount(self) -> None:
        self.workers.cancel_all()  # first, so that the job thread ends as soon as it wakes
        self.jobs.cancel()  # Textual cannot stop a thread that waits for a hung case

    def _submit(self, job: Job, entries: Sequence[Entry] = ()) -> None:
        waits = self.jobs.busy
        self.position, self._submitted = None, self._submitted + 1
        for entry in entries[0 if waits else 1 :]:
            entry.queued = entry.status != "running"
        self.jobs.submit(job, by="key")
        if waits:
            self.redraw()

    def on_finished(self, message: Finished) -> None:
        self._submitted -= message.by == "key"
        for entry in () if self._submitted else self.catalog.entries:
            entry.queued = False
        ran = {(e.file, e.title): e.status in BAD for e in self.catalog.entries if e.result}
        self._failed = {name for name in (*self._failed, *ran) if ran.get(name, True)}
        if self._batch and not self.jobs.busy:
            # A batch comes to rest on its first failure, which is what one wants to see next.
            self.entry = next((e for e in self._batch if e.status in BAD), self.chosen())
            self._batch = []
        self.redraw()
        if message.by == "console":
            self._typed -= 1
            self._console.say(message.text, message.bad)
        elif message.text:
            self.complain(message.text)

    def elsewhere(self) -> str:
        active, waiting = self.catalog.active, self._submitted - 1
        other = active and active is not self.entry and active.status == "running"
        parts = [f"{active.name} is running"] if active and other else []
        return ", ".join(parts + [f"{counted(waiting, 'key')} waiting"] * (waiting > 0))

    def chosen(self) -> Entry | None:
        if not self.catalog.loaded and not self.entry:
            return None
        if self.position is None and self.catalog.active in self._batch:
            return self.catalog.active
        return super().chosen()

    def select(self, entry: Entry) -> None:
        self._batch = []
        super().select(entry)

    def _run(self, entries: Sequence[Entry]) -> None:
        if batch := [entry for entry in entries if entry.case]:
            self._batch = batch
            if not self.jobs.busy:
                self.catalog.active = None
            self._submit(lambda controller: controller.run(batch), batch)
        else:
            self.notify("There is no case here to run.")

    def action_run(self) -> None:
        branch = self.scenarios.under_cursor if self.focused is self.scenarios else []
        if self.entry:
            self._run(branch if branch and self.entry.status != "paused" else [self.entry])

    def action_run_all(self) -> None:
        shown = self.scenarios.matching
        wanted = [entry for entry in shown if self.scenarios.words or not entry.by_request]
        if left_out := len(shown) - len(wanted):
            how = "To run them, type /bench and Enter, then press a."
            self.notify(f"{counted(left_out, 'benchmark')} left out. {how}")
        self._run(wanted)

    def action_run_failed(self) -> None:
        failed = [e for e in self.catalog.entries if (e.file, e.title) in self._failed]
        if not {*failed} <= {*self.scenarios.matching}:
            self.close_filter("")  # or the tree could not show the case that Steps does
        self._run(failed)

    def action_forward(self, by: int) -> None:
        if self.position is not None:
            self.action_seek(by)
        elif (entry := self.entry) and entry.result:
            self.clear_notifications()
            self.notify("This case has ended. Press g to run it again up to the cursor.")
        elif entry:
            self._watch()
            self._submit(lambda controller: controller.step(entry), [entry])

    def action_run_to_cursor(self) -> None:
        if entry := self.entry:
            line = self.steps.cursor_line
            self._watch()
            self._submit(lambda controller: controller.advance(entry, line=line), [entry])

    def action_run_and_keep(self) -> None:
        if entry := self.entry:
            self._submit(lambda controller: controller.advance(entry, keep=True), [entry])

    def _watch(self, panel: str = "timeline") -> None:
        """On a small terminal, the tree makes way for something that steps change."""
        if self.arrangement.front in ("scenarios", "results", "sweeps"):
            self.bring_forward(panel)
            self.screen.set_focus(self.steps)

    def action_cancel(self) -> None:
        self.jobs.cancel()

    async def open_file(self, path: Path | None) -> None:
        if path and saved_format(path):
            await self._leave(path)
        else:
            paths = [path.resolve()] if path else []
            remember(paths=[*map(str, paths)])
            self._submit(lambda controller: controller.open(paths))
            self.jobs.submit(lambda controller: self.call_from_thread(self._select_first))

    def _select_first(self) -> None:
        self.entry = None
        self.redraw()

    async def action_quit(self) -> None:
        await self._leave(None)

    async def _leave(self, next_file: Path | None) -> None:
        def save(text: str) -> None:
            def job(controller: "Controller") -> None:
                controller.save(typed_path(text or _SAVED_AS))
                self.call_later(self.action_close)

            self.jobs.submit(job)

        self.next_file = next_file
        if self._typed or (self.jobs.controller and self.jobs.controller.unsaved):
            await self.push_screen(SaveFirst(_SAVED_AS, save))
        else:
            await self.action_close()

    async def action_close(self) -> None:
        """A case that is held for inspection is cleaned up first, unless that takes long."""
        if (active := self.catalog.active) and active.held and active.status != "running":
            self.jobs.submit(lambda controller: controller.release())
            deadline = time.monotonic() + _CLEAN_UP_TIME
            while active.held and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
        self.exit()

    async def action_backend(self) -> None:
        def switch(name: str) -> None:
            self.action_cancel()
            self._submit(lambda controller: controller.switch(name))

        choices = {f"{name:<12}{about}": partial(switch, name) for name, about in _BACKENDS.items()}
        await self.push_screen(Choice("Back end", choices, "switching clears the results"))

    def action_edit(self) -> None:
        if not self.entry or not self.entry.path:
            self.notify("There is no file to edit. To write one from the console, type save FILE.")
            return
        try:
            editor = shlex.split(os.environ.get("EDITOR") or os.environ.get("VISUAL") or "vi")
            line = [f"+{max(self.steps.cursor_line, 1)}"] * (Path(editor[0]).name in _TAKE_A_LINE)
            with self.suspend():
                trouble = _edit([*editor, *line, str(self.entry.path.absolute())])
        except (ValueError, IndexError, SuspendNotSupported) as error:
            trouble = str(error)
        if trouble:
            self.complain(f"Cannot start $EDITOR: {trouble}")

    def action_console(self) -> None:
        assert self.catalog.console
        self.unzoom()
        self._watch("memory")
        self.select(self.catalog.console)
        self._console.open()

    def action_leave(self) -> None:
        if self._console.display:
            front = self.panels[self.arrangement.front]
            self.screen.set_focus(self.steps if self.steps.display else front)
            self._console.close()
        else:
            super().action_leave()

    def _offer(self, line: str) -> typed.Offer:
        operations = self.jobs.controller.registry.operations if self.jobs.controller else {}
        history = self.catalog.console.history if self.catalog.console else None
        things = list(history.at(None).things.values()) if history else []
        return typed.offer(line, operations, things)

    def _enter(self, line: str) -> None:
        self.entry, self.position = self.catalog.console, None
        self._typed += 1
        word, _, rest = line.partition(" ")
        if word == "save":
            path = typed_path(rest.strip() or _SAVED_AS)
            self.jobs.submit(lambda controller: controller.save(path), by="console")
        elif word == "help":
            self.jobs.submit(lambda c: typed.help_on(rest, c.registry.operations), by="console")
        elif word == "clear":
            self.jobs.submit(lambda controller: controller.clear(), by="console")
        else:
            self.jobs.submit(lambda controller: controller.execute(line), by="console")


def _edit(command: list[str]) -> str:
    """It must not raise, or the terminal would stay suspended."""
    try:
        subprocess.run(command, check=False)
    except OSError as error:
        return f"{command[0]}: {error.strerror}"
    return ""
