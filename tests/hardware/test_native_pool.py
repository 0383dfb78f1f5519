"""examples/native_pool: with nvcc on a GPU, and with the host's compiler on the simulator."""

import shutil
import subprocess

import pytest

from support import ROOT, cli_run
from workbench.backends.choose import gpu_present

EXAMPLE = ROOT / "examples" / "native_pool"
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
needs_cxx = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
needs_gpu = pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU")


@pytest.mark.parametrize(
    "backend",
    [pytest.param("sim", marks=needs_cxx), pytest.param("cuda", marks=[needs_gpu, needs_nvcc])],
)
def test_the_reuse_race_is_named_and_its_fix_passes(backend, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "pool")
    outcome = cli_run(folder, "--plugin", folder / "pool.py", backend=backend)
    fixed, race = outcome.cases
    assert (fixed["status"], race["status"]) == ("passed", "failed"), outcome.output
    assert fixed["backend"] == backend
    finding, lines = race["finding"], (folder / "race.yaml").read_text().split("\n")
    assert finding["kind"] == "stream-race"
    assert "name: b" in lines[finding["line"] - 1]
    assert [lines[number - 1].strip() for number in finding["related"]] == ["- free: a"]


@needs_nvcc
def test_the_cuda_half_compiles(tmp_path):
    command = ["nvcc", "-c", EXAMPLE / "pool.cu", "-o", tmp_path / "pool.o"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
