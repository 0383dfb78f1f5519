"""A burn-in's progress: a bar in a terminal, and a line a minute in a log."""

import time

import click
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from workbench.base.text import clock_text, counted, one_line
from workbench.runner.events import Progress
from workbench.runner.rows import row_title

_LOG_EVERY = 60.0


class BurnInProgress:
    def __init__(self, duration: float, *, bar: bool, quiet: bool) -> None:
        self._duration, self._quiet = duration, quiet
        self._began = self._logged = time.monotonic()
        self._round, self._failed = 1, 0
        self._live = Live(get_renderable=self._bar, transient=True) if bar else None
        if self._live:
            self._live.start()

    def __call__(self, event: Progress) -> None:
        self._round = max(self._round, event["round"])
        if (row := event["first_failure"]) and (finding := row["finding"]):
            self._failed += 1
            text = f"{finding['kind']}  {row_title(row)}: {finding['message']}"
            self._say(f"{clock_text(time.monotonic() - self._began)}  {one_line(text)}")
        elif not (self._live or self._quiet) and time.monotonic() - self._logged >= _LOG_EVERY:
            self._logged = time.monotonic()
            self._say(self._status())

    def _say(self, text: str) -> None:
        if self._live:
            self._live.console.print(Text(text, "red"))
        else:
            click.echo(text)

    def _status(self) -> str:
        elapsed = time.monotonic() - self._began
        times = f"{clock_text(elapsed)} of {clock_text(self._duration)}"
        last = ", the last" * (elapsed > self._duration)
        return f"{times}, round {self._round}{last}, {counted(self._failed, 'case')} failed"

    def _bar(self) -> Table:
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(self._duration, time.monotonic() - self._began, 24), self._status())
        return row

    def stop(self) -> None:
        if self._live:
            self._live.stop()
