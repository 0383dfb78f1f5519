"""The one reader: from the records of any number of recordings to one sequence of calls.

A kernel's accesses arrive once it has run, so its process's later events wait here. Processes that
share memory or events also wait for each other, and are decoded in the order of the host's time.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, takewhile
from os import PathLike
from pathlib import Path
from typing import get_args

from workbench.checker import calls
from workbench.trace import events, file
from workbench.trace.calls import Call
from workbench.trace.decoder import Decoder
from workbench.trace.events import Damaged, Record
from workbench.trace.process import Process, ProcessGroup

_MOST_HELD = 400_000
_AT_ONCE = frozenset((*get_args(events.Definition), events.StartProcess))
_FREQUENT = frozenset((events.Caller, events.AllocateBlock, events.FreeBlock))
_SHARING = frozenset(get_args(events.Sharing))


@dataclass(eq=False)
class Recording:
    """What is known of one so far."""

    name: str = ""
    start: events.Start = field(default_factory=lambda: events.Start([], ""))
    end: events.End | None = None  # it has none if it was cut
    used_gpu: bool = False  # in a window, if one was asked for
    lacks_blocks: bool = False
    until: float = 0  # no event that was sent before this time is still to come
    processes: dict[int, "Backlog"] = field(default_factory=dict)  # that have not ended
    indexes: dict[int, int] = field(default_factory=dict)  # each one's among all recordings


class Backlog:
    """The events of one process that are not yet decoded."""

    def __init__(self, group: ProcessGroup, recording: Recording) -> None:
        self._process, self._recording = Process(group, recording.start), recording
        self._decoder = Decoder(self._process)
        self.index = self._process.index
        self.held: deque[events.Event] = deque()
        self.shares = self.complete = self.over = False
        self.time = 0  # at which the last event that was decoded had been sent
        self._unmeasured: dict[int, events.Work] = {}
        self._unfinished = False

    @property
    def next_time(self) -> int:
        head = self.held[0]
        return head.sent if isinstance(head, events.Caller) else self.time

    def add(self, arrived: list[events.Event]) -> None:
        held, unmeasured, recording = self.held, self._unmeasured, self._recording
        for event in arrived:
            if type(event) in _FREQUENT:
                pass
            elif type(event) is events.Measured:
                if work := unmeasured.pop(event.number, None):
                    work.accesses, work.watched = file.accesses(event.accesses), event.watched
                    work.error, work.begun = event.error, event.begun
                    work.partial, work.loads_first = event.partial, event.loads_first
                    work.exchanges = event.exchanges
                continue
            elif type(event) is events.Work:
                if event.number:
                    unmeasured[event.number] = event
            elif type(event) in _AT_ONCE:
                self._process.define(event)  # type: ignore[arg-type]
                continue
            elif type(event) in _SHARING:
                self.shares = True
            elif type(event) is events.EndProcess:
                self.complete = True
            held.append(event)
        uses = events.Work if recording.start.window else events.CallEvent
        recording.used_gpu = recording.used_gpu or any(isinstance(e, uses) for e in arrived)
        recording.lacks_blocks |= bool(self._process.origins) and not self._process.has_blocks

    def cut(self) -> None:
        """Later events could be missing what another process did before them."""
        until = self._recording.until if self.shares else math.inf
        self.held = deque(takewhile(lambda e: getattr(e, "sent", 0) <= until, self.held))
        self._unfinished = bool(self._unmeasured)
        self.add([events.EndProcess()])

    def decode(self, until: float = math.inf, *, patient: bool = True) -> bool:
        """Decode what was sent up to that time. False if a kernel that still runs is in the way."""
        held, unmeasured, decode = self.held, self._unmeasured, self._decoder.decode
        self._process.emit(calls.SwitchProcess(self._process.nowhere, self.index))
        while held:
            event = held[0]
            if type(event) is events.Caller:
                if (sent := event.sent) > until:
                    break
                self.time = sent
            elif type(event) is events.Work and event.number in unmeasured:
                if patient and not self.complete and len(held) <= _MOST_HELD:
                    return False
                patient = True
                del unmeasured[event.number]
                decode(events.Unjudged(event.stack, "unfinished"))
            elif type(event) is events.EndProcess:
                self._decoder.end(unfinished=self._unfinished)
                self.over = True
                held.clear()
                break
            decode(held.popleft())
        return True


class Reader:
    def __init__(self, names: Iterable[object] = ("",)) -> None:
        self.recordings = [Recording(str(name)) for name in names]
        self._group = ProcessGroup()
        self._sharing: dict[Backlog, None] = {}

    def read(
        self, record: Record | None, recording: Recording, until: float = math.inf
    ) -> list[calls.Call]:
        """The calls that can be judged now that this has come. None is where a file was cut.

        `until` is how far all other recordings have been read.
        """
        match record:
            case events.Events(number, arrived):
                if not (backlog := recording.processes.get(number)):
                    backlog = recording.processes[number] = Backlog(self._group, recording)
                    recording.indexes[number] = backlog.index
                backlog.add(arrived)
                self._arrived(backlog)
                if backlog.complete:
                    del recording.processes[number]
            case events.Start():
                recording.start = record
            case events.Until(time):
                recording.until = time
            case events.End():
                if recording.processes:
                    raise Damaged("it is damaged (a process has no end)")
                recording.end, recording.until = record, math.inf
            case None:
                for backlog in recording.processes.values():
                    backlog.cut()
                    self._arrived(backlog)
                recording.until = math.inf
        if self._sharing:
            self._in_turn(min(until, recording.until))
        decoded = self._group.decoded[:]
        self._group.decoded.clear()
        return decoded

    def _arrived(self, backlog: Backlog) -> None:
        if backlog.shares:
            self._sharing[backlog] = None
        else:
            backlog.decode()

    def _in_turn(self, until: float) -> None:
        while waiting := sorted((b for b in self._sharing if b.held), key=lambda b: b.next_time):
            first, patient = waiting[0], sum(len(each.held) for each in waiting) <= _MOST_HELD
            turn = min(until, waiting[1].next_time) if len(waiting) > 1 else until
            if first.next_time > until or not first.decode(turn, patient=patient):
                return
            if first.over:
                del self._sharing[first]

    def is_behind(self, index: int, time: int) -> bool:
        """Whether something that this process sent before that time is still held."""
        running = (each for own in self.recordings for each in own.processes.values())
        backlogs = (each for each in (*running, *self._sharing) if each.index == index)
        return any(each.held and each.next_time <= time for each in backlogs)


class Recordings(Reader):
    """Files. Those of one machine are read in step, since their processes may share memory."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = list({path.resolve(): path for path in paths}.values())
        super().__init__(self._paths)

    def __iter__(self) -> Iterator[list[calls.Call]]:
        files = [(0.0, number, file.records(path)) for number, path in enumerate(self._paths)]
        while files:
            _, number, records = heapq.heappop(files)
            recording = self.recordings[number]
            try:
                decoded = self.read(
                    next(records, None), recording, files[0][0] if files else math.inf
                )
            except Damaged as error:
                error.path = recording.name
                raise
            if recording.until < math.inf:
                heapq.heappush(files, (recording.until, number, records))
            yield decoded

    def calls(self) -> Iterator[Call]:
        last = 0
        for call in chain.from_iterable(self):
            if call.site.index > last:  # one of the program's can be several of the checker's
                last = call.site.index
                yield call.site


def read_recording(*paths: str | PathLike[str]) -> Iterator[Call]:
    """The calls of a recording, or of the recordings of one job, in the order that rules see."""
    return Recordings(map(Path, paths)).calls()
