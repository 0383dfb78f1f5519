"""What a kernel's name and caller tell of it."""

import re
from functools import lru_cache

from workbench.trace.calls import Call, Origin, short_name

_ELEMENTWISE = re.compile(r"elementwise_kernel|multi_tensor_apply_kernel|^triton_poi_")
_OPERATOR = re.compile(r"^at::(_ops|native)::")
_XLA = "xla_cuda_plugin"
_PRODUCT = re.compile("gemm|gemv|nvjet|^Kernel2?$")
_ALLOCATES_FOR_ITSELF = re.compile(r"\bthrust::.*temporary|^(cublas|cudnn|cufft|cusolver|cusparse)")
_CONVERTS_LAYOUT = re.compile(
    r"\b((folded)?[nN](chw|hwc)(To(Folded)?N(chw|hwc)|AddPadding)Kernel|tensorTransformGeneric"
    r"|convertTensor_kernel)\b"
)
_CUPY_ELEMENTWISE = "cupy/_core/_kernel."
_LIBRARY = re.compile(
    r"lib(torch_cuda|cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|nccl)|xla_cuda_plugin"
    r"|torch/_inductor/|cupy/(cuda/(cub|thrust)|_core/_(routines|reduction|cub))"
)


@lru_cache(1 << 14)
def is_library(name: str, origin: Origin) -> bool:
    """Whether the kernel is one of NVIDIA's or of a framework's own."""
    files = (frame.file for frame in origin.frames if not frame.users)
    return bool(re.match(r"(void )?(cub|thrust)::", name)) or any(map(_LIBRARY.search, files))


@lru_cache(1 << 14)
def reads_back(name: str, origin: Origin, *, signals: bool = True) -> bool | None:
    """Whether it may load what it has stored, as a library's scratch. None if that is not known."""
    files = [frame.file for frame in origin.frames if not frame.users]
    if _ELEMENTWISE.search(name) or any(_CUPY_ELEMENTWISE in file for file in files):
        return False
    if not signals and _PRODUCT.search(short_name(name)) and any("libcublas" in f for f in files):
        return False  # it adds to its output, since parts of a product would signal each other
    return is_library(name, origin) or None


@lru_cache(1 << 14)
def only_copies(name: str) -> bool:
    """cuDNN converts a convolution's output into its workspace too, even if nothing adds to it."""
    return bool(_CONVERTS_LAYOUT.search(name))


@lru_cache(1 << 10)
def checks_addresses(launch: Origin) -> bool:
    """torch.compile replays a graph for new inputs, if they lie where the old ones did."""
    return any("torch/_inductor/" in frame.file for frame in launch.frames)


def in_one_operator(allocation: Call, kernel: Call) -> bool:
    """Whether the library or the operator that launched the kernel allocated a block for itself."""
    calls = allocation, kernel
    if any(_ALLOCATES_FOR_ITSELF.search(f.function) for f in allocation.stack if not f.users):
        return bool(reads_back(kernel.name, kernel.origin))
    lines = [[frame for frame in call.stack if frame.line] for call in calls]
    if lines[0] != lines[1] or allocation.thread != kernel.thread:
        return False
    if not lines[0] and all(any(_XLA in f.file for f in call.stack) for call in calls):
        return True  # its autotuner, which has threads of its own
    if allocation.name == "cupy":
        return bool(reads_back(kernel.name, kernel.origin))
    operators = [{f.function for f in call.stack if _OPERATOR.search(f.function)} for call in calls]
    return bool(operators[0] & operators[1])
