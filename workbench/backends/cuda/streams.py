"""CUDA's streams, events and graphs."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from workbench.backends.cuda.api import CudaApi
from workbench.backends.driver import DriverError
from workbench.resources.base import Stream

_LEGACY_STREAM = 1
_LaunchHostFunc = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)


class CudaStreams(CudaApi):
    def create_stream(self, device: int, *, nonblocking: bool, priority: int) -> int:
        return int(self._on(device, self.cu.cuStreamCreateWithPriority, int(nonblocking), priority))

    def destroy_stream(self, stream: Stream) -> None:
        self._on(stream.device, self.cu.cuStreamDestroy, stream.handle)

    def sync_stream(self, stream: Stream) -> None:
        self._on(stream.device, self.cu.cuStreamSynchronize, stream.handle)

    def sync_device(self, device: int) -> None:
        if device in self._contexts:  # else nothing has run there, and a context is slow to make
            self._on(device, self.cu.cuCtxSynchronize)

    def create_event(self, device: int) -> int:
        return int(self._on(device, self.cu.cuEventCreate, 0))

    def destroy_event(self, event: int) -> None:
        self._on(None, self.cu.cuEventDestroy, event)

    def record(self, event: int, stream: Stream) -> None:
        self._on(stream.device, self.cu.cuEventRecord, event, stream.handle)

    def wait_event(self, stream: Stream, event: int) -> None:
        self._on(stream.device, self.cu.cuStreamWaitEvent, stream.handle, event, 0)

    def sync_event(self, event: int) -> None:
        self._on(None, self.cu.cuEventSynchronize, event)

    def elapsed(self, start: int, end: int) -> float:
        return float(self._on(None, self.cu.cuEventElapsedTime, start, end)) / 1e3

    def _query(self, device: int | None, function: Any, handle: int, until_done: bool) -> None:
        while True:
            try:
                self._on(device, function, handle)
                return
            except DriverError as error:
                if error.error != "CUDA_ERROR_NOT_READY":
                    raise
                if not until_done:
                    return

    def query_stream(self, stream: Stream, until_done: bool) -> None:
        self._query(stream.device, self.cu.cuStreamQuery, stream.handle, until_done)

    def query_event(self, event: int, until_done: bool) -> None:
        self._query(None, self.cu.cuEventQuery, event, until_done)

    def launch_host_function(self, address: int, stream: Stream) -> None:
        # Older cuda-bindings wrap the function for one call, so a graph's second launch crashes.
        found = self._call(self.cu.cuGetProcAddress, b"cuLaunchHostFunc", 10000, _LEGACY_STREAM)
        self.make_current(stream.device)
        if status := _LaunchHostFunc(found[0])(stream.handle, address, None):
            raise DriverError("cuLaunchHostFunc", self.cu.CUresult(status).name)

    def _mode(self, relaxed: bool) -> Any:
        name = "RELAXED" if relaxed else "GLOBAL"
        return getattr(self.cu.CUstreamCaptureMode, f"CU_STREAM_CAPTURE_MODE_{name}")

    def begin_capture(self, stream: Stream, relaxed: bool) -> None:
        self._on(stream.device, self.cu.cuStreamBeginCapture, stream.handle, self._mode(relaxed))

    def end_capture(self, stream: Stream) -> int:
        return int(self._on(stream.device, self.cu.cuStreamEndCapture, stream.handle))

    def instantiate(self, graph: int, device: int) -> int:
        instance = self._on(device, self.cu.cuGraphInstantiate, graph, 0)
        self.discard_graph(graph)
        return int(instance)

    def discard_graph(self, graph: int) -> None:
        self._on(None, self.cu.cuGraphDestroy, graph)

    def abandon_capture(self, stream: Stream) -> None:
        with suppress(DriverError), self.relaxed():
            self.discard_graph(self.end_capture(stream))

    def launch_graph(self, graph: int, stream: Stream) -> None:
        self._on(stream.device, self.cu.cuGraphLaunch, graph, stream.handle)

    def destroy_graph(self, graph: int) -> None:
        self._on(None, self.cu.cuGraphExecDestroy, graph)

    @contextmanager
    def relaxed(self) -> Iterator[None]:
        if not self.capturing:
            yield
            return
        before = self._call(self.cu.cuThreadExchangeStreamCaptureMode, self._mode(True))
        try:
            yield
        finally:
            self._call(self.cu.cuThreadExchangeStreamCaptureMode, before)
