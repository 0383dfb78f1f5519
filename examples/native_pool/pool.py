"""Puts the allocator in pool.cu under test, through ctypes."""

import ctypes
import shutil
import subprocess
import tempfile
from ctypes import c_bool, c_int, c_size_t, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from workbench import Buffer, Context, Finding, Name, Resource, Size, Stream, hookimpl, operation

SOURCE = Path(__file__).with_name("pool.cu")
NVIDIA = {"vendor": "nvidia"}


class Allocation(ctypes.Structure):
    _fields_ = (
        ("pointer", c_void_p),
        ("waited_for", c_void_p),
        ("waited", c_int),
        ("error", c_int),
    )


SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "pool_create": (c_void_p, c_size_t, c_size_t, c_bool),
    "pool_alloc": (Allocation, c_void_p, c_void_p),
    "pool_free": (None, c_void_p, c_void_p, c_void_p),
    "pool_idle": (c_size_t, c_void_p),
    "pool_stamp": (c_int, c_void_p, c_size_t, c_uint32, c_void_p),
    "pool_destroy": (None, c_void_p),
}


@cache
def build(*compiler: str) -> ctypes.CDLL:
    if not shutil.which(compiler[0]):
        raise Finding("unsupported", f"the pool is built with {compiler[0]}, which is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        target = f"{folder}/libpool.so"
        command = [*compiler, "-shared", str(SOURCE), "-o", target]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise Finding("compile-error", f"{SOURCE.name} does not compile", log=done.stderr)
        built = ctypes.CDLL(target)
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(built, name)
        function.restype, function.argtypes = result, arguments
    return built


def library(ctx: Context) -> ctypes.CDLL:
    if ctx.simulated:
        return build("c++", "-fPIC", "-x", "c++")
    return build("nvcc", "-Xcompiler=-fPIC", f"-arch={ctx.devices[0].arch}")


def succeed(error: int) -> None:
    if error:
        raise Finding("driver-error", f"the pool got CUDA error {error}")


class Pool(Resource):
    kind = "pool"
    leaks = False  # it lasts as long as the case

    def __init__(self, lib: ctypes.CDLL, handle: int, block: int) -> None:
        self.lib, self.handle, self.block = lib, handle, block

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"idle": self.lib.pool_idle(self.handle)}

    def free(self, pointer: int, stream: int) -> None:
        self.lib.pool_free(self.handle, pointer, stream)


@operation("pool.create", requires=NVIDIA)
def create(
    ctx: Context, name: Name, block: Size, blocks: int = 4, wait_on_reuse: bool = True
) -> None:
    """Make a pool of equal blocks on device 0.

    Args:
        wait_on_reuse: Whether a stream that takes a block waits for the one that freed it.
    """
    ctx.claim(name)
    if block < 4 or block % 4 or blocks < 1:
        raise Finding("invalid-argument", "a pool has one or more blocks of whole 32-bit words")
    lib = library(ctx)
    with ctx.native():  # makes the device current
        handle = lib.pool_create(block, blocks, wait_on_reuse)
    if not handle:
        raise Finding("out-of-memory", f"the library has no room for {name}")
    ctx.on_cleanup(lambda: lib.pool_destroy(handle))
    ctx.register(name, Pool(lib, handle, block))


@operation("pool.alloc", requires=NVIDIA)
def alloc(ctx: Context, name: Name, pool: Pool, stream: Stream | None = None) -> None:
    """Take a block of 32-bit words in stream order. `free` gives it back."""
    ctx.claim(name)
    stream = ctx.where(stream)
    with ctx.native(stream=stream) as call:
        got = pool.lib.pool_alloc(pool.handle, call.stream)
    succeed(got.error)
    if not got.pointer:
        raise Finding("out-of-memory", f"{pool.name} has no idle block")
    if got.waited:  # the workbench cannot see a wait inside the library, so it is told
        streams = [s for s in ctx.resources() if isinstance(s, Stream) and s.device == 0]
        for earlier in streams:
            if earlier.handle == (got.waited_for or 0):
                ctx.order(earlier, stream)
    ctx.adopt(name, got.pointer, pool.block, dtype="uint32", stream=stream, free=pool.free)


@operation("pool.stamp", requires=NVIDIA)
def stamp(ctx: Context, buffer: Buffer, value: int, stream: Stream | None = None) -> None:
    """Set every 32-bit word of a buffer, with the library's own kernel."""
    words = ctx.span(buffer, unit=4)
    with ctx.native(writes=words, stream=stream) as call:
        succeed(library(ctx).pool_stamp(call.pointer(words), words.size // 4, value, call.stream))


@hookimpl
def workbench_operations() -> list[object]:
    return [create, alloc, stamp]
