"""The readers of other tools' output, over scripts that print in those tools' formats."""

import json
import runpy

import pytest

from support import ROOT, write

peers = runpy.run_path(str(ROOT / "benchmarks/peers.py"))


def tool(folder, script):
    path = write(folder, f"#!/bin/sh\n{script}\n", "tool")
    path.chmod(0o755)
    return path


def nvbandwidth(folder, status):
    names = ("host_to_device_memcpy_ce", "device_to_host_memcpy_ce", "device_local_copy")
    tests = [
        {"name": name, "status": status, "bandwidth_matrix": [[f"{n}.5", "N/A"]]}
        for n, name in enumerate(names)
    ]
    report = json.dumps({"nvbandwidth": {"testcases": tests}})
    return peers["nvbandwidth"](tool(folder, f"echo '{report}'"), 1 << 20)


def test_nvbandwidth_gives_device_0(tmp_path):
    assert nvbandwidth(tmp_path, "Passed") == {"upload": 0.5, "download": 1.5, "device copy": 2.5}
    with pytest.raises(RuntimeError, match="did not pass"):
        nvbandwidth(tmp_path, "Waived")


def test_transferbench_gives_its_best_setting(tmp_path):
    script = 'echo " Executor: GPU 00 |   ${GFX_UNROLL:-1}.250 GB/s | 1 ms | 99.0 GB/s (sum)"'
    figures = peers["transferbench"](tool(tmp_path, script), 1024)
    assert figures.pop("process seconds") > 0
    assert figures == {"fill": 8.25, "kernel copy": 8.25, "dma copy": 1.25}
    with pytest.raises(RuntimeError, match="exited with 1"):
        peers["transferbench"](tool(tmp_path, f"{script}; exit 1"), 1024)
