"""Resizing buffers, and zones to carve them from."""

from workbench import hookimpl
from workbench_realloc import zones
from workbench_realloc.realloc import realloc


@hookimpl
def workbench_operations() -> list[object]:
    return [realloc, zones.create, zones.destroy, zones.alloc, zones.record_stream]
