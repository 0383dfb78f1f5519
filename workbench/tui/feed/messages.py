"""The UI asks for an update with one byte, and gets all that is new since the last.

There are millions of calls, so they travel as packed rows, which the UI never loops over.
"""

import struct
from enum import IntEnum
from typing import Literal

from msgspec import Struct, field

from workbench.tables import Table
from workbench.tui.timeline.calls import Kind, LaneKind

MORE, SWITCH_WINDOW, STOP = b"m", b"w", b"x"
LENGTH_BYTES = 8
NO_CHAIN = -1
STREAMS, CALLS, MEMORY = "Streams", "Calls", "Memory"  # titles of panels


class Columns:
    def __init__(self, **types: str) -> None:
        self.types = list(types.items())
        self.pack = struct.Struct("=" + "".join(types.values())).pack


# `call` is a call's position on its process's timeline, and `index` is as in Call.index. `what`
# numbers a Recorded. A tensor is known by the index of the call that allocated it.
CALL = Columns(
    lane="i", what="i", index="q", waited="q", time="d", read="q", written="q", early="?"
)
NODE = Columns(call="q", chain="i", edge="i", what="i", index="q", read="q", written="q")
TENSOR = Columns(call="q", tensor="q", what="i", time="d", address="Q", size="q", level="b")
TOUCH = Columns(call="q", tensor="q", what="i", verb="b")
CHANGE = Columns(call="q", bytes="q")


class Verb(IntEnum):
    READ = 0
    WRITTEN = 1
    UPDATED = 2
    FREED = 3
    DIVIDED = 4  # into blocks, by an allocator


class Recorded(Struct, array_like=True, gc=False):
    """What the calls of a loop have in common."""

    kind: Kind
    verb: str
    subject: str  # a kernel's full name, or what the host waits for
    name: str  # that, in short
    place: str
    line: int
    source: str
    callers: str  # the other lines of the user's in its stack


class Stream(Struct, array_like=True):
    name: str
    kind: LaneKind
    context: int


class Process(Struct):
    """Its rows, streams and ranges are the new ones."""

    name: str
    calls: bytearray = field(default_factory=bytearray)
    nodes: bytearray = field(default_factory=bytearray)
    tensors: bytearray = field(default_factory=bytearray)
    touches: bytearray = field(default_factory=bytearray)
    changes: dict[str, bytearray] = {}  # by kind of memory
    streams: list[Stream] = []
    ranges: list[tuple[int, tuple[str, ...]]] = []  # those that are open from each call on
    tables: dict[str, list[Table]] = {}  # by panel
    launches: int = 0
    ended: bool = False
    in_window: bool = False
    measured: bool = True


class Access(Struct, array_like=True):
    process: int
    index: int


class Line(Struct, array_like=True):
    """Of a finding's story."""

    site: int | None
    place: str
    text: str
    sources: list[str]


class Found(Struct):
    keys: list[str]
    kind: str
    title: str
    count: int
    story: list[Line]
    causes: list[str]
    advice: str
    first: list[Access]
    latest: list[Access]
    processes: list[int]
    tensor: Access | None


class Status(Struct):
    state: Literal["reading", "running", "ended"] = "reading"
    program: str = ""
    summary: str = "checking"
    remarks: list[str] = []
    unjudged: list[str] = []  # the reasons
    passed: bool = False
    doubt: str = ""  # why a finding could be missing though it is not fixed
    began: float = 0
    has_windows: bool = False
    window_wanted: bool | None = None  # unless no key can switch one


class Update(Struct):
    status: Status
    recorded: list[Recorded]
    findings: dict[int, Found]  # that are new or have arisen again, by position
    processes: dict[int, Process]
