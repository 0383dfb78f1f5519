"""A saved run, read into a catalog."""

from pathlib import Path

from workbench.reports.saved_run import read_run
from workbench.runner.errors import UsageError
from workbench.tui.catalog import Catalog, Entry


def replay(path: Path) -> Catalog:
    """Cases may be interleaved, as they are in a parallel run."""
    catalog = Catalog()
    for number, event in enumerate(read_run(path), 2):
        try:
            if event["type"] == "run_started":
                catalog.machine = catalog.machine or event["machine"]
                catalog.entries = catalog.entries or [Entry(case) for case in event["cases"]]
            elif event["type"] != "run_finished" and "case" in event:
                catalog.entries[event["case"]].apply(event)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise UsageError(f"{path} is damaged: line {number} lacks part of its event") from None
    for entry in catalog.entries:
        if entry.status == "running":
            entry.status = "cancelled"
    catalog.loaded = True
    return catalog
