"""Leaks, peaks and failed allocations of real programs."""

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from checking import memory
from marked import MEMORY_RUNS, assert_memory_as_marked, record
from support import cli
from workbench.backends.choose import gpu_present

pytestmark = pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU")
MODES = pytest.mark.parametrize("options", [[], ["--calls-only"]], ids=["measured", "calls-only"])


@MODES
@pytest.mark.parametrize("run", MEMORY_RUNS)
def test_a_program_leaks_and_fails_as_marked(run, options, tmp_path):
    library = re.match("(cupy|jax|torch|sound)?", run)[0].replace("sound", "torch")
    if library and not find_spec(library):
        pytest.skip(f"needs {library}")
    record(run, tmp_path, "--save", "run.rec", "--json", "record.json", *options)
    report = json.loads((tmp_path / "record.json").read_text())
    assert_memory_as_marked(run, report, memory(tmp_path / "run.rec", tmp_path).report)


@pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")
@MODES
@pytest.mark.parametrize(
    ("steps", "settings"),
    [(1, ""), (8, ""), (8, "expandable_segments:True"), (8, "backend:cudaMallocAsync")],
)
def test_the_peak_of_a_training_step_is_pytorchs(steps, settings, options, tmp_path):
    program = Path(__file__).with_name("programs") / "gpt2_peak.py"
    command = "env", f"PYTORCH_CUDA_ALLOC_CONF={settings}", sys.executable, program, steps
    outcome = cli("record", "--save", "run.rec", *options, "--", *command, cwd=tmp_path)
    report = memory(tmp_path / "run.rec", tmp_path).report
    (allocated,) = re.findall(r"^max_memory_allocated (\d+)", outcome.output, re.MULTILINE)
    assert report["peak"]["bytes"] == pytest.approx(int(allocated), rel=0.01)
    assert (outcome.code, report["growth"]) == (0, []), outcome.output
