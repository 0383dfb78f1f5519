"""A verdict as one HTML page, which loads nothing."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from workbench.base.command_line import names
from workbench.base.templates import template
from workbench.base.text import shortened
from workbench.findings import fixes, report, story, words
from workbench.findings.diagram import Diagrams
from workbench.findings.finding import Finding
from workbench.findings.sites import block_of
from workbench.findings.verdict import Verdict
from workbench.trace.calls import Frame, short_name
from workbench.trace.symbols import source_lines, text_of

_AROUND = 2  # lines of source on either side


class Extent(NamedTuple):
    """Where in a tensor the fault lies."""

    size: int
    start: int
    length: int


def _render(**values: Any) -> str:
    filters = {"short": short_name, "shortened": shortened}
    return template(__package__, "page.html", filters).render(values)


def error_page(message: str) -> str:
    return _render(program="", verdict=None, summary=message, passed=False)


def page(verdict: Verdict, diagrams: Diagrams, *, passed: bool) -> str:
    read = cache(source_lines)

    def source(frame: Frame) -> list[tuple[int, str]]:
        """With its neighbours, if the file is here and has not changed at that line."""
        lines = read(Path(frame.file)) if frame.users and frame.text else []
        if list(map(text_of, lines[frame.line - 1 : frame.line])) != [frame.text]:
            return [(frame.line, frame.text)] * bool(frame.text)
        first = max(frame.line - _AROUND, 1)
        return list(enumerate(lines[first - 1 : frame.line + _AROUND], first))

    return _render(
        program=" ".join(names(verdict.program)),
        verdict=verdict,
        summary=report.summary(verdict),
        passed=passed,
        diagrams=diagrams,
        source=source,
        extent=_extent,
        fixes=fixes,
        report=report,
        story=story,
        words=words,
    )


def _extent(finding: Finding) -> Extent | None:
    if not (block := block_of(finding)) or not block.end or not block.size:
        return None
    count = words.at_fault(finding) or finding.sites[-1].size
    return Extent(block.size, words.offset(finding, block), count)
