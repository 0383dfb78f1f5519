"""`workbench.run`, and the pytest plugin."""

import subprocess
import sys

import pytest

import workbench
from support import write

MIXED = """
name: sound
vars: {n: 4}
steps: [alloc: {name: a, size: $n}, check: {of: a, size: 4}]
---
name: careless
steps: [alloc: {name: a, size: 4}, free: a, fill: a]
---
name: on a GPU
requires: {hardware: true}
steps: [device.sync]
"""


def test_cases_are_mappings_with_attributes(tmp_path):
    report = workbench.run(write(tmp_path, MIXED))
    assert not report.ok and not report
    assert [case.status for case in report.cases] == ["passed", "failed", "skipped"]
    careless = report.cases[1]
    assert careless.finding.kind == careless["finding"]["kind"] == "use-after-free"
    assert careless.steps[0].op == "alloc"
    assert not hasattr(careless, "no_such_key")


def test_ok_needs_a_pass_and_no_failure(tmp_path):
    path = write(tmp_path, MIXED)
    assert workbench.run([path], keyword="sound").ok
    assert not workbench.run([path], keyword="sound", variables={"n": 5}).ok
    assert not workbench.run([path], keyword="on a GPU").ok


def test_what_cannot_run_raises(tmp_path):
    with pytest.raises(ValueError, match="did you mean cuda"):
        workbench.run(write(tmp_path, MIXED), "cdua")
    with pytest.raises(ValueError, match="aloc is not an operation"):
        workbench.run(write(tmp_path, "steps: [aloc]"))


def run_pytest(folder, *args):
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:hypothesispytest", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_pytest_collects_each_case_once(tmp_path):
    write(tmp_path, MIXED, "suite/mixed.yaml")
    write(tmp_path, "not: a scenario", "other.yaml")
    done = run_pytest(tmp_path, "--workbench=suite", "--workbench-backend=sim")
    assert done.returncode == 1
    assert "1 failed, 1 passed, 1 skipped" in done.stdout
    assert "suite/mixed.yaml::careless FAILED" in done.stdout
    assert "use-after-free at suite/mixed.yaml:6" in done.stdout
    assert "ran on SIMULATED" in done.stdout


def test_pytest_is_left_alone_without_the_flag(tmp_path):
    write(tmp_path, MIXED, "test_mixed.yaml")
    test = """
    import sys

    def test_imports():
        ours = {name for name in sys.modules if name.startswith("workbench")}
        assert ours == {"workbench", "workbench.pytest_plugin"}
    """
    write(tmp_path, test, "test_light.py")
    done = run_pytest(tmp_path)
    assert (done.returncode, "collected 1 item" in done.stdout) == (0, True), done.stdout
