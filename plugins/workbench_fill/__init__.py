"""Fills that need no source."""

from workbench import hookimpl
from workbench_fill.fill import fill


@hookimpl
def workbench_operations() -> list[object]:
    return [fill]
