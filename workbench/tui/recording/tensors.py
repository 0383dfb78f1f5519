"""One process's tensors and allocations, and the life of each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.tui.feed import messages
from workbench.tui.feed.messages import TENSOR, TOUCH, Recorded, Verb
from workbench.tui.search import Search
from workbench.tui.timeline.calls import NONE
from workbench.tui.timeline.of_recording import RecordedTimeline
from workbench.tui.timeline.rows import Array, Rows


class Use(NamedTuple):
    """All that one line does to a tensor in the same way."""

    verb: str
    what: Recorded
    call: int  # the first, on the timeline. It is negative if that is no longer kept
    times: int = 1


class Tensors:
    """Each is known by its row. `freed` has what freed it, or NONE."""

    def __init__(self, timeline: RecordedTimeline) -> None:
        self._timeline = timeline
        self.rows, self._touches = Rows(TENSOR, freed="i", freed_at="q", segment="?"), Rows(TOUCH)

    @property
    def size(self) -> int:
        return self._touches.size

    def extend(self, process: messages.Process) -> None:
        rows, touches = self.rows, self._touches
        new = rows.extend(process.tensors)
        rows["freed"][new], rows["segment"][new] = NONE, False
        new = touches.extend(process.touches)
        segments = touches["tensor"][new][touches["verb"][new] == Verb.DIVIDED]
        rows["segment"][self.rows_of(segments)] = True
        frees = new.start + np.flatnonzero(touches["verb"][new] == Verb.FREED)
        freed = self.rows_of(touches["tensor"][frees])
        rows["freed"][freed], rows["freed_at"][freed] = (
            touches["what"][frees],
            touches["call"][frees],
        )

    def drop(self) -> None:
        """What ended before the first call that the timeline keeps."""
        first = self._timeline.dropped
        self._touches.keep(self._touches.of_calls(first))
        self.rows.keep((self.rows["freed"] == NONE) | (self.rows["freed_at"] >= first))

    def rows_of(self, tensors: Array) -> Array:
        """Of those that are kept."""
        rows = self.rows["tensor"].searchsorted(tensors)
        known = rows < len(self.rows)
        found: Array = rows[known][self.rows["tensor"][rows[known]] == tensors[known]]
        return found

    def of_call(self, call: int) -> list[int]:
        at = self._timeline.dropped + call
        tensors = (each["tensor"][each.of_calls(at, at + 1)] for each in (self.rows, self._touches))
        return list(dict.fromkeys(tensor for own in tensors for tensor in own.tolist()))

    def matching(self, search: Search) -> Array:
        """By the line or range that allocated them, or else by what uses them. Never a segment."""
        rows, timeline = self.rows, self._timeline
        found, calls = ~rows["segment"], rows["call"] - timeline.dropped
        for term in search.terms:
            whats = timeline.known.matching(term)
            own = whats[rows["what"]] | (timeline.in_range(term)[calls.clip(0)] & (calls >= 0))
            if not own.any():
                own[self.rows_of(self._touches["tensor"][whats[self._touches["what"]]])] = True
            found &= own
        return np.flatnonzero(found)

    def life(self, row: int) -> Iterator[Use]:
        rows, touches, timeline = self.rows, self._touches, self._timeline
        known, dropped = timeline.known, timeline.dropped
        yield Use("allocated", known[rows["what"][row]], int(rows["call"][row]) - dropped)
        later = touches.of_calls(rows["call"][row])
        own = later.start + np.flatnonzero(touches["tensor"][later] == rows["tensor"][row])
        lanes = timeline.calls["lane"][(touches["call"][own] - dropped).clip(0)].astype(int)
        ways = (lanes << 34) | (touches["what"][own].astype(int) << 3) | touches["verb"][own]
        _, firsts, counts = np.unique(ways, return_index=True, return_counts=True)
        for at, count in sorted(zip(own[firsts].tolist(), counts.tolist(), strict=True)):
            verb, call = Verb(touches["verb"][at]), int(touches["call"][at]) - dropped
            yield Use(verb.name.lower(), known[touches["what"][at]], call, count)
        if rows["freed"][row] != NONE:
            starts, sizes = rows["address"].astype(int), rows["size"]
            others = (starts < starts[row] + sizes[row]) & (starts[row] < starts + sizes)
            others &= (rows["level"] == rows["level"][row]) & (
                rows["call"] >= rows["freed_at"][row]
            )
            for other in row + 1 + np.flatnonzero(others[row + 1 :])[:1]:
                yield Use("reused", known[rows["what"][other]], int(rows["call"][other]) - dropped)
