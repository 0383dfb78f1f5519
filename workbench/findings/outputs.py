"""The files of `record` and `check`."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from workbench.base.command_line import names
from workbench.base.files import Output
from workbench.base.formats import Format
from workbench.base.junit import Outcome, TestCase, TestSuite, junit_text
from workbench.base.outputs import Outputs
from workbench.base.trace_file import TraceFile
from workbench.findings import json_report, report, sarif, words
from workbench.findings.diagram import Diagrams
from workbench.findings.perfetto import RecordingTrace
from workbench.findings.verdict import Verdict

_FORMATS = {
    "save": Format.RECORDING,
    "json": Format.RECORDING_REPORT,
    "junit": Format.JUNIT,
    "sarif": Format.SARIF,
    "html": Format.HTML,
    "trace": Format.TRACE,
}
_PROGRAM = "the program runs to its end"


class RecordOutputs(Outputs):
    def __init__(self, given: Mapping[str, Any]) -> None:
        asked = filter(given.get, _FORMATS)
        super().__init__({option: Output(given[option], _FORMATS[option]) for option in asked})
        self._trace: RecordingTrace | None = None
        self._diagrams: Diagrams | None = None
        # Even a mistyped option must not put an error in the baseline's place.
        baseline = given.get("baseline") and Path(os.path.realpath(given["baseline"]))
        self.settle(*(option for option, each in self.by_option.items() if each.target == baseline))

    def follow(self, verdict: Verdict) -> Verdict:
        """Before it gets any call."""
        if output := self.by_option.get("trace"):
            self._trace = RecordingTrace(output)
            verdict.followers.append(self._trace.follow)
        if "html" in self.by_option:
            self._diagrams = Diagrams(verdict)
        return verdict

    def write(self, verdict: Verdict, *, strict: bool, interrupted: bool) -> None:
        if "json" in self.by_option:
            self._write_json("json", json_report.as_json(verdict))
            self.settle("json")
        if output := self.by_option.get("junit"):
            cases = list(_cases(verdict, strict=strict, interrupted=interrupted))
            output.write(junit_text([TestSuite(" ".join(names(verdict.program)), cases)]))
            self.settle("junit")
        if "sarif" in self.by_option:
            self._write_json("sarif", sarif.as_sarif(verdict, interrupted=interrupted))
            self.settle("sarif")
        if self._diagrams:
            from workbench.findings.page import page  # Jinja takes a while to import

            failed = interrupted or verdict.fails(strict=strict) or verdict.is_broken
            text = page(verdict, self._diagrams, passed=not failed)
            self.by_option["html"].write(text)
            self.settle("html")
        if self._trace:
            self._trace.finish(verdict)
            self.settle("trace")

    def write_error(self, option: str, kind: str, message: str) -> None:
        """An earlier recording stays: it holds no verdict, and may have taken hours."""
        if option == "json":
            self._write_json(option, json_report.error_json(message))
        elif option == "sarif":
            self._write_json(option, sarif.error_sarif(message))
        elif option == "html":
            from workbench.findings.page import error_page

            self.by_option[option].write(error_page(message))
        elif option == "junit":
            case = TestCase("record", _PROGRAM, Outcome("error", message, kind, message))
            self.by_option[option].write(junit_text([TestSuite("gpu-workbench", [case])]))
        elif option == "trace":
            TraceFile(self.by_option[option]).finish({"error": message})

    def _write_json(self, option: str, data: dict[str, Any]) -> None:
        self.by_option[option].write(json.dumps(data, indent=1) + "\n")


def _cases(verdict: Verdict, *, strict: bool, interrupted: bool) -> Iterator[TestCase]:
    """One for the program, and one for each finding and each reason for being unjudged."""
    summary, outcome = report.summary(verdict), None
    if interrupted:
        outcome = Outcome("error", "it was interrupted", "interrupted", summary)
    elif verdict.is_broken:
        outcome = Outcome("error", summary, "program", summary)
    yield TestCase(
        "record", _PROGRAM, outcome, "\n".join([*report.unmatched_lines(verdict), summary])
    )
    for finding in (*verdict.findings, *verdict.known, *verdict.suppressed):
        if suppression := verdict.suppressed.get(finding):
            outcome = Outcome("skipped", f"suppressed: {suppression.reason}")
        elif finding in verdict.known:
            outcome = Outcome("skipped", "known from the baseline")
        else:
            text = "\n".join(report.finding_lines(finding, finding.count))
            outcome = Outcome("failure", finding.message, finding.kind, text)
        own = finding.sites[-1].origin.own
        place = (own.file, own.line) if own and own.line else (None, None)
        yield TestCase("record", words.title(finding), outcome, "", 0, *place)
    for reason, doubt in (*verdict.unjudged.items(), *verdict.excused.items()):
        if doubt.suppression:
            outcome = Outcome("skipped", f"suppressed: {doubt.suppression.reason}")
        else:
            outcome = Outcome(
                "failure" if strict else "skipped", report.unjudged_line(reason, doubt)
            )
        yield TestCase("record", f"unjudged: {reason}", outcome)
