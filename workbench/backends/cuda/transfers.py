"""Ways around faults of the CUDA driver. Exported CUDA programs take them too."""

from workbench.backends.driver import CopyEngine, Run
from workbench.backends.transfers import Engine, Transfers, in_turn
from workbench.resources.base import Stream
from workbench.resources.memory import Span


class CudaTransfers(Transfers):
    def copy(self, to: Span, source: Span, stream: Stream, engine: Engine) -> Run:
        uploads = engine != "kernel" and source.region.device is None
        if uploads and to.rows == 1 and _host_may_only_read(to):
            origin = source.pointer
            if source.region.kind == "pageable":
                origin = self.compute.scratch(source.size, stream)
                self.driver.copy(origin, source.pointer, source.size, stream)
            return self.copy_parts(to.pointer, origin, self.parts(source, to), stream, "kernel")
        if engine != "kernel" and not stream.capturing and _read_too_soon(source, stream):
            event = self.driver.create_event(stream.device)  # its record obeys that rule
            self.driver.record(event, stream)
            self.driver.sync_event(event)
            self.driver.destroy_event(event)
        return super().copy(to, source, stream, engine)

    def fill_by_upload(self, span: Span, pattern: bytes, stream: Stream, engine: CopyEngine) -> Run:
        if span.region.kind == "mapped" and any(map(_host_may_only_read, rows := span.each_row())):
            return in_turn([self.compute.fill(r.pointer, r.size, pattern, stream) for r in rows])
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
        if (
            on_host
            and memory
            and memory.history.conflict(((start, end),), stream.queue.last, "read")
        ):
            return True
    return False
