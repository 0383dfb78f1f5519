"""The timeline of a scenario, from what its steps have queued."""

from collections.abc import Sequence
from functools import cached_property

from workbench.base.text import counted, exact_size, listed, rough_size, time_text
from workbench.tui.snapshot import Mark, Snapshot
from workbench.tui.timeline.calls import NONE, Kind, Lane, LaneKind, Timeline

_KINDS = {
    "record": Kind.RECORD, "wait": Kind.WAIT, "query": Kind.QUERY,
    "sync": Kind.SYNC, "device-sync": Kind.SYNC, "event-sync": Kind.SYNC,
    "begin-capture": Kind.CAPTURE, "end-capture": Kind.CAPTURE,
}  # fmt: skip
_BY_VERB = {"copies": Kind.COPY} | dict.fromkeys(("allocates", "frees", "unmaps"), Kind.MEMORY)
_VERBS = {
    "record": "record", "wait": "wait for", "query": "query",
    "sync": "sync", "device-sync": "sync", "event-sync": "sync",
    "begin-capture": "[capture", "end-capture": "end]",
}  # fmt: skip
_MOST_USES = 6


def _kind(mark: Mark) -> Kind:
    if (kind := _KINDS.get(mark.kind)) is not None:
        return kind
    if "graph" in mark.work:
        return Kind.GRAPH
    uses = mark.work.get("uses")
    return _BY_VERB.get(uses[0][0], Kind.KERNEL) if uses else Kind.KERNEL


