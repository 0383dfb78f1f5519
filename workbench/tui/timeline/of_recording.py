"""The timeline of one recorded process. It grows with each update from the checker."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from workbench.base.text import counted, rough_size, time_text
from workbench.tui.feed import messages
from workbench.tui.feed.messages import CALL, CHANGE, NO_CHAIN, NODE, Recorded
from workbench.tui.search import Search
from workbench.tui.timeline.calls import NONE, Kind, Lane, Timeline
from workbench.tui.timeline.rows import Array, Rows


class Known(list[Recorded]):
    """All processes share it."""

    began = 0.0

    def kinds(self, numbers: Array) -> Array:
        distinct, which = np.unique(numbers, return_inverse=True)
        return np.array([self[each].kind for each in distinct], np.uint8)[which]

    def matching(self, term: re.Pattern[str]) -> Array:
        texts = (f"{e.place}\n{e.verb} {e.subject}\n{e.callers}" for e in self)
        return np.array([bool(term.search(text)) for text in texts], bool)

    def since(self, time: float) -> float:
        return max(time - self.began, 0) if time else 0


class InUse:
    def __init__(self) -> None:
        self._rows, self._before = Rows(CHANGE, total="q"), 0
        self.peak = self.now = self.dropped = 0

    def extend(self, changes: bytearray) -> None:
        new = self._rows.extend(changes)
        self._rows["total"][new] = totals = self.now + self._rows["bytes"][new].cumsum()
        self.now, self.peak = int(totals[-1]), max(self.peak, int(totals.max()))

    def _at(self, row: int) -> int:
        return int(self._rows["total"][row - 1]) if row else self._before

    def most(self, first: int, end: int) -> int:
        later = self._rows.of_calls(self.dropped + first + 1, self.dropped + end)
        return int(self._rows["total"][later].max(initial=self._at(later.start)))

    def drop(self, first: int) -> None:
        kept = self._rows.of_calls(first)
        self._before, self.dropped = self._at(kept.start), first
        self._rows.keep(kept)


class RecordedTimeline(Timeline):
    """Rows count calls from the start of the run, and all else from the first that is kept."""

    amounts: dict[str, InUse]

    def __init__(self, known: Known) -> None:
        super().__init__()
        self.known, self.calls, self._nodes = known, Rows(CALL), Rows(NODE)
        self.lanes = [self.host]
        self._range_starts: list[int] = []
        self._range_names: list[tuple[str, ...]] = []
        self._accesses: list[tuple[str, int]] = []

    @property
    def size(self) -> int:
        return self.calls.size + self._nodes.size

    def extend(self, new: messages.Process) -> None:
        self.lanes += (Lane(each.name, each.kind, each.context) for each in new.streams)
        self._place(self.calls.extend(new.calls))
        self._nodes.extend(new.nodes)
        for name, changes in new.changes.items():
            self.amounts.setdefault(name, InUse()).extend(changes)
            self.amounts[name].dropped = self.dropped
        self._range_starts += (call for call, _ in new.ranges)
        self._range_names += (names for _, names in new.ranges)

    def _place(self, new: slice) -> None:
        lanes, kinds = self.calls["lane"][new], self.known.kinds(self.calls["what"][new])
        waited = np.maximum(self.calls["waited"][new] - self.dropped, NONE)
        self.kinds += kinds.tobytes()
        self.waited.frombytes(waited.astype("i").tobytes())
        self.lane_of += map(self.lanes.__getitem__, lanes.tolist())
        self.early.update((new.start + np.flatnonzero(self.calls["early"][new])).tolist())
        order = lanes.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(lanes[order], prepend=-1)).tolist()
        for start, end in pairwise([*starts, len(order)]):
            own = order[start:end]
            if not (lane := self.lanes[lanes[own[0]]]).calls and lane is not self.host:
                self.streams.append(lane)
            lane.calls.frombytes((new.start + own).astype("i").tobytes())
            lane.kinds += kinds[own].tobytes()

    def drop(self, count: int) -> None:
        self.dropped += count
        self.calls.keep(slice(count, None))
        self._nodes.keep(self._nodes.of_calls(self.dropped))
        for amount in self.amounts.values():
            amount.drop(self.dropped)
        ended = max(bisect_right(self._range_starts, self.dropped) - 1, 0)
        del self._range_starts[:ended], self._range_names[:ended]
        for lane in (self.host, *self.streams):
            lane.calls, lane.kinds = array("i"), bytearray()
        self.streams, self.lane_of, self.early = [], [], set()
        self.kinds, self.waited = bytearray(), array("i")
        self._place(slice(0, len(self.calls)))

    def about_dropped(self) -> str:
        return f"the {self.dropped:,} earlier calls are only in the saved recording"

    def position(self, index: int) -> int:
        """Of the call with this index, or of its graph's launch. NONE if it is not kept."""
        return int(self.calls["index"].searchsorted(index, "right")) - 1

    def mark(self, accesses: Sequence[tuple[str, int]], *, race: bool) -> None:
        """Each access has a letter, and its call's index."""
        self.marked, self.races, self._accesses = {}, [], list(accesses)
        found = [
            (letter, at)
            for letter, index in accesses
            if (at := self.position(index)) != NONE
            and (self.calls["index"][at] == index or self.kinds[at] == Kind.GRAPH)
        ]
        if race and len(found) == 2:
            self.mark_race(*(call for _, call in found))
            return
        for letter, call in found:
            self.marked[call] = self.marked.get(call, "") + letter

    def _what(self, call: int) -> Recorded:
        what: Recorded = self.known[self.calls["what"][call]]
        return what

    def label(self, call: int) -> tuple[str, str]:
        own = self._what(call)
        if own.kind is Kind.MEMORY and (size := self.calls["written"][call]):
            return own.verb, f"{rough_size(size)} {own.name}".strip()
        return ("" if own.verb == "kernel" and own.name else own.verb), own.name

    def line(self, call: int) -> int:
        return self._what(call).line

    def place(self, call: int) -> str:
        return self._what(call).place

    def source(self, call: int) -> str:
        return self._what(call).source

    def time(self, call: int) -> float:
        return self.known.since(float(self.calls["time"][call]))

    def ranges(self, call: int) -> tuple[str, ...]:
        at = bisect_right(self._range_starts, self.dropped + call)
        return self._range_names[at - 1] if at else ()

    def facts(self, call: int) -> list[str]:
        facts = [f"at {time_text(self.time(call))}"] * bool(self.time(call))
        facts += [f'in "{" / ".join(names)}"' for names in [self.ranges(call)] if names]
        read, written = (int(self.calls[each][call]) for each in ("read", "written"))
        if self.kinds[call] == Kind.GRAPH:
            return [*facts, counted(read, "node")]
        sizes = {"reads": read, "writes": written} if self.kinds[call] > Kind.MEMORY else {}
        return facts + [f"{verb} {rough_size(size)}" for verb, size in sizes.items() if size]

    def in_range(self, term: re.Pattern[str]) -> Array:
        """For each call, whether it lies in a range of that name."""
        found = {names: bool(term.search(" / ".join(names))) for names in set(self._range_names)}
        starts = np.maximum(np.array(self._range_starts, int) - self.dropped, 0)
        lengths = np.diff(starts, prepend=0, append=len(self.calls))
        return np.repeat([False, *map(found.__getitem__, self._range_names)], lengths)

    def matching(self, search: Search) -> Array:
        """A graph's launch matches if a node does."""
        found = np.ones(len(self.calls), bool)
        for term in search.terms:
            whats = self.known.matching(term)
            lanes = np.array([bool(term.search(lane.name)) for lane in self.lanes])
            own = whats[self.calls["what"]] | lanes[self.calls["lane"]] | self.in_range(term)
            own[self._nodes["call"][whats[self._nodes["what"]]] - self.dropped] = True
            found &= own
        return np.flatnonzero(found)

    def nodes(self, call: int) -> Timeline | None:
        own = self._nodes.of_calls(self.dropped + call, self.dropped + call + 1)
        columns = (self._nodes[name][own].tolist() for name, _ in NODE.types[1:])
        nodes = list(zip(*columns, strict=True))
        if all(edge for _, edge, *_ in nodes):
            return None
        awaited = {edge for _, edge, what, *_ in nodes if self.known[what].kind is Kind.WAIT}
        made, lanes, recorded = messages.Process(""), dict[int, int](), dict[int, int]()
        placed: dict[int, int] = {}  # by index
        count = 0
        for chain, edge, what, index, read, written in nodes:
            if edge and edge not in (recorded if self.known[what].kind is Kind.WAIT else awaited):
                continue
            if chain not in lanes:
                lanes[chain] = len(lanes) + 1
                name = "order unknown" if chain == NO_CHAIN else f"branch {len(lanes)}"
                made.streams.append(messages.Stream(name, "nonblocking", 0))
            waited = recorded.get(edge, NONE)
            made.calls += CALL.pack(lanes[chain], what, index, waited, 0, read, written, False)
            (recorded if edge else placed).setdefault(edge or index, count)
            count += 1
        graph = RecordedTimeline(self.known)
        graph.extend(made)
        graph.title = f"the nodes of the launch at {self.place(call)}"
        inside = [(letter, placed[index]) for letter, index in self._accesses if index in placed]
        graph.marked = {node: letter for letter, node in inside}
        if len(inside) == 2 and inside[0][1] != inside[1][1]:
            graph.races.append((min(graph.marked), max(graph.marked)))
        return graph
