"""NVIDIA's run-time compiler. It needs no GPU."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from workbench.backends.driver import Program, Unavailable
from workbench.findings.finding import Finding

# NVRTC comes with no C or C++ library. CUDA's own has much of it, under cuda/std.
_C_HEADERS = (
    "assert", "complex", "ctype", "errno", "float", "inttypes", "limits", "math", "stdarg",
    "stdbool", "stddef", "stdint", "stdio", "stdlib", "string", "time",
)  # fmt: skip
_BUILT_IN = {"cstdio": "printf", "cmath": "sqrtf and the like", "cassert": "assert"}
_NO_FILE = re.compile(r'(.*?)catastrophic error: cannot open source file "(\w+)(\.h)?"')


class Binary(NamedTuple):
    image: bytes
    symbols: tuple[bytes, ...]  # of the program's entries
    parameter_sizes: tuple[int, ...] | None


def compile_error(program: Program, log: str) -> Finding:
    lines = log.strip().splitlines() or ["the compiler gave no reason"]
    reason = next((line for line in lines if re.search(r"\berror\b", line)), lines[0])
    missing = "__nv_name_map" in reason
    hint = f"check that {program.entries[0]} is a __global__ function in it" if missing else None
    message = f"the kernel does not compile: {reason.strip()}"
    return Finding("compile-error", message, log="\n".join(lines), hint=hint)


def _no_standard_header(log: str) -> Finding | None:
    if not (found := _NO_FILE.search(log)):
        return None
    place, stem, suffix = found.groups("")
    if f"<{stem}{suffix}>" not in log or (suffix and stem not in _C_HEADERS):
        return None
    name = f"c{stem}" if suffix else stem
    if name in _BUILT_IN:
        hint = f"remove that line: a kernel has {_BUILT_IN[name]} with no header"
    elif any(Path(folder, "cuda/std", name).is_file() for folder in _toolkit_headers()):
        hint = f"include <cuda/std/{name}> in its place, whose names are in cuda::std"
    else:
        hint = "remove that line: NVRTC compiles only device code"
    message = f"the kernel does not compile: {place}NVRTC has no <{stem}{suffix}>"
    return Finding("compile-error", message, hint=hint)


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise Unavailable(f"NVRTC does not load ({reason}): install the cuda extra") from None
    return nvrtc


def version() -> str:
    return "{}.{}".format(*_library().nvrtcVersion()[1:])


def too_old(arch: str) -> str | None:
    """The fix, if this release has dropped `sm_NN`, as CUDA 13 has Maxwell, Pascal and Volta."""
    if int(arch.removeprefix("sm_")) >= min(_library().nvrtcGetSupportedArchs()[1]):
        return None
    fix = "install gpu-workbench in a new environment, with its cuda12 extra"
    return f"NVRTC {version()} cannot compile for {arch}: {fix}"


@cache
def _toolkit_headers() -> list[str]:
    from cuda.pathfinder import find_nvidia_header_directory

    folders = [find_nvidia_header_directory(name) for name in ("cudart", "cccl")]
    return [folder for folder in folders if folder and Path(folder).is_dir()]


def build(program: Program, arch: str) -> Binary:
    """Compile for `sm_NN` to machine code, or for `compute_NN` to PTX."""
    nvrtc = _library()
    options = [*program.options, *["--fmad=false"] * program.unfused]
    if not any(re.match(r"-arch|--gpu-architecture", option) for option in options):
        options.append(f"--gpu-architecture={arch}")
    if "#include" in program.source:
        options += [f"-I{folder}" for folder in _toolkit_headers()]
    _, unit = nvrtc.nvrtcCreateProgram(
        program.source.encode(), program.filename.encode(), 0, [], []
    )
    try:
        for entry in program.entries:
            nvrtc.nvrtcAddNameExpression(unit, entry.encode())
        (status,) = nvrtc.nvrtcCompileProgram(unit, len(options), [o.encode() for o in options])
        if status:
            log = _output(nvrtc, "ProgramLog", unit).rstrip(b"\0").decode(errors="replace")
            raise _no_standard_header(log) or compile_error(program, log)
        symbols = tuple(nvrtc.nvrtcGetLoweredName(unit, e.encode())[1] for e in program.entries)
        ptx = _output(nvrtc, "PTX", unit)
        image = _output(nvrtc, "CUBIN", unit) or ptx
        return Binary(image, symbols, _parameter_sizes(ptx, symbols[0]) if symbols else None)
    finally:
        nvrtc.nvrtcDestroyProgram(unit)


def _output(nvrtc: Any, what: str, unit: Any) -> bytes:
    status, size = getattr(nvrtc, f"nvrtcGet{what}Size")(unit)
    if status or not size:
        return b""
    data = bytearray(size)
    getattr(nvrtc, f"nvrtcGet{what}")(unit, data)
    return bytes(data)


def _parameter_sizes(ptx: bytes, symbol: bytes) -> tuple[int, ...] | None:
    entry = re.search(rb"\.entry\s+" + re.escape(symbol) + rb"\s*\(([^)]*)\)", ptx)
    if not entry:
        return None
    found = re.findall(rb"\.param[^,]*?\.[busf](\d+)\b[^,\[]*(?:\[(\d+)\])?", entry[1])
    return tuple(int(bits) // 8 * int(length or 1) for bits, length in found)
