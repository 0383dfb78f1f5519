"""Taking in what the program's processes send, as records, and their questions."""

import os
import select
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

import msgspec

from workbench.base.errors import BackendUnavailable
from workbench.record import build
from workbench.trace import events
from workbench.trace.events import Events, Record, Until
from workbench.trace.file import LENGTH_BYTES
from workbench.trace.symbols import Raw, Symbols

_GRACE = 5.0  # seconds for processes that outlive the program
_NAP = 0.001  # the least between two reads: waking us for each call would slow the program
_BATCH = 10**7  # nanoseconds of calls for each record: small records are slow to check
_RAW = frozenset(get_args(Raw))


class Refused(events.Tagged):
    reason: str


class Pytorch(events.Tagged):
    """The process has loaded this library, and waits for the path of the hooks that fit it."""

    library: bytes


class AskRoles(events.Tagged):
    """Under `provoke`, the process waits to hear what it is to do at this stack."""

    stack: int


class Released(events.Tagged):
    """A call, known by when it began on the host, was held back until this time."""

    began: int
    node: int | None  # of its graph
    time: int


class Ended(Released):
    """The call had ended on the GPU by this time."""


class Filled(events.Tagged):
    """A block, with NaNs."""


News = AskRoles | Released | Ended | Filled
_NEWS = frozenset(get_args(News))
_DECODER: msgspec.msgpack.Decoder[list[Any]] = msgspec.msgpack.Decoder(
    list[events.Event | Raw | Refused | Pytorch | News]
)


class Question(NamedTuple):
    """A running process asks what has been found in it and its descendants since it last asked."""

    asker: socket.socket
    processes: list[int]
    time: int


class Aside(NamedTuple):
    """What is no part of a recording. All that its process sent before it has been passed on."""

    process: int
    news: News
    socket: socket.socket


Received = Record | Question | Aside | None


class _Connection:
    def __init__(self, number: int, connection: socket.socket, folder: Path) -> None:
        self.number, self.socket = number, connection
        self.refusal = ""  # of NVIDIA's sanitizer library
        self.open = True
        self.received: list[events.Event] = []  # and not yet passed on
        self.asides: list[Aside] = []  # the same
        self._symbols = Symbols(folder / "cells")
        self._unread = bytearray()

    def close(self) -> None:
        self.socket.close()
        self._symbols.close()

    @property
    def is_sending(self) -> bool:
        """A message that is too long for the socket."""
        return bool(self._unread)

    def receive(self) -> None:
        """All that had been sent when this was called, and whether that was the end."""
        unread, start, received = self._unread, 0, self.received
        with suppress(BlockingIOError):
            for _ in range(2):
                unread += (data := self.socket.recv(1 << 22, socket.MSG_DONTWAIT))
                self.open = bool(data)
        while True:
            body = start + LENGTH_BYTES
            end = body + int.from_bytes(unread[start:body], "little")
            if end > len(unread):
                break
            for item in _DECODER.decode(unread[body:end]):
                if type(item) in _RAW:
                    received += self._symbols.define(item)
                elif type(item) in _NEWS:
                    self.asides.append(Aside(self.number, item, self.socket))
                elif isinstance(item, Refused):
                    self.refusal = item.reason
                elif isinstance(item, Pytorch):
                    self._answer(Path(os.fsdecode(item.library)))
                else:
                    received.append(item)
            start = end
        del unread[:start]

    def _answer(self, library: Path) -> None:
        """Without hooks the program runs untouched, and its allocations count as unjudged."""
        path = b""
        with suppress(BackendUnavailable, OSError):
            path = bytes(build.pytorch_hooks(library.resolve()))
        with suppress(OSError):
            self.socket.sendall(path + b"\0")

    def take(self, *more: events.Event) -> Events:
        received, self.received = self.received, []
        return Events(self.number, [*received, *more])


class Receiver:
    def __init__(self, folder: Path) -> None:
        self._calls, self._questions = _listen(folder / "socket"), _listen(folder / "questions")
        self._folder = folder
        self._running: list[_Connection] = []
        self._ancestors: list[set[int]] = []  # of each process, and its own id
        self._read_at = self._until = 0
        self._busy = False  # whether an Until is owed
        self.recorded = False  # any call, in any process
        self.refusal = ""  # why some process could not be recorded

    def close(self) -> None:
        self._calls.close()
        self._questions.close()
        for each in self._running:
            each.close()

    def receive(self, ended: Callable[[], bool]) -> Iterator[Received]:
        """None comes at least twenty times a second."""
        while not ended():
            yield from self._round()
        deadline = time.monotonic() + _GRACE
        self._accept()
        while self._running and time.monotonic() < deadline:
            yield from self._round()
        for each in self._running:
            each.socket.shutdown(socket.SHUT_RD)  # what it has sent can still be read
            while each.open:
                each.receive()
            yield each.take(events.Unjudged(0, "outlived"), events.EndProcess())

    def unrecorded_process(self) -> Record:
        return Events(len(self._ancestors), [events.Unjudged(0, "other tool"), events.EndProcess()])

    def _accept(self) -> None:
        for connection in _accepted(self._calls):
            self._running.append(_Connection(len(self._ancestors), connection, self._folder))
            self._ancestors.append(set(lineage(_peer(connection))))

    def _round(self) -> Iterator[Received]:
        began, poll = time.monotonic(), select.poll()
        for source in (self._calls, self._questions, *(each.socket for each in self._running)):
            poll.register(source, select.POLLIN)
        poll.poll(10 if self._busy else 50)
        # The shim sends before a call returns, so all that could have led to this moment is here.
        askers, now = list(_accepted(self._questions)), time.monotonic_ns()
        self._accept()
        for each in (running := list(self._running)):
            each.receive()
            self.recorded = self.recorded or any(
                isinstance(e, events.CallEvent) for e in each.received
            )
            self.refusal = self.refusal or each.refusal
            self._busy = self._busy or bool(each.received) or not each.open
            if each.asides:
                yield each.take()
                yield from each.asides
                each.asides.clear()
            if not each.open:  # the last round is the latest time at which it was certainly there
                self._running.remove(each)
                each.close()
                yield each.take(events.Caller(0, self._read_at, 0), events.EndProcess())
        self._read_at = now
        if self._busy and (askers or now > self._until + _BATCH):
            batches = [each.take() for each in self._running if each.received]
            # Some of these may have been sent after `now`, and need a later Until.
            self._until, self._busy = now, bool(batches) or running != self._running
            yield from batches
            yield Until(now)
        for asker in askers:
            pid = _peer(asker)
            yield Question(asker, [n for n, ids in enumerate(self._ancestors) if pid in ids], now)
        yield None
        if not any(each.is_sending for each in self._running):
            time.sleep(max(0, began + _NAP - time.monotonic()))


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
