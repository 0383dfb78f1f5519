"""The end of a case."""

from workbench.context.allocators import release_region
from workbench.context.core import Core
from workbench.context.graphs import abandon_all, destroy_in_driver, release_scratch
from workbench.context.kernels import KernelCalls
from workbench.findings.finding import refuse_returned
from workbench.resources.base import Device, Event, Stream
from workbench.resources.graph import Graph
from workbench.resources.memory import Handle, Pool


def clean_up(core: Core) -> None:
    """Leave the devices as they were found, whatever a plugin's own tidying does."""
    core.journal, core.late_checks, core.meters = None, {}, []
    core.readings.close()
    abandon_all(core)
    core.drain()
    try:
        for buffer in sorted(core.adopted, key=lambda buffer: buffer.start):
            buffer.allocator.release(buffer, None)
        for resource in reversed(list(core.live)):
            refuse_returned(resource.close(), f"closing {resource.name}")  # type: ignore[func-returns-value]
        while core.cleanups:
            refuse_returned(core.cleanups.pop()(), "a clean-up")
    finally:
        core.drain()
        _release_all(core)


def _release_all(core: Core) -> None:
    driver = core.driver
    for region in list(core.regions):
        if region.kind == "mapped":
            for mapping in region.mappings:
                driver.unmap(region.pointer + mapping.offset, mapping.end - mapping.offset)
            driver.unreserve(region.pointer, region.size)
        else:
            release_region(core, region, None)
    for resource in core.live:
        if isinstance(resource, Handle):
            driver.release_handle(resource.handle)
        elif isinstance(resource, Graph):
            destroy_in_driver(core, resource)
            release_scratch(resource)
        elif isinstance(resource, Pool):
            driver.destroy_pool(resource.handle)
        elif isinstance(resource, Event):
            driver.destroy_event(resource.handle)
        elif isinstance(resource, Stream) and not resource.is_default:
            driver.destroy_stream(resource)
        elif isinstance(resource, Device):
            for peer in resource.peers:
                driver.set_peer(resource.index, peer, enabled=False)
    for kernel in list(core.kernels):
        KernelCalls(core).unload(kernel)
    core.compute.tidy(fully=True)
