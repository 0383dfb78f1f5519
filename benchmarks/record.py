"""What `workbench record` costs, beside the bare program, memcheck and PyTorch's stream sanitizer.

It needs an NVIDIA GPU, compute-sanitizer, PyTorch and transformers. It exits 1 if a target is
missed.
"""

import json
import os
import pty
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from table import Table

WORK = [sys.executable, Path(__file__).with_name("record_work.py")]
WORKBENCH = [sys.executable, "-m", "workbench"]
RECORD = [*WORKBENCH, "record"]
TOOLS = {
    "bare": [],
    "memcheck": ["compute-sanitizer", "--tool", "memcheck"],
    "PyTorch's sanitizer": ["env", "TORCH_CUDA_SANITIZER=1"],
}
STEP = "a training step"


def run(*command, code=0):
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode != code:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout, time.perf_counter() - began


def figures(*command, code=0):
    lines = run(*command, code=code)[0].splitlines()
    return json.loads(next(line for line in lines if line.startswith("{")))


def beside_peers(table):
    peers = {name: figures(*tool, *WORK, "times") for name, tool in TOOLS.items()}
    for work, seconds in figures(*RECORD, "--", *WORK, "times").items():
        unit, scale = ("s", 1) if work == STEP else ("us", 1e6)
        for name, theirs in peers.items():
            most = (0.5 if work == STEP else 1) if name == "memcheck" else None
            table.add(work, seconds * scale, unit, name, theirs[work] * scale, None, most)
    calls_only = figures(*RECORD, "--calls-only", "--", *WORK, "times")[STEP]
    table.add(f"{STEP}, `--calls-only`", calls_only, "s", "bare", peers["bare"][STEP], None, 1.5)


def first_paint(recording):
    """The times until the screen is drawn, and until the finding is on it."""
    ours, theirs = pty.openpty()
    began, shown, times = time.perf_counter(), b"", []
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([*WORKBENCH, "view", recording], **terminal) as view:
        os.close(theirs)
        for awaited in (b"RECORDING", b"stream-race"):
            while awaited not in shown:
                shown += os.read(ours, 1 << 16)
            times.append(time.perf_counter() - began)
        view.kill()
    return times


def long_run(table, folder):
    saved = folder / "training.rec"
    memory = figures(*RECORD, "--save", saved, "--", *WORK, "long", code=1)
    for whose, (early, late) in memory.items():
        table.add(f"{whose} memory after 200 steps", late, "MiB", "after 50", early, None, 1.05)
    table.add("their recording", saved.stat().st_size / 1e6, "MB", "limit", 50, None, 1)
    checking = run(*WORKBENCH, "check", saved, code=1)[1]
    table.add("`check` of it", checking, "s", "limit", 30, None, 1)
    reducing = run(*WORKBENCH, "reduce", saved, "-o", folder / "bug.yaml")[1]
    table.add("`reduce` of it", reducing, "s", "`check`", checking, None, 1)
    painted, found = first_paint(saved)
    table.add("`view` of it, to the first paint", painted, "s", "`check`", checking, None, 1)
    table.add("`view` of it, to the finding", found, "s", "`check`", checking, None)


if __name__ == "__main__":
    results = Table()
    with tempfile.TemporaryDirectory() as scratch:
        beside_peers(results)
        long_run(results, Path(scratch))
    sys.exit(results.finish())
