"""Streams, events and graphs as statements of the program."""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.backends.cpp.api import CppApi
from workbench.backends.cpp.listing import NotExportable
from workbench.resources.base import Stream


class CppStreams(CppApi):
    _last_wait = (0, -1)  # the device, and how many calls had been made
    _relaxed = False

    def create_stream(self, device: int, *, nonblocking: bool, priority: int) -> int:
        flags = "gpuStreamNonBlocking" if nonblocking else "gpuStreamDefault"
        call = f"gpuStreamCreateWithPriority(&{{}}, {flags}, {priority})"
        return self._make("stream", "gpuStream_t", call, device)

    def destroy_stream(self, stream: Stream) -> None:
        self.out.check(f"gpuStreamDestroy({self.out.of(stream.handle)})", stream.device)

    def sync_stream(self, stream: Stream) -> None:
        self.out.check(f"gpuStreamSynchronize({self.out.of(stream.handle)})", stream.device)

    def sync_device(self, device: int) -> None:
        # Freeing pinned memory waits for unused devices too, and tidying up waits twice.
        if device < self.out.devices and self._last_wait != (device, self.out.calls):
            self.out.check("gpuDeviceSynchronize()", device)
            self._last_wait = device, self.out.calls
        self.busy.discard(device)

    def create_event(self, device: int) -> int:
        return self._make("event", "gpuEvent_t", "gpuEventCreate(&{})", device)

    def destroy_event(self, event: int) -> None:
        self.out.check(f"gpuEventDestroy({self.out.of(event)})")

    def record(self, event: int, stream: Stream) -> None:
        self.out.check(f"gpuEventRecord({self.out.of(event)}, {self.queue(stream)})", stream.device)

    def wait_event(self, stream: Stream, event: int) -> None:
        call = f"gpuStreamWaitEvent({self.queue(stream)}, {self.out.of(event)}, 0)"
        self.out.check(call, stream.device)

    def sync_event(self, event: int) -> None:
        self.out.check(f"gpuEventSynchronize({self.out.of(event)})")

    def elapsed(self, start: int, end: int) -> float:
        raise NotExportable("it needs a time that only a run can give")

    def query_stream(self, stream: Stream, until_done: bool) -> None:
        self._query(f"gpuStreamQuery({self.out.of(stream.handle)})", until_done, stream.device)

    def query_event(self, event: int, until_done: bool) -> None:
        self._query(f"gpuEventQuery({self.out.of(event)})", until_done, None)

    def _query(self, call: str, until_done: bool, device: int | None) -> None:
        self.out.call(f"while (!DONE({call})) {{}}" if until_done else f"DONE({call})", device)

    def begin_capture(self, stream: Stream, relaxed: bool) -> None:
        mode = f"gpuStreamCaptureMode{'Relaxed' if relaxed else 'Global'}"
        self.out.check(f"gpuStreamBeginCapture({self.queue(stream)}, {mode})", stream.device)

    def end_capture(self, stream: Stream) -> int:
        call = f"gpuStreamEndCapture({self.queue(stream)}, &{{}})"
        return self._make("captured", "gpuGraph_t", call, stream.device)

    def instantiate(self, graph: int, device: int) -> int:
        call = f"gpuGraphInstantiateWithFlags(&{{}}, {self.out.of(graph)}, 0)"
        instance = self._make("graph", "gpuGraphExec_t", call, device)
        self.discard_graph(graph)
        return instance

    def discard_graph(self, graph: int) -> None:
        self.out.check(f"gpuGraphDestroy({self.out.of(graph)})")

    def abandon_capture(self, stream: Stream) -> None:
        self.out.call(f"abandon_capture({self.queue(stream)})", stream.device)

    def launch_graph(self, graph: int, stream: Stream) -> None:
        self.out.check(f"gpuGraphLaunch({self.out.of(graph)}, {self.queue(stream)})", stream.device)

    def destroy_graph(self, graph: int) -> None:
        self.out.check(f"gpuGraphExecDestroy({self.out.of(graph)})")

    @contextmanager
    def relaxed(self) -> Iterator[None]:
        out, needed = self.out, self.capturing and not self._relaxed
        first, self._relaxed = len(out.lines), self._relaxed or needed
        try:
            yield
        finally:
            self._relaxed &= not needed
            if needed and len(out.lines) > first:
                out.lines.insert(first, "relax_capture(true);")
                out.call("relax_capture(false)")
