"""The HIP back end, through the real bindings, over the stand-in for ROCm's libraries."""

import ctypes.util
import json
import shutil
import subprocess
import sys
import textwrap
from itertools import takewhile
from pathlib import Path

import pytest

import amd
import workbench
from support import results, write

CONFORMANCE = Path(__file__).parents[1] / "conformance"

OPEN = """
hip = Hip()
default = SimpleNamespace(device=0, handle=0)
"""
# A process can load only one ROCm. This one loads none, and forks to spare each script the imports.
SERVER = """
import json, os, sys, traceback
from types import SimpleNamespace
import numpy as np
from workbench.backends.hip.driver import Hip
from workbench.backends.driver import *

for line in sys.stdin:
    text, settings = json.loads(line)
    if not os.fork():
        os.environ.update(settings)
        sys.path[:0] = settings.get("PYTHONPATH", "").split()
        try:
            exec(text)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.wait()
    print("END")
"""


@pytest.fixture(scope="module")
def script():
    """A function that runs Python with an open back end, and gives all that was printed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command, env = [sys.executable, "-u", "-c", SERVER], amd.stand_in(OPENBLAS_NUM_THREADS="1")
    with subprocess.Popen(command, env=env, text=True, **pipes) as server:

        def run(text, **settings):
            request = json.dumps([OPEN + textwrap.dedent(text), settings], default=str)
            print(request, file=server.stdin, flush=True)
            return "".join(takewhile("END\n".__ne__, server.stdout))

        yield run


@pytest.fixture(scope="module")
def worker():
    with amd.worker() as worker:
        yield worker


def run(text, **settings):
    with amd.worker(**settings) as worker:
        return results(worker, text)


def test_the_bundled_scenarios_pass():
    cases, output = amd.cases(amd.stand_in(), "hip", "--set", "chunk=64 KiB")
    # A speed limit is for a GPU; all that comes before it must still hold.
    bad = [c for c in cases if c["finding"] and c["finding"]["kind"] != "too-slow"]
    assert not bad, output
    assert sum(case["status"] == "passed" for case in cases) > 0.8 * len(cases), output


WRONG = ("driver-error", "mismatch", "check-failed")
MUTATIONS = {
    "the first descriptor repeated": (
        "workarounds.py", "for location in locations:",
        "for location in locations[:1] * len(locations):",
        "Each device gets its own grant",
    ),
    "bytes for words": (
        "driver.py", "fill(target, value, words)", "fill(target, value, 4 * words)",
        "A DMA fill sets its words",
    ),
    "a copy engine that jumps the queue": (
        "driver.py", "            self.sync_event(event)\n", "",
        "keeps its place in the stream",
    ),
    "an engine's number for its bit": (
        "hsa.py", "1 << engine", "engine",
        "needs no peer access",
    ),
    "a kernel's arguments out of order": (
        "driver.py", "KernelArguments(launch.args)", "KernelArguments(launch.args[::-1])",
        "Arguments of every width",
    ),
}  # fmt: skip
PLANT = """
import importlib.util, pathlib, sys

class Finder:
    def find_spec(name, *rest):
        if name == "{}":
            planted = pathlib.Path(__file__).with_name("planted.py")
            return importlib.util.spec_from_file_location(name, planted)

