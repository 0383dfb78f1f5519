"""The panels for a recording."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rich.text import Text

from workbench.record import report
from workbench.record.activity import COPY, IDLE, KERNEL, RECORD, WAIT, Activity
from workbench.record.hints import hint
from workbench.record.sides import IN_GRAPH
from workbench.record.verdict import Finding, Verdict
from workbench.text import counted, rough_size
from workbench.tui.look import MUTED, ON_BAD, fitted, flowed, plain, row
from workbench.tui.widgets.panel import ListPanel, Panel
from workbench.tui.widgets.scale import sparkline

_CELLS = {
    IDLE: ("·", MUTED), WAIT: ("○", "yellow"), RECORD: ("●", "yellow"),
    COPY: ("▒", "green"), KERNEL: ("▆", "blue"),
}  # fmt: skip
_LEGEND = {KERNEL: "kernel or CPU", COPY: "copy or fill", RECORD: "record", WAIT: "wait"}
_SIDES, _ON_SIDE = "AB", f"bold red {ON_BAD}"
_NAME, _COUNT = 20, 10  # the widths beside a lane


@dataclass
class Checked:
    """What the panels show. Until there is a verdict, the recording is still being read."""

    verdict: Verdict | None = None
    processes: dict[int, Activity] = field(default_factory=dict)
    finding: Finding | None = None
    outcomes: dict[int, Text] = field(default_factory=dict)  # of reducing, by a finding's id

    def shown(self) -> Iterator[tuple[list[Text], Activity, Finding | None]]:
        """Each process, the finding's first, with a heading if there are several."""
        own = self.finding.sources.process if self.finding else None
        for number in sorted(self.processes, key=lambda number: number != own):
            heading = [plain(f"process {number + 1}", "bold")] * (len(self.processes) > 1)
            yield heading, self.processes[number], self.finding if number == own else None


class Findings(ListPanel):
    TITLE = "Findings"

    def __init__(self, checked: Checked, on_move: Callable[[], None]) -> None:
        super().__init__("findings")
        self._checked, self._on_move = checked, on_move
        self.findings: list[Finding] = []

    def count_rows(self) -> int:
        return max(1, len(self.findings))

    def item(self, index: int) -> Text:
        if not self.findings:
            return plain("None." if self._checked.verdict else "Checking...", MUTED)
        finding = self.findings[index]
        times = f"  {finding.count:,} times" * (finding.count > 1)
        return row(("✗ ", "bold red"), f"{index + 1}. {report.title(finding)}", (times, MUTED))

    def moved(self) -> None:
        self._on_move()


class _View(Panel):
    def __init__(self, name: str, checked: Checked) -> None:
        super().__init__(name)
        self._checked = checked


class Detail(_View):
    TITLE = "Why"

    def draw(self) -> list[Text] | str:
        verdict, finding, rows = self._checked.verdict, self._checked.finding, list[Text]()
        if finding:
            if outcome := self._checked.outcomes.get(id(finding)):
                rows += outcome.wrap(self.app.console, self.room)
            for side, site, action in zip(
                _SIDES, finding.sites, report.actions(finding), strict=False
            ):
                head = row((side, _ON_SIDE), " ", (site.origin.place, "bold"), " ", action)
                rows += head.wrap(self.app.console, self.room)
                if site.origin.text:
                    rows += [row("  ", part) for part in self.wrapped(site.origin.text, "cyan", 2)]
            for cause in report.causes(finding):
                rows += self.wrapped(cause)
            rows += self.wrapped(f"fix: {hint(finding)}", "green")
        for remark in report.remarks(verdict) if verdict else ():
            rows += self.wrapped(remark, "yellow")
        return rows or (self.wrapped(report.summary(verdict)) if verdict else "")


class Lanes(_View):
    TITLE = "Streams, in the order of the calls"

    def draw(self) -> list[Text] | str:
        rows: list[Text] = []
        for heading, activity, finding in self._checked.shown():
            sides = [site.side for site in finding.sites] if finding else []
            # A free that is named only as the cause has no place among the calls.
            marks = [(mark, side) for mark, side in zip(_SIDES, sides, strict=False) if side.at]
            lanes = []
            for stream in sorted(activity.lanes):
                name = activity.names.get(stream, "?")
                own = [(m, s.at) for m, s in marks if s.stream.removeprefix(IN_GRAPH) == name]
                lanes.append((not own, self._lane(activity, stream, name or "the host", own)))
            rows += [*heading, *(lane for _, lane in sorted(lanes, key=lambda each: each[0]))]
            if idle := len(activity.names.keys() - activity.lanes.keys() - {0}):
                rows.append(plain(f"and {counted(idle, 'idle stream')}", MUTED))
        legend = [row(_CELLS[what], (f" {words}", MUTED)) for what, words in _LEGEND.items()]
        return [*rows, *flowed(Text(), legend, self.room)] if rows else ""

    def _lane(
        self, activity: Activity, stream: int, name: str, marks: list[tuple[str, int]]
    ) -> Text:
        width = max(2, self.room - _NAME - _COUNT)
        kinds = [IDLE] * width
        for at, what in activity.lanes[stream].items():
            for column in activity.columns(at, width)[: None if what >= COPY else 1]:
                kinds[column] = max(kinds[column], what)
        cells, last = [_CELLS[what] for what in kinds], -1
        for mark, at in marks:
            column = activity.columns(at // activity.per_slice, width)[0]
            last = column if column != last else column + 1 if column + 1 < width else column - 1
            cells[last] = mark, _ON_SIDE
        count = f"{activity.work[stream]:>{_COUNT},}" if activity.work[stream] else ""
        return row(fitted(plain(name), _NAME), *cells, (count, MUTED))


class Use(_View):
    TITLE = "Memory from the driver, and its peak"

    def draw(self) -> list[Text] | str:
        rows, width = [], max(2, self.room - _NAME - _COUNT)
        for heading, activity, _ in self._checked.shown():
            rows += heading
            for kind in activity.used:
                use = activity.use(kind)
                plot, peak = sparkline(use, width), rough_size(max(use))
                rows.append(row(f"{kind:{_NAME}}", (plot, "blue"), f"{peak:>{_COUNT}}"))
        return rows or ("None was allocated." if self._checked.verdict else "")
