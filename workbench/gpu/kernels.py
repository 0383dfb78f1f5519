"""`ctx.kernels`: compiling and launching."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.backends import host
from workbench.backends.protocol import Dimensions, Launch, Module, Operand, Pointer, Program
from workbench.formula.formula import Formula
from workbench.gpu import guards
from workbench.gpu.core import Core
from workbench.gpu.formulas import Bound
from workbench.model import order, work
from workbench.model.findings import Finding, refuse_returned
from workbench.model.memory import Buffer, Content, Span, span_of
from workbench.model.resources import Stream
from workbench.model.work import READ, WRITE, Work
from workbench.text import counted, size_text

Part = Buffer | Span
Twin = Callable[..., object]

_MOST_BLOCK = (1024, 1024, 64)
_MOST_GRID = (2**31 - 1, 65535, 65535)


class Kernel:
    """A compiled kernel on one device."""

    def __init__(self, module: Module, twin: Twin | None, line: int) -> None:
        self.device = module.device
        self.entry = module.program.entries[0]
        self._module = module
        self._twin = twin
        self._line = line
        self._launches: order.Clock = {}


class KernelCalls:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._loaded: dict[Kernel, None] = {}
        self._cached: dict[tuple[object, ...], Kernel] = {}

    def load(
        self,
        source: str,
        entry: str,
        device: int = 0,
        *,
        options: Sequence[str] = (),
        twin: Twin | None = None,
        filename: str = "kernel.cu",
    ) -> Kernel:
        """Compile a kernel. The simulator calls `twin` in its place, with arrays for buffers."""
        core = self._core
        core.device(device)
        program = Program(source, (entry,), tuple(options), filename)
        module = core.backend.load(program, device, trusted=bool(twin) and core.notes.built_in)
        if not module.compiled:
            core.notes.uncompiled = entry
            core.notes.blind_to += ("compile-error",)
        core.changes_state()
        kernel = Kernel(module, twin, core.line)
        self._loaded[kernel] = None
        return kernel

    def get(
        self,
        source: str,
        entry: str,
        device: int = 0,
        *,
        options: Sequence[str] = (),
        twin: Twin | None = None,
    ) -> Kernel:
        """Like `load`, but compiled once for the case and unloaded when it ends."""
        key = (source, entry, device, *options)
        if key not in self._cached:
            creating = [meter.creates for meter in self._core.meters]
            self._cached[key] = self.load(source, entry, device, options=options, twin=twin)
            for meter, before in zip(self._core.meters, creating, strict=True):
                meter.creates = before  # the launch is what a measured step is about
        return self._cached[key]

    def unload(self, kernel: Kernel) -> None:
        """The host first waits for the kernel's launches."""
        self._core.backend.sync_device(kernel.device)
        order.wait([kernel._launches])
        self._core.backend.unload(kernel._module)
        self._core.changes_state()
        del self._loaded[kernel]

    def launch(
        self,
        kernel: Kernel,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[Part | np.generic],
        stream: Stream,
        *,
        reads: Sequence[Part] = (),
        writes: Sequence[Part] = (),
        shared: int = 0,
        model: Mapping[Buffer, Formula] | None = None,
    ) -> None:
        """`args` are buffers, spans and NumPy scalars; `reads` and `writes` say what it touches.

        `model` stands in on the simulator for a kernel with no twin.
        """
        core = self._core
        stream = core.bound(stream, kernel.device)
        read, written = [span_of(part) for part in reads], [span_of(part) for part in writes]
        values = [span_of(arg) if isinstance(arg, Buffer) else arg for arg in args]
        spans = [value for value in values if isinstance(value, Span)]
        raw = [Pointer(value._pointer) if isinstance(value, Span) else value for value in values]
        launch = Launch(kernel._module, _three(grid), _three(block), raw, shared)
        self._check_launch(kernel, launch)
        formulas = self._bind(model or {}, written)
        if stream.device != kernel.device:
            subject = f"kernel {kernel.entry} is loaded on device {kernel.device}"
            core.hazard(core.wrong_device(subject, stream, (kernel._line, "loads it")))
        uses = [*((span, READ) for span in read), *((span, WRITE) for span in written)]
        item = Work(stream, uses, core.devices[stream.device])
        core.judge(item)
        for span in (span for bound in formulas for span in bound.reads):
            if finding := work.unwritten(span):
                core.hazard(finding)

        content = None
        if core.backend.simulated and kernel._twin:
            launch = launch._replace(twin=partial(self._run_twin, kernel._twin, values, written))
        elif core.backend.simulated:
            content = Content.UNKNOWN
            for bound in formulas:
                bound.check_defined(None)
            launch = launch._replace(twin=partial(self._run_model, formulas))
            how = "a model stood in for it" if formulas else "its output is unknown"
            core.notes.unjudged = f"the simulator cannot run kernel {kernel.entry}: {how}"
            core.notes.blind_to += ("out-of-bounds",)
        elif not kernel._twin:
            guards.set_traps(core, spans, written, stream, kernel.entry)
        known = [b.target for b in formulas if content and b.known]
        payload = max(sum(s.size for s in written), 0 if written else sum(s.size for s in read))
        core.perform(item, partial(core.backend.launch, launch, stream), payload, content=content)
        for span in known:
            span._mark(Content.MODELLED)
        order.merge(kernel._launches, stream._timeline.clock)

    def _check_launch(self, kernel: Kernel, launch: Launch) -> None:
        most_shared = self._core.backend.devices[kernel.device].max_shared
        declared = kernel._module.parameter_sizes
        given = tuple(8 if isinstance(arg, Pointer) else arg.itemsize for arg in launch.args)
        if not _within(launch.block, _MOST_BLOCK) or math.prod(launch.block) > 1024:
            problem = f"a block has 1 to 1024 threads (64 at most in z), not {list(launch.block)}"
        elif not _within(launch.grid, _MOST_GRID):
            problem = f"a grid is from 1 to {list(_MOST_GRID)}, not {list(launch.grid)}"
        elif not 0 <= launch.shared <= most_shared:
            problem = f"a block has up to {size_text(most_shared)} of shared memory"
        elif declared is not None and declared != given:
            problem = (
                f"{kernel.entry} takes {counted(len(declared), 'argument')} of {list(declared)} "
                f"bytes, but these have {list(given)}"
            )
        else:
            return
        self._core.hazard(Finding("invalid-argument", problem))

    def _bind(self, model: Mapping[Buffer, Formula], written: Sequence[Span]) -> list[Bound]:
        for buffer in model:
            if not any(span.buffer is buffer for span in written):
                message = f"the model gives {buffer.name}, which the launch does not write"
                raise Finding("invalid-argument", message)
        return [Bound(self._core, formula, span_of(buffer)) for buffer, formula in model.items()]

    def _run_twin(
        self, twin: Twin, values: Sequence[Span | np.generic], written: Sequence[Span]
    ) -> None:
        for span in written:
            self._core.backend.about_to_touch(span._pointer, span.size)
        arguments = (host.array(operand(v)) if isinstance(v, Span) else v for v in values)
        refuse_returned(twin(*arguments), "a twin")

    def _run_model(self, formulas: Sequence[Bound]) -> None:
        # All from the values before the launch, as a formula may read what another one gives.
        results = []
        for bound in formulas:
            self._core.backend.about_to_touch(bound.target._pointer, bound.target.size)
            job, result = bound.job(None), np.empty(bound.count, bound.target.buffer.dtype)
            host.write(replace(job, target=Operand(result.ctypes.data, result.dtype)))
            results.append((job.target, result))
        for target, result in results:
            host.elements(target.pointer, len(result), target.dtype)[:] = result


def operand(span: Span) -> Operand:
    """A span as an array: in its buffer's shape if it is all of it, and flat otherwise."""
    buffer = span.buffer
    if span.size % buffer.dtype.itemsize:  # such as a transpose's output, in a wider dtype
        return Operand(span._pointer, np.dtype("uint8"), (span.size,))
    whole = span.size == buffer.size
    shape = buffer.shape if whole else (span.size // buffer.dtype.itemsize,)
    return Operand(span._pointer, buffer.dtype, shape)


def _three(sizes: int | Sequence[int]) -> Dimensions:
    given = [sizes] if isinstance(sizes, int) else list(sizes)
    if not 1 <= len(given) <= 3:
        raise Finding(
            "invalid-argument", f"a grid or block has 1 to 3 dimensions, not {len(given)}"
        )
    x, y, z = [*given, 1, 1][:3]
    return x, y, z


def _within(sizes: Dimensions, most: Dimensions) -> bool:
    return all(1 <= size <= limit for size, limit in zip(sizes, most, strict=True))
