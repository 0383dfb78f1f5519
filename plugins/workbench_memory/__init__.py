"""Buffers: allocating, writing, copying and verifying them."""

from workbench import hookimpl
from workbench_memory import buffers, checks, contents, driver_memory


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
        driver_memory.create_pool,
        driver_memory.trim_pool,
        driver_memory.destroy_pool,
        driver_memory.prefetch,
        driver_memory.register,
        driver_memory.unregister,
        driver_memory.fail,
    ]
