"""Progress and results in a terminal, or as plain text in a log."""

import os
import sys
from typing import Any

import click

from workbench.reports import wording
from workbench.runner.events import Event
from workbench.scenario.loader import title
from workbench.text import printable, time_text

_MARKS = {
    "passed": ("PASS", "green"),
    "failed": ("FAIL", "red"),
    "skipped": ("SKIP", "yellow"),
    "error": ("ERROR", "magenta"),
}
_ROLES: dict[str, dict[str, Any]] = {
    "source": {},
    "note": {"fg": "cyan"},
    "cause": {"fg": "red"},
    "log": {"dim": True},
    "fix": {"fg": "green"},
}


class ConsoleReport:
    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._fancy = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        self._sources: dict[int, str] = {}
        self._total = self._done = 0
        self._simulated = False
        self._failures: list[str] = []

    def __call__(self, event: Event) -> None:
        match event["type"]:
            case "run_started":
                self._total, self._simulated = len(event["cases"]), event["machine"]["simulated"]
                self._say(self._style(wording.machine_text(event["machine"]), bold=True))
            case "case_started":
                self._sources[event["case"]] = event["source"]
                self._progress(event["heading"])
            case "case_finished":
                self._done += 1
                self._case(event["result"], self._sources.pop(event["case"], ""))
            case "run_finished":
                self._summary(event)

    def _style(self, text: str, **style: Any) -> str:
        return click.style(printable(text), **style) if self._fancy else printable(text)

    def _say(self, text: str) -> None:
        click.echo("\r\x1b[K" * self._fancy + text, color=self._fancy)

    def _progress(self, heading: dict[str, Any]) -> None:
        if self._fancy:
            name = title(heading["name"], heading["params"]).replace("\n", " ")
            text = f"{self._done + 1}/{self._total} {name}"[
                : (os.get_terminal_size().columns or 80) - 1
            ]
            click.echo("\r\x1b[K" + self._style(text, dim=True), nl=False)

    def _case(self, result: dict[str, Any], source: str) -> None:
        status, finding = result["status"], result["finding"]
        mark, colour = _MARKS[status]
        mark = self._style(f"{mark:<5}", fg=colour, bold=True)
        name = printable(title(result["name"], result["params"]))
        if status in ("failed", "error"):
            kind = self._style(finding["kind"], bold=True)
            self._say(f"{mark} {printable(result['file'])}  {kind}  {name}")
            for role, text in wording.finding_lines(finding, source):
                self._say(self._style(text, **_ROLES[role]))
            self._failures.append(
                f"{mark} {printable(result['file'])}:{finding['line']}  {kind}  {name}"
            )
        elif self._quiet:
            return
        else:
            reason = self._style(f": {result['reason']}", fg="yellow") if result["reason"] else ""
            self._say(f"{mark} {self._style(result['file'], dim=True)}  {name}{reason}")
        for step in result["steps"]:
            for remark in _remarks(step):
                self._say(
                    self._style(
                        f"      line {step['line']} {step.get('label') or step['op']}: {remark}",
                        dim=True,
                    )
                )
        for line in result.get("output", "").splitlines():
            self._say(self._style(f"      > {line}", dim=True))

    def _summary(self, event: Event) -> None:
        self._say("")
        for failure in self._failures if self._done > 1 else ():
            self._say(failure)
        text = f"{wording.summary_text(event['summary'])} in {time_text(event['seconds'])}"
        text += " (simulated)" * self._simulated
        if self._done < self._total:
            text += (
                f"; {'interrupted with ' * event['interrupted']}{self._total - self._done} not run"
            )
        self._say(self._style(text, bold=True, fg="red" if self._failures else "green"))


def _remarks(step: dict[str, Any]) -> list[str]:
    remarks = [wording.metrics_text(step["metrics"])]
    if "unjudged" in step:
        remarks.append(f"unjudged: {step['unjudged']}")
    if "driver" in step:
        remarks.append(f"{step['finding']['kind']}; the driver: {step['driver']}")
    return [remark for remark in remarks if remark]
