"""`new`, `--version` and shell completion."""

import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from click.testing import CliRunner

import workbench
from support import cli
from workbench.cli import main


def test_version():
    assert metadata.version("gpu-workbench") in cli("--version").output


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
