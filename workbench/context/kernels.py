"""`ctx.kernels`: compiling and launching."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from workbench.backends import host
from workbench.backends.compute import Operand
from workbench.backends.driver import Launch, Module, Pointer, Program, Run
from workbench.checker.addresses import Content
from workbench.checker.calls import Dimensions, KernelLaunch, LoadModule, UnloadModule
from workbench.checker.footprint import READ, WRITE
from workbench.context import guards, poison
from workbench.context.core import Core
from workbench.context.formulas import Bound
from workbench.context.spans import checked_span, work_on
from workbench.context.submit import before
from workbench.findings.finding import Finding, refuse_returned
from workbench.formula.formula import Formula
from workbench.resources.base import Stream
from workbench.resources.memory import Buffer, Span, one_row, span_of

Part = Buffer | Span
Twin = Callable[..., object]


class Kernel:
    """A compiled kernel on one device."""

    def __init__(self, module: Module, twin: Twin | None) -> None:
        self.device = module.device
        self.entry = module.program.entries[0]
        self.name = f"kernel {self.entry}"
        self.module = module
        self.twin = twin


class KernelCalls:
    def __init__(self, core: Core) -> None:
        self._core = core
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
        module = core.driver.load(program, device, trusted=bool(twin) and core.notes.built_in)
        if not module.compiled:
            core.notes.uncompiled = entry
            core.notes.blind_to += ("compile-error",)
        core.changes_state()
        kernel, most_shared = Kernel(module, twin), core.driver.devices[device].max_shared
        core.submit(LoadModule(core.site, kernel, device, most_shared, module.parameter_sizes))
        core.kernels[kernel] = None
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
            for meter, created in zip(self._core.meters, creating, strict=True):
                meter.creates = created  # the launch is what a measured step is about
        return self._cached[key]

    def unload(self, kernel: Kernel) -> None:
        """The host first waits for the kernel's launches."""
        core = self._core
        core.check_unsafe("unloading a kernel", waits=True)
        core.driver.sync_device(kernel.device)
        core.submit(UnloadModule(core.site, kernel), core.driver.unload, kernel.module)
        core.changes_state()
        del core.kernels[kernel]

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
        atomics: Sequence[Part] = (),
        shared: int = 0,
        model: Mapping[Buffer, Formula] | None = None,
    ) -> None:
        """`args` are buffers, spans and NumPy scalars; the next three say what it touches.

        `model` stands in on the simulator for a kernel with no twin.
        """
        core = self._core
        stream = core.bound(stream, kernel.device)
        read, written, updated = ([*map(span_of, parts)] for parts in (reads, writes, atomics))
        changed = written + updated
        values = [one_row(arg) if isinstance(arg, Buffer | Span) else arg for arg in args]
        raw = [Pointer(value.pointer) if isinstance(value, Span) else value for value in values]
        launch = Launch(kernel.module, _three(grid), _three(block), raw, shared)
        sizes = tuple(8 if isinstance(arg, Pointer) else arg.itemsize for arg in raw)
        stands_in = not (core.driver.runs_kernels or kernel.twin)
        work = replace(
            work_on(core, stream, read, written, updated),
            by_kernel=True,
            launch=KernelLaunch(kernel, launch.grid, launch.block, shared, sizes),
            content=Content.UNKNOWN if stands_in else None,
        )
        if model:
            core.check(work, kinds=before("overlap"))
        if formulas := self._bind(model or {}, changed):
            models = ((b.target.footprint(WRITE), b.reads) for b in formulas)
            work = replace(
                work, models=tuple((to, tuple(s.footprint(READ) for s in of)) for to, of in models)
            )

        def prepare() -> Run:
            twin: Run | None = None
            if not stands_in:
                poison.before_work(core, written, stream)
            if kernel.twin:
                twin = partial(self._run_twin, kernel.twin, values, changed)
            elif stands_in:
                twin = self._stand_in(kernel, formulas, stream)
            else:
                spans = [value for value in values if isinstance(value, Span)]
                arm = partial(guards.arm, core, spans, kernel.entry, core.site.line)
                core.when_run(stream, lambda on: on.device == kernel.device and arm(on))
            return partial(core.driver.launch, launch._replace(twin=twin), stream)

        core.queue(work, sum(span.total for span in changed or read), prepare)

    def _stand_in(self, kernel: Kernel, formulas: Sequence[Bound], stream: Stream) -> Run:
        core, how = self._core, "a model stood in for it" if formulas else "its output is unknown"

        def unjudged(stream: Stream) -> None:
            core.notes.unjudged = f"the simulator cannot run kernel {kernel.entry}: {how}"
            core.notes.blind_to += ("out-of-bounds",) * ("out-of-bounds" not in core.notes.blind_to)

        for bound in formulas:
            bound.check_defined(None, later=stream.capturing)
        core.when_run(stream, unjudged)
        return partial(self._run_model, formulas)

    def _bind(self, model: Mapping[Buffer, Formula], written: Sequence[Span]) -> list[Bound]:
        for buffer in model:
            if not any(span.buffer is buffer for span in written):
                message = f"the model gives {buffer.name}, which the launch does not write"
                raise Finding("invalid-argument", message)
        core = self._core
        return [
            Bound(
                core,
                formula,
                checked_span(core, buffer, row.offset, row.size, buffer.dtype.itemsize),
            )
            for buffer, formula in model.items()
            for span in written
            if span.buffer is buffer
            for row in span.each_row()
        ]

    def _run_twin(
        self, twin: Twin, values: Sequence[Span | np.generic], written: Sequence[Span]
    ) -> None:
        for span in written:
            self._core.compute.about_to_touch(span.pointer, span.total)
        arguments = (host.array(operand(v)) if isinstance(v, Span) else v for v in values)
        refuse_returned(twin(*arguments), "a twin")

    def _run_model(self, formulas: Sequence[Bound]) -> None:
        # All from the values before the launch, as a formula may read what another one gives.
        results = []
        for bound in formulas:
            self._core.compute.about_to_touch(bound.target.pointer, bound.target.size)
            job, result = bound.job(None), np.empty(bound.count, bound.target.buffer.dtype)
            host.write(replace(job, target=Operand(result.ctypes.data, result.dtype)))
            results.append((job.target, result))
        for target, result in results:
            host.elements(target.pointer, len(result), target.dtype)[:] = result


def operand(span: Span) -> Operand:
    """A span as an array: in its buffer's shape if it is all of it, and flat otherwise."""
    buffer = span.buffer
    if span.size % buffer.dtype.itemsize:  # such as a transpose's output, in a wider dtype
        return Operand(span.pointer, np.dtype("uint8"), (span.size,))
    whole = span.size == buffer.size
    shape = buffer.shape if whole else (span.size // buffer.dtype.itemsize,)
    return Operand(span.pointer, buffer.dtype, shape)


def _three(sizes: int | Sequence[int]) -> Dimensions:
    given = [sizes] if isinstance(sizes, int) else list(sizes)
    if not 1 <= len(given) <= 3:
        raise Finding(
            "invalid-argument", f"a grid or block has 1 to 3 dimensions, not {len(given)}"
        )
    x, y, z = [*given, 1, 1][:3]
    return x, y, z
