"""A case as it stood after some step: its events, folded."""

from array import array
from collections import deque
from copy import copy
from typing import Any, NamedTuple

from workbench.runner.events import StepFinished

Data = dict[str, Any]  # a resource, a region or some work, as `gpu.journal` describes it

_STATUSES = ("", "passed", "failed", "skipped", "error")
_MOST_MARKS = 2000
_MOST_SLICES = 256
_MOST_DEAD = 24
_MOST_TIMED = 32


class Mark(NamedTuple):
    """A call, on its lane. `stream` is None for the host."""

    n: int
    line: int
    kind: str  # as in the journal, or `race` or `refused` for a step that did not run
    stream: int | None
    subject: str  # the buffer, event, stream, graph or device that it is about
    op: str
    counters: dict[str, int]
    work: Data  # as in the journal, or a race's detail


class Stretch(NamedTuple):
    n: int
    stream: int | None
    start: float
    end: float


class Snapshot:
    """What events put here is never changed in place, so a copy can share it."""

    def __init__(self, things: list[Data] | None = None, run: int = 0) -> None:
        self.run = run  # tells one run from another
        self.position = 0  # how many step events it holds
        self.event: StepFinished | None = None
        self.things: dict[int, Data] = {}
        # By line. A dict would make each copy slow where a file has 100,000 of them.
        self._statuses, self._runs = bytearray(), array("I")
        self.noted: dict[int, StepFinished] = {}  # the last event of lines with more to say
        self.marks: deque[Mark] = deque(maxlen=_MOST_MARKS)
        self.failed: int | None = None  # the latest step, if it did and has no race
        self.calls = 0  # how many marks there have been
        self.graphs: dict[int, tuple[Mark, ...]] = {}  # what was captured into each
        self.usage: list[tuple[int, ...]] = []  # the most of `used`, in each slice of the run
        self._per_slice = 1  # steps
        self.used: tuple[int, ...] = ()  # by device
        self.resets: dict[int, str] = {}  # buffer: the stream whose end cleared its association
        self.timed: tuple[Stretch, ...] = ()
        self.timed_loop: StepFinished | None = None  # the repeat that `timed` is of, if any
        self._dead: dict[int, None] = {}
        self._devices: tuple[int, ...] = ()
        self._change(things or [])
        self.usage.append(self.used)

    def copy(self) -> "Snapshot":
        other = Snapshot()
        vars(other).update({name: copy(value) for name, value in vars(self).items()})
        return other

    @property
    def moment(self) -> tuple[int, int]:
        return self.run, self.position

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
        if event["op"] != "repeat":
            self._mark_outcome(event)
        if "timer" in event["metrics"]:
            self._time(event)
        self._note_use()

    def _note_use(self) -> None:
        usage = self.usage
        if self.position % self._per_slice:
            usage[-1] = tuple(map(max, usage[-1], self.used))
            return
        if len(usage) == _MOST_SLICES:
            usage[:] = [
                tuple(map(max, *pair)) for pair in zip(usage[::2], usage[1::2], strict=True)
            ]
            self._per_slice *= 2
        usage.append(self.used)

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
        self.graphs.pop(key, None)

    def _mark(self, event: StepFinished, work: Data) -> None:
        kind, stream = work["kind"], work["stream"]
        if kind in ("work", "race"):
            subject = work.get("graph") or (work["uses"][-1][1] if work.get("uses") else "")
        elif kind == "device-sync":
            subject = f"device{work['device']}"
        else:
            subject = self.things.get(work.get("event") or stream, {}).get("name", "")
        if kind == "end-capture":
            self._keep_nodes(stream)
        # It is the host that waits in a sync, whichever stream it waits for.
        lane = None if kind in ("sync", "query") else stream
        counters = event.get("counters", {})
        self.marks.append(
            Mark(event["n"], event["line"], kind, lane, subject, event["op"], counters, work)
        )
        self.calls += 1

    def _mark_outcome(self, event: StepFinished) -> None:
        """A step that was refused has made no call, so it gets a mark in its place."""
        detail = event["finding"].get("detail", {}) if event["finding"] else {}
        self.failed = None
        if "earlier" in detail:
            self._mark(event, detail | {"kind": "race"})
        elif event["status"] in ("failed", "error"):
            self.failed = event["n"]
            if not event.get("work"):
                self._mark(event, {"kind": "refused", "stream": None})

    def _keep_nodes(self, origin: int) -> None:
        since: list[Mark] = []
        for mark in reversed(self.marks):
            if (mark.kind, mark.stream) == ("begin-capture", origin):
                if graph := next((m.work.get("into") for m in since if m.stream == origin), None):
                    self.graphs[graph] = tuple(
                        m for m in since[::-1] if m.work.get("into") == graph
                    )
                return
            since.append(mark)

    def _time(self, event: StepFinished) -> None:
        metrics = event["metrics"]
        if timeline := metrics.get("timeline"):
            self.timed_loop = event
            self.timed = tuple(Stretch(p["n"], p["stream"], p["start"], p["end"]) for p in timeline)
        elif event["op"] != "repeat":
            # Steps that were timed one by one share no clock, so they are laid end to end.
            before = () if self.timed_loop else self.timed[1 - _MOST_TIMED :]
            start = before[-1].end if before else 0.0
            stream = next((w["stream"] for w in event.get("work", ()) if w["kind"] == "work"), None)
            self.timed_loop = None
            self.timed = (*before, Stretch(event["n"], stream, start, start + metrics["seconds"]))
