"""One run of one case, which can be looked at as it stood after any of its latest steps."""

import itertools
import pickle
import threading
import zlib
from collections import deque
from dataclasses import dataclass, field

from workbench.runner.events import CaseStarted, StepFinished
from workbench.tui.snapshot import Snapshot

KEPT = 10_000
_SHORTEST, _LONGEST = 250, 2500
_RUNS = itertools.count(1)


@dataclass
class _Segment:
    """A checkpoint and the events after it.

    A finished one is packed, which saves memory and keeps the garbage collector's pauses short.
    """

    start: Snapshot
    events: list[StepFinished] = field(default_factory=list)
    packed: bytes = b""

    def pack(self) -> None:
        if not self.packed:
            self.packed, self.events = zlib.compress(pickle.dumps(self.events), 1), []

    def unpacked(self) -> list[StepFinished]:
        return pickle.loads(zlib.decompress(self.packed)) if self.packed else self.events[:]


class History:
    """One thread adds to it while another reads."""

    def __init__(self, started: CaseStarted) -> None:
        self.machine = started["machine"]
        self.next_line: int | None = None  # of a step that is next, takes long, or was cancelled
        self._now = Snapshot(started["changed"], next(_RUNS))
        self._segments = deque([_Segment(self._now.copy())])
        self._lock = threading.Lock()

    @property
    def last(self) -> int:
        return self._now.position

    @property
    def moment(self) -> tuple[int, int]:
        return self._now.moment

    @property
    def first(self) -> int:
        return max(0, self.last - KEPT)

    def add(self, event: StepFinished) -> None:
        with self._lock:
            now, segment = self._now, self._segments[-1]
            # A large state is checkpointed less often, so that the copies stay small in sum.
            length = min(max(_SHORTEST, len(now.things)), _LONGEST)
            if segment.packed or len(segment.events) >= length:
                segment.pack()
                self._segments.append(segment := _Segment(now.copy()))
                while self._segments[1].start.position <= self.first:
                    self._segments.popleft()
            segment.events.append(event)
            self.next_line = None
            now.fold(event)

    def finish(self) -> None:
        with self._lock:
            self._segments[-1].pack()

    def at(self, position: int | None) -> Snapshot:
        """None is the latest step. A step that is no longer kept gives the oldest that is."""
        with self._lock:
            if position is None or position >= self.last:
                return self._now.copy()
            position = max(position, self.first)
            segment = next(c for c in reversed(self._segments) if c.start.position <= position)
            events = segment.unpacked()
        snapshot = segment.start.copy()
        for event in events[: position - snapshot.position]:
            snapshot.fold(event)
        return snapshot
