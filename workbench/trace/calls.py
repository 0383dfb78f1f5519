"""A recorded call, as rules and scripts see it. It is also the site of the checker's call."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from workbench.checker.runs import Group, Rows, Run, size_of

CallKind = Literal[
    "kernel", "copy", "fill", "cpu", "allocate", "free", "record", "wait", "sync", "query", "graph",
    "pool", "export", "out-of-memory", "exit", "window",
    "",  # the decoder's own, which is no call of the program's
]  # fmt: skip


class Frame(Struct, frozen=True, cache_hash=True, gc=False):
    """Without a line, `file` is the library or the program."""

    file: str
    line: int
    function: str
    users: bool = False  # whether it is the user's own code
    text: str = ""  # of the line
    stream: str = ""  # in Python, the one that a `with` around the line makes current
    stream_line: int = 0  # of that `with`


class Origin(Struct, frozen=True, cache_hash=True, gc=False):
    """A call of the driver's, and the stack that it came from."""

    number: int
    call: str
    frames: tuple[Frame, ...]  # innermost first
    own: Frame | None  # the innermost that is the user's
    approximate: bool  # `own` is where another thread last was

    @property
    def key(self) -> object:
        own = self.own
        return (own.file, own.line, "" if own.line else own.function) if own else self.call

    @property
    def place(self) -> str:
        if not (own := self.own):
            return self.call or "an unknown place"
        place = (
            f"{own.file}:{own.line}" if own.line else f"{short_name(own.function)} in {own.file}"
        )
        return f"near {place}" if self.approximate else place

    @property
    def text(self) -> str:
        return self.own.text if self.own else ""

    @property
    def library(self) -> Frame | None:
        """The innermost frame of an installed Python package, or else of a native library."""
        inner = (
            self.frames[: self.frames.index(self.own)] if self.own in self.frames else self.frames
        )
        installed = [each for each in inner if not each.users and "libcudart" not in each.file]
        scripted = (each for each in installed if each.file.endswith(".py"))
        native = (each for each in installed if not each.line and ".so" in each.file)
        return next(scripted, next(native, None))


UNKNOWN = Origin(0, "", (), None, False)


def origin_of(number: int, call: str, frames: list[Frame], other_thread: list[Frame]) -> Origin:
    lined = [frame for frame in frames if frame.line]
    choices = (
        # A library that came with its debug information seldom came with its source.
        [frame for frame in lined if frame.users and frame.text],
        [frame for frame in lined if frame.users],
        borrowed := [frame for frame in other_thread if frame.users],
        [frame for frame in frames if frame.users and not _is_runtime(frame)],
        lined,
    )
    chosen = next(filter(None, choices), [])
    return Origin(number, call, tuple(frames), chosen[0] if chosen else None, chosen is borrowed)


def _is_runtime(frame: Frame) -> bool:
    """The CUDA runtime is usually linked into the program."""
    return frame.function.lstrip("_").startswith(("cuda", "libcudart", "0x"))


def short_name(function: str) -> str:
    """Without its type, namespaces, template arguments and parameters."""
    name, removed = function.replace("(anonymous namespace)", ""), 1
    while removed:  # the type may have arguments too
        name, removed = re.subn("<[^<>]*>", "", name)
    return re.split("[ :]", re.split("[<(]", name)[0].strip())[-1] or function


class Access(Struct, frozen=True, gc=False):
    """Bytes that a call touches, allocates or frees."""

    mode: str  # read, write, atomic, allocate, reserve, map, free or unmap
    detail: str  # as the recording has it, such as "atomic load"
    groups: Sequence[Group]  # each is (address, size, rows, pitch)
    origin: Origin | None = None  # unless it is the call's

    @property
    def address(self) -> int | None:
        return self.groups[0][0] if self.groups else None

    @property
    def size(self) -> int:
        return size_of(Rows(self.groups, 0))

    @property
    def measured(self) -> bool:
        """If not, the call may have touched any of these bytes, or none."""
        return not self.detail.startswith(("may", "constant"))

    def runs(self) -> Iterator[Run]:
        return iter(Rows(self.groups, 0))


class Memory(Struct, frozen=True, gc=False):
    """What a call allocates, frees or fails to get."""

    address: int
    size: int
    kind: str  # device, managed or pinned
    device: int | None
    rounded: int  # its size as its allocator counts it
    padding: int = 0  # the recorder's, behind that
    stream: int = 0  # that a block belongs to, unless that is a default stream
    pool: str = ""  # "private" for a block; "stream" or "graph" for the driver's
    captured: bool = False  # a block that a stream capture allocated
    handle: int = 0  # of physical memory whose creation was recorded
    free: int | None = None  # on the device, when an allocation fails
    total: int | None = None


class Call(Struct, frozen=True, gc=False):
    """One thing that a recorded program did. What its recording lacks is None."""

    kind: CallKind
    name: str  # of the kernel, or else of the driver's call
    index: int  # counts the calls of all processes, from 1
    origin: Origin
    stream: int | None  # None is the host
    stream_name: str
    device: int | None
    process: int | None  # its id
    process_index: int  # counts the processes, from 0
    rank: int | None
    thread: int | None
    time: float | None  # at which it began on the host, in Unix seconds
    ranges: tuple[str, ...] | None  # NVTX's, outermost first
    accesses: tuple[Access, ...] = ()
    detail: str = ""  # of its kind, such as "staged copy" or "implicit"
    launch: "Call | None" = None  # of the graph that it is a node of
    stream_origin: Origin = UNKNOWN  # where the program made its stream
    memory: Memory | None = None
    # How often the process may have touched bytes that no call shows. None if none are measured.
    unseen: int | None = None
    seconds: float | None = None  # that it had taken on the host when it was recorded
    node: int | None = None  # its number in the graph that `launch` launches

    @property
    def stack(self) -> tuple[Frame, ...]:
        """Innermost first."""
        return self.origin.frames

    @property
    def kernel(self) -> str:
        return self.name if self.kind == "kernel" else ""


NO_CALL = Call("", "", 0, UNKNOWN, None, "", None, None, 0, None, None, None, None)
