"""The screen of a program that is being recorded. `workbench record --ui` starts this process."""

import shutil
import socket
import sys
import time
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.binding import BindingType

from workbench.base.errors import UsageError
from workbench.base.files import Output
from workbench.base.formats import Format
from workbench.base.text import clock_text, printable
from workbench.tui.feed.messages import STOP, SWITCH_WINDOW
from workbench.tui.look import MUTED, key, plain, row
from workbench.tui.recording import output
from workbench.tui.recording.app import RecordingViewer
from workbench.tui.recording.link import Link
from workbench.tui.themed import typed_path
from workbench.tui.widgets.choice import Choice
from workbench.tui.widgets.prompt import Prompt

_TICK = 0.25
_NO_WINDOW = "The whole run is measured. To switch that by key, record with --capture-range manual."


class LiveViewer(RecordingViewer, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("w", "window", "Window", "Open or close a window, with --capture-range manual"),
        key("s", "save", "Save", "Save a copy of the recording as it is now"),
        key("x", "stop", "Stop", "Stop the program"),
        *RecordingViewer.BINDINGS,
    ]

    def __init__(self, connection: int, printed: int, recording: Path, options: list[str]) -> None:
        self._output, self._connection = output.Output(printed), connection
        super().__init__(recording, options, self._output)
        self._stopping = self._quitting = False

    def connect(self) -> Link:
        self.set_interval(_TICK, self._tick)
        self.panels["findings"].caption(plain(f"recorded to {self.recording}"))
        return Link(socket.socket(fileno=self._connection))

    async def disconnected(self) -> None:
        self.exit()  # the shell has its terminal back

    def _tick(self) -> None:
        self._output.poll()
        if self._quitting and self.state.ended:
            self.exit()

    def badge(self) -> Text:
        if self.state.ended:
            return row((" ENDED ", "bold black on magenta"))
        status, window = self.state.status, ""
        is_open = any(each.latest.in_window for each in self.state.processes.values())
        if status.window_wanted is not None and status.window_wanted != is_open:
            window = " window opening" if status.window_wanted else " window closing"
        elif is_open or status.has_windows:
            window = " window open" if is_open else " window closed"
        word = (
            (" STOPPING ", "bold black on yellow")
            if self._stopping
            else (" LIVE ", "bold black on green")
        )
        clock = f" {clock_text(max(time.time() - status.began, 0))}" * bool(status.began)
        return row(word, (clock, MUTED), (window, "bold green" if is_open else "bold yellow"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        ended = self.state.ended
        allowed = {
            "window": not ended,
            "stop": not ended,
            "save": self.recording.is_file(),
            "open": False,
        }
        return allowed[action] if action in allowed else super().check_action(action, parameters)

    def action_window(self) -> None:
        if self.state.status.window_wanted is None and self.state.status.state == "running":
            self.notify(_NO_WINDOW)
        else:
            self.link.send(SWITCH_WINDOW)

    async def action_save(self) -> None:
        def save(text: str) -> None:
            try:
                (copy := Output(typed_path(text or example), Format.RECORDING)).check(
                    [self.recording]
                )
            except UsageError as error:
                raise ValueError(str(error)) from None
            if copy.target.exists():
                raise ValueError(f"{copy.path} exists: name another file")
            self._copy(copy)

        example = f"{self.recording.stem}-copy.rec"
        about = f"The whole run is saved to {self.recording}. Name a file for a copy as it is now."
        await self.push_screen(Prompt("Save", about, example, save))

    @work(thread=True)
    def _copy(self, copy: Output) -> None:
        try:
            with self.recording.open("rb") as source, copy.open_bytes() as target:
                shutil.copyfileobj(source, target)
        except OSError as error:
            self.complain(str(error))
        else:
            self.notify(printable(f"Saved {copy.path}"), markup=False)

    def _stop(self, *, then_quit: bool = False) -> None:
        self._stopping, self._quitting = True, then_quit
        self.link.send(STOP)

    async def action_stop(self) -> None:
        choices = {"Stop the program, and stay here": self._stop, "Let it run": lambda: None}
        await self.push_screen(Choice("Stop", choices))

    async def action_quit(self) -> None:
        if self.state.ended:
            self.exit()
            return
        choices = {
            "Stop the program, and quit": lambda: self._stop(then_quit=True),
            "Close the UI, and let the program run on in this terminal": self.exit,
            "Stay here": lambda: None,
        }
        await self.push_screen(Choice("The program is still running", choices))


if __name__ == "__main__":
    connection, printed, recording, *options = sys.argv[1:]
    LiveViewer(int(connection), int(printed), Path(recording), options).run()
