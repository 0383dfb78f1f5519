"""AMD's run-time compiler. It needs no GPU."""

import re
from functools import cache
from io import BytesIO
from typing import Any

import msgpack

from workbench.backends.cuda.nvrtc import Binary, compile_error
from workbench.backends.driver import Program, Unavailable
from workbench.findings.finding import Finding

# The type and owner of the ELF note that describes a code object's kernels, in MessagePack.
_NOTE = b"\x20\0\0\0AMDGPU\0\0"


@cache
def _library() -> Any:
    try:
        from hip import hiprtc

        hiprtc.hiprtcVersion()
    except (ImportError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise Unavailable(f"HIPRTC does not load ({reason}): install all of ROCm") from None
    return hiprtc


def version() -> str:
    return "{}.{}".format(*_library().hiprtcVersion()[1:])


def build(program: Program, arch: str) -> Binary:
    """Compile for an architecture such as `gfx90a:xnack-`. One that HIPRTC lacks crashes it."""
    hiprtc = _library()
    options = [*program.options, *["-ffp-contract=off"] * program.unfused]
    if not any(re.match(r"--offload-arch|--gpu-architecture", option) for option in options):
        options.append(f"--offload-arch={arch}")
    source, filename = program.source.encode(), program.filename.encode()
    _, unit = hiprtc.hiprtcCreateProgram(source, filename, 0, [], [])
    try:
        for entry in program.entries:
            hiprtc.hiprtcAddNameExpression(unit, entry.encode())
        (status,) = hiprtc.hiprtcCompileProgram(unit, len(options), [o.encode() for o in options])
        if status:
            log = _output(hiprtc, "ProgramLog", unit).rstrip(b"\0").decode(errors="replace")
            if "__amdgcn_name_expr" in log and log.count("error:") == 1:
                raise _no_kernel(program.entries[0])
            raise compile_error(program, re.sub(r"\S*/comgr-[^/]+/input/", "", log))
        symbols = tuple(_symbol(hiprtc, unit, entry) for entry in program.entries)
        image = _output(hiprtc, "Code", unit)
        return Binary(image, symbols, parameter_sizes(image, symbols[0]))
    finally:
        hiprtc.hiprtcDestroyProgram(unit.createRef())


def _no_kernel(entry: str) -> Finding:
    hint = f"check that {entry} is a __global__ function in it"
    return Finding("compile-error", f"the source has no kernel {entry}", hint=hint)


def _symbol(hiprtc: Any, unit: Any, entry: str) -> bytes:
    status, name = hiprtc.hiprtcGetLoweredName(unit, entry.encode())
    if status:
        raise _no_kernel(entry)
    return bytes(name)


def _output(hiprtc: Any, what: str, unit: Any) -> bytes:
    status, size = getattr(hiprtc, f"hiprtcGet{what}Size")(unit)
    if status or not size:
        return b""
    data = bytearray(size + 1)  # some releases leave a log's terminator out of its size
    getattr(hiprtc, f"hiprtcGet{what}")(unit, data)
    return bytes(data[:size])


def parameter_sizes(image: bytes, symbol: bytes) -> tuple[int, ...] | None:
    """From the code object's note, or None if that cannot be read."""
    try:
        notes = msgpack.Unpacker(BytesIO(image[image.index(_NOTE) + len(_NOTE) :]), raw=True)
        (kernel,) = (k for k in notes.unpack()[b"amdhsa.kernels"] if k[b".name"] == symbol)
    except (ValueError, KeyError, msgpack.UnpackException):
        return None
    args = kernel.get(b".args", [])
    return tuple(arg[b".size"] for arg in args if not arg[b".value_kind"].startswith(b"hidden"))
