"""`--duration`. A test that needs so many rounds waits for them, and then presses Ctrl-C."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from junitparser import JUnitXml

from nodes import SMALL, accept, in_process, node, said
from support import COMMAND, cli, write
from workbench.runner.telemetry import Series
from workbench.tui.replay import replay

COUNTING = """
from pathlib import Path
from workbench import Finding, hookimpl, operation

ROUNDS = Path(__file__).with_name("rounds")

@operation("tick")
def tick(ctx, fails_in: int = 0):
    with ROUNDS.open("a") as file:
        file.write(".")
    if ROUNDS.stat().st_size == fails_in:
        raise Finding("mismatch", "just this once")

@hookimpl
def workbench_operations():
    return [tick]
"""


@pytest.fixture
def interrupted(tmp_path, eventually):
    def run(args, until, env=None):
        report = tmp_path / "report.json"
        command = [*COMMAND, *map(str, args), "--duration", "1h", "--json", report]
        process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)
        try:
            eventually(lambda: process.poll() is not None or until())
            process.send_signal(signal.SIGINT)
            output = process.communicate(timeout=120)[0]
        finally:
            process.kill()
        assert process.returncode == 130, output
        return output, json.loads(report.read_text())

    return run


def has(path, size):
    return lambda: path.exists() and path.stat().st_size >= size


@pytest.mark.parametrize("jobs", [1, 2])
def test_rounds_fold_into_one_row_that_keeps_a_single_failure(jobs, interrupted, tmp_path):
    plugin = write(tmp_path, COUNTING, "counting.py")
    path = write(tmp_path, "steps: [tick: 3]\n---\nsteps: [device.sync]")
    junit, saved, trace = (tmp_path / name for name in ("junit.xml", "run.jsonl", "trace.json"))
    args = ["run", path, "--backend", "sim", "--plugin", plugin, "-j", jobs]
    args += ["--junit", junit, "--save", saved, "--trace", trace]
    output, report = interrupted(args, has(tmp_path / "rounds", 200))
    flaky, steady = report["cases"]
    assert (flaky["status"], flaky["failed_rounds"], steady["status"]) == ("failed", 1, "passed")
    assert flaky["rounds"] > 3 and (flaky["round"] == 3 or jobs > 1)
    assert report["interrupted"] and output.count("just this once") == 2  # at once, and at the end
    assert (JUnitXml.fromfile(str(junit)).failures, len(replay(saved).entries)) == (1, 2)
    assert len(saved.read_text().splitlines()) < 12 and json.loads(trace.read_text())


@pytest.mark.parametrize(("decay", "verdict"), [(0.97, "bad"), (1, "not judged")])
def test_a_rate_that_sags_is_a_finding(decay, verdict, interrupted, tmp_path):
    env, page = node(tmp_path, decay=decay), tmp_path / "page.html"
    used = Path(env["STAND_IN_NODE"], "used-0")  # five allocations a round
    output, report = interrupted(
        ["accept", *SMALL, "-k", "float32", "--html", page], has(used, 60), env
    )
    assert said(output)[0].startswith(verdict)
    assert ("it sagged by" if decay < 1 else "cut short, after it passed 4 cases in") in said(
        output
    )[0]
    assert report["cases"][2]["steps"][0]["history"]["unit"] == "TFLOP/s"
    assert report["telemetry"][0]["samples"]["power"]["max"] == 350.5
    assert "Speed over the rounds" in page.read_text()


def test_a_burn_in_finishes_its_round_and_gives_a_verdict(tmp_path):
    outcome = accept(node(tmp_path, gpus=2), "--duration", "0.001s", "--tag", "load")
    assert outcome.code == 0 and not outcome.report["interrupted"]
    assert outcome.said[1] == "good: passed 6 cases in 1 round, too few to show a sag"


def test_it_lasts_its_duration_and_shows_a_bar_in_a_terminal(tmp_path):
    path, (screen, terminal) = write(tmp_path, "steps: [device.sync]"), pty.openpty()
    args = ["run", path, "--backend", "sim", "--duration", "1s", "--json", tmp_path / "r.json"]
    env = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    process, shown = subprocess.Popen([*COMMAND, *args], stdout=terminal, env=env), b""
    os.close(terminal)
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
        while data := file.read(4096):
            shown += data
    assert process.wait() == 0 and "━" in shown.decode() and b"0:00 of 0:01, round" in shown
    assert json.loads((tmp_path / "r.json").read_text())["seconds"] >= 1


def test_nothing_to_run_does_not_wait():
    assert cli("accept", "--backend", "sim", "--duration", "1d").code == 5


def test_every_node_of_a_cluster_has_its_rounds_and_telemetry(tmp_path):
    outcome = accept(node(tmp_path), "--cluster", "local", "--duration", "0.1s", "--tag", "health")
    assert outcome.code == 0, outcome.output
    for key in ("verdicts", "telemetry"):
        assert [(each["node"], each["device"]) for each in outcome.report[key]] == [
            ("0", 0),
            ("1", 0),
        ]
    assert len(outcome.cases) == 6 and all(case["rounds"] for case in outcome.cases)


def test_a_node_that_dies_is_bad_and_its_gpus_are_not_judged(tmp_path):
    source = """
    import os, signal
    from workbench import hookimpl, operation

    die = operation("die")(lambda ctx: os.kill(os.getppid(), signal.SIGKILL))
    workbench_operations = hookimpl(lambda: [die])
    """
    own = [write(tmp_path, "steps: [die]"), "--plugin", write(tmp_path, source, "die.py")]
    cluster = ["--cluster", "local", "--nodes", "1", "--duration", "1h"]
    outcome = accept(node(tmp_path), *own, *cluster)
    assert outcome.code == 1 and outcome.said[None].startswith("bad: node 0 ")
    assert outcome.said[0].startswith("not judged: node 0 ")


def test_ctrl_c_keeps_the_rounds_of_every_node(interrupted, tmp_path):
    source = COUNTING.replace(
        'Path(__file__).with_name("rounds")', f"Path({str(tmp_path)!r}, str(os.getpid()) + '.n')"
    )
    plugin = write(tmp_path, f"import os\n{source}", "counting.py")
    args = ["run", write(tmp_path, "steps: [tick]"), "--backend", "sim", "--plugin", plugin]

    def both_are_far():
        return sum(path.stat().st_size > 500 for path in tmp_path.glob("*.n")) == 2

    report = interrupted([*args, "--cluster", "local"], both_are_far)[1]
    assert [(case["node"], case["status"]) for case in report["cases"]] == [
        ("0", "passed"),
        ("1", "passed"),
    ]


@pytest.mark.parametrize("args", [["30"], ["0s"], ["-5m"], ["1 month"], ["5m", "--count", "2"]])
def test_an_unclear_duration_is_refused(args, tmp_path):
    outcome = in_process("run", write(tmp_path, "steps: [device.sync]"), "--duration", *args)
    assert outcome.code == 2 and "--duration" in outcome.output


def test_a_series_stays_small_and_keeps_its_extremes():
    series = Series()
    for at in range(100_000):
        series.add(at, 99 if at == 777 else 1)
    data = series.data()
    assert 128 <= len(data["points"]) <= 256 and (data["min"], data["max"]) == (1, 99)
    assert data["points"][0][0] < 1000 and data["points"][-1][0] > 99_000
