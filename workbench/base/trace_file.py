"""Chrome's trace JSON, which Perfetto opens. Whole nanoseconds make slices nest exactly."""

import itertools
import json
import shutil
import tempfile
from collections.abc import Mapping
from typing import Any, NamedTuple

from workbench.base.files import Output


class Point(NamedTuple):
    process: int
    track: int
    time: int


class TraceFile:
    def __init__(self, output: Output) -> None:
        self._output = output
        # A long run makes more entries than memory should hold.
        self._entries = tempfile.TemporaryFile("w+")  # noqa: SIM115 - until `finish`
        self._comma = ""
        self.lost = False
        self.ids = itertools.count(1)  # for processes, tracks and arrows

    def process(self, name: str) -> int:
        self.add("M", "process_name", Point(own := next(self.ids), own, 0), args={"name": name})
        return own

    def track(self, process: int, name: str) -> int:
        self.add("M", "thread_name", Point(process, own := next(self.ids), 0), args={"name": name})
        return own

    def slice(self, name: str, start: Point, length: int, facts: Mapping[str, Any]) -> None:
        self.add("X", name, start, dur=length / 1e3, args=facts)

    def arrow(self, source: Point, target: Point, name: str = "wait") -> None:
        """Between the slices that hold the two points."""
        arrow = next(self.ids)
        self.add("s", name, source, cat="order", id=arrow)
        self.add("f", name, target, cat="order", id=arrow, bp="e")

    def count(self, name: str, process: int, time: int, size: int) -> None:
        self.add("C", name, Point(process, process, time), args={"bytes": size})

    def add(self, phase: str, name: str, at: Point, **more: Any) -> None:
        place = {"pid": at.process, "tid": at.track, "ts": at.time / 1e3}
        entry = json.dumps({"ph": phase, "name": name, **place, **more})
        try:
            self._entries.write(f"{self._comma}\n{entry}")
        except OSError:
            self.lost = True
            with self._output.naming_errors(), self._entries:
                raise
        self._comma = ","

    def finish(self, about: Mapping[str, Any]) -> None:
        with self._output.naming_errors(), self._entries, self._output.open() as file:
            self._entries.seek(0)
            file.write('{"traceEvents": [')
            shutil.copyfileobj(self._entries, file)
            file.write(f'\n],\n"otherData": {json.dumps(about)}}}\n')
