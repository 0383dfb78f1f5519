"""What an operation is handed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from typing import Any, Literal, TypeVar

from numpy.typing import DTypeLike

from workbench.backends.driver import DriverError
from workbench.checker import calls
from workbench.checker.calls import Work
from workbench.checker.footprint import COPY, WRITE, Mode
from workbench.context import native
from workbench.context.allocators import check_free
from workbench.context.core import Core
from workbench.context.data import DataCalls
from workbench.context.graphs import GraphCalls
from workbench.context.journal import plain
from workbench.context.kernels import KernelCalls, Part, operand
from workbench.context.mapping import MappingCalls
from workbench.context.memory import MemoryCalls
from workbench.context.pools import PoolCalls
from workbench.context.spans import checked_span, element_span, pitched_span, runs_on_gpu
from workbench.context.stopwatch import Stopwatch, stopwatch
from workbench.context.streams import StreamCalls
from workbench.findings.finding import Finding
from workbench.formula.terms import dtype_of
from workbench.resources.base import Device, Event, Resource, Stream
from workbench.resources.memory import Buffer, Span, one_row, span_of

R = TypeVar("R", bound=Resource)
T = TypeVar("T")
Parts = Part | Iterable[Part]


class Context:
    """One case's devices. Every call is checked for hazards before the driver sees it."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.backend = core.driver.name
        self.vendor = core.driver.vendor
        self.simulated = core.driver.simulated
        self.devices = core.driver.devices
        self.memory = MemoryCalls(core)
        self.streams = StreamCalls(core)
        self.mapping = MappingCalls(core)
        self.data = DataCalls(core)
        self.kernels = KernelCalls(core)
        self.pools = PoolCalls(core)
        self.graphs = GraphCalls(core, self.memory)
        self._adopted = native.Adopted(core, self.memory)
        self._states: dict[Any, Any] = {}

    # Reporting

    def metric(self, name: str, value: Any) -> None:
        """Add a figure to this step's entry in the report."""
        self._core.notes.metrics = {**self._core.notes.metrics, name: plain(value)}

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
        if finding := self._core.judge_use(resource):
            self.hazard(finding)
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
                core.free_at_start[index] - core.driver.free_memory(index)
            )
            read = cache(partial(self.readings, index))
            facts = {name: partial(_reading, read, name) for name in core.readings.facts} | facts
        if isinstance(resource, Buffer) and resource.memory == "mapped":
            facts["readers"] = lambda: self.mapping.granted(resource, "r", "rw")
            facts["writers"] = lambda: self.mapping.granted(resource, "rw")
        return facts

    def readings(self, device: int, *, earlier: bool = False) -> dict[str, Any]:
        """What the monitors have read since the case began. It is empty on the simulator.

        With `earlier`, what they read from the start of the run to that of the case, if known.
        """
        core = self._core
        core.check_device(device)
        if earlier:
            return core.readings.before(device)
        if not core.readings.started:
            core.readings.start()
            self.unjudged("the GPU's counters count only from this step")
        if not (self.simulated or core.captures):
            with suppress(DriverError):  # the readings may name its cause, and it will come again
                core.drain()
        return core.readings.read(device)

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
        rows: int = 1,
        pitch: int | None = None,
    ) -> Span:
        """A range of bytes, rows of such, or one element, checked for bounds and for alignment."""
        if index is None and (rows != 1 or pitch is not None):
            return pitched_span(self._core, buffer, offset or 0, size, rows, pitch, unit)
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
        core, device, frees = self._core, stream.device if stream else None, _spans(frees)
        # A work for each, since what is copied need not be copied to what is written.
        groups = [
            tuple(span.footprint(mode) for span in _spans(parts))
            for parts, mode in ((copies, COPY), (writes, WRITE), (frees, Mode.FREE))
        ]
        for span in frees:
            check_free(core, span.buffer, stream)
        works = (
            Work(core.site, stream, each, device, True, tuple(after)) for each in groups if each
        )
        core.check(*works, *(calls.SyncDevice(core.site, each) for each in after))

    @contextmanager
    def array(
        self, part: Part, mode: Literal["r", "w", "rw"] = "r", stream: Stream | None = None
    ) -> Iterator[Any]:
        """A buffer as a CuPy array on a GPU, and a NumPy array on the host or the simulator."""
        if mode not in ("r", "w", "rw"):
            raise ValueError(f"mode is 'r', 'w' or 'rw', not {mode!r}")
        core, span = self._core, one_row(part)
        on_gpu = runs_on_gpu(span.buffer, stream, None)
        queue = core.where(stream, None, span.buffer) if on_gpu else None
        with (
            native.declared(core, [span] * ("r" in mode), [span] * ("w" in mode), queue),
            core.driver.relaxed(),
            core.compute.array(operand(span), mode, queue) as values,
        ):
            yield values

    @contextmanager
    def native(
        self, reads: Parts = (), writes: Parts = (), stream: Stream | None = None
    ) -> Iterator[native.NativeCall]:
        """Raw pointers and the raw stream, for work that the operation queues itself."""
        read, written = _spans(reads), _spans(writes)
        queue = self.where(stream, None, *(span.buffer for span in (*written, *read)))
        with native.declared(self._core, read, written, queue, raw=True):
            self._core.driver.make_current(queue.device)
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
        extent = self.memory.extent(size, dtype=dtype_of(dtype))
        stream = stream and self._core.bound(stream, device)
        return self._adopted.adopt(name, int(pointer or 0), extent, device, stream, free)

    def order(self, first: Stream, then: Stream) -> None:
        """Declare a library's event wait: `then` now runs after `first`'s work so far."""
        first = self._core.bound(first, then.device)
        then = self._core.bound(then, first.device)
        core, event = self._core, Event(first.device, 0)
        event.workbench_id = next(core.ids)
        core.submit(calls.CreateEvent(core.site, event, first.device))
        core.submit(calls.RecordEvent(core.site, event, first))
        core.submit(calls.WaitEvent(core.site, then, event))
        core.submit(calls.DestroyEvent(core.site, event))


def core_of(ctx: Context) -> Core:
    """For the workbench's own tools. Plugins do not get it."""
    return ctx._core  # noqa: SLF001


def _spans(parts: Parts) -> list[Span]:
    return [span_of(part) for part in ([parts] if isinstance(parts, Buffer | Span) else parts)]


def _reading(read: Callable[[], dict[str, Any]], name: str) -> Any:
    return read().get(name)


def _given(value: Any) -> Callable[[], Any]:
    return lambda: value
