"""What a recording holds. Each is a MessagePack array: its name, then its fields in order.

Changing any of this makes a new version of the format. docs/recording-format.md describes it.
"""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

Number = Annotated[int, Meta(ge=0)]
Group = tuple[Number, Number, Number, Number]  # start, size, rows, pitch
MemoryKind = Literal["device", "managed", "pinned", "mapped"]
StreamKind = Literal["legacy", "blocking", "nonblocking", "per-thread"]
WorkKind = Literal[
    "kernel", "copy", "staged copy", "fill", "value", "host function", "cpu", "other"
]
AccessMode = Literal[
    "read", "write", "atomic", "atomic load", "atomic store", "system atomic", "may read",
    "may write", "constant",
]  # fmt: skip


def _words(name: str) -> str:
    return " ".join(re.findall("[A-Z][a-z]+", name)).lower()


class Tagged(Struct, array_like=True, tag=_words, tag_field="event", gc=False):
    pass


class Access(Struct, array_like=True, gc=False):
    mode: AccessMode
    groups: list[Group]
    stack: int = 0  # unless it is the work's


class Work(Tagged):
    stack: int
    stream: int  # 0 is the host
    kind: WorkKind
    kernel: int
    accesses: list[Access]
    number: int  # by which the shim sends the accesses later, unless 0


class Allocate(Tagged):
    stack: int
    kind: MemoryKind
    address: Number
    size: Number
    stream: int


class Free(Tagged):
    stack: int
    address: Number
    stream: int


class ForgetFreed(Tagged):
    """The driver may have put memory of its own where freed memory was."""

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


class WaitEvent(Tagged):
    stream: int
    handle: int
    stack: int = 0


class DestroyEvent(Tagged):
    handle: int


class SyncStream(Tagged):
    stream: int
    stack: int = 0


class SyncEvent(Tagged):
    handle: int
    stack: int = 0


class SyncDevice(Tagged):
    device: int
    stack: int = 0


class CreateGraph(Tagged):
    graph: int
    after: list[list[Number]]  # for each node, the nodes that it runs after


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


MemoryEvent = (
    Allocate | Free | ForgetFreed | CreateHandle | RetainHandle | ReleaseHandle | Map | Unmap
)
OrderEvent = (
    CreateStream | DestroyStream | RecordEvent | WaitEvent | DestroyEvent | SyncStream | SyncEvent
    | SyncDevice
)  # fmt: skip
GraphEvent = CreateGraph | DestroyGraph | LaunchGraph | Node | StrayNode | EndGraph
Event = Work | MemoryEvent | OrderEvent | GraphEvent | Unjudged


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


Record = Start | Events | Sources | End


class Damaged(Exception):
    """The message says why this is no recording that can be checked."""
