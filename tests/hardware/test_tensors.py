"""Real frameworks under `workbench record`: no false alarm, and fixes that work as printed."""

import json
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from marked import JOBS, SOURCES, assert_job, record, record_job
from support import cli
from workbench.backends.choose import gpu_present

pytestmark = [
    pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU"),
    pytest.mark.skipif(not find_spec("torch"), reason="needs torch"),
]
PROGRAMS = Path(__file__).with_name("programs")
PARTS = 8


def reported(folder):
    return json.loads((folder / "report.json").read_text())


def assert_correct(folder, *program, needs=(), unjudged=()):
    for library in needs:
        if not find_spec(library):
            pytest.skip(f"needs {library}")
    outcome = cli("record", "--json", "report.json", "--", *program, cwd=folder)
    assert outcome.code == 0, outcome.output
    assert {each["reason"] for each in reported(folder)["unjudged"]} <= set(unjudged)


@pytest.mark.parametrize(
    "kinds",
    [
        "compiled",
        "static",
        "gpt2 llama mixtral",
        "bert t5",
        "resnet mobilenet swin recurrent graph",
    ],
)
def test_models_raise_no_false_alarm(kinds, tmp_path):
    program = sys.executable, PROGRAMS / "models.py", *kinds.split()
    needs = "transformers", "torchvision", "torch_geometric"
    grouped = ("tensor map", "tensor map race") * ("mixtral" in kinds)
    assert_correct(tmp_path, *program, needs=needs, unjudged=grouped)


@pytest.mark.parametrize("part", range(PARTS))
def test_the_samples_of_pytorchs_operators_raise_no_false_alarm(part, tmp_path):
    program = sys.executable, PROGRAMS / "operators.py", str(part), str(PARTS)
    assert_correct(tmp_path, *program, needs=["expecttest"], unjudged=["programmatic launch"])


def test_operators_at_larger_sizes_raise_no_false_alarm(tmp_path):
    assert_correct(
        tmp_path, sys.executable, PROGRAMS / "large.py", unjudged=["programmatic launch"]
    )


def test_no_engine_of_cudnn_raises_a_false_alarm(tmp_path):
    assert_correct(tmp_path, sys.executable, PROGRAMS / "convolutions.py")


@pytest.mark.parametrize("name", ["flax_model.py", "jax_convolution.py"])
def test_a_model_in_jax_raises_no_false_alarm(name, tmp_path):
    program = sys.executable, PROGRAMS / name
    unjudged = "programmatic launch", "cpu unwatched", "flags"
    assert_correct(tmp_path, *program, needs=["flax", "optax"], unjudged=unjudged)


@pytest.mark.parametrize("run", JOBS)
def test_a_job_has_one_finding_for_each_bug(run, tmp_path):
    done = record(run, tmp_path, "--json", "report.json")
    assert_job(run, done.returncode, reported(tmp_path))


@pytest.mark.parametrize(
    "variable",
    [
        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
        "PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync",
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
    ],
)
@pytest.mark.parametrize(
    ("run", "kind"), [("torch_empty_sum", "uninitialized"), ("triton_scale_tail", "out-of-bounds")]
)
def test_each_of_pytorchs_allocators_is_followed(run, kind, variable, tmp_path):
    if "Async" in variable and kind == "out-of-bounds":
        pytest.skip("the driver's own allocations get no padding")
    program = "env", variable, sys.executable, SOURCES[run]
    outcome = cli("record", "--json", "report.json", "--", *program, cwd=tmp_path)
    report = reported(tmp_path)
    found = [each["kind"] for each in report["findings"]]
    assert (found, report["unjudged"]) == ([kind], []), outcome.output


@pytest.mark.skipif(not find_spec("jax"), reason="needs jax")
def test_jaxs_own_allocator_is_unjudged(tmp_path):
    program = "XLA_PYTHON_CLIENT_ALLOCATOR=bfc", sys.executable, SOURCES["jax_pallas_accumulate"]
    cli("record", "--json", "report.json", "--", "env", *program, cwd=tmp_path)
    assert "allocator" in [each["reason"] for each in reported(tmp_path)["unjudged"]]


def apply(hint, folder):
    """As a user would, who reads nothing but the fix."""

    def edit(file, line, change):
        lines = (folder / file).read_text().split("\n")
        change(lines, at := int(line) - 1, re.match(" *", lines[at])[0])
        (folder / file).write_text("\n".join(lines))

    def after_block(lines, at, indent):
        ends = (n for n in range(at + 1, len(lines)) if not lines[n].startswith(indent + " "))
        lines.insert(next(ends), indent + found[3])

    def record_stream(lines, at, indent):
        tensor = re.search(r"(\w+)\)$|= (\w+)", lines[at].split("  #")[0])
        lines.insert(at + 1, f"{indent}{tensor[1] or tensor[2]}.{found[1]}")

    def zeros(lines, at, indent):
        lines[at] = re.sub(r"\(torch.zeros if .* else torch.empty\)", found[1], lines[at])

    if found := re.search(r"after the with block at (\S+):(\d+): (.*)", hint):
        edit(found[1], found[2], after_block)
    elif found := re.search(r"before (\S+):(\d+): (.*)", hint):
        edit(found[1], found[2], lambda lines, at, indent: lines.insert(at, indent + found[3]))
    elif found := re.search(r"call (work.wait\(\)) before (\S+):(\d+)", hint):
        edit(found[2], found[3], lambda lines, at, indent: lines.insert(at, indent + found[1]))
    elif found := re.search(r"call (record_stream\S+) on the tensor after (\S+):(\d+)", hint):
        edit(found[2], found[3], record_stream)
    else:
        found = re.search(r"allocate it with (\S+) at (\S+):(\d+)", hint)
        edit(found[2], found[3], zeros)


@pytest.mark.parametrize(
    "run",
    [
        *("train-act", "train-snap", "serve-swap", "two_bugs", "torch_prefetcher", "nccl_watchdog"),
        *("torch_padded_rows", "torch_capture_fork", "torch_backward", "cupy_halves"),
    ],
)
def test_the_printed_fix_ends_the_finding(run, tmp_path):
    record(run, tmp_path, "--json", "report.json")
    first, *others = reported(tmp_path)["findings"]
    apply(first["hint"], tmp_path)
    shutil.rmtree(tmp_path / "stack/__pycache__", ignore_errors=True)
    if run in JOBS:
        done = record_job(run, tmp_path, "--json", "report.json")
    else:
        done = cli(
            "record", "--json", "report.json", "--", sys.executable, f"{run}.py", cwd=tmp_path
        )
    report = reported(tmp_path)
    left = [each["key"] for each in report["findings"]]
    assert (report["exit"], left) == (0, [each["key"] for each in others]), done
