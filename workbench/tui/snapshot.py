"""A case as it stood after some step: its events, folded."""

from array import array
from collections import deque
from copy import copy
from typing import Any, NamedTuple

from workbench.runner.events import StepFinished

Data = dict[str, Any]  # a resource, a region or some work, as `gpu.journal` describes it

_STATUSES = ("", "passed", "failed", "skipped", "error")
_MOST_MARKS = 2000  # enough to name every stretch of a measured loop's timeline
_MOST_USAGE = 200
_MOST_DEAD = 24
_MOST_TIMED = 32


class Mark(NamedTuple):
    """Something on a lane. `stream` is None for the host."""

    n: int
    kind: str  # as in the journal, or `race` for work that was refused
    stream: int | None
    subject: str  # the buffer, event, stream or device that it is about
    op: str
    against: tuple[int, int] | None = None  # the step and stream at a race's other end
    captured: bool = False  # it went into a graph, and did not run


class Stretch(NamedTuple):
    stream: int | None
    start: float
    end: float
    label: str


class Snapshot:
    """What events put here is never changed in place, so a copy can share it."""

    def __init__(self, things: list[Data] | None = None) -> None:
        self.position = 0  # how many step events it holds
        self.event: StepFinished | None = None
        self.things: dict[int, Data] = {}
        # By line. A dict would make each copy slow where a file has 100,000 of them.
        self._statuses, self._runs = bytearray(), array("I")
        self.noted: dict[int, StepFinished] = {}  # the last event of lines with more to say
        self.marks: deque[Mark] = deque(maxlen=_MOST_MARKS)
        self.usage: deque[tuple[int, ...]] = deque(maxlen=_MOST_USAGE)  # `used`, by step
        self.used: tuple[int, ...] = ()  # by device
        self.resets: dict[int, str] = {}  # buffer: the stream whose end cleared its association
        self.timed: tuple[Stretch, ...] = ()
        self.timed_loop: StepFinished | None = None  # the repeat that `timed` is of, if any
        self._dead: dict[int, None] = {}
        self._devices: tuple[int, ...] = ()
        self._change(things or [])
        self.usage.extend([self.used] * bool(things))

    def copy(self) -> "Snapshot":
        other = Snapshot()
        vars(other).update({name: copy(value) for name, value in vars(self).items()})
        return other

    def of_kind(self, kind: str) -> list[Data]:
        return [thing for thing in self.things.values() if thing["kind"] == kind]

    def devices(self) -> list[Data]:
        return [self.things[key] for key in self._devices]

    def of_line(self, line: int) -> tuple[str, int]:
        """The status of its last run, if any, and how often it has run."""
        known = line < len(self._runs)
        return (_STATUSES[self._statuses[line]], self._runs[line]) if known else ("", 0)

    def fold(self, event: StepFinished) -> None:
        self.position += 1
        self.event, line = event, event["line"]
        if (short := line + 1 - len(self._runs)) > 0:
            self._statuses.extend([0] * short)
            self._runs.extend([0] * short)
        self._statuses[line] = _STATUSES.index(event["status"])
        self._runs[line] += event["op"] != "repeat"
        noted = event["finding"] or event["metrics"] or event["unjudged"] or event["label"]
        if noted or "uncompiled" in event:
            self.noted[line] = event
        else:
            self.noted.pop(line, None)
        if changed := event.get("changed"):
            self._change(changed)
        for work in event.get("work", ()):
            self._mark(event, work)
        for key in event.get("gone", ()):
            self._forget(key)
        detail = event["finding"].get("detail", {}) if event["finding"] else {}
        if (earlier := detail.get("earlier")) and event["op"] != "repeat":
            against = (earlier["n"], earlier["stream"])
            self.marks.append(Mark(event["n"], "race", detail["stream"], "", event["op"], against))
        if "timer" in event["metrics"]:
            self._time(event)
        self.usage.append(self.used)

    def _change(self, changed: list[Data]) -> None:
        ended = {t["id"]: t["name"] for t in changed if t["kind"] == "stream" and not t["alive"]}
        for thing in changed:
            key, before = thing["id"], self.things.get(thing["id"], {})
            self.things[key] = thing
            if thing["kind"] == "device" and not before:
                self._devices += (key,)
            if thing.get("stream") or not thing.get("alive"):
                self.resets.pop(key, None)
            elif before.get("stream") in ended:
                self.resets[key] = ended[before["stream"]]
            if not thing.get("alive", True):
                self._dead[key] = None
        self.used = tuple(self.things[key]["facts"]["used"] for key in self._devices)
        while len(self._dead) > _MOST_DEAD:
            self._forget(next(iter(self._dead)))

    def _forget(self, key: int) -> None:
        self.things.pop(key, None)
        self._dead.pop(key, None)

    def _mark(self, event: StepFinished, work: Data) -> None:
        kind, stream = work["kind"], work["stream"]
        if kind == "work":
            subject = work.get("graph") or (work["uses"][-1][1] if work["uses"] else "")
        elif kind == "device-sync":
            subject = f"device{work['device']}"
        else:
            subject = self.things.get(work.get("event") or stream, {}).get("name", "")
        # It is the host that waits in a sync, whichever stream it waits for.
        lane = None if kind in ("sync", "query") else stream
        captured = work.get("captured", False)
        self.marks.append(Mark(event["n"], kind, lane, subject, event["op"], captured=captured))

    def _time(self, event: StepFinished) -> None:
        metrics = event["metrics"]
        if timeline := metrics.get("timeline"):
            labels = {m.n: f"{m.op} {m.subject}" for m in self.marks if m.kind == "work"}
            self.timed_loop = event
            self.timed = tuple(
                Stretch(part["stream"], part["start"], part["end"], labels.get(part["n"], ""))
                for part in timeline
            )
        elif event["op"] != "repeat":
            # Steps that were timed one by one share no clock, so they are laid end to end.
            before = () if self.timed_loop else self.timed[1 - _MOST_TIMED :]
            start = before[-1].end if before else 0.0
            stream = next((w["stream"] for w in event.get("work", ()) if w["kind"] == "work"), None)
            label = event["label"] or event["op"]
            self.timed_loop = None
            self.timed = (*before, Stretch(stream, start, start + metrics["seconds"], label))
