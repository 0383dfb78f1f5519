"""Work on bytes as kernels, scratch memory and arrays, for CUDA and HIP alike."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from workbench.backends import host, programs
from workbench.backends.compute import Check, Comparison, Job, Operand
from workbench.backends.cpu_compute import CpuCompute
from workbench.backends.driver import (
    Arguments,
    Driver,
    Launch,
    Module,
    Pitched,
    Pointer,
    Program,
    Run,
)
from workbench.backends.programs import BYTE_KERNELS, ITEMS, THREADS
from workbench.checker.footprint import Mode
from workbench.findings.finding import Finding
from workbench.formula import arrays
from workbench.formula.terms import Array, Term, Tolerance, is_ml_float
from workbench.resources.base import Stream

_MOST_BLOCKS = (1 << 32) // THREADS - 1  # HIP counts a grid's threads in 32 bits
_MOST_MODULES = 512
_MOST_SCRATCH = 32 << 20
_TALLY = Operand(0, np.dtype("uint64"), (5,))
_HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class GpuCompute(CpuCompute):
    """`tick_rate` is that of the clock which the `spin` kernel reads on a device.

    `import_cupy` gives CuPy, or None to stage arrays through the host.
    """

    def __init__(
        self, driver: Driver, tick_rate: Callable[[int], float], import_cupy: Callable[[], Any]
    ) -> None:
        super().__init__(driver)
        self._tick_rate, self._import_cupy = tick_rate, import_cupy
        self._modules: dict[tuple[Program, int], Module] = {}
        self._tallies: dict[int, int] = {}
        self._releases: list[Run] = []
        self._scratch_size = 0
        self._busy: set[int] = set()  # devices that may still use scratch memory
        self._aside = 0  # how much captured work is alive, which needs its modules too
        self._cupy: Any = None

    def _kernel(
        self, program: Program, entry: int, blocks: int, args: Arguments, stream: Stream
    ) -> Run:
        key = (program, stream.device)
        if key not in self._modules:
            self._modules[key] = self._driver.load(program, stream.device, trusted=True)
        grid = (max(1, min(blocks, _MOST_BLOCKS)), 1, 1)
        launch = Launch(self._modules[key], grid, (THREADS, 1, 1), args, entry=entry)
        return partial(self._driver.launch, launch, stream)

    def _byte_kernel(self, name: str, blocks: int, args: Arguments, stream: Stream) -> Run:
        return self._kernel(programs.byte_kernels(), BYTE_KERNELS.index(name), blocks, args, stream)

    def delay(self, seconds: float, stream: Stream) -> Run:
        ticks = np.uint64(seconds * self._tick_rate(stream.device))
        return self._byte_kernel("spin", 1, [ticks], stream)

    def _pattern(self, pointer: int, size: int, pattern: bytes, stream: Stream) -> Arguments:
        begin, period = pointer % 16, math.lcm(len(pattern), 16)
        laid = np.roll(np.frombuffer(pattern * (period // len(pattern)), np.uint8), begin)
        table = Pointer(self.staged(laid, stream) if period > 16 else 0)
        extent = Pointer(pointer - begin), np.int64(begin), np.int64(begin + size)
        return [*extent, *laid[:16].view(np.uint64), table, np.int64(period // 16)]

    def fill(self, pointer: int, size: int, pattern: bytes, stream: Stream | None) -> Run:
        if stream is None:
            return super().fill(pointer, size, pattern, None)
        args = self._pattern(pointer, size, pattern, stream)
        return self._byte_kernel("fill_pattern", _blocks(size // 16, "FILL"), args, stream)

    def kernel_copy(self, to: int, source: int, size: int, stream: Stream) -> Run:
        args = Pointer(to), Pointer(source), np.int64(size)
        return self._byte_kernel("copy_bytes", _blocks(size // 16, "COPY"), args, stream)

    def touch(self, mode: Mode, at: Pitched, size: int, rows: int, stream: Stream) -> Run:
        how = np.int32(programs.TOUCHES.index(mode))
        args = Pointer(at.pointer), np.int64(size), np.int64(rows), np.int64(at.pitch), how
        return self._byte_kernel("touch_bytes", -(-size * rows // (16 * THREADS)), args, stream)

    def host_function(self, function: Run, stream: Stream) -> Run:
        self.kept.append(wrapped := _HostFunction(lambda data: function()))
        self._hold(0, stream.device, tuple)
        address = ctypes.cast(wrapped, ctypes.c_void_p).value or 0
        return partial(self._driver.launch_host_function, address, stream)

    def write(self, job: Job, stream: Stream | None) -> Run:
        if stream is None:
            return super().write(job, None)
        program, lanes, args = programs.formula_kernels(job)
        return self._kernel(program, 0, _blocks(job.count // lanes, "WRITE"), args, stream)

    def compare(self, job: Job, tolerance: Tolerance | None, stream: Stream | None) -> Check:
        if stream is None:
            return super().compare(job, tolerance, None)
        program, lanes, args = programs.formula_kernels(job)
        args = [*args, *map(np.float64, tolerance or (-1, 0)), self._fresh_tally(stream)]
        blocks = min(_blocks(job.count // lanes, "JUDGE"), self._resident_blocks(stream))
        return Check(self._kernel(program, 1, blocks, args, stream), partial(self._tally, stream))

    def compare_pattern(
        self, pointer: int, size: int, pattern: bytes, unit: int, stream: Stream | None
    ) -> Check:
        if stream is None:
            return super().compare_pattern(pointer, size, pattern, unit, None)
        args = [*self._pattern(pointer, size, pattern, stream), np.int32(unit)]
        args.append(self._fresh_tally(stream))
        blocks = min(_blocks(size // 16, "CHECK"), self._resident_blocks(stream))
        run = self._byte_kernel("check_pattern", blocks, args, stream)
        return Check(run, partial(self._tally, stream))

    def _resident_blocks(self, stream: Stream) -> int:
        # A compare ends with atomics from each thread that found a fault, so few threads is best.
        return self._driver.devices[stream.device].processors * 64

    def _fresh_tally(self, stream: Stream) -> Pointer:
        if stream.device not in self._tallies:
            self._tallies[stream.device] = self._driver.alloc(stream.device, 64)
        self._driver.memset(self._tallies[stream.device], 0, 4, 16, stream)
        return Pointer(self._tallies[stream.device])

    def _tally(self, stream: Stream) -> Comparison:
        tally = self.download(_TALLY._replace(pointer=self._tallies[stream.device]), stream)
        wrong, not_first, last, nonzero, zeros_fail = map(int, tally)
        first = (1 << 64) - 1 - not_first if wrong else 0
        return Comparison(wrong, first, last, bool(nonzero and not zeros_fail))

    def whole_array(self, term: Term, buffers: dict[str, Operand], stream: Stream | None) -> int:
        if stream is None:
            return super().whole_array(term, buffers, None)
        if not buffers:
            return self.staged(arrays.evaluate(term, {}), stream)
        if any(is_ml_float(x.dtype) for x in buffers.values()):  # CuPy cannot compute with these
            leaves = {name: self.download(x, stream) for name, x in buffers.items()}
            return self.staged(arrays.evaluate(term, leaves), stream)
        with ExitStack() as stack:
            leaves = {
                n: stack.enter_context(self.array(x, "r", stream)) for n, x in buffers.items()
            }
            if not self._cupy:
                return self.staged(arrays.evaluate(term, leaves), stream)
            result = arrays.evaluate(term, leaves, self._cupy).copy(order="C")
        self.kept.append(result)
        self._hold(
            _MOST_SCRATCH, stream.device, self._cupy.get_default_memory_pool().free_all_blocks
        )
        return int(result.data.ptr)

    def array(
        self, operand: Operand, mode: str, stream: Stream | None
    ) -> AbstractContextManager[Any]:
        if stream is None:
            return super().array(operand, mode, None)
        self._cupy = self._cupy or self._import_cupy()
        by_cupy = self._cupy and not operand.dtype.name.startswith("float8")  # which it lacks
        if stream.capturing and not by_cupy:
            raise Finding("unsupported", f"only CuPy's work on {operand.dtype} can be captured")
        return (self._cupy_array if by_cupy else self._host_array)(operand, mode, stream)

    @contextmanager
    def _cupy_array(self, operand: Operand, mode: str, stream: Stream) -> Iterator[Any]:
        cuda = self._cupy.cuda
        size = math.prod(operand.shape) * operand.dtype.itemsize
        memory = cuda.UnownedMemory(operand.pointer, size, None, stream.device)
        # A graph goes on using the temporaries that CuPy would give to later work.
        pool = cuda.MemoryPool() if stream.capturing else self._cupy.get_default_memory_pool()
        allocator = cuda.using_allocator(pool.malloc) if stream.capturing else nullcontext()
        try:
            with cuda.Device(stream.device), _cupy_stream(cuda, stream), allocator:
                yield self._cupy.ndarray(
                    operand.shape, operand.dtype, cuda.MemoryPointer(memory, 0)
                )
        except cuda.memory.OutOfMemoryError as error:
            raise Finding("out-of-memory", f"CuPy ran out of device memory: {error}") from None
        except RuntimeError as error:
            if not stream.capturing or "captur" not in str(error).lower():
                raise
            kind = "unsupported" if isinstance(error, NotImplementedError) else "capture-violation"
            raise Finding(
                kind, f"CuPy: {error}", hint="move this step out of the capture"
            ) from None
        finally:
            self._hold(0, stream.device, pool.free_all_blocks)

    @contextmanager
    def _host_array(self, operand: Operand, mode: str, stream: Stream) -> Iterator[Any]:
        values = self.download(operand, stream)
        values.flags.writeable = "w" in mode
        yield values
        if "w" in mode:
            self._driver.copy(operand.pointer, values.ctypes.data, values.nbytes, stream)
            self._driver.sync_stream(stream)

    def download(self, operand: Operand, stream: Stream | None) -> Array:
        if stream is None:
            return super().download(operand, None)
        values = np.empty(operand.shape, operand.dtype)
        self._driver.copy(values.ctypes.data, operand.pointer, values.nbytes, stream)
        self._driver.sync_stream(stream)
        return values

    def scratch(self, size: int, stream: Stream | None) -> int:
        if stream is None:
            return super().scratch(size, None)
        pointer = self._driver.alloc(stream.device, max(size, 1))
        self._hold(size, stream.device, partial(self._driver.free, stream.device, pointer))
        return pointer

    def staged(self, data: Array, stream: Stream | None) -> int:
        source = super().staged(data, None)
        if stream is None:
            return source
        pointer = self.scratch(data.nbytes, stream)
        self._driver.copy(pointer, source, data.nbytes, stream)
        return pointer

    def pinned_block(self, size: int, pattern: bytes, stream: Stream) -> int:
        pointer = self._driver.alloc_host(size, pinned=True)
        host.fill(pointer, size, pattern)
        self._hold(size, stream.device, partial(self._driver.free_host, pointer, pinned=True))
        return pointer

    def _hold(self, size: int, device: int, release: Run) -> None:
        self._scratch_size += max(size, 64 << 10)
        self._busy.add(device)
        self._releases.append(release)

    def set_aside(self) -> Run:
        restore, releases, devices = super().set_aside(), self._releases, set(self._busy)
        self._releases, self._aside = [], self._aside + 1

        def put_back() -> None:
            restore()
            self._aside -= 1
            for release in releases:
                self._hold(0, min(devices), release)
            self._busy |= devices

        return put_back

    def tidy(self, *, fully: bool) -> None:
        if self._driver.capturing:
            return
        # Letting go means waiting for the device, so a little scratch is left for later.
        if self._releases and not fully and self._scratch_size < _MOST_SCRATCH:
            return
        while self._busy:
            self._driver.sync_device(self._busy.pop())
        super().tidy(fully=fully)
        while self._releases:
            self._releases.pop()()
        self._scratch_size = 0
        if fully and not self._aside and len(self._modules) > _MOST_MODULES:
            while self._modules:
                module = self._modules.popitem()[1]
                self._driver.sync_device(module.device)
                self._driver.unload(module)


def _blocks(accesses: int, kind: str) -> int:
    return -(-accesses // (THREADS * ITEMS[kind]))


class _ForeignStream:
    """A raw stream, in the protocol through which CuPy takes one."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


def _cupy_stream(cuda: Any, stream: Stream) -> Any:
    if not stream.handle:
        return cuda.Stream.null
    if hasattr(cuda.Stream, "from_external"):
        return cuda.Stream.from_external(_ForeignStream(stream.handle))
    return cuda.ExternalStream(stream.handle, stream.device)
