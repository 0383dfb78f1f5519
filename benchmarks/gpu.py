"""The workbench's rates on an NVIDIA GPU, each beside a baseline from the same run."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cupy
from cuda.bindings import driver
from table import Table

import workbench

SIZE = 1 << 30
BUFFERS = [f"alloc: {{name: {name}, size: {SIZE}, dtype: float32}}" for name in "abc"]
TINY = 'extern "C" __global__ void tiny(char* a, long long at) { a[at] = 1; }'
TILES = (32, 64, 128)
DIRECTIONS = ("x_to_y", "y_to_z", "x_to_z", "z_to_x")
SHAPES = {
    "float32": ([512, 512, 1024], [511, 643, 817]),
    "float64": ([512, 512, 512], [511, 321, 817]),
    "complex128": ([256, 512, 512], [255, 321, 817]),
}


def scenario(steps: Sequence[str]) -> str:
    """Steps that start with * are measured."""
    return "steps:\n" + "".join(
        f"  - {step.lstrip('*')}\n" + "    measure: true\n" * step.startswith("*") for step in steps
    )


def measured(*scenarios: Sequence[str]) -> list[list[dict[str, Any]]]:
    """The metrics of the measured steps of each scenario."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "benchmark.yaml")
        path.write_text("---\n".join(map(scenario, scenarios)))
        report = workbench.run(path, backend="cuda")
    if not report.ok:
        sys.exit(
            f"a scenario failed: {[case['finding'] for case in report.cases if case['finding']]}"
        )
    return [
        [s["metrics"] for s in case["steps"] if "timer" in s["metrics"]] for case in report.cases
    ]


def rate(work: Callable[[], object]) -> float:
    """GB/s of SIZE bytes: events around 8 calls, median of 7."""
    samples = []
    for _ in range(8):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        work()
        start.record()
        for _ in range(8):
            work()
        end.record()
        end.synchronize()
        samples.append(8 * SIZE / cupy.cuda.get_elapsed_time(start, end) / 1e6)
    return statistics.median(samples[1:])