sys.meta_path.insert(0, Finder)
"""


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_planted_bug_fails_the_conformance_suite(name, tmp_path):
    file, correct, broken, title = MUTATIONS[name]
    source = (Path(workbench.__file__).parent / "backends/hip" / file).read_text()
    assert source.count(correct) == 1
    write(tmp_path, source.replace(correct, broken), "planted.py")
    write(tmp_path, PLANT.format(f"workbench.backends.hip.{Path(file).stem}"), "sitecustomize.py")
    texts = (
        text for path in CONFORMANCE.glob("*.yaml") for text in path.read_text().split("---\n")
    )
    (text,) = (text for text in texts if title in text.partition("\n")[0])
    cases = run(text, PYTHONPATH=tmp_path)
    assert cases
    for case in cases:
        assert case["finding"] and case["finding"]["kind"] in WRONG, case


def test_devices_are_described(script):
    output = script("print(*hip.devices[1].__dict__.values(), len(hip.devices), sep='|')")
    name, memory, granule, arch, bus_id, _, _, peak, engines, host, *_, count = output.split("|")
    assert (name, arch, bus_id) == ("Stand-in AMD GPU", "gfx90a:sramecc+:xnack-", "0001:80:00.0")
    assert [*map(float, (memory, granule, peak, engines, count))] == [
        16 << 30,
        4096,
        1638.4e9,
        8,
        4,
    ]
    assert host == "True"


@pytest.mark.parametrize("release", ["60140091", "70100000"])
def test_grants_work_on_releases_that_mishandle_them(release):
    text = """
    steps:
      - vmm.alloc: {name: a, size: 2 * $granule, resident: [0, 1], reserve: 8 * $granule}
      - realloc: {buffer: a, size: 6 * $granule, strategy: remap}
      - check: {of: a, writers: [0, 1]}
    """
    (case,) = run(text, STAND_IN_HIP_VERSION=release)
    assert case["status"] == "passed", case


def test_a_device_without_pools_or_mapping_skips_only_those():
    text = """
    steps: [alloc: {name: a, size: 8, stream: default}]
    ---
    steps: [vmm.alloc: {name: a, size: 8}]
    ---
    steps: [vmm.reserve: {name: a, size: 8}]
    ---
    steps: [memory.pool.create: p]
    ---
    steps: [alloc: {name: a, size: 8, memory: managed}]
    ---
    steps:
      - peer.enable: {from: 0, to: 1}
      - alloc: {name: a, size: 8}
      - free: {buffer: a, stream: default}
    """
    cases = run(text, STAND_IN_PLAIN_MEMORY="1")
    assert [case["status"] for case in cases] == ["skipped"] * 5 + ["passed"], cases
    assert "no memory pools" in cases[3]["reason"] and "managed memory" in cases[4]["reason"]


def test_registering_is_skipped_where_the_device_sees_another_address():
    text = "steps: [alloc: {name: h, size: 8, memory: pageable}, memory.register: h]"
    (case,) = run(text, STAND_IN_OWN_ADDRESSES="1")
    assert case["status"] == "skipped" and "at the same address" in case["reason"], case


def test_an_engine_that_does_not_serve_a_pair_skips_and_names_those_that_do(worker):
    text = """
    matrix: {spec: [g0 d0.0 c0, g0 d0.1 g1, g0 d0.2 g1, c0 d0.0 g0]}
    steps: [transfer: {spec: $spec, size: 64}]
    """
    cases = results(worker, text)
    assert [case["status"] for case in cases] == ["skipped"] * 2 + ["passed"] * 2, cases
    assert "only 2, 3, 4, 5, 6 and 7" in cases[1]["reason"]


def test_an_older_release_maps_no_host_memory(script):
    assert (
        script("print(hip.devices[0].host_mapping)", STAND_IN_HIP_VERSION="60342134") == "False\n"
    )


def test_a_release_that_is_too_old_is_named():
    done = amd.workbench(
        amd.stand_in(STAND_IN_HIP_VERSION="50700000"),
        "run",
        "--backend",
        "hip",
        CONFORMANCE / "kernels.yaml",
    )
    assert done.returncode == 3
    assert "HIP 5.7 is too old" in done.stdout + done.stderr


def test_a_share_of_an_unknown_peak_skips():
    text = "steps: [{alloc: {name: a, size: 64}}, {fill: a, measure: {min_rate: 80%}}]"
    (case,) = run(text, STAND_IN_NO_MEMORY_CLOCK="1")
    assert case["status"] == "skipped" and "peak bandwidth is not known" in case["reason"], case


def test_amd_smi_gives_a_peak_that_hip_does_not(script, tmp_path):
    smi = """
    amdsmi_init, amdsmi_get_processor_handle_from_bdf = tuple, str
    amdsmi_get_gpu_metrics_info = {"0001:90:00.0": {"vram_max_bandwidth": 5300}}.get
    """
    write(tmp_path, smi, "amdsmi.py")
    peaks = "print([device.peak_bandwidth for device in hip.devices[:2]])"
    shown = script(peaks, STAND_IN_NO_MEMORY_CLOCK="1", PYTHONPATH=tmp_path)
    assert "[5300000000000.0, None]" in shown


def test_without_amd_smi_and_cupy_the_copies_are_verified_and_the_rest_is_unjudged(worker):
    text = """
    steps:
      - device.pairs: {size: 64 KiB, min_of_median: 0}
      - device.link: {size: 64 KiB}
      - device.health
    ---
    steps: [device.gemm: {size: 8}]
    """
    copies, products = results(worker, text)
    pairs, link, health = copies["steps"]
    assert copies["status"] == "passed" and len(pairs["metrics"]["transfers"]) == 16, copies
    assert "AMD SMI does not start" in link["unjudged"] == health["unjudged"]
    assert products["status"] == "skipped" and "CuPy" in products["reason"]


def test_a_missing_runtime_is_named(script, tmp_path):
    if ctypes.util.find_library("amdhip64"):
        pytest.skip("this machine's loader finds a HIP runtime by itself")
    assert "libamdhip64.so is missing" in script("", ROCM_PATH=tmp_path, LD_LIBRARY_PATH="")


def test_a_missing_binding_is_named(script, tmp_path):
    (tmp_path / "hip.py").write_text("raise ImportError")
    assert "Unavailable: hip-python is missing" in script("", PYTHONPATH=tmp_path)


@pytest.mark.parametrize(
    ("library", "message"),
    [("libamdhip64.so", "file too short): put ROCm"), ("libhiprtc.so", "HIPRTC does not load")],
)
def test_a_broken_library_is_named(script, library, message, tmp_path):
    shutil.copytree(Path(amd.stand_in()["ROCM_PATH"], "lib"), tmp_path / "lib")
    (tmp_path / "lib" / library).write_bytes(b"")
    assert message in script("", ROCM_PATH=tmp_path)


def test_the_streams_device_lends_its_copy_engine(script):
    output = script(
        """
        here, there, host = hip.alloc(2, 64), hip.alloc(1, 64), hip.alloc_host(64, pinned=True)
        stream = SimpleNamespace(device=2, handle=0)
        for to, source in (here, host), (host, here), (here, there), (there, here), (there, host):
            hip.copy(to, source, 64, stream, 5)
        hip.copy(there, here, 64, stream, "dma")
        """,
        STAND_IN_LOG="1",
    )
    expected = ["stand-in: engine 5 of device 2"] * 5 + ["stand-in: any engine of device 2"]
    assert output.splitlines() == expected


def test_only_a_device_that_was_used_is_waited_for(script):
    text = "hip.alloc(2, 64); [hip.sync_device(device) for device in range(4)]"
    assert script(text, STAND_IN_LOG="1") == "stand-in: wait for device 2\n"


def test_a_dma_fill_pins_pageable_memory(script):
    text = (
        "a = np.zeros(4, 'u4'); hip.dma_fill(0, a.ctypes.data + 4, 0x10002, 2); print(a.tolist())"
    )
    assert script(text) == "[0, 65538, 65538, 0]\n"


def test_a_reservation_is_aligned_and_given_back_whole(script):
    text = "at = hip.reserve(4096, 1 << 30); hip.unreserve(at, 4096); print(at % (1 << 30))"
    assert script(text) == "0\n"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("hip.alloc(0, 1 << 40)", "out-of-memory hipMalloc failed with hipErrorOutOfMemory"),
        (
            "hip.dma_fill(0, hip.alloc(0, 64) + 2, 0, 1)",
            "driver-error hsa_amd_memory_fill failed with HSA_STATUS_ERROR_INVALID_ARGUMENT",
        ),
        (
            "hip.memset(hip.alloc(0, 64), 0, 4, 17, default)",
            "driver-error hipMemsetD32Async failed with hipErrorInvalidValue",
        ),
    ],
)
def test_a_refusal_becomes_a_finding(script, call, expected):
    output = script(f"try: {call}\nexcept DriverError as error: print(error.kind, error)")
    assert output.splitlines()[-1] == expected


@pytest.mark.parametrize("is_hip", [True, False])
def test_only_cupys_rocm_build_is_used(script, is_hip, tmp_path):
    fake = f"from types import SimpleNamespace as N\ncuda = N(runtime=N(is_hip={is_hip}))"
    (tmp_path / "cupy.py").write_text(fake)
    assert script("print(bool(hip.compute._import_cupy()))", PYTHONPATH=tmp_path) == f"{is_hip}\n"
