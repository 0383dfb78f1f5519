"""A plugin that plants the fault named by $FAULT in the back ends of the process that loads it."""

import os
import signal

from workbench import hookimpl
from workbench.backends.cuda.driver import Cuda
from workbench.backends.driver import DriverError
from workbench.backends.hip.driver import Hip
from workbench.backends.sim.compute import SimCompute
from workbench.backends.sim.driver import Simulator
from workbench.backends.transfers import in_turn

FAULTS = {}
NEWEST = {}


def fault(method, *backends):
    """The decorated function gets the real method, and then that method's arguments."""

    def note(faulty):
        FAULTS[faulty.__name__] = (faulty, method, backends or (Simulator,))

    return note


@fault("fill", SimCompute)
def fill_drops_its_tail(real, pointer, size, pattern, stream):
    # What the heap held there could be the pattern, by luck.
    body = size // 16 * 16 or size
    tail = real(pointer + body, size - body, b"\xee", stream)
    return in_turn([real(pointer, body, pattern, stream), tail])


@fault("set_access")
def grant_only_for_the_last_device(real, pointer, size, locations, grant):
    real(pointer, size, locations[-1:], grant)


@fault("copy")
def realloc_loses_a_byte(real, to, source, size, stream, engine=None):
    # Only a realloc copies into the memory that was allocated last, within the same step.
    real(to, source, size, stream, engine)
    if to == NEWEST.get("pointer"):
        real.__self__.memset(to + size - 1, 0xEE, 1, 1, stream)


@fault("write", SimCompute)
def write_counts_from_zero(real, job, stream):
    return real(type(job)(job.term, job.target, 0, job.count, job.inputs), stream)


@fault("free_async")
def free_async_fails(real, pointer, stream):
    raise DriverError("the planted free", "INVALID_VALUE")


@fault("create_event")
def event_create_crashes(real, device):
    os.kill(os.getpid(), signal.SIGSEGV)


@fault("wait_event", Cuda, Hip)
def drops_stream_wait(real, stream, event):
    pass


@fault("create_stream", Cuda, Hip)
def no_blocking_streams(real, device, *, nonblocking, priority):
    return real(device, nonblocking=True, priority=priority)


def patch(backend, method, faulty):
    real = getattr(backend, method)
    setattr(backend, method, lambda self, *a, **k: faulty(real.__get__(self), *a, **k))


def remember_newest(real, *args):
    NEWEST["pointer"] = real(*args)
    return NEWEST["pointer"]


def forget_newest(real, *, fully):
    NEWEST.clear()
    real(fully=fully)


patch(Simulator, "alloc", remember_newest)
patch(SimCompute, "tidy", forget_newest)
faulty, method, backends = FAULTS[os.environ["FAULT"]]
for backend in backends:
    patch(backend, method, faulty)


@hookimpl
def workbench_operations():
    return []
