"""Taking in what the program's processes send, and their questions."""

import os
import select
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from workbench.findings import report
from workbench.findings.verdict import Question, Verdict
from workbench.record.process import Process
from workbench.trace.events import Events, Record, Sources, Unjudged

_GRACE = 5.0  # seconds for processes that outlive the program
_PATIENCE = 10.0  # seconds that an answer waits for kernels that still run
_NAP = 0.001  # the least between two reads: waking us for each call would slow the program


class Receiver:
    def __init__(self, folder: Path) -> None:
        self._calls, self._questions = _listen(folder / "socket"), _listen(folder / "questions")
        self._running: dict[socket.socket, Process] = {}
        self._ancestors: list[set[int]] = []  # of each process, and its own id
        self.recorded = False  # any call, in any process
        self.refusal = ""  # why some process could not be recorded

    def close(self) -> None:
        for each in (self._calls, self._questions, *self._running):
            each.close()

    def receive(self, ended: Callable[[], bool]) -> Iterator[Record | Question]:
        while not ended():
            yield from self._read(0.05, self._questions)
            for asker in _accepted(self._questions):
                with asker:
                    yield from self._settle(asker)
        deadline = time.monotonic() + _GRACE
        self._accept()
        while self._running and time.monotonic() < deadline:
            yield from self._read(0.05)
        for connection, process in self._running.items():
            connection.shutdown(socket.SHUT_RD)  # what it has sent can still be read
            while data := connection.recv(1 << 20):
                yield from process.receive(data)
            yield from process.end(still_running=True)

    def unrecorded_process(self) -> Iterator[Record]:
        number = len(self._ancestors)
        yield Events(number, [Unjudged(0, "other tool")])
        yield Sources(number, [], {}, {})

    def _accept(self) -> None:
        for connection in _accepted(self._calls):
            self._running[connection] = Process(len(self._ancestors))
            self._ancestors.append(set(lineage(_peer(connection))))

    def _read(self, timeout: float, *also: socket.socket) -> Iterator[Record]:
        began, poll = time.monotonic(), select.poll()
        for each in (self._calls, *self._running, *also):
            poll.register(each, select.POLLIN)
        ready = dict(poll.poll(timeout * 1000))
        for connection in [each for each in self._running if each.fileno() in ready]:
            if data := connection.recv(1 << 20):
                yield from (process := self._running[connection]).receive(data)
                self.recorded |= bool(process.received)
                self.refusal = self.refusal or process.refusal
            else:
                connection.close()
                yield from self._running.pop(connection).end()
        self._accept()
        time.sleep(max(0, began + _NAP - time.monotonic()))

    def _settle(self, asker: socket.socket) -> Iterator[Record | Question]:
        """Ask once all is judged that the asker and its descendants have done so far."""
        self._accept()
        yield from self._read(0)
        pid, deadline = _peer(asker), time.monotonic() + _PATIENCE
        numbers = [number for number, ids in enumerate(self._ancestors) if pid in ids]
        own = {each.number: each for each in self._running.values() if each.number in numbers}
        for process, received in [(each, each.received) for each in own.values()]:
            while process.released < received and time.monotonic() < deadline:
                yield from self._read(0.05)
        yield Question(numbers, lambda number: own[number].sources(), partial(_answer, asker))


def _answer(asker: socket.socket, verdict: Verdict) -> None:
    with suppress(OSError):  # it has died meanwhile
        asker.sendall("\n".join(report.findings_lines(verdict)).encode())


def _listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.fspath(path))
    listener.listen(socket.SOMAXCONN)
    listener.setblocking(False)
    return listener


def _accepted(listener: socket.socket) -> Iterator[socket.socket]:
    with suppress(BlockingIOError):
        while True:
            yield listener.accept()[0]


def _peer(connection: socket.socket) -> int:
    return int(
        struct.unpack("i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))[0]
    )


def lineage(pid: int) -> Iterator[int]:
    """The process, and then its ancestors."""
    with suppress(OSError):  # it has ended already
        while pid > 1:
            yield pid
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
