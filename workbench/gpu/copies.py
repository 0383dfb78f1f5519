"""Copying one range to another."""

from workbench.backends.transfers import Engine
from workbench.gpu.core import Core
from workbench.model.findings import Finding
from workbench.model.footprint import COPY, WRITE
from workbench.model.work import Work
from workbench.resources.base import Stream
from workbench.resources.memory import Span


def copy(core: Core, source: Span, to: Span, stream: Stream, engine: Engine) -> None:
    if isinstance(engine, int):
        check_engine_index(core, engine, stream.device)
    footprints = source.footprint(COPY), to.footprint(WRITE)
    work = Work(core.site, stream, footprints, stream.device, engine != "kernel")
    core.queue(work, to.size, core.transfers.copy, to, source, stream, engine)
    if to.region.kind == "pageable" or (source.region.device is None and to.region.device is None):
        core.sync_stream(stream)
    elif source.region.kind == "pageable":
        core.driver.sync_stream(stream)  # the source is free on return; drivers say only it may be


def host_copy(core: Core, source: Span, to: Span) -> None:
    core.queue(_by_cpu(core, source, to), to.size, core.transfers.host_copy, to, source)


def check_apart(core: Core, source: Span, to: Span) -> None:
    core.check(_by_cpu(core, source, to), kinds=("overlap",))


def _by_cpu(core: Core, source: Span, to: Span) -> Work:
    return Work(core.site, None, (source.footprint(COPY), to.footprint(WRITE)))


def check_engine_index(core: Core, index: int, device: int) -> None:
    engines = core.driver.devices[device].copy_engines
    if not engines:
        raise Finding("unsupported", "only an AMD GPU lets a copy engine be chosen")
    if not 0 <= index < engines:
        message = f"there is no copy engine {index}: device {device} has {engines}"
        raise Finding("invalid-argument", message)
