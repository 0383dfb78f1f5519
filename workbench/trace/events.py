"""What a recording holds. Each is a MessagePack array: its name, then its fields in order.

A new event, or a new field at the end of one, needs no new version of the format. Any other
change does. docs/recording-format.md describes it.
"""

import re
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from workbench.checker.bitmap import LARGEST_UNIT
from workbench.checker.calls import GridWait, Port

ANYWHERE = (1 << 64) - 1
Number = Annotated[int, Meta(ge=0)]
Group = tuple[Number, Number, Number, Number]  # start, size, rows, pitch
MemoryKind = Literal["device", "managed", "pinned", "mapped"]
StreamKind = Literal["legacy", "blocking", "nonblocking", "per-thread", "green"]
WorkKind = Literal[
    "kernel", "copy", "staged copy", "fill", "discard", "value", "host function", "cpu", "other"
]
AccessMode = Literal[
    "read", "write", "atomic", "atomic load", "atomic store", "system atomic", "may read",
    "may write", "constant", "block atomic", "reduction",
]  # fmt: skip


def _words(name: str) -> str:
    return " ".join(re.findall("[A-Z][a-z]+", name)).lower()


class Tagged(Struct, array_like=True, tag=_words, tag_field="event", omit_defaults=True, gc=False):
    pass


class Access(Struct, array_like=True, frozen=True, cache_hash=True, gc=False):
    mode: AccessMode
    groups: tuple[Group, ...]  # none, if a kernel may write anywhere
    stack: int = 0  # unless it is the work's
    # A bitmap says which bytes of the one group are meant. Each bit stands for `unit` of them.
    unit: Annotated[int, Meta(ge=0, le=LARGEST_UNIT)] = 0
    bitmap: bytes = b""


class StartProcess(Tagged):
    pid: int
    rank: int | None = None
    blocks: bool = False  # its recorder reports blocks, and every write that it cannot see
    calls_only: bool = False  # no kernel is measured, and a framework's blocks are not checked
    padding: Number = 0  # that the recorder adds to each of a framework's device blocks


class EndProcess(Tagged):
    pass


class Caller(Tagged):
    """The events up to the next of these come from one call. Times are in nanoseconds."""

    thread: int
    began: int  # on the machine's monotonic clock
    took: int  # until its events were sent
    device: int | None = None  # of its context

    @property
    def sent(self) -> int:
        return self.began + self.took


class Ranges(Tagged):
    """From now on, the NVTX ranges that are open for the caller's thread, outermost first."""

    names: tuple[str, ...]


class Frame(Tagged):
    """Without a line, `file` is the library or the program."""

    number: int
    file: str
    line: int
    function: str
    users: bool = False  # whether it is the user's own code
    text: str = ""  # of the line
    stream: str = ""  # in Python, the one that a `with` around the line makes current
    stream_line: int = 0  # of that `with`


class Stack(Tagged):
    number: int
    call: str  # of the driver's
    frames: list[int]  # innermost first
    other_thread: list[int]  # where Python last called CUDA, if this thread runs none


class Kernel(Tagged):
    number: int
    name: str


class Work(Tagged):
    stack: int
    stream: int  # 0 is the host
    kind: WorkKind
    kernel: int
    accesses: list[Access]
    number: int  # of the Measured that has its accesses, unless 0
    early: bool = False  # it may start with the work before it
    grid_wait: GridWait = "maybe"
    watched: bool = False  # no read by the CPU of what it stores can have gone unseen
    error: int = 0  # that ended its context first. It then has only the access at fault, if any
    begun: bool = False  # by the time of that error
    partial: bool = False  # it may have touched more
    loads_first: bool = False  # none of its loads can follow one of its stores
    exchanges: bool = False  # its atomics may be mere stores


class Measured(Tagged):
    """These fields of some earlier work, now that it has run."""

    number: int
    accesses: Raw  # a list of Access
    watched: bool = False
    error: int = 0
    begun: bool = False
    partial: bool = False
    loads_first: bool = False
    exchanges: bool = False


class Allocate(Tagged):
    stack: int
    kind: MemoryKind
    address: Number
    size: Number
    stream: int
    registered: bool = False
    private: bool = False  # to NCCL
    of_graph: bool = False  # each launch allocates it anew
    device: int | None = None  # whose memory it is


class Free(Tagged):
    stack: int
    address: Number
    stream: int


class ForgetFreed(Tagged):
    """Memory that is not announced lies here. With the size ANYWHERE, its place is not known."""

    address: Number
    size: Number


class PoolSize(Tagged):
    """All that one of the driver's pools has reserved by now."""

    pool: Number  # 0 is that of the device's graphs
    size: Number
    device: int


class OutOfMemory(Tagged):
    stack: int
    allocator: str  # unless it is the driver
    size: Number  # 0 if the call needs memory for something else, such as a context
    stream: int
    on_host: bool
    free: Number  # on the device
    total: Number  # 0 if these two are not known


class Exit(Tagged):
    """The process ends with an error, and one of its allocations has failed."""

    uncaught: str  # what Python's exception is about: "out of memory" or "other", if that is known


class CreateHandle(Tagged):
    handle: int
    stack: int = 0
    size: Number = 0  # if it is known, and is not another process's
    device: int | None = None  # None is the host


class RetainHandle(Tagged):
    handle: int
    address: Number


class ReleaseHandle(Tagged):
    handle: int
    stack: int = 0


class Map(Tagged):
    stack: int
    address: Number
    size: Number
    handle: int
    on_host: bool = False


class Unmap(Tagged):
    stack: int
    address: Number
    size: Number


class CreateHeap(Tagged):
    """Of these bytes, only the blocks that the allocator hands out may be touched."""

    stack: int
    allocator: str
    address: Number
    size: Number


