"""No output harms a file of the user's, tells of an earlier run, or ends in a traceback."""

import json
import os
import resource
import subprocess

import pytest
from click.testing import CliRunner
from junitparser import JUnitXml

from support import COMMAND, cli, write
from workbench.cli import main
from workbench.reports.saved_run import read_run
from workbench.tui.replay import replay

OK = "steps: [{alloc: {name: a, size: 8}}]"
KINDS = ("json", "junit", "trace", "save")
REPORTS = [f"--{kind}={kind}.out" for kind in KINDS]
MINE = {
    "ok.yaml": OK,
    "other.yaml": "not: [even valid",
    "other.json": '{"name": "x", "steps": ["device.sync"]}',
    "other.txt": "name: x\nsteps:\n  - device.sync",
    "helper.py": "",
    "uses.yaml": "steps: [kernel.get: {name: k, file: k.cu, entry: k}]",
    "k.cu": '#include "k.h"',
    "k.h": "__global__ void k() {}",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in MINE.items():
        write(tmp_path, text, name)
    (tmp_path / "link").symlink_to("other.yaml")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def green(tmp_path_factory):
    home = tmp_path_factory.mktemp("green")
    assert cli("run", write(home, OK), "--backend=sim", *REPORTS, cwd=home).code == 0
    return {kind: (home / f"{kind}.out").read_text() for kind in KINDS}


@pytest.mark.parametrize(
    "line",
    [
        "run --junit other.yaml ok.yaml",
        "run --json ok.yaml ok.yaml",
        "run --save other.json ok.yaml",
        "run --trace other.txt ok.yaml",
        "run --json link ok.yaml",
        "run --json helper.py ok.yaml",
        "run --json k.h uses.yaml",
        "run --json k.cu uses.yaml other.yaml",
        "run --json other.json --no-such-option",
        "export uses.yaml -o k.cu",
        "export ok.yaml -o other.yaml",
        "fuzz --backend sim --record ok.yaml",
    ],
)
def test_no_output_replaces_a_users_file(folder, line):
    result = CliRunner().invoke(main, line.split())
    assert result.exit_code == 2, result.output
    assert {name: (folder / name).read_text() for name in MINE} == MINE


def assert_all_state(folder, words):
    report = json.loads((folder / "json.out").read_text())
    assert (report["summary"]["error"], report["summary"]["passed"]) == (1, 0)
    assert words in report["cases"][0]["finding"]["message"]
    assert JUnitXml.fromfile(str(folder / "junit.out")).errors == 1
    assert [entry.status for entry in replay(folder / "save.out").entries] == ["error"]
    assert "workbench: runs" in (folder / "trace.out").read_text()


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("other.yaml", 2, "other.yaml:1"),
        ("missing.yaml", 2, "does not exist"),
        ("--no-such-option", 2, "No such option"),
        ("ok.yaml --set n=1", 2, "no scenario has a variable n"),
        ("ok.yaml --backend cuda", 3, "unavailable"),
        ("ok.yaml -k nothing", 2, "no case matches"),
    ],
)
def test_an_older_report_gives_way_to_the_error(folder, green, monkeypatch, line, code, words):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for kind in KINDS:
        write(folder, green[kind], f"{kind}.out")
    assert CliRunner().invoke(main, ["run", *line.split(), *REPORTS]).exit_code == code
    assert_all_state(folder, words)


def test_an_older_report_does_not_outlive_a_kill(folder, green, trouble, eventually):
    for kind in KINDS:
        write(folder, green[kind], f"{kind}.out")
    path = write(folder, "steps: [touch: stuck, await: never]")
    with subprocess.Popen([*COMMAND, "run", path, "--backend=sim", *trouble, *REPORTS]) as process:
        eventually((folder / "stuck").exists)
        process.kill()
    assert_all_state(folder, "did not get to write")


@pytest.mark.parametrize("kind", KINDS)
def test_a_disk_that_fills_leaves_no_part_of_a_report(folder, green, kind):
    path = write(folder, "steps:\n" + "  - device.sync\n" * 300)
    write(folder, green[kind], "report")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    outcome = cli("run", path, "--backend=sim", f"--{kind}=report", preexec_fn=small_disk, env=env)
    assert outcome.code == 1 and "Traceback" not in outcome.output, outcome.output
    assert outcome.output.endswith("Error: cannot write report: File too large\n")
    assert not list(folder.glob("*report*"))


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("run ok.yaml >/dev/full", 1, "Error: No space left on device\n"),
        ("--help >/dev/full", 1, "Error: No space left on device\n"),
        ("run other.yaml 2>/dev/full", 2, ""),
        ("run ok.yaml >&- <&-", 0, ""),
        ("run ok.yaml | true; exit ${PIPESTATUS[0]}", 1, ""),
    ],
)
def test_an_unusable_stream_gives_no_traceback(folder, line, code, said):
    command = ["bash", "-c", f'"$@" {line}', "bash", *COMMAND]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (code, said)


def test_a_report_to_stdout_keeps_the_log_behind_it(folder):
    with write(folder, "earlier\n", "log").open("a") as log:
        command = [*COMMAND, "run", "ok.yaml", "--backend=sim", "--junit=/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    log = (folder / "log").read_text()
    assert log.startswith("earlier\n") and "<testsuites" in log and "1 passed" in log


def test_a_signal_with_no_name_is_a_crash(folder, trouble):
    outcome = cli("run", write(folder, "steps: [signal: 40]"), "--backend=sim", *trouble)
    assert (outcome.code, "died of signal 40" in outcome.output) == (1, True), outcome.output


def test_no_name_starts_a_line_of_its_own(folder):
    text = """
    name: "a\\nPASS"
    tags: ["b\\nPASS"]
    matrix: {n: ["c\\u2028PASS"]}
    steps:
      - {device.sync: 0, measure: true, label: "d\\nPASS"}
      - check: {of: default, buffers: "e\\nPASS"}
    """
    path = write(folder, text, "f\nPASS.yaml")
    for command in (["run", "--backend=sim"], ["list"]):
        output = cli(*command, path).output
        assert "a\\nPASS" in output
        assert not any(line.startswith("PASS") for line in output.splitlines()), output


def test_a_saved_run_holds_each_file_once(folder):
    path = write(folder, "\n---\n".join([f"# a mark\n{OK}"] * 30))
    assert cli("run", path, "ok.yaml", "--backend=sim", "--count=2", "--save=run").code == 0
    assert (folder / "run").read_text().count("a mark") == 30
    sources = [event["source"] for event in read_run(folder / "run") if "heading" in event]
    assert sources == ([path.read_text()] * 30 + [OK]) * 2
