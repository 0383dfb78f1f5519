"""Using the terminal UI as a person does: pressing keys and reading the screen.

Textual's pilot sleeps for 40 ms or more after each key, until the process looks idle. Here a key
is done once the app has handled its messages, and the screen is read again once it has changed.
"""

import asyncio
import fcntl
import os
import pty
import select
import signal
import subprocess
import termios
import time
from contextlib import asynccontextmanager, contextmanager, suppress

import pyte
from textual import events
from textual.keys import _character_to_key

from support import COMMAND
from workbench.tui.app import Workbench

_PATIENCE = 60
_UI_CLOSES = b"\x1b[?1049l"
_NAMES = {"\n": "enter", " ": "space"}
SIZES = [(80, 24), (120, 36), (200, 50)]


def _within(rows, widget):
    x, y, width, height = widget.content_region
    return [row[x : x + width] for row in rows[y : y + height]]


def _joined(rows):
    return " ".join(" ".join(rows).split())


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot
        self._painted = asyncio.Event()
        app.post_display_hook = self._painted.set

    def rows(self, panel=None):
        rows = [strip.text for strip in self.app.screen._compositor.render_strips()]
        return _within(rows, self.app.screen.query_one(f"#{panel}")) if panel else rows

    def reads(self, panel=None):
        """The screen or one panel, with runs of spaces and line breaks made one space."""
        return _joined(self.rows(panel))

    def _reads_messages(self):
        """Each by itself, since where one wraps depends on the length of the paths in it."""
        rows = self.rows()
        return " | ".join(_joined(_within(rows, each)) for each in self.app.screen.query("Static"))

    def finds(self, text):
        """The column and the row of the screen where it starts."""
        return next((row.index(text), y) for y, row in enumerate(self.rows()) if text in row)

    async def sees(self, *texts, panel=None, gone=None):
        deadline = time.monotonic() + _PATIENCE
        while True:
            self._painted.clear()
            shown = self.reads(panel)
            read = shown if panel else f"{shown} | {self._reads_messages()}"
            if all(text in read for text in texts) and not (gone and gone in read):
                return shown
            assert time.monotonic() < deadline, f"{texts} without {gone}, in: {shown}"
            with suppress(TimeoutError):
                await asyncio.wait_for(self._painted.wait(), deadline - time.monotonic())

    async def sees_it_exit(self):
        async with asyncio.timeout(_PATIENCE):
            while self.app.return_code is None:
                await asyncio.sleep(0.01)

    async def presses(self, *keys):
        """Each after the screen has answered the one before."""
        for key in keys:
            self._send(key)
            await self.waits()

    async def types(self, text):
        """All at once, as the fastest typist would."""
        for character in text:
            self._send(_NAMES.get(character, character))
        await self.waits()

    async def waits(self):
        """Until the app has handled what was sent to it, and has painted the result."""
        app, handled = self.app, asyncio.Event()
        app.call_later(handled.set)
        while app.is_running:
            await asyncio.sleep(0)
            pumps = (app, *app.screen.walk_children(with_self=True))
            if handled.is_set() and not any(p.is_running and p.message_queue_size for p in pumps):
                self._painted.clear()
                app.screen._on_timer_update()
                if not self._painted.is_set():  # a new layout resizes panels, which draw again
                    return

    def _send(self, key):
        if len(key) == 1:
            self.app.post_message(events.Key(_character_to_key(key), key))
        else:
            self.app.post_message(events.Key(key, " " if key == "space" else None))


@asynccontextmanager
async def using(app, size=(180, 50)):
    async with app.run_test(size=size, notifications=True) as pilot:
        yield User(app, pilot)


@asynccontextmanager
async def opened(folder, size=(180, 50), plugins=(), backend="sim"):
    async with using(Workbench([folder], backend, plugins), size) as user:
        await user.sees("SIMULATED" if backend == "sim" else backend.upper())
        yield user


class Terminal:
    """The real command in a pseudo-terminal, whose output an emulator turns into a screen."""

    def __init__(self, arguments, size, env=os.environ, cwd=None):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, size[::-1])
        self._screen, self.written = pyte.Screen(*size), b""
        self._stream = pyte.ByteStream(self._screen)
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            env={name: env[name] for name in env.keys() - {"COLUMNS", "LINES"}},
            cwd=cwd,
        )
        os.close(theirs)

    def _read(self, deadline):
        """False once the command has closed the terminal."""
        assert select.select([self._ours], [], [], max(deadline - time.monotonic(), 0))[0], str(
            self
        )
        with suppress(OSError):
            self.written += (data := os.read(self._ours, 1 << 16))
            self._stream.feed(data)
            return True
        return False

    def __str__(self):
        return "\n".join(self._screen.display)

    def sees(self, *texts, gone=None):
        deadline = time.monotonic() + _PATIENCE
        while True:
            shown = " ".join(str(self).split())
            if all(text in shown for text in texts) and not (gone and gone in shown):
                return shown
            assert self._read(deadline), f"{texts} without {gone}, in:\n{self}"

    def _printed(self):
        return self.written.rpartition(_UI_CLOSES)[2].decode(errors="replace").replace("\r\n", "\n")

    def prints(self, text):
        """Once the UI has closed."""
        deadline = time.monotonic() + _PATIENCE
        while _UI_CLOSES not in self.written or text not in self._printed():
            assert self._read(deadline)

    def types(self, text):
        os.write(self._ours, text.replace("\n", "\r").encode())

    def hang_up(self):
        os.close(self._ours)
        return self.process.wait(_PATIENCE)

    def ends(self):
        """Its exit code, and what it has printed since the UI closed."""
        deadline = time.monotonic() + _PATIENCE
        self._stream.feed = len  # the emulator is slow, and nobody looks at the screen again
        while self._read(deadline):
            pass
        os.close(self._ours)
        return self.process.wait(), self._printed()


@contextmanager
def in_terminal(*arguments, size=(80, 24), **settings):
    terminal = Terminal(arguments, size, **settings)
    try:
        yield terminal
    finally:
        with suppress(ProcessLookupError):
            os.killpg(terminal.process.pid, signal.SIGKILL)
        terminal.process.wait()
