"""Which parts of a run were watched."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.base.text import counted, shortened, time_text
from workbench.findings.words import on_ranks
from workbench.trace.calls import Call
from workbench.trace.reader import Recording

_MOST_RANGES, _LONGEST_RANGE = 4, 40


@dataclass
class Window:
    """Of one process."""

    opening: Call
    seconds: float = 0

    def as_json(self) -> dict[str, Any]:
        keys = "rank", "process", "time", "ranges"
        return {key: getattr(self.opening, key) for key in keys} | {"seconds": self.seconds}


class Windows:
    def __init__(self) -> None:
        self.all: list[Window] = []
        self._open: dict[int, Window] = {}  # by process
        self._ranks: set[int] = set()  # of all processes

    def pass_edge(self, site: Call, *, opens: bool) -> None:
        if site.rank is not None:
            self._ranks.add(site.rank)
        if closed := self._open.pop(site.process_index, None):
            closed.seconds = max(0, (site.time or 0) - (closed.opening.time or 0))
        if opens:
            self._open[site.process_index] = opened = Window(site)
            self.all.append(opened)

    def notes(self, recordings: Sequence[Recording]) -> list[str]:
        """The times are those of the process that was watched for longest."""
        if not self.all:
            return []
        by_process = defaultdict(list)
        for each in self.all:
            by_process[each.opening.process_index].append(each)
        own = max(by_process.values(), key=_seconds)
        first = own[0].opening
        began = min(each.start.epoch + each.start.time for each in recordings) / 1e9
        ranks = {each.opening.rank for each in self.all if each.opening.rank is not None}
        parts = [
            f"watched {time_text(_seconds(own))} in {counted(len(own), 'window')}",
            f" {on_ranks(ranks)}" * bool(ranks),
            f" in {len(by_process)} processes" * (len(by_process) > 1 and not ranks),
            f" ({asked_in(recordings)}), from {time_text((first.time or began) - began)} on",
            f", {in_ranges(first)}" * bool(first.ranges),
        ]
        unwatched = self._ranks - ranks
        return [
            "".join(parts) + "; the rest of the run was not checked",
            *([f"the window never opened {on_ranks(unwatched)}"] if unwatched else []),
        ]


def _seconds(windows: list[Window]) -> float:
    return sum(each.seconds for each in windows)


def asked_in(recordings: Sequence[Recording]) -> str:
    """The options that chose the windows, if there are any."""
    return next(filter(None, (each.start.window for each in recordings)), "")


def in_ranges(call: Call) -> str:
    """Its open NVTX ranges. Of many, the outermost and the innermost say most."""
    names = [shortened(name, _LONGEST_RANGE) for name in call.ranges or ()]
    if len(names) > _MOST_RANGES:
        names[_MOST_RANGES - 2 : -1] = ["..."]
    return f'in "{" / ".join(names)}"' * bool(names)
