"""Other tools' figures for device 0, from their own binaries."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

_NVBANDWIDTH_TESTS = {
    "host_to_device_memcpy_ce": "upload",
    "device_to_host_memcpy_ce": "download",
    "device_local_copy": "device copy",
}
# Thread blocks, threads in each, and unrolling. Each is a process of several seconds.
_KERNEL_SETTINGS = ((264, 256, 8), (528, 512, 4), (2048, 512, 2))
# The executor's time is taken with events, and a transfer's with a clock that differs by vendor.
_EXECUTOR_RATE = re.compile(r"^ *Executor:[^|]*\| *([0-9.]+) GB/s", re.MULTILINE)


def nvbandwidth(binary: Path | str, size: int) -> dict[str, float]:
    """GB/s by the copy engines: `upload`, `download` and `device copy`."""
    if size <= 0 or size % (1 << 20):
        raise ValueError(f"nvbandwidth takes a whole number of MiB, not {size} bytes")
    # A container may forbid its choice of CPUs, and the workbench's own copies make none.
    options = ["--json", "--disableAffinity", "--bufferSize", str(size >> 20)]
    output = _run(binary, *options, "--testcase", *_NVBANDWIDTH_TESTS)
    report, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    rates = {
        _NVBANDWIDTH_TESTS[test["name"]]: float(test["bandwidth_matrix"][0][0])
        for test in report["nvbandwidth"].get("testcases", ())
        if test["status"] == "Passed"
    }
    if len(rates) != len(_NVBANDWIDTH_TESTS):
        raise RuntimeError(f"nvbandwidth did not pass every test:\n{output}")
    return rates


def transferbench(binary: Path | str, size: int) -> dict[str, float]:
    """GB/s at the best of a few settings, and the `process seconds` of one verified copy."""

    def rate(line: str, **settings: int) -> float:
        output = _run(binary, "cmdline", str(size), line, HIDE_ENV=1, **settings)
        if "[ERROR]" in output or not (found := _EXECUTOR_RATE.search(output)):
            raise RuntimeError(f"TransferBench gave no rate for {line}:\n{output}")
        return float(found[1])

    def best(triplet: str) -> float:
        return max(
            rate(f"1 {blocks} {triplet}", GFX_BLOCK_SIZE=threads, GFX_UNROLL=unroll)
            for blocks, threads, unroll in _KERNEL_SETTINGS
        )

    copy = "1 1 (G0->D0->G0)"
    figures = {
        "fill": best("(N0->G0->G0)"),
        "kernel copy": best("(G0->G0->G0)"),
        "dma copy": rate(copy),
    }
    began = time.perf_counter()
    rate(copy, NUM_ITERATIONS=1, NUM_WARMUPS=0)
    return figures | {"process seconds": time.perf_counter() - began}


def _run(binary: Path | str, *args: str, **settings: int) -> str:
    command = [str(Path(binary).absolute()), *args]
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise RuntimeError(
            f"{command[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done.stdout
