"""What a program asks of a GPU driver, as frozen values. effects.py has what each one changes."""

from typing import Literal

from msgspec import Struct

from workbench.checker.addresses import Content, Grant, Location, MemoryKind
from workbench.checker.blocks import Block
from workbench.checker.clocks import Clock, StreamKind
from workbench.checker.footprint import Footprint, Id
from workbench.checker.runs import Runs
from workbench.checker.sites import Site

Dimensions = tuple[int, int, int]
# Whether a kernel calls cudaGridDependencySynchronize before it touches memory.
GridWait = Literal["first", "maybe", "never"]
# Where in a kernel an event or an edge is released.
Port = Literal["end", "start", "trigger"]


class Call(Struct, frozen=True):
    site: Site


class KernelLaunch(Struct, frozen=True):
    module: Id
    grid: Dimensions = (1, 1, 1)
    block: Dimensions = (1, 1, 1)
    shared: int = 0
    argument_sizes: tuple[int, ...] = ()


class Fault(Struct, frozen=True):
    """The driver's error that ended a kernel's context before the kernel was seen to finish."""

    error: int
    begun: bool
    graph: Id = None  # its nodes are measured only at its end
    nearest: Footprint | None = None  # the access at fault, from the allocation nearest to it


class Work(Call, frozen=True):
    """The call that touches bytes. A copy, a fill and a kernel differ only to a back end."""

    stream: Id  # None happens at once
    footprints: tuple[Footprint, ...] = ()
    device: int | None = None  # the one that touches the bytes, or None for the CPU
    driver_copy: bool = False  # reaches any device's plain memory, and pageable memory
    after: tuple[int, ...] = ()  # judge it as if the host had waited for these devices
    content: Content | None = None  # of its writes; by default as certain as what it reads
    launch: KernelLaunch | None = None
    by_kernel: bool = False  # the driver does not know what it touches
    # Writes that a formula stands in for, each with what that formula reads.
    models: tuple[tuple[Footprint, tuple[Footprint, ...]], ...] = ()
    clock: Clock | None = None  # once it is queued, or of the graph launch that it is a node of
    # Only recordings have the rest.
    early: bool = False  # it may start with the work before it
    grid_wait: GridWait = "never"
    flags: tuple[Footprint, ...] = ()  # those that could order it, in NCCL's own memory too
    watched: bool = False  # no read by the CPU of what it stores can have gone unseen
    anywhere: bool = False  # it may also write any other bytes
    fault: Fault | None = None  # its footprint is then the access at fault, if that is known
    # The same bytes by their blocks. With the mode FREE, a block loses them to a graph's freed one.
    in_blocks: tuple[Footprint, ...] = ()
    replay: Id = None  # the launch that it is a node of
    partial: bool = False  # it may have touched more
    reads_back: bool | None = False  # whether it may load what it has stored, if that is known
    whole_maps: bool = False  # it loads all that its tensor maps describe
    unmeasured: bool = False  # a kernel, with --calls-only


# Memory


class Allocate(Call, frozen=True):
    """Or reserve, if the kind is `mapped`. In stream order, work with an ALLOCATE follows it."""

    allocation: Id
    kind: MemoryKind
    device: int | None
    size: int
    address: int = 0  # if it is known
    granule: int = 1
    stream: Id = None  # if that is being captured, the graph owns the allocation
    shares: Id = None  # another process's allocation, which has the same bytes


class Free(Call, frozen=True):
    allocation: Id
    stream: Id = None


class Forget(Call, frozen=True):
    """The addresses are gone, though nothing has freed the bytes behind them."""

    allocation: Id


class Slice(Call, frozen=True):
    """Take a part of a buffer of `length` bytes, which lies at `start` in its allocation."""

    buffer: Id
    start: int
    length: int
    offset: int
    size: int
    unit: int = 1


class SetContent(Call, frozen=True):
    """Say what bytes hold, as a sub-allocator must of a block that it hands out again."""

    footprint: Footprint
    content: Content | None


class Register(Call, frozen=True):
    """Pin pageable memory, or undo that."""

    allocation: Id
    pinned: bool


class Prefetch(Call, frozen=True):
    """Work with no footprints follows it."""

    stream: Id


class SetPeerAccess(Call, frozen=True):
    device: int
    peer: int
    enabled: bool


# Blocks of a recorded program


class AllocateBlock(Call, frozen=True):
    block: Block


class FreeBlock(Call, frozen=True):
    block: Block


class GuardBlock(Call, frozen=True):
    """Its allocator kept the freed block until it had seen other streams finish with it."""

    block: Block


class MarkWritten(Call, frozen=True):
    block: Block
    runs: Runs
    lasting: bool = False  # something that is not seen may write the block from now on