class CaseTimeline(Timeline):
    """With `nodes`, it is that of one graph."""

    def __init__(self, snapshot: Snapshot, text: str, nodes: Sequence[Mark] | None = None) -> None:
        super().__init__()
        self._snapshot, self._text = snapshot, text
        self._lanes: dict[int | None, Lane] = {None: self.host}
        self._marks = list(snapshot.marks if nodes is None else nodes)
        self._of_graph = nodes is not None
        if nodes is None:
            if snapshot.calls > len(self._marks):
                self._marks[:0] = self._forgotten()
            self.dropped = snapshot.calls - len(self._marks)
            for stream in snapshot.of_kind("stream"):
                if stream["line"]:  # a default stream appears once it is used
                    self._lane(stream["id"])
        self._add_marks()
        if nodes is None:
            self._add_times()
            own = (at for at, mark in enumerate(self._marks) if mark.n == snapshot.failed)
            self.marked |= dict.fromkeys([*own][-1:], "")

    def _forgotten(self) -> list[Mark]:
        """Stand-ins for work that is no longer kept, but was measured or is in a race."""
        lines = {(part.n, part.stream): 0 for part in self._snapshot.timed}
        for earlier in filter(None, (mark.work.get("earlier") for mark in self._marks)):
            lines[earlier["n"], earlier["stream"]] = earlier.get("line", 0)
        return [
            Mark(n, line, "work", stream, "", "work", {}, {})
            for (n, stream), line in sorted(lines.items(), key=lambda item: item[0][0])
            if n < self._marks[0].n
        ]

    def _lane(self, key: int | None) -> Lane:
        if key not in self._lanes:
            stream = self._snapshot.things.get(key or 0)
            lane = Lane("a stream", alive=False)
            if stream:
                facts = stream["facts"]
                kind: LaneKind = "nonblocking" if facts["nonblocking"] else "blocking"
                name = stream["name"] + f"@{facts['device']}" * bool(facts["device"])
                kind = "legacy" if stream["name"] == "default" else kind
                lane = Lane(name, kind, facts["device"], stream["alive"])
            self._lanes[key] = lane
            self.streams.append(lane)
        return self._lanes[key]

    def _add_marks(self) -> None:
        latest: dict[int | None, int] = {}  # of each event, graph and stream, by its id
        self._work: dict[tuple[int, int | None], list[int]] = {}  # by step and stream
        for mark in self._marks:
            work, kind, waited = mark.work, _kind(mark), NONE
            if kind in (Kind.WAIT, Kind.SYNC):
                waited = latest.get(work.get("event") or work["stream"] or 0, NONE)
            elif kind == Kind.GRAPH:
                waited = latest.get(work.get("launches", 0), NONE)
            call = self.add(self._lane(mark.stream), kind, waited)
            if mark.kind == "refused":
                self.refused.add(call)
            elif not work.get("captured") and mark.kind != "race":
                latest[mark.stream] = call
            elif work.get("captured") and not self._of_graph:
                self.captured[call] = work.get("into", 0)
            orders = kind in (Kind.RECORD, Kind.GRAPH) and not work.get("unordered")
            if orders and mark.kind != "race":
                latest[work.get("event") or work.get("launches")] = call
            if earlier := work.get("earlier"):
                self.refused.add(call)
                self.mark_race(self._work.get((earlier["n"], earlier["stream"]), [call])[-1], call)
            elif kind >= Kind.MEMORY:
                self._work.setdefault((mark.n, mark.stream), []).append(call)

    def _add_times(self) -> None:
        for part in self._snapshot.timed:
            calls = self._work.get((part.n, part.stream), ())
            if (call := next((c for c in calls if c not in self.times), None)) is not None:
                self.times[call] = part.start, part.end
        self.timed = "each step separately, drawn one after another"
        if loop := self._snapshot.timed_loop:
            self.timed = (
                f"the repeat on line {loop['line']}, overlap {loop['metrics']['overlap']:.2f}"
            )

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n", max(mark.line for mark in self._marks))

    def label(self, call: int) -> tuple[str, str]:
        mark = self._marks[call]
        verb = _VERBS.get(mark.kind) or mark.op.removeprefix("graph.").removeprefix("kernel.")
        return verb, "" if self.kinds[call] == Kind.CAPTURE else mark.subject

    def line(self, call: int) -> int:
        return self._marks[call].line

    def place(self, call: int) -> str:
        mark = self._marks[call]
        turn = ", ".join(f"{name} = {count}" for name, count in mark.counters.items())
        return f"line {mark.line}" + f" ({turn})" * bool(turn) if mark.line else f"step {mark.n}"

    def source(self, call: int) -> str:
        line = self.line(call)
        return "".join(self._lines[line - 1 : line]).strip().removeprefix("- ")

    def buffer(self, call: int) -> str:
        """The one that it writes, or else reads."""
        uses = self._marks[call].work.get("uses")
        return str(uses[-1][1]) if uses else ""

    def facts(self, call: int) -> list[str]:
        work, facts = self._marks[call].work, []
        if "nodes" in work:
            facts.append(counted(work["nodes"], "node"))
        if uses := work.get("uses"):
            touched = (
                f"{verb} {name}[{exact_size(start)} : {exact_size(start + size)}]"
                for verb, name, start, size in uses
            )
            facts.append(listed(dict.fromkeys(touched), most=_MOST_USES))
        if work.get("bytes"):
            facts.append(f"{rough_size(work['bytes'])} in all")
        if "earlier" in work:
            facts.append("not run, because of the race")
        elif call in self.refused:
            facts.append("it failed, and queued no work")
        if call in self.times:
            facts.append(f"took {time_text(self.times[call][1] - self.times[call][0])}")
        return facts + ["captured, not run"] * (call in self.captured)

    def nodes(self, call: int) -> Timeline | None:
        mark = self._marks[call]
        if not (nodes := self._snapshot.graphs.get(mark.work.get("launches", 0))):
            return None
        graph = CaseTimeline(self._snapshot, self._text, nodes)
        graph.title = f"the nodes of {mark.subject}"
        for race in (later for earlier, later in self.races if call in (earlier, later)):
            side = self._marks[race].work
            line = (side if race == call else side["earlier"]).get("node")
            own = (at for at, node in enumerate(nodes) if node.line == line)
            graph.marked |= dict.fromkeys(own, self.marked[call])
        return graph
