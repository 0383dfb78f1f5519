"""The simulator, passed off as hardware. Its clock moves only with work, so no test is timed."""

import importlib
import itertools
import os
import signal
from contextlib import contextmanager

import numpy as np
from stand_in_node import FOLDER, NODE

from workbench.backends import choose, host
from workbench.backends.driver import DeviceInfo
from workbench.backends.sim.compute import SimCompute, SimTransfers
from workbench.backends.sim.driver import Simulator
from workbench.context import monitors

MEMORY, PEAK = 2 << 20, 1000e9


class Clock:
    now = 0.0


class DeviceArray(np.ndarray):
    gpu, products = None, 0

    def dot(self, other, out):
        np.dot(self, other, out=out)
        DeviceArray.products += 1
        Clock.now += 0.01 / self.gpu.speed / self.gpu.decay**DeviceArray.products
        if self.gpu.flips == f"product {DeviceArray.products}":
            out[3, 5] += 1


def flip(gpu, when, pointer, size):
    if gpu.flips == when and size > 1000:
        host.elements(pointer, size, np.dtype("uint8"))[1000] ^= 0x20


class Compute(SimCompute):
    def kernel_copy(self, to, source, size, stream):
        return lambda: self._driver.copy(to, source, size, stream)

    @contextmanager
    def array(self, operand, mode, stream):
        with super().array(operand, mode, stream) as values:
            values = values.view(DeviceArray)
            values.gpu = self._driver.gpus[stream.device if stream else 0]
            yield values


class Driver(Simulator):
    simulated, has_clock = False, True

    def __init__(self):
        self.gpus = NODE.visible()
        super().__init__(NODE.vendor, len(self.gpus), MEMORY)
        self.name = "cuda" if NODE.vendor == "nvidia" else "hip"
        self.compute, self._times = Compute(self), {}
        self.transfers = SimTransfers(self)
        self.devices = [
            DeviceInfo("Stand-in GPU", MEMORY, 4096, "", g.bus_id, 1, 0, PEAK, uuid=g.uuid)
            for g in self.gpus
        ]

    def for_case(self, vendor, devices, memory):
        return self

    def alloc(self, device, size):
        self.gpus[device].use()
        if self.gpus[device].crashes:
            os.kill(os.getpid(), signal.SIGSEGV)
        return super().alloc(device, size)

    def memset(self, pointer, value, width, count, stream):
        super().memset(pointer, value, width, count, stream)
        flip(self.gpus[stream.device if stream else 0], "memory", pointer, width * count)

    def _gpu_at(self, pointer):
        held = (self.gpus[d] for at, (d, size) in self._held.items() if at <= pointer < at + size)
        return next(held, None)

    def copy(self, to, source, size, stream, engine=None):
        super().copy(to, source, size, stream, engine)
        a, b = self._gpu_at(source), self._gpu_at(to)
        if not (a and b):
            (a or b).copying = True
            rate = 50e9 * (a or b).link_speed
        elif a is b:
            rate = 0.45 * PEAK * a.speed
        else:
            rate = 200e9 * min(a.peer_speed, b.peer_speed)
            flip(b, "peer copy", to, size)
        Clock.now += 1e-7 + size / rate

    def sync_stream(self, *args, **kwargs):
        super().sync_stream(*args, **kwargs)
        for gpu in self.gpus:
            gpu.copying = False

    sync_device = sync_event = sync_stream

    def record(self, event, stream):
        self._times[event] = Clock.now

    def destroy_event(self, event):
        self._times.pop(event, None)

    def elapsed(self, start, end):
        return self._times[end] - self._times[start]


def install():
    if any(gpu.hangs for gpu in NODE.gpus):
        monitors._PATIENCE = 0.2
    choose.gpu_present = lambda: "cuda"
    choose.open_backend = lambda name: Driver()
    importlib.import_module("workbench_health.gemm").perf_counter = lambda: Clock.now
    importlib.import_module("workbench_health.link").perf_counter = itertools.count(0, 0.3).__next__
    importlib.import_module("workbench_health.pcie")._DEVICES = FOLDER
