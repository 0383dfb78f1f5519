"""Chrome's trace JSON, for Perfetto: a process for each case, and a track for each stream."""

import itertools
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from workbench.base.files import Output
from workbench.runner.events import CaseStarted, Event, MachineData, StepFinished
from workbench.runner.rows import row_title

_ORDER = "simulated: the axis shows order, not time"
_TIME = "the host's clock: work is drawn when it was queued, except on tracks marked device time"
_TICK = 1_000_000  # all times here are whole nanoseconds, so that slices nest exactly
_HOST = None
_SYNCS = ("sync", "device-sync", "event-sync")
_Point = tuple[int, int]  # a track and a time


class TraceReport:
    def __init__(self, output: Output) -> None:
        self._output = output
        # A long loop makes more entries than memory should hold.
        self._entries = tempfile.TemporaryFile("w+")  # noqa: SIM115 - closed when the run ends
        self._comma = ""
        self._lost = False
        self._ids = itertools.count(1)
        self._machines: list[MachineData] = []
        self._case: _CaseTrace | None = None

    def __call__(self, event: Event) -> None:
        match event["type"]:
            case "run_started":
                self._machines = event.get("machines", [event["machine"]])
            case "case_started":
                origin = self._case.end + _TICK if self._case else 0
                self._case = _CaseTrace(event, origin, self._ids, self._write)
            case "step" if self._case:
                self._case.step(event)
            case "run_finished" if not self._lost:
                self._finish(event["interrupted"])

    def _write(self, entry: dict[str, Any]) -> None:
        try:
            self._entries.write(f"{self._comma}\n{json.dumps(entry)}")
        except OSError:
            self._lost = True
            with self._output.naming_errors(), self._entries:
                raise
        self._comma = ","

    def _finish(self, interrupted: bool) -> None:
        axes = {_ORDER if machine["simulated"] else _TIME for machine in self._machines}
        about = {"axis": "; ".join(sorted(axes)), "interrupted": interrupted}
        with self._output.naming_errors(), self._entries, self._output.open() as file:
            self._entries.seek(0)
            file.write('{"traceEvents": [')
            shutil.copyfileobj(self._entries, file)
            file.write(f'\n],\n"otherData": {json.dumps(about | {"machines": self._machines})}}}\n')


class _CaseTrace:
    def __init__(
        self,
        event: CaseStarted,
        origin: int,
        ids: Iterator[int],
        write: Callable[[dict[str, Any]], None],
    ) -> None:
        self.end = self._origin = origin
        self._ids, self._write, self._pid = ids, write, next(ids)
        self._simulated = event["machine"]["simulated"]
        self._streams: dict[int, dict[str, Any]] = {}
        self._tracks: dict[tuple[int | None, str], int] = {}
        self._used: dict[str, int] = {}
        self._records: dict[int, _Point] = {}  # of each event, the latest
        self._latest: dict[int, _Point] = {}  # of each stream, unless the host has waited since
        self._names: dict[int, str] = {}  # of each step that has queued work
        name = f"{event['heading']['file']}: {row_title(event['heading'])}"
        self._add("M", "process_name", 0, 0, args={"name": name + f" ({_ORDER})" * self._simulated})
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
        here = (track, start + length // 2)
        if kind == "work":
            uses = [f"{mode} {name}[{at} : {at + size}]" for mode, name, at, size in item["uses"]]
            facts = {"line": line, "uses": ", ".join(uses)}
            facts |= {key: item[key] for key in ("graph", "nodes") if key in item}
            self._slice(name, track, start, length, facts)
        else:
            self._slice(kind, track, start, length, {"line": line})
        for source in self._awaited(item):
            self._arrow(source, here)
        if kind == "record":
            self._records[item["event"]] = here
        if not on_host and not captured:
            self._latest[stream] = here

    def _awaited(self, item: dict[str, Any]) -> list[_Point]:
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
                    self._add("C", f"{name} used", 0, time, args={"bytes": used})

    def _track(self, stream: int | None, suffix: str = "") -> int:
        if (stream, suffix) not in self._tracks:
            track = self._tracks[stream, suffix] = next(self._ids)
            name = "host" if stream is None else f"stream {stream}"
            if stream in self._streams:
                known = self._streams[stream]
                name = f"{known['name']} on device {known['facts']['device']}"
            self._add("M", "thread_name", track, 0, args={"name": name + suffix})
        return self._tracks[stream, suffix]

    def _slice(self, name: str, track: int, start: int, length: int, facts: dict[str, Any]) -> None:
        self._add("X", name, track, start, dur=length / 1e3, args=facts)

    def _arrow(self, source: _Point, target: _Point) -> None:
        arrow = next(self._ids)
        self._add("s", "wait", *source, cat="order", id=arrow)
        self._add("f", "wait", *target, cat="order", id=arrow, bp="e")  # to the enclosing slice

    def _add(self, phase: str, name: str, track: int, time: int, **more: Any) -> None:
        place = {"pid": self._pid, "tid": track or self._pid, "ts": time / 1e3}
        self._write({"ph": phase, "name": name, **place, **more})
