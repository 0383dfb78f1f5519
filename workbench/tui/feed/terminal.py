"""Lending the recorder's terminal to the UI. All that would have been printed waits until after."""

import io
import os
import pty
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import termios
import threading
import tty
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import IO, TypeVar

from workbench.findings.verdict import Verdict
from workbench.record.program import Program
from workbench.record.window import MANUAL, Window
from workbench.trace.reader import Recording
from workbench.tui.feed.feed import Feed
from workbench.tui.feed.messages import STOP, SWITCH_WINDOW

_T = TypeVar("_T")
_BORDERS = 4  # columns
_NAP = 0.05
_LAST_READS = 64  # a process that outlives the program could print for ever
_PLAIN_SCREEN = "\x1b[?1049l\x1b[?25h\x1b[?1000l\x1b[?1003l\x1b[?1006l\x1b[?2004l"


class _Relay:
    """The program prints to a pseudo-terminal, so that it buffers and draws as on a real one."""

    def __init__(self) -> None:
        self._ours, self.theirs = pty.openpty()
        tty.setraw(self.theirs)
        columns, rows = shutil.get_terminal_size()
        termios.tcsetwinsize(self.theirs, (rows, max(columns - _BORDERS, 1)))
        self.held = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - until `close`
        self._target: IO[bytes] = self.held
        self._lock, self._closing = threading.Lock(), False
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self._thread.start()

    def _copy(self) -> None:
        left = _LAST_READS
        while left:
            closing = self._closing
            if select.select([self._ours], [], [], 0 if closing else _NAP)[0]:
                with self._lock, suppress(OSError):  # the program must never block on us
                    self._target.write(os.read(self._ours, 1 << 16))
                    self._target.flush()
            elif closing:
                return
            left -= closing

    def release(self, terminal: IO[bytes]) -> None:
        with self._lock, suppress(OSError):
            self._target = terminal
            self.held.seek(0)
            shutil.copyfileobj(self.held, terminal)
            terminal.flush()

    def drain(self) -> None:
        self._closing = True
        self._thread.join()

    def close(self) -> None:
        self.held.close()
        os.close(self._ours)
        os.close(self.theirs)


class LentTerminal:
    """The UI is a child, so that whatever becomes of it, the recording goes on."""

    def __init__(
        self, verdict: Verdict, recording: Recording, saved: Path, options: Sequence[str]
    ) -> None:
        self._relay, self._modes = _Relay(), termios.tcgetattr(0)
        self.for_program = self._relay.theirs
        self._ours, self._theirs = socket.socketpair()
        self._feed = Feed(self._ours, verdict, [recording], live=True)
        self._arguments = [os.fspath(saved), *options]
        self._ui: subprocess.Popen[bytes] | None = None
        self._said, self._lent = io.StringIO(), ExitStack()

    def follow(
        self, received: Iterable[_T | None], program: Program, window: Window | None
    ) -> Generator[_T | None, None, None]:
        """The UI starts once the program has, so that a mistake is told in the plain terminal."""
        feed, manual = self._feed, window if window and window.capture_range == MANUAL else None
        feed.commands = {STOP: program.interrupt} | (
            {SWITCH_WINDOW: manual.switch} if manual else {}
        )
        try:
            for each in received:
                if each is None:
                    self._ui = self._ui or self._lend()
                    feed.window_wanted = manual.switched_on if manual else None
                    feed.answer()
                    if not feed.is_open:
                        self._lent.close()
                yield each
        except GeneratorExit:  # the recorder has failed, and now only waits for the program
            self._lent.close()
            raise
        if not self._ui:
            self._ui = self._lend()
        self._relay.drain()

    def _lend(self) -> "subprocess.Popen[bytes]":
        shared = self._theirs.fileno(), self._relay.held.fileno()
        command = sys.executable, "-Pm", "workbench.tui.recording.live", *map(str, shared)
        with self._theirs:
            ui = subprocess.Popen([*command, *self._arguments], stderr=1, pass_fds=shared)
        self._lent.callback(self._take_back, ui)
        self._lent.enter_context(redirect_stdout(self._said))
        self._lent.enter_context(redirect_stderr(self._said))
        return ui

    def _take_back(self, ui: "subprocess.Popen[bytes]") -> None:
        self._ours.close()
        with suppress(OSError, termios.error):  # the terminal may have hung up
            if ui.wait() < 0:
                termios.tcsetattr(0, termios.TCSANOW, self._modes)
                print(_PLAIN_SCREEN, end="", flush=True)
        self._relay.release(sys.stdout.buffer)
        with suppress(OSError):
            print(self._said.getvalue(), end="", file=sys.stderr, flush=True)

    def wait_for_quit(self) -> None:
        """Once the verdict is concluded."""
        self._feed.finish()
        if self._ui:
            self._ui.wait()

    def close(self) -> None:
        self._relay.drain()
        if not self._ui:
            self._relay.release(sys.stdout.buffer)
        self._lent.close()
        self._relay.close()
