"""How the simulator's speed and memory scale. It needs no GPU."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

from table import Table

from workbench.backends.sim.driver import Simulator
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
MANY_STREAMS = "repeat: {times: 63, as: k, steps: [stream.create: s$k]}"
LOOPS = {
    "steps": [
        "fill: {buffer: a, size: 256, stream: s}",
        "event.record: {event: e, stream: s}",
        "stream.wait: {stream: t, event: e}",
        "copy: {from: a, to: b, size: 256, stream: t}",
        "stream.sync: t",
    ],
    "live buffers": ["alloc: {name: x$k, size: 64}", "fill: x$k"],
    "disjoint ranges": ["fill: {buffer: a, offset: 16 * $k, size: 8, stream: s}"],
    "streams made and destroyed": [
        'stream.create: "s${(k + 63) % 64}"',
        'copy: {from: b, to: a, to_offset: 16 * $k, size: 8, stream: "s${k % 64}"}',
        'stream.destroy: "s${k % 64}"',
    ],
}
TIMES = 4000


def looped(registry: Registry, name: str, times: int) -> Case:
    loop = f"repeat: {{times: {times}, as: k, steps: [{', '.join(LOOPS[name])}]}}"
    steps = [*BEFORE, *[MANY_STREAMS] * name.startswith("streams"), loop]
    source = "timeout: 600 s\nsteps:\n" + "".join(f"- {step}\n" for step in steps)
    return load_file(Path(name), registry.operations, registry.resources, source=source).cases[0]


def seconds(worker: Worker, case: Case, *, detail: bool = False) -> float:
    """The best of three, through the worker."""
    runs = [run_case(worker, case, 0, Options(detail=detail), lambda event: None) for _ in range(3)]
    assert all(run["status"] == "passed" for run in runs), runs[0]["finding"]
    return min(run["seconds"] for run in runs)


def peak_memory(registry: Registry, case: Case) -> int:
    execution = Execution(case, registry, Simulator(), lambda event, urgent: None)
    tracemalloc.start()
    for _ in execution:
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    execution.close()
    return peak


def process_seconds(*args: str) -> float:
    samples = []
    for _ in range(3):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "workbench", *args], check=True, capture_output=True)
        samples.append(time.perf_counter() - began)
    return statistics.median(samples)


def main() -> None:
    table, registry = Table(), Registry()
    with Worker("sim") as worker:
        case, steps = looped(registry, "steps", TIMES), TIMES * len(LOOPS["steps"])
        for name, detail in (("small checked steps", False), ("with an event for each", True)):
            rate = steps / seconds(worker, case, detail=detail)
            table.add(name, rate, "a second", "the target", 20_000, 1)
        for name in LOOPS:
            few, many = (seconds(worker, looped(registry, name, n)) for n in (TIMES, 10 * TIMES))
            table.add(f"ten times the {name}", many, "s", "a tenth", few, None, 13)
    peak_memory(registry, looped(registry, "steps", 10))  # fills the caches
    few, many = (peak_memory(registry, looped(registry, "steps", n)) for n in (500, 5000))
    table.add("memory, ten times the steps", many / 1024, "KiB", "a tenth", few / 1024, None, 1.2)
    for name, args, most in (
        ("the bundled suite, whole process", ("run", "--backend", "sim"), 5),
        ("`--help`", ("--help",), 0.2),
    ):
        table.add(name, process_seconds(*args), "s", "the target", most, None, 1)
    sys.exit(table.finish())


if __name__ == "__main__":
    main()
