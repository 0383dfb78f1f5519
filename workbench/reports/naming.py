"""A report's rows as the console, JUnit, traces and `compare` name them."""

from collections.abc import Mapping
from typing import Any

from workbench.reports.wording import finding_lines
from workbench.runner.events import FindingData, RowName
from workbench.scenario.loader import title
from workbench.text import one_line


def place_text(row: Mapping[str, Any], keys: tuple[str, ...] = ("node", "device", "round")) -> str:
    return ", ".join(f"{key} {row[key]}" for key in keys if row.get(key) is not None)


def row_title(row: RowName) -> str:
    name, place = title(row["name"], row["params"]), place_text(row)
    return f"{name} ({one_line(place)})" if place else name


def failure_lines(finding: FindingData, source: str) -> list[tuple[str, str]]:
    """A finding about the machine has no source to quote."""
    return [line for line in finding_lines(finding, source) if source or line[0] != "source"]
