"""A plugin that uses each public call. Its `lib` stands for a native library on the simulator."""

import ctypes
import enum
import os
import sys
from pathlib import Path
from typing import Literal

import numpy as np

from workbench import (
    Buffer,
    Context,
    Finding,
    Name,
    Released,
    Resource,
    Seconds,
    Size,
    Stream,
    hookimpl,
    operation,
)

ARENA = np.zeros(4096, "uint8")
KERNEL = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }'


class Ticket(Resource):
    kind = "ticket"

    def __init__(self, seat=0):
        self.seat = seat

    def facts(self):
        return super().facts() | {"seat": self.seat}

    def close(self):
        if self.seat:
            print("close", self.name, flush=True)


class Colour(enum.Enum):
    RED = 1


@operation("ticket.take")
def take(ctx: Context, name: Name, seat: int = 0):
    ctx.register(name, Ticket(seat))


@operation("ticket.drop")
def drop(ctx: Context, ticket: Released[Ticket]):
    ctx.retire(ticket)


@operation("echo")
def echo(
    ctx: Context,
    size: Size = 0,
    wait: Seconds = 0,
    mode: Literal["fast", "slow"] = "fast",
    colour: Colour = Colour.RED,
    axes: list[int] | None = None,
    from_: Path = Path(),
    untyped=False,
):
    ctx.metric("got", [size, wait, mode, colour.name, axes, from_, untyped])


@operation("count")
def count(ctx: Context):
    calls = ctx.state(list)
    calls.append(1)
    ctx.metric("calls", len(calls))


@operation("twice")
def twice(ctx: Context, buffer: Buffer):
    def twin(x):
        x *= 2

    stream = ctx.where(None, None, buffer)
    kernel = ctx.kernels.get(KERNEL, "twice", stream.device, twin=twin)
    ctx.kernels.launch(kernel, 1, buffer.count, [buffer], stream, reads=[buffer], writes=[buffer])


@operation("misbehave")
def misbehave(ctx: Context, how: str):
    ways = {"raise": lambda: 1 / 0, "exit": sys.exit, "abort": os.abort}
    ways["clean-up"] = lambda: ctx.on_cleanup(lambda: 1 / 0)
    ways["kind"] = lambda: Finding("my-own-kind", "")
    ways[how]()


@operation("two.devices", requires={"devices": 2, "hardware": True})
def two_devices(ctx: Context):
    raise AssertionError("the case should have been skipped")


@operation("lib.alloc")
def lib_alloc(ctx: Context, name: Name, at: int | None = 0, stream: Stream | None = None):
    def free(pointer, stream):
        print("free", pointer - ARENA.ctypes.data, "ordered" if stream else "at once", flush=True)

    pointer = None if at is None else ARENA.ctypes.data + at
    ctx.adopt(name, pointer, 256, dtype="int32", stream=stream, free=free)


@operation("lib.alias")
def lib_alias(ctx: Context, name: Name, of: Buffer):
    with ctx.native(writes=of) as call:
        pointer = call.pointer(of)
    ctx.adopt(name, pointer, of.size)


@operation("lib.copy")
def lib_copy(ctx: Context, from_: Buffer, to: Buffer, stream: Stream | None = None):
    with ctx.native(reads=from_, writes=to, stream=stream) as call:
        ctypes.memmove(call.pointer(to), call.pointer(from_), to.size)


@operation("lib.wait")
def lib_wait(ctx: Context, first: Stream, then: Stream):
    ctx.order(first, then)


@operation("lib.defer")
def lib_defer(ctx: Context, word: str):
    ctx.on_cleanup(lambda: print(word, flush=True))


@hookimpl
def workbench_operations():
    own = [take, drop, echo, count, twice, misbehave, two_devices]
    return [*own, lib_alloc, lib_alias, lib_copy, lib_wait, lib_defer]


@hookimpl
def workbench_resources():
    return {"season": Ticket}
