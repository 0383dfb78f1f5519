"""Python runs this when a recorded program starts. It tells the shim what only Python can see.

The program may have any Python from 3.7 on, and need not have the workbench installed.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False  # importing typing would slow every Python process of the job
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _shim() -> Any:
    """Its calls keep Python's lock, so the shim hears of the threads' blocks in their order."""
    import ctypes
    from ctypes import c_bool, c_char_p, c_size_t, c_void_p

    shim = ctypes.PyDLL(os.environ["CUDA_INJECTION64_PATH"])
    shim.workbench_allocated.argtypes = [c_char_p, *[c_size_t] * 3, c_bool, c_void_p, c_bool]
    shim.workbench_freed.argtypes = [c_char_p, c_size_t, c_size_t]
    shim.workbench_failed.argtypes = [c_char_p, c_size_t, c_void_p]
    shim.workbench_stream_taken.argtypes = [c_void_p]
    return shim


def _follow_cupy(cuda: Any) -> None:
    """A MemoryHook would hold for one thread only, and could add no padding."""
    import threading

    shim, lock, latest = _shim(), threading.RLock(), {}
    padding = int(os.environ["WORKBENCH_RECORD_PADDING"])

    class Block:
        """It hangs on CuPy's object for the memory, and so ends with that."""

        def __init__(self, memory: Any, size: int, stream: int | None) -> None:
            self.address, self.size = memory.ptr, memory.size
            with lock:
                latest[self.address] = id(self)
                on_stream = stream is not None
                shim.workbench_allocated(
                    b"cupy", self.address, size, self.size, on_stream, stream, False
                )
            memory._workbench_block = self  # noqa: SLF001

        def __del__(self) -> None:
            with lock:  # the pool already has the memory back, and may have handed it out again
                if latest.get(self.address) == id(self):
                    del latest[self.address]
                    shim.workbench_freed(b"cupy", self.address, self.size)

    class MemoryPool(cuda.MemoryPool):  # type: ignore[misc]
        def malloc(self, size: int) -> Any:
            stream = cuda.get_current_stream().ptr
            try:
                pointer = super().malloc(size + padding if size > 0 else size)
            except MemoryError:
                shim.workbench_failed(b"cupy", size, stream)
                raise
            if size:
                Block(pointer.mem, size, stream)
            return pointer

    class PinnedMemoryPool(cuda.PinnedMemoryPool):  # type: ignore[misc]
        def malloc(self, size: int) -> Any:
            pointer = super().malloc(size)
            if size:
                Block(pointer.mem, size, None)
            return pointer

    if cuda.memory.PooledMemory.__dictoffset__:  # from CuPy 13 on
        cuda.MemoryPool, cuda.PinnedMemoryPool = MemoryPool, PinnedMemoryPool
        shim.workbench_follow_cupy()


def _follow_torch_streams(streams: Any) -> None:
    """PyTorch creates its streams beforehand, so the driver does not see where one is taken."""
    taken = _shim().workbench_stream_taken

    def __init__(self: Any, *given: object, **named: object) -> None:
        if "stream_id" not in named and not isinstance(self, streams.ExternalStream):
            taken(self.cuda_stream)

    if "__init__" not in vars(streams.Stream):
        streams.Stream.__init__ = __init__


def _follow_cells(compiler: Any) -> None:
    """A notebook's cell is in no file, so the recorder gets a copy."""
    from contextlib import suppress
    from pathlib import Path

    cache, folder = compiler.CachingCompiler.cache, Path(os.environ["WORKBENCH_RECORD_CELLS"])

    def keep(self: object, code: str, number: int = 0, *more: object, **named: object) -> str:
        name: str = cache(self, code, number, *more, **named)
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            (folder / Path(name).name).write_text(f"cell {number}\n{code}", "utf-8", "replace")
        return name

    compiler.CachingCompiler.cache = keep


def _tell_of_uncaught() -> None:
    """Whether it is for lack of memory. An error of CUDA's libraries may be, and says nothing."""
    error = getattr(sys, "last_value", None)
    if not isinstance(error, Exception):
        return
    import re
    from contextlib import suppress
    from traceback import format_exception_only

    chain: dict[int, str] = {}
    while error is not None and id(error) not in chain:
        chain[id(error)] = "".join(format_exception_only(type(error), error))
        error = error.__cause__ or error.__context__
    text = "".join(chain.values())
    lacks_memory = bool(re.search(r"(?i)out.?of.?memory|ALLOC_FAILED|RESOURCE_EXHAUSTED", text))
    if lacks_memory or not re.search(
        r"(?i)cu(da|blas|dnn|fft|solver|sparse).?(error|status)|nccl", text
    ):
        with suppress(KeyError, OSError):
            _shim().workbench_uncaught(lacks_memory)


class _AfterImport:
    """An entry of sys.meta_path."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self._hooks:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec: Any = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: self._load(load, module)
        return spec

    def _load(self, load: Callable[[Any], None], module: Any) -> None:
        from contextlib import suppress

        load(module)
        # The program must run whatever its versions are. The shim reports a pool that it misses.
        with suppress(AttributeError, KeyError, OSError, TypeError):
            self._hooks[module.__name__](module)


def _start() -> None:
    hooks = {
        "cupy.cuda": _follow_cupy,
        "torch.cuda.streams": _follow_torch_streams,
        "IPython.core.compilerop": _follow_cells,
    }
    atexit.register(_tell_of_uncaught)
    sys.meta_path.insert(0, _AfterImport(hooks))
    # The program's own file of this name runs next.
    sys.path[:] = [each for each in sys.path if each != __file__.rpartition("/")[0]]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    _start()
