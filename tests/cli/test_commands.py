"""`new`, `--version`, shell completion, and what the commands need installed."""

import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from click.testing import CliRunner

import workbench
from support import ROOT, cli, write
from workbench.cli import main


def test_version():
    assert metadata.version("gpu-workbench") in cli("--version").output


def test_ml_dtypes_is_imported_only_for_its_own_dtypes(tmp_path):
    """It takes most of a second. Here the command and its worker find one that says so."""
    write(tmp_path, "raise SystemExit('ml_dtypes was imported')", "ml_dtypes.py")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    for dtype, imported in (("float16", False), ("bfloat16", True)):
        path = write(tmp_path, f"steps: [alloc: {{name: a, count: 4, dtype: {dtype}}}, fill: a]")
        outcome = cli("run", path, "--backend=sim", "--junit", tmp_path / "r.xml", env=env)
        assert (bool(outcome.code), "was imported" in outcome.output) == (imported, imported)


def test_the_record_extra_leaves_cuda_12_packages_alone():
    """PyTorch's CUDA 12 builds pin cuda-bindings and cuda-toolkit. Their nvidia-* end in -cu12."""
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert all(name.startswith("nvidia-") for name in extras["record"])


def test_a_new_scenario_passes_and_points_at_its_schema(tmp_path):
    assert cli("new", "scenario", "my tests/yes: #1", cwd=tmp_path).code == 0
    path = tmp_path / "my tests" / "yes: #1.yaml"
    assert path.with_name(path.read_text().split("\n")[0].split("$schema=")[1]).is_file()
    report = workbench.run(path.parent)
    assert report.ok
    assert {case["name"] for case in report.cases} == {"yes: #1"}


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["scenario", "mine"], "exists"),
        (["scenario", "mine.yaml/inside"], "cannot write"),
        (["scenario", "."], "name of a file"),
        (["plugin", "2fast"], "a letter first"),
        (["plugin", "Fill"], "taken"),
        (["plugin", "stream"], "taken"),
    ],
)
def test_new_refuses_and_leaves_files_alone(tmp_path, monkeypatch, args, words):
    monkeypatch.chdir(tmp_path)
    Path("mine.yaml").write_text("my work")
    result = CliRunner().invoke(main, ["new", *args])
    assert (result.exit_code, words in result.output) == (2, True), result.output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my work"]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("line", "offered"), [("val", "validate"), ("run --backend sim:a", "sim:amd")]
)
def test_bash_completes(line, offered):
    script = f"""
        eval "$(_WORKBENCH_COMPLETE=bash_source workbench)"
        COMP_WORDS=(workbench {line}) COMP_CWORD={len(line.split())}
        _workbench_completion workbench
        echo "${{COMPREPLY[@]}}"
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert done.stdout.strip() == offered, done.stderr
