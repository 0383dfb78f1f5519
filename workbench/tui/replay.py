"""A saved run, read into a catalog."""

from pathlib import Path
from typing import cast

from workbench.base.errors import UsageError
from workbench.reports.saved_run import read_run
from workbench.runner.events import CaseEvent
from workbench.tui.catalog import Catalog, Entry


def replay(path: Path) -> Catalog:
    """Cases may be interleaved, as they are in a parallel run."""
    catalog = Catalog()
    for number, event in enumerate(read_run(path), 2):
        try:
            if event["type"] == "run_started":
                catalog.machine = catalog.machine or event["machine"]
                catalog.entries = catalog.entries or [Entry(case) for case in event["cases"]]
            elif "case" in event:
                of_case = cast(CaseEvent, event)
                catalog.entries[of_case["case"]].apply(of_case)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise UsageError(f"{path} is damaged: line {number} lacks part of its event") from None
    for entry in catalog.entries:
        if entry.status == "running":
            entry.status = "cancelled"
    catalog.loaded = True
    return catalog
