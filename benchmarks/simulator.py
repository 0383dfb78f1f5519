"""How fast the checker and the simulator are, and how they scale. It needs no GPU."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

from table import Table

from workbench.backends.sim.driver import Simulator
from workbench.checker import calls
from workbench.checker.calls import KernelLaunch, Work
from workbench.checker.checker import Checker
from workbench.checker.footprint import COPY, READ, WRITE, Footprint, Mode
from workbench.checker.sites import Line
from workbench.runner.batch import Options, run_case
from workbench.runner.execution import Execution
from workbench.runner.plugins import Registry
from workbench.runner.worker import Worker
from workbench.scenario.loader import Case, load_file

BEFORE = [
    "alloc: {name: a, size: 1 MiB}",
    "alloc: {name: b, size: 1 MiB}",
    "stream.create: {name: s, nonblocking: true}",
    "stream.create: {name: t, nonblocking: true}",
    "event.create: e",
    "fill: b",
    "device.sync",
]


def loop(*steps: str, times: str = "$n") -> str:
    return f"repeat: {{times: {times}, as: k, steps: [{', '.join(steps)}]}}"


# For each thing that is scaled up: its count in the short run, and the scenario's steps.
SHAPES = {
    "steps": (4000, [loop(
        "fill: {buffer: a, size: 256, stream: s}",
        "event.record: {event: e, stream: s}",
        "stream.wait: {stream: t, event: e}",
        "copy: {from: a, to: b, size: 256, stream: t}",
        "stream.sync: t",
    )]),
    "buffers made, verified and freed": (500, [loop(
        "alloc: {name: x, count: 64, dtype: int32, stream: s}",
        "write: {buffer: x, value: i, stream: s}",
        "verify: {buffer: x, equals: i, stream: s}",
        "free: x",
    )]),
    "live buffers": (2000, [loop("alloc: {name: x$k, size: 64}", "fill: x$k")]),
    "disjoint ranges": (2000, [loop("fill: {buffer: a, offset: 16 * $k, size: 8, stream: s}")]),
    "streams made and destroyed": (1000, [
        loop("stream.create: s$k", times="63"),
        loop(
            'stream.create: "s${(k + 63) % 64}"',
            'copy: {from: b, to: a, to_offset: 16 * $k, size: 8, stream: "s${k % 64}"}',
            'stream.destroy: "s${k % 64}"',
        ),
    ]),
    "live streams, with the default stream between": (400, [loop(
        "stream.create: s$k",
        "fill: {buffer: a, size: 8, stream: s$k}",
        "fill: {buffer: a, size: 8}",
    )]),
    "streams that fork and join twice": (400, [
        loop("stream.create: {name: s$k, nonblocking: true}"),
        *2 * [
            "event.record: {event: e, stream: s}",
            loop("stream.wait: {stream: s$k, event: e}"),
            loop(
                "fill: {buffer: a, offset: 8 * $k, size: 8, stream: s$k}",
                "event.record: {event: e, stream: s$k}",
                "stream.wait: {stream: s, event: e}",
            ),
        ],
    ]),
    "nodes in a graph, launched ten times": (200, [
        "graph.begin: s",
        loop("kernel.touch: {writes: [{buffer: a, offset: 16 * $k, size: 8}], stream: s}"),
        "graph.end: g",
        loop("graph.launch: {graph: g, stream: s}", times="10"),
    ]),
    "branches in a graph, launched ten times": (100, [
        "event.create: fork",
        "graph.begin: s",
        "event.record: {event: fork, stream: s}",
        loop(
            "stream.create: {name: s$k, nonblocking: true}",
            "stream.wait: {stream: s$k, event: fork}",
            "alloc: {name: x, size: 8, stream: s$k}",
            "copy: {from: b, to: x, size: 8, stream: s$k}",
            "free: x",
            "event.record: {event: e, stream: s$k}",
            "stream.wait: {stream: s, event: e}",
        ),
        "graph.end: g",
        loop("graph.launch: {graph: g, stream: s}", times="10"),
    ]),
    "holes in a zone": (1000, [
        "zone.create: {name: z, size: 2048 * $n}",
        loop(*(f"zone.alloc: {{name: {name}$k, zone: z, size: 512}}" for name in "xy")),
        loop("free: x$k"),
        loop("zone.alloc: {name: x$k, zone: z, size: 1024}"),
    ]),
}  # fmt: skip
STEPS = 5 * SHAPES["steps"][0]


def source(name: str, scale: float = 1) -> str:
    count, steps = SHAPES[name]
    head = f"timeout: 600 s\nvars: {{n: {int(count * scale)}}}\nsteps:\n"
    return head + "".join(f"- {step}\n" for step in [*BEFORE, *steps])


def case(registry: Registry, text: str) -> Case:
    return load_file(Path("case.yaml"), registry.operations, registry.resources, source=text).cases[
        0
    ]


def mix(rounds: int) -> list[calls.Call]:
    """Four streams. Each copies in what its neighbour has computed, and computes on that."""
    site, size = Line(1), 1 << 20

    def whole(mode: Mode, *allocation: object) -> Footprint:
        return Footprint(mode, allocation, ((0, size),))

    made: list[calls.Call] = [calls.LoadModule(site, "kernel")]
    for stream in range(4):
        made += [
            calls.CreateStream(site, stream, 0, "nonblocking"),
            calls.CreateEvent(site, stream),
        ]
        for name in ("in", "weights", "out"):
            made.append(calls.Allocate(site, (name, stream), "device", 0, size))
            made.append(Work(site, stream, (whole(WRITE, name, stream),), 0))
        made.append(calls.RecordEvent(site, stream, stream))
    for turn in range(rounds):
        stream, before = turn % 4, (turn - 1) % 4
        copied = whole(COPY, "out", before), whole(WRITE, "in", stream)
        reads = whole(READ, "in", stream), whole(READ, "weights", stream)
        computed = (*reads, whole(WRITE, "out", stream))
        made += [
            calls.WaitEvent(site, stream, before),
            Work(site, stream, copied, 0, driver_copy=True),
            Work(site, stream, computed, 0, launch=KernelLaunch("kernel")),
            calls.RecordEvent(site, stream, stream),
            *[calls.SyncStream(site, stream)] * (turn % 5 == 0),
        ]
    return made


def checking(made: list[calls.Call]) -> float:
    began = time.perf_counter()
    assert not list(Checker().check(made))
    return time.perf_counter() - began


def running(worker: Worker, case: Case, *, detail: bool = False, times: int = 1) -> float:
    """The mean time of a case that runs in the worker process."""
    options = Options(detail=detail)
    runs = [run_case(worker, case, 0, options, lambda event: None) for _ in range(times)]
    assert all(run["status"] == "passed" for run in runs), runs[0]["finding"]
    return statistics.mean(run["seconds"] for run in runs)


def workbench(*args: str) -> float:
    began, command = time.perf_counter(), [sys.executable, "-m", "workbench", *args]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def best(*measures: Callable[[], float]) -> list[float]:
    """The best of five runs of each, taken in turns so that all meet the same noise."""
    return [min(each) for each in zip(*([m() for m in measures] for _ in range(5)), strict=True)]


def peak_memory(registry: Registry, case: Case) -> int:
    execution = Execution(case, registry, Simulator(), lambda event, urgent: None)
    tracemalloc.start()
    for _ in execution:
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    execution.close()
    return peak


def main() -> None:
    table, registry = Table(), Registry()
    rate = len(made := mix(25_000)) / best(partial(checking, made))[0]
    table.add("calls through the checker alone", rate, "a second", "the target", 100_000, 1)
    with Worker("sim") as worker:
        steps = case(registry, source("steps"))
        for name, detail in (("small checked steps", False), ("with an event for each", True)):
            rate = STEPS / best(partial(running, worker, steps, detail=detail))[0]
            table.add(name, rate, "a second", "the target", 20_000, 1)
        for name in SHAPES:
            # Ten short runs against one long one: the best of short ones alone would be luckier.
            few = partial(running, worker, case(registry, source(name)), times=10)
            few, many = best(few, partial(running, worker, case(registry, source(name, 10))))
            table.add(f"ten times the {name}", many, "s", "a tenth", few, None, 12)
    scales = 0.1, 0.1, 1  # the first run fills caches
    _, few, many = (peak_memory(registry, case(registry, source("steps", n))) for n in scales)
    table.add("memory, ten times the steps", many / 1024, "KiB", "a tenth", few / 1024, None, 1.2)
    for name, args, most in (
        ("the bundled suite, whole process", ("run", "--backend", "sim"), 5),
        ("`--help`", ("--help",), 0.2),
    ):
        table.add(name, best(partial(workbench, *args))[0], "s", "the target", most, None, 1)
    sys.exit(table.finish())


if __name__ == "__main__":
    main()
