"""HIP's streams, events and graphs."""

from contextlib import suppress

from workbench.backends.driver import DriverError
from workbench.backends.hip.api import HipApi
from workbench.resources.base import Stream


class HipStreams(HipApi):
    def create_stream(self, device: int, *, nonblocking: bool, priority: int) -> int:
        return int(self._on(device, "hipStreamCreateWithPriority", int(nonblocking), priority))

    def destroy_stream(self, stream: Stream) -> None:
        self._on(stream.device, "hipStreamDestroy", stream.handle)

    def sync_stream(self, stream: Stream) -> None:
        self._on(stream.device, "hipStreamSynchronize", stream.handle)

    def sync_device(self, device: int) -> None:
        if device in self._touched:  # else nothing has run there, and its queues are slow to make
            self._on(device, "hipDeviceSynchronize")

    def create_event(self, device: int) -> int:
        return int(self._on(device, "hipEventCreate"))

    def destroy_event(self, event: int) -> None:
        self._call("hipEventDestroy", event)

    def record(self, event: int, stream: Stream) -> None:
        self._on(stream.device, "hipEventRecord", event, stream.handle)

    def wait_event(self, stream: Stream, event: int) -> None:
        self._on(stream.device, "hipStreamWaitEvent", stream.handle, event, 0)

    def sync_event(self, event: int) -> None:
        self._call("hipEventSynchronize", event)

    def elapsed(self, start: int, end: int) -> float:
        return float(self._call("hipEventElapsedTime", start, end)) / 1e3

    def _query(self, name: str, handle: int, until_done: bool) -> None:
        while True:
            try:
                self._call(name, handle)
                return
            except DriverError as error:
                if error.error != "hipErrorNotReady":
                    raise
                if not until_done:
                    return

    def query_stream(self, stream: Stream, until_done: bool) -> None:
        self.make_current(stream.device)
        self._query("hipStreamQuery", stream.handle, until_done)

    def query_event(self, event: int, until_done: bool) -> None:
        self._query("hipEventQuery", event, until_done)

    def launch_host_function(self, address: int, stream: Stream) -> None:
        self._on(stream.device, "hipLaunchHostFunc", stream.handle, address, None)

    def begin_capture(self, stream: Stream, relaxed: bool) -> None:
        # hip-python cannot set a thread's mode for our own calls. The checker keeps global's rules.
        mode = self.hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed
        self._on(stream.device, "hipStreamBeginCapture", stream.handle, mode)

    def end_capture(self, stream: Stream) -> int:
        return int(self._on(stream.device, "hipStreamEndCapture", stream.handle))

    def instantiate(self, graph: int, device: int) -> int:
        instance = self._on(device, "hipGraphInstantiateWithFlags", graph, 0)
        self.discard_graph(graph)
        return int(instance)

    def discard_graph(self, graph: int) -> None:
        self._call("hipGraphDestroy", graph)

    def abandon_capture(self, stream: Stream) -> None:
        with suppress(DriverError):
            self.discard_graph(self.end_capture(stream))

    def launch_graph(self, graph: int, stream: Stream) -> None:
        self._on(stream.device, "hipGraphLaunch", graph, stream.handle)

    def destroy_graph(self, graph: int) -> None:
        self._call("hipGraphExecDestroy", graph)
