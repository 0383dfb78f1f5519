"""What the stack of an allocation tells of it."""

import re
from functools import lru_cache
from typing import NamedTuple

from workbench import Frame, Origin

WORKSPACE = "cuBLAS's workspace"
_LIBRARY = re.compile(
    r"^(?:lib)?(cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|nccl|nvshmem)"
)
_ALLOCATORS = {"libc10_cuda": "PyTorch", "cupy/cuda/memory.": "CuPy"}
# Each call of these goes over a model's layers or parameters, which is no loop of the program's.
_OVER_A_MODEL = re.compile(r"(^|/)torch/(nn/modules/module\.py|optim/|serialization\.py)")
_COMPREHENSION = re.compile(r"[^#]*[(\[{][^#]*\bfor\b[^#]+\bin\b")
_WORKSPACE = re.compile(r"at::cuda::get(CurrentCUDABlasHandle|CUDABlasLtWorkspace)")
_OF_PYTORCH = re.compile(r"(^|/)torch/")


class LoopKey(NamedTuple):
    frames: tuple[Frame, ...]
    # What starts a round, besides coming back here: "each" allocation, the "first", or nothing.
    rounds: str


def loop_of(origin: Origin) -> LoopKey:
    lined = lines_of(origin)
    if origin.approximate and (not origin.frames or _runs_in(origin, "libtorch")):
        return LoopKey(lined[:1], "")  # autograd's thread
    for at, frame in enumerate(lined):
        if _OVER_A_MODEL.search(frame.file) or frame.function == "from_pretrained":
            return LoopKey(lined[:at], "first" * frame.function.endswith("_call_impl"))
    builds_list = lined and lined[-1].users and _COMPREHENSION.match(lined[-1].text)
    return LoopKey(lined or origin.frames, "" if builds_list else "each")


def is_compiling(origin: Origin) -> bool:
    return _runs_in(origin, "torch/_dynamo/convert_frame.py")


def line_of(origin: Origin) -> str:
    """The same for a line and for what another thread does near it."""
    return origin.place.removeprefix("near ")


def lines_of(origin: Origin) -> tuple[Frame, ...]:
    """The frames that have lines, outermost first."""
    lined = tuple(frame for frame in origin.frames[::-1] if frame.line)
    return (origin.own, *lined) if origin.approximate and origin.own else lined


def _runs_in(origin: Origin, file: str) -> bool:
    return any(file in frame.file for frame in origin.frames if not frame.users)


@lru_cache(1 << 12)
def library_of(origin: Origin) -> str:
    """The one of NVIDIA's that allocates for itself. It may be linked into the program."""
    names = (
        name
        for frame in origin.frames[::-1]
        if not frame.line
        for name in (frame.file.rpartition("/")[2] * (not frame.users), frame.function)
    )
    return next((f"lib{found[1]}" for found in map(_LIBRARY.match, names) if found), "")


@lru_cache(1 << 12)
def framework_of(origin: Origin) -> str:
    """The one whose caching allocator calls the driver."""
    return next((name for file, name in _ALLOCATORS.items() if _runs_in(origin, file)), "")


@lru_cache(1 << 12)
def inside(origin: Origin) -> str:
    """What is behind the user's line. Of the lines in installed packages, PyTorch's say least."""
    if any(_WORKSPACE.match(frame.function) for frame in origin.frames):
        return WORKSPACE
    lined = lines_of(origin)
    inner = lined[lined.index(origin.own) + 1 :] if origin.own in lined else ()
    scripted = [frame for frame in inner if frame.file.endswith(".py")]
    best = [frame for frame in scripted if not _OF_PYTORCH.search(frame.file)] or scripted
    return f"{best[-1].file.rpartition('/')[2]}:{best[-1].line}" if best else ""
