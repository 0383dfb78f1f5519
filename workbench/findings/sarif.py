"""A verdict as SARIF 2.1.0, from which code review tools annotate a pull request."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from workbench.findings import fixes, report, story, words
from workbench.findings.finding import Finding
from workbench.findings.verdict import Verdict
from workbench.trace.calls import Frame, short_name

Json = dict[str, Any]
_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def _log(invocation: Json, rules: list[Json], **more: object) -> Json:
    from importlib import metadata

    driver = {"name": "gpu-workbench", "version": metadata.version("gpu-workbench"), "rules": rules}
    run = {"tool": {"driver": driver}, "invocations": [invocation], **more}
    return {"version": "2.1.0", "runs": [run], "$schema": _SCHEMA}


def _invocation(errors: list[str], warnings: list[str]) -> Json:
    levels = {"error": errors, "warning": warnings}
    notes = [{"level": to, "message": _text(each)} for to, all_ in levels.items() for each in all_]
    return {"executionSuccessful": not errors, "toolExecutionNotifications": notes}


def error_sarif(message: str) -> Json:
    """It has no list of results, since an empty one would close every earlier alert."""
    return _log(_invocation([message], []), [])


def as_sarif(verdict: Verdict, *, interrupted: bool) -> Json:
    findings = [*verdict.findings, *verdict.known]
    failed = interrupted or verdict.is_broken
    remarks = [*report.unjudged_lines(verdict), *report.notes(verdict)]
    invocation = _invocation([report.summary(verdict)] if failed else [], remarks)
    kinds = dict.fromkeys(each.kind for each in findings)
    rules = [{"id": kind, "shortDescription": {"text": kind}} for kind in kinds]
    sources = _Sources()
    return _log(invocation, rules, results=[_result(each, verdict, sources) for each in findings])


def _text(text: str) -> Json:
    """Braces would make a placeholder, and `[a](b)` a link."""
    return {"text": re.sub("[{}]", r"\g<0>\g<0>", text).replace("](", "\\](")}


class _Sources:
    """A recording's paths start at the working directory, and a reviewer's at the repository."""

    def __init__(self) -> None:
        self._here = Path.cwd()
        roots = (each for each in (self._here, *self._here.parents) if (each / ".git").exists())
        self._root = next(roots, self._here)

    def location(self, frame: Frame | None, note: str = "") -> Json:
        found: Json = {"message": _text(note)} if note else {}
        if frame and frame.line:
            region = {"startLine": frame.line} | (
                {"snippet": {"text": frame.text}} if frame.text else {}
            )
            found["physicalLocation"] = {"artifactLocation": self._file(frame), "region": region}
        if frame and frame.function:
            found["logicalLocations"] = [{"name": short_name(frame.function), "kind": "function"}]
        return found

    def _file(self, frame: Frame) -> Json:
        if not frame.users:
            return {"uri": quote(frame.file.lstrip("/")), "uriBaseId": "INSTALLED"}
        path = Path(os.path.normpath(self._here / frame.file))
        if not path.is_relative_to(self._root):
            return {"uri": path.as_uri()}
        # A recording that was made at the repository's root may be checked in any of its folders.
        name = path.relative_to(self._root) if os.path.exists(path) else Path(frame.file)  # noqa: PTH110
        return {"uri": quote(str(name).lstrip("/")), "uriBaseId": "%SRCROOT%"}


def _result(finding: Finding, verdict: Verdict, sources: _Sources) -> Json:
    rows, known = story.rows(finding), finding in verdict.known
    origins = [site.origin for site in reversed(finding.sites)]
    lined = (each.own for each in origins if each.own and each.own.line and each.own.users)
    related = (
        {"id": number} | sources.location(row.origin.own, f"{row.verb} {row.detail}".strip())
        for number, row in enumerate(rows, 1)
    )
    result = {
        "ruleId": finding.kind,
        "level": "note" if known else "error",
        "message": _text("\n".join([finding.message, *fixes.advice(finding)])),
        "locations": [sources.location(next(lined, origins[0].own), words.title(finding))],
        "relatedLocations": list(related),
        "stacks": list(_stacks(rows, sources)),
        "partialFingerprints": {"key/v1": finding.keys[0]},
        "occurrenceCount": finding.count,
    }
    return result | ({"baselineState": "unchanged" if known else "new"} if verdict.baseline else {})


def _stacks(rows: list[story.Row], sources: _Sources) -> Iterator[Json]:
    for number, row in enumerate(rows, 1):
        frames = [
            {"location": sources.location(frame)} | ({} if frame.line else {"module": frame.file})
            for frame in story.stack(row.origin)
        ]
        yield {"message": _text(f"{number}. {row.verb} at {row.origin.place}"), "frames": frames}
