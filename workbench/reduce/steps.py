"""The steps that stand for a program's streams, memory and accesses."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from workbench.checker.runs import Run
from workbench.findings.excerpt import Access, Excerpt
from workbench.reduce import names
from workbench.trace.calls import UNKNOWN, Origin
from workbench.trace.memory import MODES
from workbench.trace.process import CudaStream

_BYTE = 0x4B  # what `fill` and `kernel.touch` write
_LONGEST_PART = 256
_LONGEST_TEXT = 100
_TOUCHES = {"read": "reads", "write": "writes", "atomic": "atomics"}


class NotReducible(Exception):
    pass


class Step(NamedTuple):
    operation: str
    arguments: dict[str, Any]
    label: str
    expect: str = ""


def line(origin: Origin) -> str:
    text = origin.text
    return f"{origin.place}  {text[:_LONGEST_TEXT]}{'...' * (len(text) > _LONGEST_TEXT)}".strip()


def fix_before(access: Access) -> str:
    return f"the fix, before {access.site.origin.place}"


def cut_down(runs: Iterable[Run]) -> list[Run]:
    """Shorten the runs and move the first to 0, so that they still overlap as they did."""
    runs = list(runs)
    edges = sorted({edge for run in runs for edge in run})
    moved = {edges[0]: 0}
    for low, high in pairwise(edges):
        moved[high] = moved[low] + min(high - low, _LONGEST_PART)
    return [(moved[start], moved[end]) for start, end in runs]


def races_as(access: Access) -> str:
    return (
        MODES[access.mode].races_as.replace("tile", "read") if access.mode in MODES else access.mode
    )


def is_copy(access: Access) -> bool:
    return access.site.call.detail.endswith("copy")


def needs_values(access: Access) -> bool:
    """In a scenario, only a copy may read bytes that were never written."""
    return races_as(access) in ("read", "atomic") and not is_copy(access)


class Draft:
    """What one scenario has declared so far."""

    def __init__(self, excerpt: Excerpt, size: int) -> None:
        self.excerpt = excerpt
        self.setup: list[Step] = []
        self.size = size
        self._taken: set[str] = set()
        self._streams: dict[CudaStream, str] = {}
        self.buffer = self.name(names.of_buffer(excerpt))
        kind = excerpt.memory.memory
        self.memory = kind if kind in ("pinned", "managed") else "device"

    def name(self, wanted: str) -> str:
        return names.unused(wanted, self._taken)

    def label(self, origin: Origin | None, needed_by: Access) -> str:
        """A step with no source line of its own names the access that needs it."""
        return (
            line(origin) if origin and origin.own else f"needed for {needed_by.site.origin.place}"
        )

    def new_stream(self, wanted: str, label: str, *, nonblocking: bool = True) -> str:
        arguments = {"name": (name := self.name(wanted)), "nonblocking": nonblocking or None}
        others = sum(step.operation == "stream.create" for step in self.setup)
        self.setup.insert(others, Step("stream.create", arguments, label))
        return name

    def stream(self, made: CudaStream, access: Access, used_at: Origin | None) -> str:
        """A scenario has one device, so another device's streams become non-blocking streams."""
        if made not in self._streams:
            home = self.excerpt.accesses[0].stream
            foreign = home is not None and made.context != home.context
            self._streams[made] = "default"
            if made.kind != "legacy" or foreign:
                self._streams[made] = self.new_stream(
                    names.of_stream(self.excerpt, made, used_at),
                    self.label(made.origin, access),
                    nonblocking=foreign or made.kind == "nonblocking",
                )
        return self._streams[made]

    def stream_of(self, access: Access) -> str | None:
        return self.stream(access.stream, access, names.used_at(access)) if access.stream else None

    def new_event(self, wanted: str, label: str) -> str:
        self.setup.append(Step("event.create", {"name": (name := self.name(wanted))}, label))
        return name

    def allocation(self, access: Access, stream: str | None = None) -> Step:
        memory = None if self.memory == "device" else self.memory
        arguments = {"name": self.buffer, "size": self.size, "memory": memory, "stream": stream}
        return Step("alloc", arguments, self.label(self.excerpt.memory.origin, access))

    def values(
        self, reader: Access, stream: str | None, buffer: str = "", memory: str = ""
    ) -> Step:
        on = stream if (memory or self.memory) == "device" else None
        label = f"data for {reader.site.origin.place}"
        return Step("fill", {"buffer": buffer or self.buffer, "stream": on}, label)

    def access(self, access: Access, run: Run, stream: str | None) -> Step:
        """The other end of a copy is added to the setup."""
        label, work, how = line(access.site.origin), access.site.call.detail, races_as(access)
        size = None if run == (0, self.size) else run[1] - run[0]
        part = {"buffer": self.buffer, "offset": run[0] or None, "size": size}
        if how == "allocate":
            return self.allocation(access, stream)
        if how in ("free", "unmap"):
            operation = "free" if how == "free" else "vmm.unmap"
            return Step(operation, {"buffer": self.buffer, "stream": stream}, label)
        if is_copy(access):
            return self._copy(access, run, stream)
        if work == "cpu" and how == "read":
            return Step("verify", part | {"equals": _BYTE}, label)
        if work in ("cpu", "fill"):
            return Step("fill", part | {"stream": stream}, label)
        if work == "host function" and how == "write":
            return Step("stream.callback", part | {"value": _BYTE, "stream": stream}, label)
        touched = [part if size else self.buffer]
        return Step("kernel.touch", {_TOUCHES[how]: touched, "stream": stream}, label)

    def _copy(self, access: Access, run: Run, stream: str | None) -> Step:
        end, reads, size = access.other_end, access.mode == "read", run[1] - run[0]
        memory = (
            "pageable" if not end else end.kind if end.kind in ("pinned", "managed") else "device"
        )
        if self.memory != "device":  # a scenario would wait for a copy within the host
            memory = "device"
        elif not end and reads and access is not self.excerpt.accesses[-1]:
            memory = "pinned"  # and for one to pageable memory, which a batch does not
        origin = end.origin if end else UNKNOWN
        wanted = names.of_allocation(origin, access.site.origin, "target" if reads else "source")
        other = self.name(wanted)
        arguments = {"name": other, "size": size, "memory": None if memory == "device" else memory}
        self.setup.append(Step("alloc", arguments, self.label(origin, access)))
        if not reads and needs_values(self.excerpt.accesses[-1]):
            self.setup.append(self.values(access, stream, other, memory))
        ends = (self.buffer, other) if reads else (other, self.buffer)
        part = {
            "from_offset" if reads else "to_offset": run[0] or None,
            "size": size if reads and run[1] < self.size else None,
        }
        arguments = {"from": ends[0], "to": ends[1], **part, "stream": stream}
        return Step("copy", arguments, line(access.site.origin))

    def captured(self, step: Step, access: Access, stream: str) -> tuple[list[Step], Step]:
        """The steps that capture this step into a graph, and the step that launches the graph."""
        assert access.launch
        label, graph = self.label(None, access), self.name("graph")
        on = self.new_stream("capture", label) if stream == "default" else stream
        capture = [
            Step("graph.begin", {"stream": on}, label),
            step._replace(arguments=step.arguments | {"stream": on}),
            Step("graph.end", {"name": graph}, label),
        ]
        launch = {"graph": graph, "stream": stream}
        return capture, Step("graph.launch", launch, self.label(access.launch.origin, access))


class Pair(NamedTuple):
    bug: list[Step]
    fixed: list[Step]
