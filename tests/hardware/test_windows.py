"""Windows on a real GPU."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from marked import PROGRAMS as MARKED
from support import COMMAND, cli
from workbench.backends.choose import gpu_present

pytestmark = [
    pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU"),
    pytest.mark.skipif(not find_spec("torch"), reason="needs torch"),
    pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc"),
]
PROGRAMS, JOBS = Path(__file__).with_name("programs"), MARKED / "jobs"
WAYS = "plain upload update node loaded anew enabled allocation reset child conditional cooperative"
PROFILER = "--capture-range", "profiler"


def recorded(folder, options, *program, bugs=""):
    arguments = "record", "--json", folder / "report.json", *options, "--", *program
    outcome = cli(*arguments, cwd=JOBS, env=os.environ | {"BUGS": bugs})
    outcome.report = json.loads((folder / "report.json").read_text())
    assert (outcome.report["exit"], outcome.report["unjudged"]) == (0, []), outcome.output
    return outcome


@pytest.mark.parametrize("way", WAYS.split())
def test_a_graph_from_before_the_window_is_measured_in_it(way, tmp_path):
    nvcc = "nvcc", "-g", "-arch=native", f"-I{MARKED}", PROGRAMS / "earlier_graph.cu"
    subprocess.run([*nvcc, "-o", tmp_path / "program"], check=True)
    outcome = recorded(tmp_path, PROFILER, tmp_path / "program", way)
    found = [(each["kind"], each["count"]) for each in outcome.report["findings"]]
    assert (found, len(outcome.report["windows"])) == ([("stream-race", 3)], 3), outcome.output


@pytest.mark.parametrize("asked", ["profiler", "nvtx:step 20?"])
def test_a_race_late_in_training_is_found(asked, tmp_path):
    program = sys.executable, "train.py", "--steps", "210", "--offload-from", "200", "--window"
    outcome = recorded(tmp_path, ("--capture-range", asked), *program, bugs="act")
    (finding,) = outcome.report["findings"]
    assert "record_stream" in finding["hint"] and 'in "step 200 / forward"' in outcome.output
    assert outcome.report["summary"]["launches"] < 1500


def test_a_graph_of_a_model_computes_the_same_in_a_window(tmp_path):
    outcome = recorded(tmp_path, PROFILER, sys.executable, PROGRAMS / "replayed.py")
    assert outcome.code == 0 and outcome.report["summary"]["launches"] > 30


def test_two_nccl_ranks_run_through_a_window(tmp_path):
    program = sys.executable, PROGRAMS / "late_ranks.py"
    outcome = recorded(tmp_path, ("--capture-range", "nvtx:step [25]?"), *program)
    assert [(each["kind"], each["ranks"]) for each in outcome.report["findings"]] == [
        ("stream-race", [1])
    ], outcome.output
    assert sorted(each["rank"] for each in outcome.report["windows"]) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "program",
    [
        (JOBS / "train.py", "--steps", "300"),
        (JOBS / "serve.py", "5000"),
        (PROGRAMS / "models.py", "compiled"),
        (PROGRAMS / "models.py", "static"),
        (PROGRAMS / "models.py", "gpt2", "resnet", "graph"),
        (PROGRAMS / "flax_model.py",),
        *((MARKED / f"sound_{name}.py",) for name in ("graphs", "cupy", "jax", "parallel", "ddp")),
    ],
    ids=lambda program: " ".join([program[0].stem, *program[1:]]),
)
def test_edges_at_any_moment_raise_no_false_alarm(program, tmp_path):
    options, pause = ("--capture-range", "manual", "--json", "report.json"), 0.05
    command = [*COMMAND, "record", *options, "--", sys.executable, *program]
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, cwd=tmp_path, stdout=log, stderr=log) as running,
    ):
        while running.poll() is None and "USR1" not in (tmp_path / "log").read_text():
            time.sleep(0.1)
        # Patching NCCL takes seconds, and a program that does so at every call never ends.
        while running.poll() is None:
            running.send_signal(signal.SIGUSR1)
            time.sleep(pause := pause * 1.1)
    report = json.loads((tmp_path / "report.json").read_text())
    said = (tmp_path / "log").read_text().replace("the window opens\nthe window closes\n", "")
    assert (report["exit"], report["findings"]) == (0, []) and report["windows"], said
    assert "not patched" not in said