# Mapping


class CreateHandle(Call, frozen=True):
    handle: Id
    size: int
    granule: int = 1


class ReleaseHandle(Call, frozen=True):
    handle: Id


class Map(Call, frozen=True):
    allocation: Id
    start: int
    end: int
    handle: Id


class Unmap(Call, frozen=True):
    allocation: Id
    start: int
    end: int


class SetAccess(Call, frozen=True):
    allocation: Id
    start: int
    end: int
    locations: tuple[Location, ...]
    grant: Grant


# Streams and events


class CreateStream(Call, frozen=True):
    """A device's default stream is created too, as `legacy`."""

    stream: Id
    device: int = 0
    kind: StreamKind = "blocking"


class DestroyStream(Call, frozen=True):
    stream: Id
    with_context: bool = False


class SyncStream(Call, frozen=True):
    stream: Id
    begins: Id = None  # if it only begins here, what its EndSync knows it by


class QueryStream(Call, frozen=True):
    """It orders nothing, since the answer may be no. Asking until it is yes is a SyncStream."""

    stream: Id


class SyncDevice(Call, frozen=True):
    device: int
    begins: Id = None


class CreateEvent(Call, frozen=True):
    event: Id
    device: int | None = 0  # if it is known


class DestroyEvent(Call, frozen=True):
    event: Id


class RecordEvent(Call, frozen=True):
    event: Id
    stream: Id
    port: Port = "end"  # of the stream's latest kernel


class WaitEvent(Call, frozen=True):
    stream: Id
    event: Id
    if_recorded: bool = False  # the caller knows that it may not be


class SyncEvent(Call, frozen=True):
    event: Id
    begins: Id = None
    if_recorded: bool = False
    poller: str = ""  # a library that asks for itself, which is no wait of the program's


Sync = SyncStream | SyncDevice | SyncEvent


class EndSync(Call, frozen=True):
    """A sync covers only what was queued when it began."""

    sync: Id
    succeeded: bool
    poller: str = ""


class QueryEvent(Call, frozen=True):
    event: Id


# Graphs


class BeginCapture(Call, frozen=True):
    graph: Id
    stream: Id
    relaxed: bool = False


class EndCapture(Call, frozen=True):
    stream: Id


class LaunchGraph(Call, frozen=True):
    graph: Id
    stream: Id
    in_turn: bool = True  # it follows the graph's earlier launches, as on CUDA and not on HIP


class LaunchNodes(Call, frozen=True):
    """A recorded launch of a graph. Each chain of its nodes follows as a stream's work."""

    graph: Id
    stream: Id


class DestroyGraph(Call, frozen=True):
    graph: Id


class Unsafe(Call, frozen=True):
    """One of the calls that CUDA refuses during a capture in global mode, such as cuMemAlloc."""

    label: str = ""  # the caller's, for wording a hazard
    stream: Id = None  # if it is in stream order
    waits: bool = False  # for whole devices, which no mode allows


# Modules


class LoadModule(Call, frozen=True):
    module: Id
    device: int = 0
    most_shared: int = 48 << 10
    parameter_sizes: tuple[int, ...] | None = None


class UnloadModule(Call, frozen=True):
    """The host first waits for its launches."""

    module: Id


# Objects that the driver does not know: views, a pool's blocks, a library's handles


class Create(Call, frozen=True):
    subject: Id


class Use(Call, frozen=True):
    subject: Id


class Release(Call, frozen=True):
    subject: Id


# Recorded processes


class SwitchProcess(Call, frozen=True):
    """The calls that follow are this one's."""

    process: Id


# The reasons that leave no access to a block unseen.
TOUCHES_NOTHING = frozenset((
    "allocator", "atomic scope", "context event", "cpu unwatched", "device heap", "graph order",
    "host node", "plugin", "shared page",
))  # fmt: skip


class Note(Call, frozen=True):
    """A recorded call that changes nothing here, and is only for plugins."""


class Unseen(Call, frozen=True):
    """The process did something that is not known, and so is unjudged."""

    reason: str
    stream: Id = None


class ShareEvent(Call, frozen=True):
    """With a process whose calls are not known, until it turns out that they are."""

    event: Id
    known: bool


class Unwatched(Call, frozen=True):
    """After this access by the CPU, later ones to the same pending bytes were not watched."""


class PassEdge(Call, frozen=True):
    """Of a window. Work on these devices is over, and anything may be written outside."""

    opens: bool
    devices: tuple[int, ...]


class LoseContext(Call, frozen=True):
    """The call that was told of a kernel's fault."""

    error: int


class EndProcess(Call, frozen=True):
    unfinished: bool = False  # its recording was cut while kernels ran
