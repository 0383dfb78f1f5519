"""Ways around faults of the CUDA driver. Exported CUDA programs take them too."""

from workbench.backends.driver import CopyEngine, Run
from workbench.backends.transfers import Engine, Transfers
from workbench.resources.base import Stream
from workbench.resources.memory import Span


class CudaTransfers(Transfers):
    def copy(self, to: Span, source: Span, stream: Stream, engine: Engine) -> Run:
        if engine != "kernel" and source.region.device is None and _host_may_only_read(to):
            origin = source.pointer
            if source.region.kind == "pageable":
                origin = self.compute.staged(self.download(source, None), stream)
            return self.copy_parts(to.pointer, origin, self.parts(source, to), stream, "kernel")
        if engine != "kernel" and _read_too_soon(source, stream):
            self.driver.sync_device(stream.device)
        return super().copy(to, source, stream, engine)

    def fill_by_upload(self, span: Span, pattern: bytes, stream: Stream, engine: CopyEngine) -> Run:
        if _host_may_only_read(span):
            return self.compute.fill(span.pointer, span.size, pattern, stream)
        return super().fill_by_upload(span, pattern, stream, engine)


def _host_may_only_read(to: Span) -> bool:
    """The driver crashes on a copy from the host into such a mapping, so a kernel does it."""
    return any(mapping and mapping.grants.get("host") == "r" for _, _, mapping in to.stripes())


def _read_too_soon(source: Span, stream: Stream) -> bool:
    """Whether only the default stream's rule orders a copy after a write to its host source.

    The driver breaks that rule there: the copy gets the bytes from before the write.
    """
    for memory, start, end, mapping in source.pieces():
        on_host = mapping.handle.location == "host" if mapping else source.region.device is None
        if on_host and memory and memory.history.conflict(start, end, stream.queue.last, "read"):
            return True
    return False
