"""What the programs of the tests import, to use the stand-in driver."""

import contextlib
import ctypes
import functools
import os
import struct
from ctypes import c_size_t, c_void_p
from pathlib import Path

driver = ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
driver.cuInit(0)
HostFunction = ctypes.CFUNCTYPE(None, c_void_p)
MIB = 1 << 20
VARIABLE = 0x5000_0000_0000 - 2 * MIB  # the one of the module
EARLY, TRIGGER_EVENT, START_EVENT = 6, 7, 12  # CUlaunchAttributeID
IN_STREAM, DURING_CALL = 1, 2  # CUmemcpySrcAccessOrder


def address(memory):
    if isinstance(memory, memoryview):
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))
    return memory


@functools.cache
def _constant(text):
    return ctypes.create_string_buffer(text.encode())


def _function(name):
    function = getattr(driver, name)
    function.restype = c_size_t

    def argument(given):
        if isinstance(given, str):
            return _constant(given)
        return c_size_t(address(given)) if isinstance(given, int | memoryview) else given

    return lambda *arguments: function(*map(argument, arguments))


empty, release, host_register = map(_function, ("allocate", "release", "host_register"))
close_memory, fail_to_allocate = map(_function, ("close_memory", "fail_to_allocate"))
fill, discard, sync_memops = map(_function, ("fill", "discard", "sync_memops"))
record, wait_event = map(_function, ("record", "wait_event"))
wait, wait_for_event = _function("synchronize"), _function("synchronize_event")
query = _function("query_event")
wait_for_device, any_call = _function("synchronize_device"), _function("any_call")
graph, add_copy, add_host = map(_function, ("new_graph", "add_copy", "add_host"))
instantiate, update, destroy = map(_function, ("instantiate", "update", "cuGraphDestroy"))
launch_graph, launch_host_function = map(_function, ("launch_graph", "launch_host_function"))
join_capture = _function("join_capture")


def is_behind(on):
    return bool(_function("is_behind")(on) & 1)


def holds_nans(memory):
    return bool(_function("holds_nans")(memory) & 1)


@functools.cache
def load():
    cubin = Path(__file__).with_name("kernels.cubin").read_bytes()
    driver.load(cubin, c_size_t(len(cubin)))


def allocate(size):
    """Unlike `empty`, it can be read."""
    fill(made := empty(size), size, 0)
    wait(0)
    return made


def stream(blocking=False):
    return _function("new_stream")(int(not blocking))


def event(interprocess=False):
    return _function("new_event")(int(interprocess))


def view(start, size):
    return memoryview((ctypes.c_char * size).from_address(start)).cast("B")


def pinned(size):
    return view(_function("pinned")(size), size)


def mapped(pages, on_host=False):
    return _function("mapped")(pages, on_host)


def copy(to, source, size, on=0, blocking=False):
    _function("copy")(to, source, size, on, not blocking)


def upload(part, on):
    copy(0x5000_F000_0000, part, len(part), on)


def download(part, on):
    copy(part, 0x5000_F100_0000, len(part), on)


def batch(on, *copies, order=IN_STREAM):
    columns = ((c_size_t * len(copies))(*map(address, each)) for each in zip(*copies, strict=True))
    _function("copy_batch")(*columns, len(copies), order, on)


def export(subject, kind="memory"):
    _function(f"export_{kind}")(handle := ctypes.create_string_buffer(64), subject)
    return handle.raw


def open_handle(handle, kind="memory"):
    return _function(f"import_{kind}")(ctypes.create_string_buffer(handle))


def order(first, then):
    record(made := event(), first)
    wait_event(then, made)


def _touch(flags):
    return lambda memory, size=64: (address(memory), size, flags)


# Sanitizer_DeviceMemoryFlags
reads, writes, adds, adds_in_block = _touch(1), _touch(2), _touch(0x43), _touch(0x23)
polls, signals = _touch(0x81), _touch(0x82)
loads_tile = (0, 0, 0)


def some_rows(touch, row, every=0):
    """Scattered ones, unless they are evenly spaced."""
    return (*touch[:2], touch[2] | row << 32 | every << 48)


def has_row(start, row):
    """Whether `some_rows` touches it."""
    return not (start // row) ** 2 % (1 << 64) % 1009 % 2


def tensor_map(base, size, element=2):
    """Of one dimension, with elements of 4 bytes unless its type is another."""
    words = [base & 0xFFFFFFFF, base >> 32, element << 7, *[0] * 5, size // 4 - 1]
    return struct.pack("14I", *words, 0, 0, 0, 0, 3 << 24)


def _script(touches, error=0, given=b""):
    load()
    packed = b"".join(struct.pack("3Q", *each) for each in touches)
    return ctypes.create_string_buffer(
        struct.pack("128s192s2Q", given, packed, len(touches), error)
    )


def launch(on, *touches, kernel="plain", attribute=(0, 0), **more):
    return _function("launch")(kernel, on, _script(touches, **more), *attribute)


def add_kernel(to, *touches, kernel="plain", after=None, port=0, programmatic=False, **more):
    node = _function("add_kernel")(to, kernel, _script(touches, **more))
    if after:
        add_edge(after, node, port, programmatic)
    return node


def add_edge(first, then, port=0, programmatic=False):
    _function("add_edge")(first, then, port, programmatic)


def add_conditional(to, by="cuGraphAddNode_v2"):
    return _function("add_conditional")(to, by)


@contextlib.contextmanager
def capture(on):
    """It gives a function that replays what is launched on the stream meanwhile."""
    _function("begin_capture")(on)
    yield lambda to=on: launch_graph(made, to)
    made = instantiate(_function("end_capture")(on))


def hold_next_sync():
    """It returns a function that waits until some sync is held, and one that lets that go."""
    state = ctypes.c_int.in_dll(driver, "syncs_held")
    state.value = 1

    def until_held():
        while state.value != 2:
            os.sched_yield()

    return until_held, lambda: setattr(state, "value", 0)
