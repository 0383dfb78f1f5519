"""Buffers: allocating, writing, copying and verifying them."""

from workbench import hookimpl
from workbench_memory import buffers, checks, contents


@hookimpl
def workbench_operations() -> list[object]:
    return [
        buffers.alloc,
        buffers.free,
        buffers.view,
        contents.write,
        contents.copy,
        contents.verify,
        checks.check,
        checks.check_leaks,
        buffers.peer_enable,
        buffers.peer_disable,
    ]