class DestroyHeap(Tagged):
    stack: int
    address: Number


class AllocateBlock(Tagged):
    stack: int
    allocator: str  # torch, cupy, program or graph
    address: Number
    size: Number
    padded: Number = 0  # all that was set aside for it, if that is more
    stream: int = 0  # that it belongs to, unless that is a default stream
    capture: int = 0
    in_pool: bool = False  # a private one, as of a graph
    written: bool = False  # by work that does not go through it


class FreeBlock(Tagged):
    stack: int
    allocator: str
    address: Number


class GuardBlock(Tagged):
    """Since its free, its allocator has seen other streams finish with it."""

    address: Number


class ResizeBlock(Tagged):
    stack: int
    address: Number
    size: Number


class Written(Tagged):
    address: Number
    size: Number
    lasting: bool = False  # something that is not seen may write them from now on


class Bind(Tagged):
    """A graph's node is made, with these pointers as its arguments."""

    number: int
    capture: int
    pointers: list[Number]


class Unbind(Tagged):
    number: int


class EndCapture(Tagged):
    capture: int


class ExportMemory(Tagged):
    stack: int
    address: Number
    name: bytes  # the IPC handle, which is the same in every process


class ImportMemory(Tagged):
    stack: int
    address: Number
    name: bytes
    size: Number


class ExportEvent(Tagged):
    stack: int
    handle: int
    name: bytes


class ImportEvent(Tagged):
    stack: int
    handle: int
    name: bytes


class CreateStream(Tagged):
    stream: int
    context: int
    kind: StreamKind
    stack: int = 0
    device: int | None = None


class TakeStream(Tagged):
    """From a pool, which created it beforehand."""

    stream: int
    stack: int


class DestroyStream(Tagged):
    stream: int


class RecordEvent(Tagged):
    handle: int
    stream: int
    stack: int = 0
    port: Port = "end"  # of the stream's latest kernel


class WaitEvent(Tagged):
    stream: int
    handle: int
    stack: int = 0


class DestroyEvent(Tagged):
    handle: int


class SyncStream(Tagged):
    stream: int
    stack: int = 0
    begins: int = 0  # unless 0, the sync only begins here, and an EndSync has this number
    by: str = ""  # the driver's call, which may be one that waits only implicitly


class SyncEvent(Tagged):
    handle: int
    stack: int = 0
    begins: int = 0
    by: str = ""
    poller: str = ""  # allocator or watchdog, if that asks and not the program


class SyncDevice(Tagged):
    context: int
    stack: int = 0
    begins: int = 0
    by: str = ""


class EndSync(Tagged):
    number: int
    stack: int
    succeeded: bool
    poller: str = ""


class CreateGraph(Tagged):
    graph: int
    after: list[list[Number]]  # for each node, the nodes that it runs after
    early: list[tuple[Number, Number, Port]] = []  # the other edges: from, to, and the port
    bodies: list[Number] = []  # for each node, the conditional body that it is in, or 0


class DestroyGraph(Tagged):
    graph: int


class LaunchGraph(Tagged):
    """Up to EndGraph, each event belongs to the node last named."""

    graph: int
    stream: int
    stack: int = 0


class Node(Tagged):
    index: Number
    binding: int = 0  # the number of its Bind


class StrayNode(Tagged):
    """One that could not be matched with the graph."""


class EndGraph(Tagged):
    pass


class Unjudged(Tagged):
    stack: int
    reason: str


class Unwatched(Tagged):
    """After this access by the CPU, later ones to the same pending bytes were not watched."""

    stack: int


class Fault(Tagged):
    """A kernel has ended its context. The stack is that of the call which was told."""

    stack: int
    error: int


class Window(Tagged):
    """One opens or closes, with the process's GPUs idle. Outside, there is no work and no wait."""

    opens: bool


Definition = Frame | Stack | Kernel
Sync = SyncStream | SyncEvent | SyncDevice
Sharing = ExportMemory | ImportMemory | ExportEvent | ImportEvent
MemoryEvent = (
    Allocate | Free | ForgetFreed | CreateHandle | RetainHandle | ReleaseHandle | Map | Unmap
)
BlockEvent = (
    CreateHeap | DestroyHeap | AllocateBlock | FreeBlock | GuardBlock | ResizeBlock | Written
) | (Bind | Unbind | EndCapture)
StreamEvent = CreateStream | TakeStream | DestroyStream
OrderEvent = StreamEvent | RecordEvent | WaitEvent | DestroyEvent | Sync | EndSync
GraphEvent = CreateGraph | DestroyGraph | LaunchGraph | Node | StrayNode | EndGraph
Remark = Unjudged | Unwatched | Fault | PoolSize | OutOfMemory | Exit
CallEvent = Work | MemoryEvent | OrderEvent | GraphEvent | Sharing | Remark
ProcessEvent = StartProcess | EndProcess | Window
Event = CallEvent | BlockEvent | Measured | Caller | Ranges | Definition | ProcessEvent


class Start(Tagged):
    program: list[str]
    platform: str
    boot: str | None = None  # the same in recordings that share a monotonic clock
    epoch: int = 0  # the Unix time at which that clock was 0
    window: str = ""  # the options that asked for one, if any did
    time: int = 0


class Events(Tagged):
    process: int
    events: list[Event]


class Until(Tagged):
    """All events that were sent before this time stand above."""

    time: int


class End(Tagged):
    exit: int  # the program's, or minus the signal that killed it
    profiler: bool = False  # one was kept from CUDA
    stopped: bool = False  # at its first finding


Record = Start | Events | Until | End


class Damaged(Exception):
    """The message says why this is no recording that can be checked."""

    path: object = None  # of the recording
