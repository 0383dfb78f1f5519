"""Work and memory that a plugin's own library queues and allocates."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from workbench.gpu.allocators import Allocator
from workbench.gpu.core import Core
from workbench.gpu.memory import Extent, MemoryCalls
from workbench.gpu.verify import first_unknown
from workbench.model.findings import Finding
from workbench.model.memory import Block, Buffer, Region, Span, span_of
from workbench.model.ranges import RangeMap
from workbench.model.resources import Stream
from workbench.model.work import READ, WRITE, Mode, Work


class NativeCall:
    """Raw addresses of what was declared, in that order, and the raw stream (0 is the default)."""

    def __init__(self, reads: Sequence[Span], writes: Sequence[Span], stream: Stream) -> None:
        self.reads = [span._pointer for span in reads]
        self.writes = [span._pointer for span in writes]
        self.stream = stream.handle
        self.device = stream.device
        self._declared = [*reads, *writes]

    def pointer(self, part: Buffer | Span) -> int:
        for span in self._declared:
            if part is span or part is span.buffer:
                return span_of(part)._pointer
        raise ValueError(f"{part} is among neither the reads nor the writes of this call")


@contextmanager
def declared(
    core: Core, reads: Sequence[Span], writes: Sequence[Span], stream: Stream | None
) -> Iterator[None]:
    """Judge work that the body of the `with` does, and record it if the body ends well."""
    uses = [*((span, READ) for span in reads), *((span, WRITE) for span in writes)]
    item = Work(stream, uses, core.devices[stream.device] if stream else None)
    core.judge(item)
    # With no writes the operation itself looks at the values, and what it then does is unknown.
    if not writes and (unknown := first_unknown(core, reads)):
        raise unknown
    payload = sum(span.size for span in writes or reads)
    ends = [meter.begin(item, payload, None) for meter in core.meters]
    yield
    for end in ends:
        end()
    core.commit(item)


class _Library(Allocator):
    def __init__(self, adopted: "Adopted", free: Callable[..., object] | None) -> None:
        self._adopted = adopted
        self._free = free

    def allocate(self, size: int, stream: Stream | None) -> Block:
        raise AssertionError("check_movable refuses first")

    def check_movable(self, buffer: Buffer) -> None:
        raise Finding("invalid-argument", "an adopted buffer is resized only by its library")

    def waits_for(self, buffer: Buffer, devices: Sequence[int]) -> Sequence[int]:
        return [buffer.device or 0]

    def release(self, buffer: Buffer, stream: Stream | None) -> None:
        self._adopted.live.assign(buffer.start, buffer.start + buffer.size, None)
        self.give_back(buffer.start, stream)

    def give_back(self, pointer: int, stream: Stream | None) -> None:
        if self._free is None:
            return
        try:
            names = list(inspect.signature(self._free).parameters)
        except (TypeError, ValueError):  # a ctypes function
            names = ["pointer"]
        extra: dict[str, Any] = (
            {"stream": stream.handle if stream else 0} if "stream" in names else {}
        )
        self._free(*[pointer][: len(names) - len(extra)], **extra)


class Adopted:
    """Libraries' memory, by address. Its history outlives a buffer, as a pool's reuse needs."""

    def __init__(self, core: Core, memory: MemoryCalls) -> None:
        self._core = core
        self._memory = memory
        self._spaces: dict[int, Region] = {}
        self.live: RangeMap[Buffer] = RangeMap()

    def adopt(
        self,
        name: str,
        pointer: int,
        extent: Extent,
        device: int,
        stream: Stream | None,
        free: Callable[..., object] | None,
    ) -> Buffer:
        core, library = self._core, _Library(self, free)
        if pointer <= 0:
            raise Finding("invalid-argument", f"the library gave a null pointer for {name}")
        self._check_vacant(name, pointer, pointer + extent.size)
        space = self._spaces.setdefault(device, Region("device", device, 0, 1 << 64))
        buffer = self._memory.wrap(name, Block(space, pointer), extent, library, listed=False)
        item = Work(stream, [(span_of(buffer), Mode.ALLOCATE)])
        try:
            core.claim(name)
            if stream:
                self._memory.check_stream(name, device, stream)
                core.judge(item)
        except Finding:
            library.give_back(pointer, stream)
            raise
        if stream:
            core.commit(item)
        span_of(buffer)._mark(None)
        self.live.assign(pointer, pointer + extent.size, buffer)
        self._memory.associate(core.register(name, buffer), stream)
        return buffer

    def _check_vacant(self, name: str, start: int, end: int) -> None:
        holders = [(other.name, other.line) for _, _, other in self.live.within(start, end)]
        holders += [
            (region.name, 0)
            for region in self._core.regions
            if region.pointer < end and start < region.pointer + region.size
        ]
        for other, line in holders[:1]:
            raise Finding(
                "overlap",
                f"the library gave {name} memory that the live buffer {other} holds",
                related=[(line, f"makes {other}")],
            )

    def close(self) -> None:
        for _, _, buffer in self.live.within(0, 1 << 64):
            buffer.allocator.release(buffer, None)
