"""Writing the page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.base.templates import template
from workbench.base.text import clock_text, time_text
from workbench.node.gpus import telemetry_text
from workbench.reports import wording
from workbench.reports.compare import Change, odd_sections
from workbench.reports.html import plots
from workbench.reports.html.nodes import nodes
from workbench.reports.json_report import FileReport
from workbench.runner.rows import row_title


class HtmlReport(FileReport):
    def text(self) -> str:
        return page({"": self.data}, odd_sections([self.data]), sources=self.sources)


def page(
    reports: Mapping[str, Mapping[str, Any]],
    sections: Sequence[tuple[str, Sequence[Change]]],
    *,
    comparison: tuple[str, bool] | None = None,
    sources: Mapping[str, str] | None = None,
) -> str:
    """`reports` are by file. A `comparison` has its summary, and whether it passed."""
    filters = {
        "clock": clock_text,
        "reading": _reading,
        "time": time_text,
        "telemetry": telemetry_text,
    }
    shown = [(file, report, list(nodes(report))) for file, report in reports.items()]
    gpus = [gpu for _, _, machines in shown for node in machines for gpu in node.gpus]
    return template(__package__, "page.html", filters).render(
        reports=shown,
        sections=sections,
        comparison=comparison,
        verdicts=Counter(gpu.verdict for gpu in gpus if gpu.verdict and gpu.device is not None),
        of_nodes=Counter(gpu.verdict for gpu in gpus if gpu.device is None),
        sources=sources or {},
        frame=plots,
        row_title=row_title,
        wording=wording,
    )


def _reading(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else str(value)
