"""Bringing the CPU's memory near a device: registering it, and prefetching managed memory."""

from functools import partial

from workbench.checker.addresses import Location
from workbench.checker.calls import Prefetch, Register, Work
from workbench.context.core import Core
from workbench.context.explain import made
from workbench.context.turns import at
from workbench.findings.finding import Finding
from workbench.resources.base import Stream
from workbench.resources.memory import Buffer, Span


def register(core: Core, buffer: Buffer) -> None:
    region = buffer.block.region
    core.check_unsafe("registering memory")
    if region.registered:
        related = [at(region.registered, "registers it")]
        core.hazard(
            Finding("invalid-argument", f"{buffer.name} is registered already", related=related)
        )
    elif region.kind != "pageable":
        message = f"only pageable memory is registered, and {buffer.name} is {region.kind}"
        core.hazard(Finding("invalid-argument", message, related=[made(buffer)]))
    core.driver.register_host(region.pointer, region.size)
    region.registered = core.site
    _follow(core, buffer)


def unregister(core: Core, buffer: Buffer) -> None:
    region = buffer.block.region
    core.check_unsafe("unregistering memory", waits=True)
    if not region.registered:
        related = [
            at(region.unregistered, "unregisters it") if region.unregistered else made(buffer)
        ]
        core.hazard(
            Finding("invalid-argument", f"{buffer.name} is not registered", related=related)
        )
    core.run_late_checks()
    core.sync_devices(range(len(core.devices)))
    core.driver.unregister_host(region.pointer)
    region.registered, region.unregistered = None, core.site
    _follow(core, buffer)


def _follow(core: Core, buffer: Buffer) -> None:
    region = buffer.block.region
    core.commit(Register(core.site, region, bool(region.registered)))
    region.kind = region.allocation.kind
    core.changes_state()
    core.changed(region)
    for each in (buffer, *buffer.block.views):
        if each.workbench_id:
            core.changed(each)


def prefetch(core: Core, span: Span, to: Location, stream: Stream) -> None:
    core.check(Prefetch(core.site, stream))
    if to != "host":
        core.device(to)
    if span.region.kind != "managed":
        message = f"{span.buffer.name} is {span.region.kind} memory, which does not migrate"
        related, hint = [made(span.buffer)], "allocate it with memory: managed"
        core.hazard(Finding("invalid-argument", message, related=related, hint=hint))
    core.changes_state()  # a second one would have nothing to move
    run = partial(core.driver.prefetch, span.pointer, span.size, to, stream)
    core.queue(Work(core.site, stream), span.size, lambda: run)
