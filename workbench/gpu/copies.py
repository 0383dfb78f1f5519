"""Copying one range to another."""

from workbench.backends.transfers import Engine
from workbench.gpu.core import Core
from workbench.model.calls import SyncStream
from workbench.model.findings import Finding
from workbench.model.footprint import COPY, WRITE
from workbench.model.work import Work
from workbench.resources.base import Stream
from workbench.resources.memory import Span


def copy(core: Core, source: Span, to: Span, stream: Stream, engine: Engine) -> None:
    if isinstance(engine, int):
        check_engine_index(core, engine, stream)
    footprints = source.footprint(COPY), to.footprint(WRITE)
    work = Work(core.site, stream, footprints, stream.device, engine != "kernel")
    core.queue(work, to.total, core.transfers.copy, to, source, stream, engine)
    from_kind, to_kind = source.region.kind, to.region.kind
    orders = to_kind == "pageable" or (to_kind == "pinned" and from_kind in ("pinned", "pageable"))
    if (orders or from_kind == "pageable") and not stream.capturing:
        wait_after_copy(core, stream, orders=orders)


def wait_after_copy(core: Core, stream: Stream, *, orders: bool) -> None:
    """Pageable memory is done with on return, where drivers say only that it may be."""
    with core.driver.relaxed():
        core.driver.sync_stream(stream)
    if orders:
        core.commit(SyncStream(core.site, stream))


def host_copy(core: Core, source: Span, to: Span) -> None:
    core.queue(_by_cpu(core, source, to), to.size, core.transfers.host_copy, to, source)


def check_apart(core: Core, source: Span, to: Span) -> None:
    core.check(_by_cpu(core, source, to), kinds=("overlap",))


def _by_cpu(core: Core, source: Span, to: Span) -> Work:
    return Work(core.site, None, (source.footprint(COPY), to.footprint(WRITE)))


def check_engine_index(core: Core, index: int, stream: Stream) -> None:
    core.check(SyncStream(core.site, stream), kinds=("capture-violation",))  # the host orders it
    device = stream.device
    engines = core.driver.devices[device].copy_engines
    if not engines:
        raise Finding("unsupported", "only an AMD GPU lets a copy engine be chosen")
    if not 0 <= index < engines:
        message = f"there is no copy engine {index}: device {device} has {engines}"
        raise Finding("invalid-argument", message)
