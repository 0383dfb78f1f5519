"""What `workbench record` costs, beside the bare program, memcheck and an empty patch.

It needs an NVIDIA GPU, compute-sanitizer, PyTorch, transformers, torchvision, torch_geometric and
CuPy. It exits 1 if a target is missed. Name `models`, `long` or `window` for only that part.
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

from workbench.record import build

HERE = Path(__file__).parent
WORK = [sys.executable, HERE / "record_work.py"]
WORKBENCH = [sys.executable, "-m", "workbench"]
RECORD = [*WORKBENCH, "record"]
# The most that each may take of memcheck's time.
MODELS = {
    "GPT-2": 0.4, "ResNet-50": 0.8, "GraphSAGE": 0.8, "EmbeddingBag": 0.8, "generate": 0.8,
    "graph replays": 0.8, "a tiny add": 1, "a 256 MiB add": 1, "a bf16 product": 1,
    "an fp32 product": 1,
}  # fmt: skip
TRAINING = "GPT-2", "ResNet-50", "GraphSAGE", "EmbeddingBag"
TURNS = 5  # for times that differ by less than the machine's noise
WINDOW_STEPS = 400


def run(*command, code=0):
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode != code:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout, time.perf_counter() - began


def figures(*command, code=0):
    lines = run(*command, code=code)[0].splitlines()
    return json.loads(next(line for line in lines if line.startswith("{")))


class Tool:
    """The program under one tool. All prepare a work at once, and then take turns to time it."""

    def __init__(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = subprocess.Popen([*map(str, [*command, *WORK])], **pipes)

    def ask(self, line):
        self.process.stdin.write(f"{line}\n")

    def answer(self):
        line = next(line for line in self.process.stdout if line.startswith("{"))
        return json.loads(line).popitem()[1]

    def time(self):
        self.ask("time")
        return self.answer() * 1e3


def milliseconds(work, tools, turns=1):
    for tool in tools.values():
        tool.ask(work)
    for tool in tools.values():
        tool.answer()
    rounds = [[tool.time() for tool in tools.values()] for _ in range(turns)]
    times = dict(zip(tools, map(min, zip(*rounds, strict=True)), strict=True))
    print(work, *(f"{name} {ms:.4g} ms" for name, ms in times.items()), sep=", ", flush=True)
    return times


def models(table, folder):
    empty = build.patches(build.architectures(), HERE / "empty_patch.cu")
    bare, recorded = Tool(), Tool(*RECORD, "--json", folder / "report.json", "--")
    measuring = {
        "bare": bare,
        "recorded": recorded,
        "an empty patch": Tool(*RECORD, "--", "env", f"WORKBENCH_RECORD_PATCHES={empty}"),
        "memcheck": Tool("compute-sanitizer", "--tool", "memcheck"),
    }
    light = {
        "bare": bare,
        "outside a window": Tool(*RECORD, "--capture-range", "profiler", "--"),
        "`--calls-only`": Tool(*RECORD, "--calls-only", "--"),
    }
    for work, most in MODELS.items():
        times = milliseconds(work, measuring)
        table.add(work, times["recorded"], "ms", "memcheck", times["memcheck"], None, most)
    for work in TRAINING:
        times = milliseconds(work, light, TURNS)
        for name, most in (("outside a window", 1.2), ("`--calls-only`", 1.6)):
            table.add(f"{work}, {name}", times[name], "ms", "bare", times["bare"], None, most)
    times = milliseconds(work := "host functions", {"bare": bare, "recorded": recorded})
    table.add(work, times["recorded"], "ms", "limit", 500, None, 1)
    for name, tool in (measuring | light).items():
        tool.process.communicate()
        # Those two measure no kernel, so their exit code is no verdict on the work.
        if tool.process.returncode and name not in ("an empty patch", "outside a window"):
            sys.exit(f"{name} exited with {tool.process.returncode}")
    summary = json.loads((folder / "report.json").read_text())["summary"]
    judged = summary["launches"] - summary["unjudged"]
    table.add("launches that are judged", judged, "", "all", summary["launches"], 1)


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


def long(table, folder):
    saved = folder / "training.rec"
    memory = figures(*RECORD, "--save", saved, "--", *WORK, 200, code=1)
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


def window(table, folder):
    """One step is watched, in a run that is short and in one that is four times as long."""
    runs, saved = [], folder / "window.rec"
    for steps in (WINDOW_STEPS // 4, WINDOW_STEPS):
        options = "--capture-range", f"nvtx:step {steps // 2}", "--save", saved
        memory = figures(*RECORD, *options, "--", *WORK, steps, code=1)
        sizes = {f"{whose} memory": (late, "MiB") for whose, (_, late) in memory.items()}
        runs.append(sizes | {"the recording": (saved.stat().st_size / 1e3, "kB")})
    for name, (size, unit) in runs[1].items():
        work, few = f"{name} after {steps} steps, with a window", f"after {steps // 4}"
        table.add(work, size, unit, few, runs[0][name][0], None, 1.05)


if __name__ == "__main__":
    results = Table()
    with tempfile.TemporaryDirectory() as scratch:
        parts = {part.__name__: part for part in (models, long, window)}
        for name in sys.argv[1:] or parts:
            parts[name](results, Path(scratch))
    sys.exit(results.finish())
