"""Progress and results in a terminal, or as plain text in a log."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from workbench.base.text import counted, one_line, time_text
from workbench.node.gpus import gpus_of, telemetry_text
from workbench.node.soak import drift, drift_text
from workbench.reports import wording
from workbench.reports.sweeps import by_place, sweep_lines, transfer_lines
from workbench.reports.wording import failure_lines
from workbench.runner.events import CaseResult, Event, Heading, MachineData, RunFinished
from workbench.runner.rows import place_text, row_title

if TYPE_CHECKING:
    from workbench.node.burn_in import BurnInProgress

_MARKS = {
    "passed": ("PASS", "green"),
    "failed": ("FAIL", "red"),
    "skipped": ("SKIP", "yellow"),
    "error": ("ERROR", "magenta"),
}
_MOST_REASONS = 3
_VERDICTS = {"good": "green", "bad": "red", "not judged": "yellow"}
_ROLES: dict[str, dict[str, Any]] = {
    "source": {},
    "note": {"fg": "cyan"},
    "cause": {"fg": "red"},
    "log": {"dim": True},
    "fix": {"fg": "green"},
}


class ConsoleReport:
    def __init__(self, quiet: bool = False, duration: float = 0.0) -> None:
        self._quiet, self._duration = quiet, duration
        self._burn_in: BurnInProgress | None = None
        self._nodes: list[MachineData] = []
        self._fancy = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        self._sources: dict[int, str] = {}
        self._total = 0
        self._results: list[CaseResult] = []
        self._simulated = ""
        self._failures: list[str] = []

    def __call__(self, event: Event) -> None:
        match event["type"]:
            case "run_started":
                self._total = len(event["cases"])
                self._machines(event.get("machines", [event["machine"]]))
                if self._duration:
                    self._start_burn_in()
            case "progress" if self._burn_in:
                self._burn_in(event)
            case "case_started":
                self._end_burn_in()
                self._sources[event["case"]] = event["source"]
                self._progress(event["heading"])
            case "case_finished":
                self._results.append(event["result"])
                self._case(event["result"], self._sources.pop(event["case"], ""))
            case "run_finished":
                self._end_burn_in()
                self._summary(event)
                self._verdicts(event)

    def _start_burn_in(self) -> None:
        from workbench.node.burn_in import BurnInProgress  # other runs start sooner without Rich

        self._burn_in = BurnInProgress(self._duration, bar=self._fancy, quiet=self._quiet)

    def _end_burn_in(self) -> None:
        if self._burn_in:
            self._burn_in.stop()

    def _machines(self, machines: list[MachineData]) -> None:
        self._nodes = machines
        for machine in machines:
            node = f"node {machine['node']}: " if "node" in machine else ""
            text = wording.machine_text(machine) if machine["devices"] else "did not start"
            self._say(self._style(node + text, bold=True))
        if any(simulated := [machine["simulated"] for machine in machines if machine["devices"]]):
            self._simulated = " (simulated)" if all(simulated) else " (partly simulated)"

    def _style(self, text: str, **style: Any) -> str:
        return click.style(one_line(text), **style) if self._fancy else one_line(text)

    def _say(self, text: str) -> None:
        click.echo("\r\x1b[K" * self._fancy + text, color=self._fancy)

    def _progress(self, heading: Heading) -> None:
        if self._fancy:
            name = row_title(heading)
            text = f"{len(self._results) + 1}/{self._total} {name}"[
                : (os.get_terminal_size().columns or 80) - 1
            ]
            click.echo("\r\x1b[K" + self._style(text, dim=True), nl=False)

    def _case(self, result: CaseResult, source: str) -> None:
        status, finding = result["status"], result["finding"]
        mark, colour = _MARKS[status]
        mark = self._style(f"{mark:<5}", fg=colour, bold=True)
        name = row_title(result)
        if rounds := result.get("rounds"):
            failed = f"failed in {result['failed_rounds']} of " * bool(result["failed_rounds"])
            name += f", {failed}{counted(rounds, 'round')}"
        if finding and status in ("failed", "error"):
            kind = self._style(finding["kind"], bold=True)
            self._say(f"{mark} {one_line(result['file'])}  {kind}  {name}")
            for role, text in failure_lines(finding, source):
                self._say(self._style(text, **_ROLES[role]))
            self._failures.append(
                f"{mark} {one_line(result['file'])}:{finding['line']}  {kind}  {name}"
            )
        elif self._quiet:
            return
        else:
            reason = self._style(f": {result['reason']}", fg="yellow") if result["reason"] else ""
            self._say(f"{mark} {self._style(result['file'], dim=True)}  {name}{reason}")
        for step in result["steps"]:
            tables = [line for _, each in wording.turns(step) for line in transfer_lines(each)]
            for line in (*wording.step_remarks(step), *tables):
                self._say(self._style(f"      {line}", dim=True))
        for line in result.get("output", "").splitlines():
            self._say(self._style(f"      > {line}", dim=True))

    def _sweeps(self) -> list[str]:
        """The tables of each node and device apart, and of a soak only the last round's."""
        places = by_place(self._results, lambda row: place_text(row, ("node", "device")))
        lines = []
        for place, rows in places.items():
            if tables := sweep_lines(rows):
                lines += ["", self._style(f"On {place}", bold=True)] * bool(place) + tables
        return lines

    def _summary(self, event: RunFinished) -> None:
        for line in () if self._quiet else self._sweeps():
            self._say(line)
        self._say("")
        done = len(self._results)
        for entry in drift(self._results):
            self._say(self._style(drift_text(entry)))
        for gpu in gpus_of(self._nodes, event):
            if text := telemetry_text(gpu):
                self._say(self._style(f"{gpu.title}: {text}"))
        for failure in self._failures if done > 1 else ():
            self._say(failure)
        text = f"{wording.summary_text(event['summary'])} in {time_text(event['seconds'])}"
        text += self._simulated
        if done < self._total:
            text += f"; {'interrupted with ' * event['interrupted']}{self._total - done} not run"
        elif event["interrupted"] and self._duration:
            text += "; interrupted"
        self._say(self._style(text, bold=True, fg="red" if self._failures else "green"))

    def _verdicts(self, event: RunFinished) -> None:
        if "verdicts" not in event:
            return
        self._say("")
        for gpu in gpus_of(self._nodes, event):
            verdict = self._style(str(gpu.verdict), bold=True, fg=_VERDICTS[str(gpu.verdict)])
            name = gpu.title + (f" ({gpu.info['name']}, {gpu.info['bus_id']})" if gpu.info else "")
            reasons = "; ".join(gpu.reasons[:_MOST_REASONS])
            if (more := len(gpu.reasons) - _MOST_REASONS) > 0:
                reasons += f"; and {more} more"
            self._say(f"{one_line(name)}: {verdict}: {one_line(reasons)}")
            if gpu.parts:
                self._say(self._style(f"  ran: {gpu.parts_text}", dim=True))
            for step in gpu.next_steps:
                self._say(self._style(f"  next: {step}", **_ROLES["fix"]))
