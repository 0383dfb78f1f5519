"""One case in a worker: the same for a batch, for stepping and for the console."""

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from workbench.base.errors import BackendUnavailable
from workbench.base.text import time_text
from workbench.checker.kinds import HAZARDS
from workbench.findings.finding import Finding
from workbench.runner import events
from workbench.runner.events import (
    CaseListener,
    CaseResult,
    FindingData,
    MachineData,
    Status,
    StepFinished,
    StepOutline,
    StepResult,
    Verdict,
    finding_data,
)
from workbench.runner.worker import Worker, WorkerLost
from workbench.scenario.loader import Case
from workbench.scenario.steps import Step

if TYPE_CHECKING:
    from workbench.context.inspect import Page

_LEAST_CLEANUP = 30.0
_OPENING = 60.0  # longer than a monitor may take to give up on a GPU


class Session:
    """Call `open`, then `advance` or `execute` while `alive`, then `close`.

    Only the time spent in these calls counts towards the case's timeout.
    """

    def __init__(
        self,
        worker: Worker,
        case: Case,
        listener: CaseListener,
        index: int = 0,
        *,
        detail: bool = False,
        strict: bool = False,
        watched: bool = False,
    ) -> None:
        self.case = case
        self.alive = False  # whether the worker still holds the case's resources
        self.next_step: int | None = None  # None once the scenario has ended
        self.driver_said: str | None = None
        self.hazards: dict[int, int] = {}  # step id: the number of its first run with a hazard
        self.outline = events.outline(case.walk())
        self._worker = worker
        self._listener = listener
        self._index = index
        self._detail = detail
        self._strict = strict
        self._watched = watched  # the listener wants to know which step is taking long
        self._machine = cast(MachineData, {})  # it stays empty if the back end has gone
        self._entries = [_entry(step) for step in self.outline]
        self._verdict: Verdict = {"status": "passed", "reason": None, "finding": None}
        self._seconds = 0.0

    def open(self, unchecked: int | None = None, earlier: dict[str, Any] | None = None) -> None:
        """`earlier` has the run's readings so far."""
        reply: dict[str, Any] = {}
        try:
            self._machine = self._worker.ready()
            self.alive = True
            case = replace(self.case, source="")  # it is the whole file, and only reports quote it
            reply = self._call(_OPENING, "open", case, self._detail, unchecked, earlier)
        except BackendUnavailable as error:
            lost = Finding("driver-error", f"the back end is no longer available: {error}")
            self._end("error", finding_data(lost, self.case.line))
        self._seconds = 0.0
        self._machine = reply.get("machine", self._machine)
        self._listener({
            "type": "case_started",
            "heading": events.heading(self.case),
            "machine": self._machine,
            "source": self.case.source,
            "outline": list(self.outline),
            "changed": reply.get("changed", []),
            "case": self._index,
        })  # fmt: skip
        if "skip" in reply:
            self._verdict |= {"status": "skipped", "reason": reply["skip"]}
        self.alive &= "next" in reply
        self._follow(reply)

    def advance(self, count: int | None = None, until_line: int | None = None) -> None:
        if self.alive and self.next_step is not None:
            self._follow(
                self._call(self.case.timeout - self._seconds, "advance", count, until_line)
            )

    def execute(self, step: Step) -> None:
        """Run one more step, whose ids continue the outline's. Its findings end nothing."""
        added = events.outline(step.walk())
        self.outline += added
        self._entries += map(_entry, added)
        if self.alive:
            self._call(self.case.timeout, "execute", step)

    def close(self) -> CaseResult:
        """Clean up, and give the case's entry for the report."""
        if self.alive:
            if self.next_step is not None:
                self._verdict |= {"status": "skipped", "reason": "stopped before its end"}
            reply = self._call(max(self.case.timeout, _LEAST_CLEANUP), "close")
            if "finding" in reply:
                self._end("error", reply["finding"])
            if reply.get("spoiled"):
                self._worker.stop()
        self.alive = False
        return self.result()

    @property
    def status(self) -> Status:
        """So far. Cleaning up may still make an error of `passed` or `skipped`."""
        return self._verdict["status"]

    def inspect(self, buffer: str, offset: int, dtype: str, cells: int) -> "Page":
        """It may raise WorkerLost, and has no part in the case's time or verdict."""
        try:
            reply = self._worker.call(
                "inspect", buffer, offset, dtype, cells, on_event=self._on_step, timeout=math.inf
            )
        except WorkerLost:
            self.alive = False
            raise
        return cast("Page", reply["page"])

    def result(self) -> CaseResult:
        verdict = self._judged()
        result: CaseResult = {
            "name": self.case.name,
            "file": self.case.file,
            "params": self.case.params,
            "line": self.case.line,
            "host": self._machine.get("host"),
            "backend": self._machine.get("backend", self._worker.backend),
            "simulated": self._machine.get("simulated", False),
            "status": verdict["status"],
            "reason": verdict["reason"],
            "finding": verdict["finding"],
            "seconds": round(self._seconds, 6),
            "steps": self._entries,
        }
        return result | ({"output": output} if (output := self._worker.output()) else {})

    def _judged(self) -> Verdict:
        verdict = self._verdict
        line = self.case.line
        unjudged = [entry for entry in self._entries if "unjudged" in entry]
        if verdict["status"] == "passed" and unjudged:
            ran = [entry for entry in unjudged if entry["status"] != "skipped"]
            first = (ran or unjudged)[0]
            line, reason = first["line"], first["unjudged"]
            if ran and self._machine["fell_back"]:
                reason = f"{self._machine['notice']}, and {reason}"
                verdict = verdict | {"status": "skipped", "reason": reason}
            elif self._strict:
                verdict = verdict | {"status": "skipped", "reason": reason}
        if verdict["status"] == "skipped" and self._strict:
            refusal = Finding("unsupported", f"{verdict['reason']}; under --strict that fails")
            finding = verdict["finding"] or finding_data(refusal, line)
            return verdict | {"status": "failed", "finding": finding}
        return verdict

    def _call(self, timeout: float, command: str, *arguments: Any) -> dict[str, Any]:
        began = time.perf_counter()
        try:
            on_wait = self._at_step if self._watched and command != "close" else None
            return self._worker.call(
                command, *arguments, on_event=self._on_step, on_wait=on_wait, timeout=timeout
            )
        except WorkerLost as lost:
            self._lose(lost, command)
            return {}
        finally:
            self._seconds += time.perf_counter() - began

    def _lose(self, lost: WorkerLost, command: str) -> None:
        self.alive, self.next_step = False, None
        self.driver_said = "crashed" if lost.kind == "crash" else "hung"
        when = "while cleaning up after this step" if command == "close" else "in this step"
        if lost.kind == "crash":
            finding = Finding(
                "crash", f"the worker {lost} {when}", log=self._worker.output() or None
            )
        else:
            message = f"the case ran past its timeout of {time_text(self.case.timeout)} {when}"
            finding = Finding("timeout", message, hint="raise timeout: at the top of the scenario")
        step = self.outline[lost.step] if lost.step >= 0 else None
        data = finding_data(finding, step["line"] if step else self.case.line)
        if step and command != "close":
            self._on_step({
                "type": "step", "step": lost.step, "n": lost.number, "op": step["op"],
                "line": step["line"], "status": "error", "finding": data, "metrics": {},
                "unjudged": None, "label": None,
            })  # fmt: skip
        self._end("error", data)

    def _follow(self, reply: dict[str, Any]) -> None:
        self.next_step = reply.get("next")
        self.driver_said = reply.get("driver", self.driver_said)
        if self.next_step is not None:
            self._at_step(self.next_step, reply["n"])
        elif ending := reply.get("ending"):
            self._end(ending["status"], ending["finding"])

    def _at_step(self, step: int, number: int) -> None:
        if 0 <= step < len(self.outline):
            line = self.outline[step]["line"]
            self._listener({
                "type": "step_started", "step": step, "n": number, "line": line, "case": self._index
            })  # fmt: skip

    def _end(self, status: Status, finding: FindingData) -> None:
        if self._verdict["status"] in ("passed", "skipped"):
            reason = finding["message"] if status == "skipped" else None
            self._verdict = {"status": status, "reason": reason, "finding": finding}

    def _on_step(self, event: StepFinished) -> None:
        entry, finding = self._entries[event["step"]], event["finding"]
        entry["status"] = event["status"]
        if finding:
            entry["finding"] = finding
            if finding["kind"] in HAZARDS and event["op"] != "repeat":
                self.hazards.setdefault(event["step"], event["n"])
        if metrics := event["metrics"]:
            if "bytes" in metrics and "bytes" in entry["metrics"]:  # a measured step in a loop
                entry.setdefault("turns", [entry["metrics"]]).append(metrics)
            entry["metrics"] = metrics
        for key in ("unjudged", "uncompiled", "label"):
            if key in event and (text := event[key]):
                entry[key] = text
        event["case"] = self._index
        self._listener(event)


def _entry(step: StepOutline) -> StepResult:
    return {
        "op": step["op"],
        "line": step["line"],
        "status": "skipped",
        "finding": None,
        "metrics": {},
    }
