"""A back end's driver calls. Pointers, streams, events and handles are its raw integers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from workbench.checker.addresses import Grant, Location
from workbench.checker.calls import Dimensions
from workbench.findings.finding import Finding
from workbench.resources.base import Stream

if TYPE_CHECKING:
    from workbench.backends.compute import Compute
    from workbench.backends.transfers import Transfers

# Work that is ready to be queued: whatever had to be compiled or staged for it already is.
# Calling it again queues the same work again.
Run = Callable[[], object]
# None leaves the choice to the driver, "dma" keeps off the compute units, a number is one engine.
CopyEngine = int | Literal["dma"] | None

GRANTS: dict[Grant, int] = {"none": 0, "r": 1, "rw": 3}  # as both vendors number them


class Unavailable(Exception):
    """This back end cannot be used here. The message says what is missing, and the fix."""


class DriverError(Finding):
    def __init__(self, call: str, error: str, *, out_of_memory: bool = False) -> None:
        kind = "out-of-memory" if out_of_memory else "driver-error"
        super().__init__(kind, f"{call} failed with {error}")
        self.error = error


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    memory: int
    granule: int
    arch: str = ""
    bus_id: str = ""
    processors: int = 1
    l2_size: int = 0
    peak_bandwidth: float | None = None  # bytes a second
    copy_engines: int = 0  # how many an `engine_index` can choose from
    host_mapping: bool = True  # whether a mapping can reside on the host
    max_shared: int = 48 << 10
    pools: bool = True  # whether it allocates in stream order
    mapping: bool = True
    managed: bool = True  # whether the CPU may touch managed memory while kernels run
    uuid: str = ""  # as nvidia-smi writes it


class Program(NamedTuple):
    source: str
    entries: tuple[str, ...]
    options: tuple[str, ...] = ()
    filename: str = "kernel.cu"
    unfused: bool = False  # no multiply and add may be fused


class Module(NamedTuple):
    program: Program
    device: int
    handle: int = 0
    functions: tuple[int, ...] = ()  # one for each entry
    parameter_sizes: tuple[int, ...] | None = None  # of the first entry, where the compiler tells
    compiled: bool = True


class Pointer(NamedTuple):
    """A kernel argument that is an address."""

    address: int


Arguments = Sequence[Pointer | np.generic]


class Pitched(NamedTuple):
    """Where rows start, and how far apart."""

    pointer: int
    pitch: int


class Launch(NamedTuple):
    module: Module
    grid: Dimensions
    block: Dimensions
    args: Arguments
    shared: int = 0
    entry: int = 0
    twin: Run | None = None  # what the simulator runs in its place


class KernelArguments:
    """Arguments as both drivers take them: an array of pointers to the values."""

    def __init__(self, args: Arguments) -> None:
        slots = (
            (np.uint64(arg.address) if isinstance(arg, Pointer) else arg).tobytes().ljust(16, b"\0")
            for arg in args
        )
        self._values = np.frombuffer(b"".join(slots) or bytes(16), np.uint8)
        self._table = self._values.ctypes.data + 16 * np.arange(len(args) or 1, dtype=np.uint64)
        self.address = int(self._table.ctypes.data)


class Driver(ABC):
    name: str
    vendor: Literal["nvidia", "amd"]
    compute: "Compute"
    transfers: "Transfers"
    simulated = False  # only to label results
    has_clock = True  # whether work can be timed
    runs_kernels = True  # or only their twins
    devices: list[DeviceInfo]
    versions: dict[str, str]
    loads = 0  # modules loaded so far; a load stalls the streams, which spoils a timing
    capturing = False  # whether any stream is; no device can then be waited for

    def for_case(self, vendor: str | None, devices: int, memory: int) -> "Driver":
        """The back end for a case with these requirements, which it need not meet."""
        return self

    # Memory

    @abstractmethod
    def free_memory(self, device: int) -> int:
        """The driver's own figure, once the back end has let go of what it keeps for itself."""

    @abstractmethod
    def alloc(self, device: int, size: int) -> int: ...
    @abstractmethod
    def free(self, device: int, pointer: int) -> None: ...
    @abstractmethod
    def alloc_async(self, size: int, stream: Stream, pool: int | None = None) -> int: ...
    @abstractmethod
    def free_async(self, pointer: int, stream: Stream) -> None: ...
    @abstractmethod
    def alloc_host(self, size: int, *, pinned: bool) -> int: ...
    @abstractmethod
    def free_host(self, pointer: int, *, pinned: bool) -> None: ...
    @abstractmethod
    def register_host(self, pointer: int, size: int) -> None: ...
    @abstractmethod
    def unregister_host(self, pointer: int) -> None: ...
    @abstractmethod
    def alloc_managed(self, device: int, size: int) -> int: ...
    @abstractmethod
    def free_managed(self, pointer: int) -> None: ...
    @abstractmethod
    def prefetch(self, pointer: int, size: int, to: Location, stream: Stream) -> None: ...
    @abstractmethod
    def create_pool(self, device: int, release_threshold: int) -> int: ...
    @abstractmethod
    def destroy_pool(self, pool: int) -> None: ...
    @abstractmethod
    def trim_pool(self, pool: int, keep: int) -> None: ...
    @abstractmethod
    def held_by_pool(self, pool: int) -> int: ...
    @abstractmethod
    def can_peer(self, device: int, peer: int) -> bool: ...
    @abstractmethod
    def set_peer(self, device: int, peer: int, *, enabled: bool) -> None:
        """Covers the peer's stream-ordered memory too."""

    @abstractmethod
    def memset(self, pointer: int, value: int, width: int, count: int, stream: Stream) -> None: ...
    @abstractmethod
    def copy(
        self, to: int, source: int, size: int, stream: Stream, engine: CopyEngine = None
    ) -> None: ...

    def memset_2d(
        self, to: Pitched, value: int, width: int, count: int, rows: int, stream: Stream
    ) -> None:
        for row in range(rows):
            self.memset(to.pointer + row * to.pitch, value, width, count, stream)

    def copy_2d(self, to: Pitched, source: Pitched, size: int, rows: int, stream: Stream) -> None:
        for row in range(rows):
            self.copy(
                to.pointer + row * to.pitch, source.pointer + row * source.pitch, size, stream
            )

    def dma_fill(self, device: int, pointer: int, value: int, words: int) -> None:
        """HSA's source-less fill. It is done on return."""
        raise Finding("unsupported", f"the {self.name} back end has no DMA fill")

    def make_current(self, device: int) -> None:  # noqa: B027 - the simulator has no such thing
        """Make this the thread's device, for a library that is about to be called."""

    # Mapping

    @abstractmethod
    def reserve(self, size: int, align: int) -> int: ...
    @abstractmethod
    def unreserve(self, pointer: int, size: int) -> None: ...
    @abstractmethod
    def create_handle(self, size: int, location: Location) -> int: ...
    @abstractmethod
    def release_handle(self, handle: int) -> None: ...
    @abstractmethod
    def map(self, pointer: int, size: int, handle: int) -> None: ...
    @abstractmethod
    def unmap(self, pointer: int, size: int) -> None: ...
    @abstractmethod
    def set_access(
        self, pointer: int, size: int, locations: Sequence[Location], grant: Grant
    ) -> None:
        """One descriptor for each location."""

    @abstractmethod
    def get_access(self, pointer: int, location: Location) -> Grant: ...

    # Streams and events

    @abstractmethod
    def create_stream(self, device: int, *, nonblocking: bool, priority: int) -> int: ...
    @abstractmethod
    def destroy_stream(self, stream: Stream) -> None: ...
    @abstractmethod
    def sync_stream(self, stream: Stream) -> None: ...
    @abstractmethod
    def sync_device(self, device: int) -> None: ...
    @abstractmethod
    def create_event(self, device: int) -> int: ...
    @abstractmethod
    def destroy_event(self, event: int) -> None: ...
    @abstractmethod
    def record(self, event: int, stream: Stream) -> None: ...
    @abstractmethod
    def wait_event(self, stream: Stream, event: int) -> None: ...
    @abstractmethod
    def sync_event(self, event: int) -> None: ...
    @abstractmethod
    def query_stream(self, stream: Stream, until_done: bool) -> None: ...
    @abstractmethod
    def query_event(self, event: int, until_done: bool) -> None: ...
    @abstractmethod
    def elapsed(self, start: int, end: int) -> float:
        """Seconds between two events that have completed."""

    def launch_host_function(self, address: int, stream: Stream) -> None:
        """Only a GPU's `Compute` needs this."""
        raise NotImplementedError

    # Graphs

    @abstractmethod
    def begin_capture(self, stream: Stream, relaxed: bool) -> None: ...
    @abstractmethod
    def end_capture(self, stream: Stream) -> int:
        """Gives a graph, to instantiate or to discard."""

    @abstractmethod
    def instantiate(self, graph: int, device: int) -> int:
        """Gives the executable graph that takes its place, to launch and to destroy."""

    @abstractmethod
    def discard_graph(self, graph: int) -> None: ...

    @abstractmethod
    def abandon_capture(self, stream: Stream) -> None:
        """End it, in whatever state it is."""

    @abstractmethod
    def launch_graph(self, graph: int, stream: Stream) -> None: ...
    @abstractmethod
    def destroy_graph(self, graph: int) -> None: ...

    def relaxed(self) -> AbstractContextManager[object]:
        """Around the workbench's own calls, which a capture in global mode would refuse."""
        return nullcontext()

    def enqueue(self, stream: Stream, run: Run) -> None:
        """For a stream that may be captured. A real driver sees to that itself."""
        run()

    def native(self, stream: Stream, writes: Sequence[range]) -> AbstractContextManager[object]:
        """Around a library's own work, which writes these addresses."""
        return nullcontext()

    # Kernels

    @abstractmethod
    def load(self, program: Program, device: int, *, trusted: bool) -> Module:
        """Compile and load, or raise `compile-error`. The simulator need not if it is `trusted`."""

    @abstractmethod
    def unload(self, module: Module) -> None: ...
    @abstractmethod
    def launch(self, launch: Launch, stream: Stream) -> None: ...
