"""Work and memory that a plugin's own library queues and allocates."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from workbench.backends import host
from workbench.checker.addresses import Content
from workbench.checker.calls import Allocate, Free, Work
from workbench.checker.footprint import Mode
from workbench.context import poison
from workbench.context.allocators import Allocator
from workbench.context.core import Core
from workbench.context.memory import Extent, MemoryCalls, mark, wrap
from workbench.context.spans import work_on
from workbench.context.verify import first_unknown
from workbench.findings.finding import Finding
from workbench.resources.base import Stream
from workbench.resources.memory import Block, Buffer, Region, Span, span_of


class NativeCall:
    """The raw addresses of what was declared, and the raw stream (0 is the default)."""

    def __init__(self, reads: Sequence[Span], writes: Sequence[Span], stream: Stream) -> None:
        self.stream = stream.handle
        self.device = stream.device
        self._declared = [*reads, *writes]

    def pointer(self, part: Buffer | Span) -> int:
        for span in self._declared:
            if part is span or part is span.buffer:
                return span_of(part).pointer
        raise ValueError(f"{part} is among neither the reads nor the writes of this call")


@contextmanager
def declared(
    core: Core,
    reads: Sequence[Span],
    writes: Sequence[Span],
    stream: Stream | None,
    *,
    raw: bool = False,
) -> Iterator[None]:
    """Judge work that the body of the `with` does, and record it if the body ends well."""
    core.check(work := work_on(core, stream, reads, writes))
    poison.before_work(core, writes, stream)
    if stream and stream.capturing:
        written = [range(r.pointer, r.pointer + r.size) for s in writes for r in s.each_row()]
        with core.driver.native(stream, written if raw else ()):
            if raw and not core.driver.runs_kernels:  # each launch brings back all that is there
                for at in poison.unwritten(core, writes, stream):
                    host.fill(at.start, len(at), poison.POISON)
            with _open(core, work):
                yield
        if raw and reads and not core.driver.runs_kernels:
            work = replace(work, content=Content.UNKNOWN)
            core.when_run(stream, partial(_cannot_replay, core, core.site.line))
        core.captured(work, None)
        core.commit(work)
        return
    # With no writes the operation itself looks at the values, and what it then does is unknown.
    if not writes and (unknown := first_unknown(core, reads)):
        raise unknown
    payload = sum(span.total for span in writes or reads)
    ends = [meter.begin(work, payload, None) for meter in core.meters]
    with _open(core, work):
        yield
    for end in ends:
        end()
    core.commit(work)


@contextmanager
def _open(core: Core, work: Work) -> Iterator[None]:
    """Other work inside the `with` must not poison what this work may have written already."""
    core.declared.append(work)
    try:
        yield
    finally:
        core.declared.remove(work)


def _cannot_replay(core: Core, line: int, stream: Stream) -> None:
    core.notes.unjudged = f"the simulator cannot make the library call of line {line} again"


class _Library(Allocator):
    def __init__(self, core: Core, free: Callable[..., object] | None) -> None:
        self._core = core
        self._free = free

    def allocate(self, size: int, stream: Stream | None) -> Block:
        raise AssertionError("check_movable refuses first")

    def check_movable(self, buffer: Buffer) -> None:
        raise Finding("invalid-argument", "an adopted buffer is resized only by its library")

    def waits_for(self, buffer: Buffer, devices: Sequence[int]) -> Sequence[int]:
        return [buffer.device or 0]

    def release(self, buffer: Buffer, stream: Stream | None) -> None:
        self._core.adopted.pop(buffer, None)
        self._core.commit(Free(self._core.site, buffer, stream))
        self.give_back(buffer.start, stream)

    def give_back(self, pointer: int, stream: Stream | None) -> None:
        if self._free is None:
            return
        try:
            takes_stream = "stream" in inspect.signature(self._free).parameters
        except (TypeError, ValueError):  # a ctypes function
            takes_stream = False
        if takes_stream:
            self._free(pointer, stream=stream.handle if stream else 0)
        else:
            self._free(pointer)


class Adopted:
    """Libraries' memory, by address. Its history outlives a buffer, as a pool's reuse needs."""

    def __init__(self, core: Core, memory: MemoryCalls) -> None:
        self._core = core
        self._memory = memory
        self._spaces: dict[int, Region] = {}

    def adopt(
        self,
        name: str,
        pointer: int,
        extent: Extent,
        device: int,
        stream: Stream | None,
        free: Callable[..., object] | None,
    ) -> Buffer:
        core, library = self._core, _Library(self._core, free)
        if stream and stream.capturing:
            raise Finding("unsupported", "a library's allocation cannot be followed into a graph")
        if pointer <= 0:
            raise Finding("invalid-argument", f"the library gave a null pointer for {name}")
        block = Block(self._space(device), pointer)
        buffer = wrap(core, name, block, extent, library, listed=False)
        allocate = Allocate(core.site, buffer, "device", device, extent.size, pointer)
        if finding := core.judge(allocate):
            raise finding
        work = Work(core.site, stream, (span_of(buffer).footprint(Mode.ALLOCATE),))
        try:
            core.claim(name)
            if stream:
                self._memory.check_stream(name, device, stream)
                core.submit(work)
        except Finding:
            library.give_back(pointer, stream)
            raise
        core.commit(allocate)
        mark(core, span_of(buffer), None)
        core.adopted[buffer] = None
        self._memory.associate(core.register(name, buffer), stream)
        return buffer

    def _space(self, device: int) -> Region:
        if device not in self._spaces:
            space = self._spaces[device] = Region("device", device, 0, 1 << 64)
            self._core.commit(Allocate(self._core.site, space, "device", device, space.size))
            space.allocation = self._core.checker.state.allocations[space]
        return self._spaces[device]
