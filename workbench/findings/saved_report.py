"""Reading a JSON report back, as a baseline or for `compare`."""

from pathlib import Path

import msgspec

from workbench.base.errors import UsageError
from workbench.base.text import read_text
from workbench.findings import json_report
from workbench.findings.baseline import Baseline, Failure
from workbench.findings.keys import lines_key
from workbench.findings.verdict import Verdict


class _Site(msgspec.Struct):
    file: str | None
    line: int | None


class _Finding(msgspec.Struct):
    kind: str
    count: int
    hint: str
    sites: list[_Site]
    keys: list[str] = []
    title: str = ""

    @property
    def lines(self) -> str:
        return lines_key(self.kind, ((site.file, site.line) for site in self.sites))

    def failure(self, *, by_lines: bool) -> Failure:
        places = " and ".join(f"{site.file}:{site.line}" for site in self.sites)
        keys = [self.lines] if by_lines else self.keys
        return Failure(keys, self.title or f"{self.kind} at {places}", self.count, self.hint)


class _Unjudged(msgspec.Struct):
    reason: str


class _Heading(msgspec.Struct):
    format: int
    program: list[str]
    error: str = ""


class SavedReport(msgspec.Struct):
    exit: int | None
    findings: list[_Finding]
    unjudged: list[_Unjudged]
    known: list[_Finding] = []
    incomplete: str | None = None

    def __post_init__(self) -> None:
        self.incomplete = self.incomplete or ("failed" if self.exit else None)

    @property
    def lacks_keys(self) -> bool:
        """As one from before baselines does."""
        return not all(each.keys for each in (*self.findings, *self.known))

    @property
    def reasons(self) -> list[str]:
        return [each.reason for each in self.unjudged]

    def failures(self, *, by_lines: bool) -> list[Failure]:
        return [each.failure(by_lines=by_lines) for each in (*self.findings, *self.known)]

    def baseline(self, *, by_lines: bool = False) -> Baseline:
        by_lines |= self.lacks_keys
        return Baseline(self.failures(by_lines=by_lines), self.reasons, by_lines=by_lines)


def report_of(verdict: Verdict) -> SavedReport:
    return msgspec.convert(json_report.as_json(verdict), SavedReport)


def read_report(path: Path) -> SavedReport:
    try:
        data = msgspec.json.decode(read_text(path))
        heading = msgspec.convert(data, _Heading)
        if heading.format > json_report.FORMAT:
            raise UsageError(f"{path} has format {heading.format}, of a later release: upgrade")
        if heading.error:
            raise UsageError(f"{path} holds no verdict: {heading.error}")
        return msgspec.convert(data, SavedReport)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is no recording, and no JSON report of one: {error}") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