def baselines() -> dict[str, float]:
    a, b = (cupy.random.random(SIZE // 4, dtype="float32") for _ in range(2))
    pinned = cupy.cuda.alloc_pinned_memory(SIZE)

    def copy(to: int, source: int) -> float:
        return rate(lambda: driver.cuMemcpyAsync(to, source, SIZE, 0))

    square = a.reshape(16384, 16384)
    return {
        "device copy": copy(b.data.ptr, a.data.ptr),
        "download": copy(pinned.ptr, a.data.ptr),
        "upload": copy(b.data.ptr, pinned.ptr),
        "cupy transpose": rate(lambda: cupy.copyto(b.reshape(square.shape), square.T)),
        "memset": rate(lambda: driver.cuMemsetD32Async(b.data.ptr, 0x4B4B4B4B, SIZE // 4, 0)),
        "cupy compare": rate(lambda: (b == 13323083).all()),
    }


def bytes_and_formulas(
    table: Table, base: dict[str, float], peers: dict[str, dict[str, float]]
) -> None:
    steps = {
        "kernel fill": "fill: {buffer: a, engine: kernel}",
        "verify a constant": "verify: {buffer: a, equals: 13323083}",
        "fill a 3-byte pattern": f"fill: {{buffer: a, pattern: [1, 2, 3], size: {SIZE - 4}}}",
        "verify a 3-byte pattern": f"verify: {{buffer: a, pattern: [1, 2, 3], size: {SIZE - 4}}}",
        "write i % 251": "write: {buffer: a, value: i % 251}",
        "verify i % 251": "verify: {buffer: a, equals: i % 251}",
        "write random": "write: {buffer: a, value: random(1)}",
        "kernel copy": "copy: {from: a, to: b, engine: kernel}",
        "device copy": "copy: {from: a, to: b}",
        "verify a buffer": "verify: {buffer: b, equals: a}",
        "write a + b": "write: {buffer: c, value: a + b}",
        "verify a + b": "verify: {buffer: c, equals: a + b}",
        "download": "copy: {from: a, to: h}",
        "upload": "copy: {from: h, to: a}",
    }
    host = f"alloc: {{name: h, size: {SIZE}, memory: pinned}}"
    (metrics,) = measured([*BUFFERS, host, *(f"*{step}" for step in steps.values())])
    got = {name: each["gb_per_s"] for name, each in zip(steps, metrics, strict=True)}
    table.rate("kernel fill", got["kernel fill"], "driver memset", base["memset"], 0.98)
    table.rate("kernel copy", got["kernel copy"], "driver copy", base["device copy"], 0.98)
    for name in ("upload", "download", "device copy"):
        table.rate(name, got[name], "raw driver call", base[name], 0.97, 1.03)
    fill = got["kernel fill"]
    for name, buffers, least in (
        ("verify a constant", 1, 0.9),
        ("verify a 3-byte pattern", 1, 0.9),
        ("verify a buffer", 2, 0.9),
        ("write i % 251", 1, 0.5),
        ("verify i % 251", 1, 0.5),
        ("write a + b", 3, 0.5),
        ("verify a + b", 3, 0.5),
    ):
        label = f"{name}, all {buffers} buffers" if buffers > 1 else name
        table.rate(label, buffers * got[name], "kernel fill", fill, least)
    table.rate("verify a constant", got["verify a constant"], "CuPy", base["cupy compare"], None)
    for peer, rates in peers.items():
        ours = got | {"fill": fill, "dma copy": got["device copy"]}
        for name in rates.keys() & ours.keys():
            bounds = (0.97, 1.03) if peer == "nvbandwidth" else (1.0,)
            table.rate(name, ours[name], peer, rates[name], *bounds)
    scratch = f'check: {{of: device0, driver_used: "< {3 * SIZE} + 256 MiB"}}'
    measured([*BUFFERS, "fill: [a, b]", steps["write a + b"], steps["verify a + b"], scratch])


def transposes(table: Table, base: dict[str, float]) -> None:
    def steps(dtype: str, shape: list[int], directions: Sequence[str]) -> list[str]:
        made = [f"alloc: {{name: {name}, shape: {shape}, dtype: {dtype}}}" for name in "ab"]
        made.append("write: {buffer: a, value: random(1)}")
        for direction in directions:
            for tile in TILES:
                name, size = f"{direction}{tile}", cupy.dtype(dtype).itemsize
                options = f"direction: {direction}, tile: {tile}, element_size: {size}"
                made.append(f"kernel.get: {{name: {name}, kind: transpose, {options}}}")
                made.append(f"*kernel.launch: {{kernel: {name}, from: a, to: b}}")
        return made

    cases = [("float32", [16384, 16384], DIRECTIONS[:1])]
    cases += [(dtype, shape, DIRECTIONS) for dtype, shapes in SHAPES.items() for shape in shapes]
    results = measured(*(steps(*case) for case in cases))
    for (dtype, shape, directions), metrics in zip(cases, results, strict=True):
        rates = [each["gb_per_s"] for each in metrics]
        best = [max(rates[at : at + len(TILES)]) for at in range(0, len(rates), len(TILES))]
        name = f"transpose {dtype} {shape}" + ", slowest direction" * (len(directions) > 1)
        table.rate(
            name, min(best), "driver copy", base["device copy"], 0.7 if len(shape) > 2 else 0.9
        )
        if len(shape) == 2:
            table.rate(name, best[0], "CuPy", base["cupy transpose"], None)


def growth(table: Table) -> None:
    def grow(first: str, strategy: str) -> list[str]:
        sizes = (f"8 GiB + {n} * 64 MiB" for n in range(1, 8))
        steps = [f"*realloc: {{buffer: a, size: {size}, strategy: {strategy}}}" for size in sizes]
        return [first, "fill: a", *steps]

    by_copy, by_remap = (
        statistics.median(each["seconds"] for each in metrics)
        for metrics in measured(
            grow("alloc: {name: a, size: 8 GiB}", "copy"),
            grow("vmm.alloc: {name: a, size: 8 GiB, reserve: 16 GiB}", "remap"),
        )
    )
    table.add("grow 8 GiB by 64 MiB: copy", by_copy * 1e3, "ms", "remap", by_remap * 1e3, 20)


def graphs(table: Table) -> None:
    """A thousand kernels in a chain, each of which writes one byte."""
    nodes, stream = 1000, cupy.cuda.Stream(non_blocking=True)
    tiny, a = cupy.RawKernel(TINY, "tiny"), cupy.zeros(nodes, "uint8")
    tiny.compile()
    with stream:
        stream.begin_capture()
        for at in range(nodes):
            tiny((1,), (32,), (a, at))
        graph = stream.end_capture()
        raw = SIZE / 1e6 / rate(lambda: driver.cuGraphLaunch(graph.graphExec, stream.ptr))
    args = "args: [{write: a, offset: $k, size: 1}, {int64: $k}]"
    launch = f"kernel.launch: {{kernel: tiny, grid: 1, block: 32, {args}, stream: s}}"
    ((metrics,),) = measured([
        f"alloc: {{name: a, size: {nodes}}}",
        "stream.create: {name: s, nonblocking: true}",
        f"kernel.get: {{name: tiny, entry: tiny, source: '{TINY}'}}",
        "graph.begin: s",
        f"repeat: {{times: {nodes}, as: k, steps: [{launch}]}}",
        "graph.end: g",
        "*graph.launch: {graph: g, stream: s}",
    ])  # fmt: skip
    ours = metrics["seconds"] * 1e3
    table.add("a graph of 1,000 tiny kernels", ours, "ms", "raw driver call", raw, 0.9, 1.1)


def whole_process(table: Table, peer_seconds: float | None) -> None:
    steps = [*BUFFERS[:2], "write: {buffer: a, value: i % 251}", "copy: {from: a, to: b}"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "copy.yaml")
        path.write_text(scenario([*steps, "verify: {buffer: b, equals: i % 251}"]))
        samples = []
        for _ in range(3):
            began = time.perf_counter()
            command = [sys.executable, "-m", "workbench", "run", str(path), "--backend", "cuda"]
            subprocess.run(command, check=True, capture_output=True)
            samples.append(time.perf_counter() - began)
    name, seconds = "whole process: allocate, write, copy, verify", statistics.median(samples)
    table.add(name, seconds, "s", "the target", 1.5, None, 1)
    if peer_seconds:
        table.add(name, seconds, "s", "TransferBench", peer_seconds, None, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvbandwidth", type=Path, help="its binary")
    parser.add_argument("--transferbench", type=Path, help="its binary")
    given = {name: path for name, path in vars(parser.parse_args()).items() if path}
    found = {}
    if given:
        import peers

        found = {name: getattr(peers, name)(path, SIZE) for name, path in given.items()}
    table = Table()
    # First, while this process holds no context that would keep the driver warm.
    whole_process(table, found.get("transferbench", {}).get("process seconds"))
    base = baselines()
    cupy.get_default_memory_pool().free_all_blocks()
    bytes_and_formulas(table, base, found)
    transposes(table, base)
    growth(table)
    graphs(table)
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    sys.exit(table.finish())


if __name__ == "__main__":
    main()
