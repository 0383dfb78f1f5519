"""Running the program with the shim in it, and taking in what its processes send."""

import itertools
import os
import selectors
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from workbench.backends.driver import Unavailable
from workbench.record import build
from workbench.record.events import End, Record, Start
from workbench.record.process import Process
from workbench.runner.suite import UsageError
from workbench.text import printable

_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM")
_GRACE = 5.0  # seconds for processes that outlive the program


class Program:
    def __init__(self, command: Sequence[str], *, calls_only: bool) -> None:
        if other := os.environ.get("CUDA_INJECTION64_PATH"):
            raise _taken_by(other)
        architectures = build.architectures()
        self._command = command
        self._shim = build.shim()
        self._patches = None if calls_only else build.patches(architectures)
        self.interrupted = False

    def run(self) -> Generator[Record, None, None]:
        yield Start([printable(word) for word in self._command], "cuda")
        # A socket's path has room for 107 bytes, which rules out some values of TMPDIR.
        short = len(os.fsencode(tempfile.gettempdir())) < 60
        with (
            tempfile.TemporaryDirectory(
                prefix="workbench-", dir=None if short else "/tmp"
            ) as folder,
            socket.socket(socket.AF_UNIX) as listener,
        ):
            listener.bind(f"{folder}/socket")
            listener.listen(socket.SOMAXCONN)
            child = self._start(Path(folder))
            with self._forwarding(child):
                try:
                    yield from _receive(listener, child)
                finally:  # whatever became of us, the program runs to its end
                    listener.close()
                    child.wait()
            if (note := Path(folder, "displaced")).is_symlink():
                raise _taken_by(note.readlink())
        yield End(child.returncode)

    def _start(self, folder: Path) -> "subprocess.Popen[bytes]":
        preload = self._shim.preload
        if {" ", ":"} & set(str(preload)):  # LD_PRELOAD would split it there
            (preload := folder / preload.name).symlink_to(self._shim.preload)
        environment = os.environ | {
            "CUDA_INJECTION64_PATH": str(self._shim.library),
            "WORKBENCH_RECORD_SOCKET": f"{folder}/socket",
            "WORKBENCH_RECORD_DISPLACED": f"{folder}/displaced",
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {preload}".strip(),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
        }
        if self._patches:
            environment["WORKBENCH_RECORD_PATCHES"] = str(self._patches)
        try:
            return subprocess.Popen(self._command, env=environment, close_fds=False)
        except OSError as error:
            raise UsageError(f"cannot run {self._command[0]}: {error.strerror}") from None

    @contextmanager
    def _forwarding(self, child: "subprocess.Popen[bytes]") -> Iterator[None]:
        def forward(number: int, _: object) -> None:
            self.interrupted |= number == signal.SIGINT
            if number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_keyboard():
                child.send_signal(number)

        numbers = [signal.Signals[name] for name in _FORWARDED]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, forward) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _taken_by(tool: object) -> Unavailable:
    return Unavailable(
        f"another tool is attached to CUDA ({tool}), and there can be only one: "
        "run without it; unset CUDA_INJECTION64_PATH if it is set"
    )


def _has_the_keyboard() -> bool:
    """Then the terminal has sent its signal to the program as well."""
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _receive(listener: socket.socket, child: "subprocess.Popen[bytes]") -> Iterator[Record]:
    processes: dict[socket.socket, Process] = {}
    numbers = itertools.count()
    deadline = None
    try:
        with selectors.DefaultSelector() as selector:
            selector.register(listener, selectors.EVENT_READ)
            while deadline is None or time.monotonic() < deadline:
                if deadline is None and child.poll() is not None:
                    deadline = time.monotonic() + _GRACE
                ready = {
                    key.fileobj
                    for key, _ in selector.select(0 if deadline and not processes else 0.05)
                }
                if deadline and not ready and not processes:
                    return
                for connection in [each for each in processes if each in ready]:
                    if data := connection.recv(1 << 20):
                        yield from processes[connection].receive(data)
                    else:
                        selector.unregister(connection)
                        connection.close()
                        yield from processes.pop(connection).end()
                if listener in ready:
                    connection, _ = listener.accept()
                    processes[connection] = Process(next(numbers))
                    selector.register(connection, selectors.EVENT_READ)
        for connection, process in processes.items():
            connection.shutdown(socket.SHUT_RD)  # what it has sent can still be read
            while data := connection.recv(1 << 20):
                yield from process.receive(data)
            yield from process.end(still_running=True)
    finally:
        for connection in processes:
            connection.close()
