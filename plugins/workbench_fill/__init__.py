"""Fills that need no source, and transfers in TransferBench's notation."""

from workbench import hookimpl
from workbench_fill.fill import fill
from workbench_fill.transfer import transfer


@hookimpl
def workbench_operations() -> list[object]:
    return [fill, transfer]
