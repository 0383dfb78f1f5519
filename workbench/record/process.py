"""What the shim sends from one process, made into records.

A kernel's accesses arrive once it has run, so the calls after it wait here.
"""

from collections import deque
from collections.abc import Iterator

import msgspec

from workbench.trace.events import Access, Event, Events, Record, Sources, Tagged, Unjudged, Work
from workbench.trace.file import LENGTH_BYTES
from workbench.trace.symbols import Definition, look_up

_MOST_HELD = 200_000
_BATCH = 2000


class Measured(Tagged):
    number: int
    accesses: list[Access]
    watched: bool = False
    error: int = 0
    begun: bool = False


class Refused(Tagged):
    reason: str


_DECODER = msgspec.msgpack.Decoder(list[Event | Definition | Measured | Refused])


class Process:
    def __init__(self, number: int) -> None:
        self.number = number
        self.received = 0  # events
        self.refusal = ""  # of NVIDIA's sanitizer library
        self._unread = bytearray()
        self._held: deque[Event] = deque()
        self._unmeasured: dict[int, Work] = {}
        self._definitions: list[Definition] = []

    @property
    def released(self) -> int:
        return self.received - len(self._held)

    def sources(self) -> Sources:
        return look_up(self.number, self._definitions)

    def receive(self, data: bytes) -> Iterator[Record]:
        unread, start = self._unread, 0
        unread += data
        while True:
            body = start + LENGTH_BYTES
            end = body + int.from_bytes(unread[start:body], "little")
            if end > len(unread):
                break
            for item in _DECODER.decode(unread[body:end]):
                self._take(item)
            start = end
        del unread[:start]
        yield from self._release(_MOST_HELD)

    def _take(self, item: Event | Definition | Measured | Refused) -> None:
        if isinstance(item, Measured):
            if work := self._unmeasured.pop(item.number, None):
                work.accesses, work.watched = item.accesses, item.watched
                work.error, work.begun = item.error, item.begun
        elif isinstance(item, Definition):
            self._definitions.append(item)
        elif isinstance(item, Refused):
            self.refusal = item.reason
        else:
            self._held.append(item)
            self.received += 1
            if isinstance(item, Work) and item.number:
                self._unmeasured[item.number] = item

    def _release(self, most_held: int) -> Iterator[Record]:
        held, ready = self._held, list[Event]()
        while held:
            event = held[0]
            if isinstance(event, Work) and event.number in self._unmeasured:
                if len(held) <= most_held:
                    break
                del self._unmeasured[event.number]
                ready.append(Unjudged(event.stack, "unfinished"))
            ready.append(held.popleft())
        for start in range(0, len(ready), _BATCH):
            yield Events(self.number, ready[start : start + _BATCH])

    def end(self, *, still_running: bool = False) -> Iterator[Record]:
        if still_running:
            self._held.append(Unjudged(0, "outlived"))
        yield from self._release(0)
        yield self.sources()
