"""What an operation is handed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from workbench.gpu import native
from workbench.gpu.allocators import release_region
from workbench.gpu.core import Core
from workbench.gpu.data import DataCalls
from workbench.gpu.journal import plain
from workbench.gpu.kernels import KernelCalls, Part, operand
from workbench.gpu.mapping import MappingCalls
from workbench.gpu.memory import MemoryCalls
from workbench.gpu.spans import checked_span, element_span
from workbench.gpu.stopwatch import Stopwatch, stopwatch
from workbench.gpu.streams import StreamCalls
from workbench.model.findings import Finding, refuse_returned
from workbench.model.memory import Buffer, Handle, Span, span_of
from workbench.model.resources import Device, Event, Resource, Stream, dead
from workbench.model.work import CARRY, WRITE, Mode, Work

R = TypeVar("R", bound=Resource)
T = TypeVar("T")
Parts = Part | Iterable[Part]


class Context:
    """One case's devices. Every call is checked for hazards before the driver sees it."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.backend = core.backend.name
        self.vendor = core.backend.vendor
        self.simulated = core.backend.simulated
        self.devices = core.backend.devices
        self.memory = MemoryCalls(core)
        self.streams = StreamCalls(core)
        self.mapping = MappingCalls(core)
        self.data = DataCalls(core)
        self.kernels = KernelCalls(core)
        self._adopted = native.Adopted(core, self.memory)
        self._states: dict[Any, Any] = {}

    # Reporting

    def metric(self, name: str, value: Any) -> None:
        """Add a figure to this step's entry in the report."""
        self._core.notes.metrics[name] = plain(value)

    def unjudged(self, reason: str, *could_find: str) -> None:
        """Count this step as one that only a GPU can judge, and name what a GPU might find."""
        self._core.notes.unjudged = reason
        self._core.notes.blind_to += could_find

    def stopwatch(self) -> AbstractContextManager[Stopwatch]:
        """Time parts that run at once. The step's `measure` sees nothing inside the `with`."""
        return stopwatch(self._core)

    def hazard(self, finding: Finding) -> None:
        """Raise a finding, unless `--unchecked` lets this step through to the driver."""
        self._core.hazard(finding)

    # Resources

    def lookup(self, name: str, kind: type[R]) -> R:
        """The live resource of a name."""
        resource = self._core.lookup(name, kind)
        if not resource.alive:
            self.hazard(dead(resource))
        return resource

    def claim(self, name: str) -> None:
        """Refuse now a name that `register` would refuse later."""
        self._core.claim(name)

    def register(self, name: str, resource: R) -> R:
        """Name a resource, so that steps, `check`, `check.leaks` and the UI know it."""
        self._core.claim(name)
        self._core.changes_state()
        return self._core.register(name, resource)

    def retire(self, resource: Resource, verb: str = "releases") -> None:
        """End a resource: from now on, using it is `use-after-free`."""
        self._core.changes_state()
        self._core.retire(resource, f"{verb} {resource.name}")

    def resources(self) -> list[Resource]:
        """All that are alive, oldest first."""
        return list(self._core.live)

    def facts(self, resource: Resource) -> dict[str, Callable[[], Any]]:
        """Every fact of a resource, each behind a call because some ask the driver."""
        core, known = self._core, resource.facts()
        if resource is core.any_default:
            known = core.devices[0].default.facts()
        facts: dict[str, Callable[[], Any]] = {name: _given(value) for name, value in known.items()}
        if isinstance(resource, Device):
            index = core.device(resource.index).index
            facts["driver_used"] = lambda: (
                core.free_at_start[index] - core.backend.free_memory(index)
            )
        if isinstance(resource, Buffer) and resource.memory == "mapped":
            facts["readers"] = lambda: self.mapping.granted(resource, "r", "rw")
            facts["writers"] = lambda: self.mapping.granted(resource, "rw")
        return facts

    def state(self, factory: Callable[[], T]) -> T:
        """A plugin's own state: made on first use in each case."""
        if factory not in self._states:
            self._states[factory] = factory()
        state: T = self._states[factory]
        return state

    def on_cleanup(self, function: Callable[[], object]) -> None:
        """Call this when the case ends, after all work has run. The last added goes first."""
        self._core.cleanups.append(function)

    # Work

    def where(
        self, stream: Stream | None = None, device: int | None = None, *near: Buffer
    ) -> Stream:
        """The named stream; else the current one of `device`, or of the first device in `near`."""
        return self._core.where(stream, device, *near)

    def span(
        self,
        buffer: Buffer,
        offset: int | None = None,
        size: int | None = None,
        *,
        index: int | None = None,
        unit: int = 1,
    ) -> Span:
        """A range of bytes, or one element, checked for its bounds and alignment to `unit`."""
        if index is None:
            return checked_span(self._core, buffer, offset or 0, size, unit)
        span = element_span(self._core, buffer, index)
        if offset is not None or size is not None:
            raise Finding("invalid-argument", "give an index, or an offset and a size, not both")
        return span

    def check(
        self,
        stream: Stream | None,
        *,
        copies: Parts = (),
        writes: Parts = (),
        frees: Parts = (),
        after: Sequence[int] = (),
    ) -> None:
        """Raise what a driver copy or a release would meet, once the host has waited for `after`.

        An operation of several calls does this first, so that it is refused with no effect.
        """
        core, modes = self._core, ((copies, CARRY), (writes, WRITE), (frees, Mode.FREE))
        uses = [(span, mode) for parts, mode in modes for span in _spans(parts)]
        executor = core.devices[stream.device] if stream else None
        core.judge(Work(stream, uses, executor, True, [core.devices[d] for d in after]))

    @contextmanager
    def array(
        self, part: Part, mode: Literal["r", "w", "rw"] = "r", stream: Stream | None = None
    ) -> Iterator[Any]:
        """A buffer as a CuPy array on a GPU, and a NumPy array on the host or the simulator."""
        if mode not in ("r", "w", "rw"):
            raise ValueError(f"mode is 'r', 'w' or 'rw', not {mode!r}")
        core, span = self._core, span_of(part)
        queue = None if span.buffer.device is None else core.where(stream, None, span.buffer)
        with (
            native.declared(core, [span] * ("r" in mode), [span] * ("w" in mode), queue),
            core.backend.array(operand(span), mode, queue) as values,
        ):
            yield values

    @contextmanager
    def native(
        self, reads: Parts = (), writes: Parts = (), stream: Stream | None = None
    ) -> Iterator[native.NativeCall]:
        """Raw pointers and the raw stream, for work that the operation queues itself."""
        read, written = _spans(reads), _spans(writes)
        queue = self.where(stream, None, *(span.buffer for span in (*written, *read)))
        with native.declared(self._core, read, written, queue):
            self._core.backend.make_current(queue.device)
            yield native.NativeCall(read, written, queue)

    def adopt(
        self,
        name: str,
        pointer: int,
        size: int,
        dtype: DTypeLike = "uint8",
        stream: Stream | None = None,
        free: Callable[..., object] | None = None,
        device: int | None = None,
    ) -> Buffer:
        """Make a library's device pointer a buffer. With a stream, it is stream-ordered.

        `free(pointer)` gives it back; it also gets the raw stream if it has a `stream` parameter.
        """
        if device is None:
            device = stream.device if stream else 0
        self._core.device(device)
        extent = self.memory.extent(size, dtype=np.dtype(dtype))
        stream = stream and self._core.bound(stream, device)
        return self._adopted.adopt(name, int(pointer or 0), extent, device, stream, free)

    def order(self, first: Stream, then: Stream) -> None:
        """Declare a library's event wait: `then` now runs after `first`'s work so far."""
        first = self._core.bound(first, then.device)
        then = self._core.bound(then, first.device)
        first._timeline.advance()
        then._timeline.advance(first._timeline.snapshot())
        if journal := self._core.journal:
            event = self._core.next_id()
            journal.mark("record", first, event=event)
            journal.mark("wait", then, event=event)

    def _close(self) -> None:
        """Leave the devices as they were found, whatever a plugin's own tidying does."""
        core, backend = self._core, self._core.backend
        core.journal, core.late_checks, core.meters = None, [], []
        core.drain()
        try:
            self._adopted.close()
            for resource in reversed(self.resources()):
                refuse_returned(resource.close(), f"closing {resource.name}")  # type: ignore[func-returns-value]
            while core.cleanups:
                refuse_returned(core.cleanups.pop()(), "a clean-up")
        finally:
            core.drain()
            for region in list(core.regions):
                if region.kind == "mapped":
                    for start, end, _ in region.mappings.within(0, region.size):
                        backend.unmap(region.pointer + start, end - start)
                    backend.unreserve(region.pointer, region.size)
                else:
                    release_region(core, region, None)
            for resource in self.resources():
                if isinstance(resource, Handle):
                    backend.release_handle(resource.handle)
                elif isinstance(resource, Event):
                    backend.destroy_event(resource.handle)
                elif isinstance(resource, Stream) and not resource.is_default:
                    backend.destroy_stream(resource)
                elif isinstance(resource, Device):
                    for peer in resource.peers:
                        backend.set_peer(resource.index, peer, enabled=False)
            for kernel in list(self.kernels._loaded):
                self.kernels.unload(kernel)
            backend.tidy(fully=True)


def _spans(parts: Parts) -> list[Span]:
    return [span_of(part) for part in ([parts] if isinstance(parts, Buffer | Span) else parts)]


def _given(value: Any) -> Callable[[], Any]:
    return lambda: value
