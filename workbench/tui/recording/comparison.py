"""A recording's findings, compared with those of an earlier recording."""

from collections.abc import Sequence
from pathlib import Path

from textual import work

from workbench.findings.baseline import Baseline, Failure
from workbench.tables import Table
from workbench.tui.comparison import Comparison, table_of
from workbench.tui.recording.link import Checker
from workbench.tui.recording.state import State


def _failures(state: State) -> list[Failure]:
    return [
        Failure(each.keys, each.title, each.count, each.advice.removeprefix("fix: "))
        for each in state.findings
    ]


class RecordingComparison(Comparison):
    def __init__(self, earlier: Path, options: Sequence[str], later: State, path: Path) -> None:
        super().__init__(earlier.name, path.name)
        self._checker, self._failure = Checker(earlier, options), ""
        self._earlier, self._later = State(), later

    def on_mount(self) -> None:
        self._follow()

    def on_unmount(self) -> None:
        self._checker.close()

    @work
    async def _follow(self) -> None:
        async for update in self._checker.updates():
            self._earlier.apply_verdict(update)
        if not self._earlier.ended:
            self._failure = await self._checker.failure()

    def table(self) -> Table:
        earlier, later = self._earlier, self._later
        if self._failure or not earlier.ended:
            return Table("", {}, [], [self._failure or f"checking: {earlier.status.summary}"])
        doubt = later.status.doubt if later.ended else "it has not arisen so far"
        baseline = Baseline(_failures(earlier), earlier.status.unjudged)
        doubt = doubt or baseline.doubt(later.status.unjudged)
        notes = [f"before: {earlier.status.summary}", f"after: {later.status.summary}"]
        return table_of(baseline.changes(_failures(later), lambda _: doubt), notes)
