"""What a back end does. Pointers, streams, events and handles are the driver's raw integers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.formula.terms import Array, Dtype, Term, Tolerance
from workbench.model.findings import Finding
from workbench.model.memory import Grant, Location
from workbench.model.resources import Stream

Dimensions = tuple[int, int, int]
# Work that is ready to be queued: whatever had to be compiled or staged for it already is.
# Calling it again queues the same work again.
Run = Callable[[], object]
# None leaves the choice to the driver, "dma" keeps off the compute units, a number is one engine.
CopyEngine = int | Literal["dma"] | None

_MOST_ZEROS = 4 << 20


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


class Launch(NamedTuple):
    module: Module
    grid: Dimensions
    block: Dimensions
    args: Sequence[Pointer | np.generic]
    shared: int = 0
    entry: int = 0
    twin: Run | None = None  # what the simulator runs in its place


class Operand(NamedTuple):
    pointer: int
    dtype: Dtype
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Job:
    """A formula over `count` elements. Every pointer is at the element whose index is `first`."""

    term: Term
    target: Operand
    first: int
    count: int
    inputs: Sequence[Operand] = ()

    def part(self, start: int, count: int, target: Operand) -> "Job":
        """Some of its elements, with a target of their own."""
        single = {term.value for term in self.term.walk() if term.op == "single"}
        inputs = [
            x if slot in single else x._replace(pointer=x.pointer + start * x.dtype.itemsize)
            for slot, x in enumerate(self.inputs)
        ]
        return Job(self.term, target, self.first + start, count, inputs)


class Comparison(NamedTuple):
    """Indices count from the start of the range."""

    wrong: int = 0
    first: int = 0
    last: int = 0
    zeros_pass: bool = False  # zeros would have passed too, though not all expected values are zero


class Check(NamedTuple):
    run: Run
    result: Callable[[], Comparison]  # waits for the work


class Backend(ABC):
    """Where a method takes `Stream | None`, None means the CPU, at once."""

    name: str
    vendor: Literal["nvidia", "amd"]
    simulated = False
    devices: list[DeviceInfo]
    versions: dict[str, str]
    loads = 0  # modules loaded so far; a load stalls the streams, which spoils a timing

    # Memory

    @abstractmethod
    def free_memory(self, device: int) -> int:
        """The driver's own figure, once the back end has let go of what it keeps for itself."""

    @abstractmethod
    def alloc(self, device: int, size: int) -> int: ...
    @abstractmethod
    def free(self, device: int, pointer: int) -> None: ...
    @abstractmethod
    def alloc_async(self, size: int, stream: Stream) -> int: ...
    @abstractmethod
    def free_async(self, pointer: int, stream: Stream) -> None: ...
    @abstractmethod
    def alloc_host(self, size: int, *, pinned: bool) -> int: ...
    @abstractmethod
    def free_host(self, pointer: int, *, pinned: bool) -> None: ...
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

    @abstractmethod
    def host_copy(self, to: int, source: int, size: int) -> None: ...

    def dma_fill(self, device: int, pointer: int, value: int, words: int) -> None:
        """HSA's source-less fill. It is done on return."""
        raise Finding("unsupported", f"the {self.name} back end has no DMA fill")

    def about_to_touch(self, pointer: int, size: int) -> None:  # noqa: B027 - only the simulator cares
        """A twin is about to write this range."""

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
    def elapsed(self, start: int, end: int) -> float:
        """Seconds between two events that have completed."""

    # Kernels

    @abstractmethod
    def load(self, program: Program, device: int, *, trusted: bool) -> Module:
        """Compile and load, or raise `compile-error`. The simulator need not if it is `trusted`."""

    @abstractmethod
    def unload(self, module: Module) -> None: ...
    @abstractmethod
    def launch(self, launch: Launch, stream: Stream) -> None: ...

    # Work on bytes: NumPy on the CPU and the simulator, the workbench's own kernels on a GPU

    def warm_up(self, stream: Stream) -> None:
        """Load the kernels that timing needs, so that loading them is not timed."""
        self.delay(0, stream)

    @abstractmethod
    def delay(self, seconds: float, stream: Stream) -> Run: ...
    @abstractmethod
    def fill(self, pointer: int, size: int, pattern: bytes, stream: Stream | None) -> Run: ...
    @abstractmethod
    def kernel_copy(self, to: int, source: int, size: int, stream: Stream) -> Run: ...
    @abstractmethod
    def write(self, job: Job, stream: Stream | None) -> Run: ...
    @abstractmethod
    def compare(self, job: Job, tolerance: Tolerance | None, stream: Stream | None) -> Check: ...
    @abstractmethod
    def compare_pattern(
        self, pointer: int, size: int, pattern: bytes, unit: int, stream: Stream | None
    ) -> Check:
        """Counts in elements of `unit` bytes, to which the pointer and the size are aligned."""

    def first_nonzero(self, job: Job, stream: Stream | None) -> int | None:
        """Of a formula of bytes, whose target is left alone. It waits for the stream."""
        size = min(job.count, _MOST_ZEROS)
        zeros = Operand(self.scratch(size, stream), np.dtype("uint8"))
        self.fill(zeros.pointer, size, b"\0", stream)()
        for start in range(0, job.count, size):
            check = self.compare(job.part(start, min(size, job.count - start), zeros), None, stream)
            check.run()
            if (found := check.result()).wrong:
                return start + found.first
        return None

    @abstractmethod
    def whole_array(self, term: Term, buffers: dict[str, Operand], stream: Stream | None) -> int:
        """Evaluate a whole-array term into scratch memory."""

    @abstractmethod
    def array(
        self, operand: Operand, mode: str, stream: Stream | None
    ) -> AbstractContextManager[Any]:
        """The memory as an array whose operations run on the stream. `mode` is r, w or rw."""

    @abstractmethod
    def download(self, operand: Operand, stream: Stream | None) -> Array:
        """A copy for the workbench's own use. It waits for the stream."""

    # Scratch memory lives until `tidy`

    @abstractmethod
    def scratch(self, size: int, stream: Stream | None) -> int:
        """On the stream's device, or on the host."""

    @abstractmethod
    def staged(self, data: Array, stream: Stream | None) -> int:
        """Scratch memory that holds the data, for later work on the stream."""

    @abstractmethod
    def pinned_block(self, size: int, pattern: bytes, stream: Stream) -> int:
        """Pinned scratch memory that holds a pattern."""

    @abstractmethod
    def tidy(self, *, fully: bool) -> None:
        """Called between steps, and `fully` between cases: let go of scratch memory."""
