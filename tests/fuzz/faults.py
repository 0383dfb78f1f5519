"""A plugin that plants the fault named by $FAULT in the back ends of the process that loads it."""

import os
import signal

from workbench import hookimpl
from workbench.backends.cuda import Cuda
from workbench.backends.hip import Hip
from workbench.backends.protocol import DriverError
from workbench.backends.sim import Simulator

FAULTS = {}


def fault(method, *backends):
    """The decorated function gets the real method, and then that method's arguments."""

    def note(faulty):
        FAULTS[faulty.__name__] = (faulty, method, backends or (Simulator,))

    return note


@fault("fill")
def fill_drops_its_tail(real, pointer, size, pattern, stream):
    return real(pointer, size // 16 * 16 or size, pattern, stream)


@fault("set_access")
def grant_only_for_the_last_device(real, pointer, size, locations, grant):
    real(pointer, size, locations[-1:], grant)


@fault("copy")
def realloc_loses_a_byte(real, to, source, size, stream, engine=None):
    # Only a realloc copies into the memory that was allocated last, within the same step.
    real(to, source, size, stream, engine)
    if to == real.__self__.__dict__.get("newest"):
        real.__self__.memset(to + size - 1, 0xEE, 1, 1, stream)


@fault("write")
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
    real.__self__.newest = real(*args)
    return real.__self__.newest


def forget_newest(real, *, fully):
    real.__self__.newest = None
    real(fully=fully)


patch(Simulator, "alloc", remember_newest)
patch(Simulator, "tidy", forget_newest)
faulty, method, backends = FAULTS[os.environ["FAULT"]]
for backend in backends:
    patch(backend, method, faulty)


@hookimpl
def workbench_operations():
    return []
