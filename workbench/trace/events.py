"""What a recording holds. Each is a MessagePack array: its name, then its fields in order.

Changing any of this makes a new version of the format. docs/recording-format.md describes it.
"""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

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
# Whether a kernel calls cudaGridDependencySynchronize before it touches memory.
GridWait = Literal["first", "maybe", "never"]
# Where in a kernel an event or an edge is released.
Port = Literal["end", "start", "trigger"]


def _words(name: str) -> str:
    return " ".join(re.findall("[A-Z][a-z]+", name)).lower()


class Tagged(Struct, array_like=True, tag=_words, tag_field="event", omit_defaults=True, gc=False):
    pass


class Access(Struct, array_like=True, gc=False):
    mode: AccessMode
    groups: list[Group]  # none, if a kernel may write anywhere
    stack: int = 0  # unless it is the work's


class Work(Tagged):
    stack: int
    stream: int  # 0 is the host
    kind: WorkKind
    kernel: int
    accesses: list[Access]
    number: int  # by which the shim sends the accesses later, unless 0
    early: bool = False  # it may start with the work before it
    grid_wait: GridWait = "maybe"
    watched: bool = False  # no read by the CPU of what it stores can have gone unseen
    error: int = 0  # that ended its context first. It then has only the access at fault, if any
    begun: bool = False  # by the time of that error


class Allocate(Tagged):
    stack: int
    kind: MemoryKind
    address: Number
    size: Number
    stream: int
    registered: bool = False
    private: bool = False  # to NCCL


class Free(Tagged):
    stack: int
    address: Number
    stream: int


class ForgetFreed(Tagged):
    """Memory that is not announced lies here. With the size ANYWHERE, its place is not known."""

    address: Number
    size: Number


class CreateHandle(Tagged):
    handle: int


class RetainHandle(Tagged):
    handle: int
    address: Number


class ReleaseHandle(Tagged):
    handle: int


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


class CreateStream(Tagged):
    stream: int
    device: int
    kind: StreamKind
    stack: int = 0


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


class SyncEvent(Tagged):
    handle: int
    stack: int = 0
    begins: int = 0


class SyncDevice(Tagged):
    device: int
    stack: int = 0
    begins: int = 0


class EndSync(Tagged):
    number: int
    stack: int
    succeeded: bool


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


Sync = SyncStream | SyncEvent | SyncDevice
MemoryEvent = (
    Allocate | Free | ForgetFreed | CreateHandle | RetainHandle | ReleaseHandle | Map | Unmap
)
OrderEvent = CreateStream | DestroyStream | RecordEvent | WaitEvent | DestroyEvent | Sync | EndSync
GraphEvent = CreateGraph | DestroyGraph | LaunchGraph | Node | StrayNode | EndGraph
Event = Work | MemoryEvent | OrderEvent | GraphEvent | Unjudged | Unwatched | Fault


class Frame(Struct, array_like=True, frozen=True):
    """Without a line, `file` is the library or the program."""

    file: str
    line: int
    function: str
    users: bool = False  # whether it is the user's own code
    text: str = ""  # of the line, if it is


class CallStack(Struct, array_like=True):
    call: str  # of the driver's
    frames: list[Number]  # innermost first
    other_thread: list[Number]  # where Python last called CUDA, if this thread runs none


class Start(Tagged):
    program: list[str]
    platform: str


class Events(Tagged):
    process: int
    events: list[Event]


class Sources(Tagged):
    """It ends a process."""

    process: int
    frames: list[Frame]
    stacks: dict[int, CallStack]
    kernels: dict[int, str]


class End(Tagged):
    exit: int  # the program's, or minus the signal that killed it
    profiler: bool = False  # one was kept from CUDA


Record = Start | Events | Sources | End


class Damaged(Exception):
    """The message says why this is no recording that can be checked."""
