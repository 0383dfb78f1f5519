"""A run as a trace: a process for each case, and a track for each stream."""

from collections.abc import Iterable
from typing import Any

from workbench.base.files import Output
from workbench.base.trace_file import Point, TraceFile
from workbench.runner.events import CaseStarted, Event, MachineData, StepFinished
from workbench.runner.rows import row_title

_ORDER = "simulated: the axis shows order, not time"
_TIME = "the host's clock: work is drawn when it was queued, except on tracks marked device time"
_TICK = 1_000_000  # nanoseconds
_HOST = None
_SYNCS = ("sync", "device-sync", "event-sync")


class TraceReport:
    def __init__(self, output: Output) -> None:
        self._file = TraceFile(output)
        self._machines: list[MachineData] = []
        self._case: _CaseTrace | None = None

    def __call__(self, event: Event) -> None:
        match event["type"]:
            case "run_started":
                self._machines = event.get("machines", [event["machine"]])
            case "case_started":
                origin = self._case.end + _TICK if self._case else 0
                self._case = _CaseTrace(event, origin, self._file)
            case "step" if self._case:
                self._case.step(event)
            case "run_finished" if not self._file.lost:
                self._finish(event["interrupted"])

    def _finish(self, interrupted: bool) -> None:
        axes = {_ORDER if machine["simulated"] else _TIME for machine in self._machines}
        about = {"axis": "; ".join(sorted(axes)), "interrupted": interrupted}
        self._file.finish(about | {"machines": self._machines})


class _CaseTrace:
    def __init__(self, event: CaseStarted, origin: int, file: TraceFile) -> None:
        self.end = self._origin = origin
        self._file = file
        self._simulated = event["machine"]["simulated"]
        self._streams: dict[int, dict[str, Any]] = {}
        self._tracks: dict[tuple[int | None, str], int] = {}
        self._used: dict[str, int] = {}
        self._records: dict[int, Point] = {}  # of each event, the latest
        self._latest: dict[int, Point] = {}  # of each stream, unless the host has waited since
        self._names: dict[int, str] = {}  # of each step that has queued work
        name = f"{event['heading']['file']}: {row_title(event['heading'])}"
        self._pid = file.process(name + f" ({_ORDER})" * self._simulated)
        self._follow(event["changed"], origin)

    def step(self, event: StepFinished) -> None:
        if self._simulated or "at" not in event:  # nor has a step that crashed a time
            start, length = self.end, _TICK
        else:
            start = self._origin + round(event["at"] * 1e9)
            length = max(round(event["seconds"] * 1e9), 1)
        self.end = max(self.end, start + length)
        self._follow(event.get("changed", ()), start + length)
        name = event["label"] or event["op"]
        facts: dict[str, Any] = {"line": event["line"], "status": event["status"]}
        facts |= event.get("counters", {})
        facts |= {k: v for k, v in event["metrics"].items() if not isinstance(v, list | dict)}
        if finding := event["finding"]:
            facts["finding"] = f"{finding['kind']}: {finding['message']}"
        self._slice(name, self._track(_HOST), start, length, facts)
        if work := event.get("work"):
            self._names[event["n"]] = name
            share = length // len(work)
            for place, item in enumerate(work):
                self._work(item, name, event["line"], start + place * share, share)
        for stretch in event["metrics"].get("timeline", ()):
            begin, end = (start + round(stretch[key] * 1e9) for key in ("start", "end"))
            track = self._track(stretch["stream"], ", device time")
            self._slice(self._names.get(stretch["n"], name), track, begin, end - begin, {})

    def _work(self, item: dict[str, Any], name: str, line: int, start: int, length: int) -> None:
        kind, stream = item["kind"], item["stream"]
        on_host = kind in (*_SYNCS, "query") or stream is None
        captured = item.get("captured") or kind == "end-capture"
        track = (
            self._track(_HOST) if on_host else self._track(stream, ", captured" * bool(captured))
        )
        here = Point(self._pid, track, start + length // 2)
        if kind == "work":
            uses = [f"{mode} {name}[{at} : {at + size}]" for mode, name, at, size in item["uses"]]
            facts = {"line": line, "uses": ", ".join(uses)}
            facts |= {key: item[key] for key in ("graph", "nodes") if key in item}
            self._slice(name, track, start, length, facts)
        else:
            self._slice(kind, track, start, length, {"line": line})
        for source in self._awaited(item):
            self._file.arrow(source, here)
        if kind == "record":
            self._records[item["event"]] = here
        if not on_host and not captured:
            self._latest[stream] = here

    def _awaited(self, item: dict[str, Any]) -> list[Point]:
        match item["kind"]:
            case "wait" | "event-sync":
                return [self._records[item["event"]]] if item["event"] in self._records else []
            case "sync":
                streams = [item["stream"]]
            case "device-sync":
                known = self._streams.items()
                streams = [key for key, s in known if s["facts"]["device"] == item["device"]]
            case _:
                streams = []
        return [self._latest.pop(stream) for stream in streams if stream in self._latest]

    def _follow(self, changed: Iterable[dict[str, Any]], time: int) -> None:
        for thing in changed:
            if thing["kind"] == "stream":
                self._streams[thing["id"]] = thing
            elif thing["kind"] == "device":
                name, used = thing["name"], thing["facts"]["used"]
                if used != self._used.get(name, 0):
                    self._used[name] = used
                    self._file.count(f"{name} used", self._pid, time, used)

    def _track(self, stream: int | None, suffix: str = "") -> int:
        if (stream, suffix) not in self._tracks:
            name = "host" if stream is None else f"stream {stream}"
            if stream in self._streams:
                known = self._streams[stream]
                name = f"{known['name']} on device {known['facts']['device']}"
            self._tracks[stream, suffix] = self._file.track(self._pid, name + suffix)
        return self._tracks[stream, suffix]

    def _slice(self, name: str, track: int, start: int, length: int, facts: dict[str, Any]) -> None:
        self._file.slice(name, Point(self._pid, track, start), length, facts)
