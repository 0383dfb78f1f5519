"""JUnit, traces and saved runs, and what is left of them when a run is cut short."""

import json
import signal
import subprocess

import pytest
from junitparser import Error, Failure, JUnitXml, Skipped

from support import COMMAND, cli, cli_run, write
from workbench.reports.saved_run import read_run

HANDOFF = """
steps:
  - stream.create: producer
  - stream.create: consumer
  - event.create: ready
  - alloc: {name: a, size: 1 MiB}
  - alloc: {name: b, size: 1 MiB}
  - fill: {buffer: a, stream: producer}
  - event.record: {event: ready, stream: producer}
  - stream.wait: {stream: consumer, event: ready}
  - copy: {from: a, to: b, stream: consumer}
  - stream.sync: consumer
  - free: a
"""


def junit_cases(path):
    return [case for suite in JUnitXml.fromfile(str(path)) for case in suite]


def test_junit_holds_any_text_and_every_verdict(tmp_path, trouble):
    text = """
    {name: "a <b> & \\x01", steps: [device.sync]}
    ---
    {name: twin, steps: [device.sync]}
    ---
    {name: twin, steps: [complain]}
    ---
    {name: crashes, steps: [crash_if: 0]}
    ---
    {name: skips, requires: {hardware: true}, steps: [device.sync]}
    """
    outcome = cli_run(write(tmp_path, text), *trouble, "--junit", tmp_path / "junit.xml")
    assert outcome.code == 1
    assert "\x1b" not in outcome.output
    cases = junit_cases(tmp_path / "junit.xml")
    assert [(case.name, [type(result) for result in case.result]) for case in cases] == [
        ("a <b> & \\x01", []),
        ("twin", []),
        ("twin #2", [Failure]),
        ("crashes", [Error]),
        ("skips", [Skipped]),
    ]
    assert cases[2].result[0].message == '<a b="&\'"> ]]> \\x00\\x1b \\ud800 \\uffff é 🙂'
    assert "steps: [complain]" in cases[2].result[0].text
    assert cases[2].system_out == "printed \\x1b[31m\\x00 ]]>"
    (suite,) = JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (5, 1, 1, 1)
    assert suite.hostname == outcome.cases[0]["host"]
    assert {"simulated", "numpy", "device0"} <= {item.name for item in suite.properties()}


def test_a_trace_has_tracks_arrows_and_counters(tmp_path):
    assert cli_run(write(tmp_path, HANDOFF), "--trace", tmp_path / "trace.json").code == 0
    trace = json.loads((tmp_path / "trace.json").read_text())

    def of(phase):
        return [entry for entry in trace["traceEvents"] if entry["ph"] == phase]

    tracks = {e["tid"]: e["args"]["name"] for e in of("M") if e["name"] == "thread_name"}

    def under(point):
        slices = [s for s in of("X") if s["tid"] == point["tid"]]
        inner = [s for s in slices if s["ts"] <= point["ts"] < s["ts"] + s["dur"]][-1]
        return tracks[point["tid"]].split()[0], inner["name"]

    ends = {end["id"]: end for end in of("f")}
    arrows = [(under(start), under(ends[start["id"]])) for start in of("s")]
    assert arrows[:2] == [
        (("producer", "record"), ("consumer", "wait")),
        (("consumer", "copy"), ("host", "sync")),
    ]
    assert all(start["ts"] < ends[start["id"]]["ts"] for start in of("s"))
    assert [counter["args"]["bytes"] >> 20 for counter in of("C")] == [1, 2, 1]
    assert "order, not time" in of("M")[0]["args"]["name"]
    assert trace["otherData"]["machines"][0]["simulated"]


def test_a_trace_keeps_captured_work_on_a_track_of_its_own(tmp_path):
    text = """
    steps:
      - alloc: {name: a, size: 8}
      - stream.create: s
      - graph.begin: s
      - fill: {buffer: a, stream: s}
      - graph.end: step
      - graph.launch: {graph: step, stream: s}
      - stream.query: s
    """
    assert cli_run(write(tmp_path, text), "--trace", tmp_path / "trace.json").code == 0
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    work = [(tracks[e["tid"]], e["args"]) for e in events if "uses" in e.get("args", {})]
    assert [(track.endswith(", captured"), args.get("nodes")) for track, args in work] == [
        (True, None),
        (False, 1),
    ]


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_reports_hold_what_finished(tmp_path, trouble, family, eventually, number, jobs):
    text = """
    {name: first, steps: [device.sync]}
    ---
    {name: stuck, steps: [touch: stuck, await: never]}
    ---
    {name: third, steps: [device.sync]}
    ---
    {name: fourth, steps: [touch: fourth, await: never]}
    """
    reports = [f"--{kind}={tmp_path / kind}" for kind in ("json", "junit", "trace", "save")]
    command = [*COMMAND, "run", write(tmp_path, text), "--backend=sim", f"-j{jobs}"]
    with subprocess.Popen([*command, *trouble, *reports], env=family.env) as process:
        eventually((tmp_path / ("stuck" if jobs == 1 else "fourth")).exists)
        assert not (tmp_path / "json").exists()
        process.send_signal(number)
    assert process.returncode == 130
    assert not family.alive()
    finished = ["first", "third"][:jobs]
    report = json.loads((tmp_path / "json").read_text())
    assert [case["name"] for case in report["cases"]] == finished
    assert (report["interrupted"], report["not_run"]) == (True, 4 - jobs)
    *cases, last = junit_cases(tmp_path / "junit")
    assert [case.name for case in cases] == finished
    assert isinstance(last.result[0], Error)
    assert json.loads((tmp_path / "trace").read_text())["otherData"]["interrupted"]
    saved = [e["result"]["name"] for e in read_run(tmp_path / "save") if "result" in e]
    assert saved == finished
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("flag", ["--json", "--junit", "--trace", "--save"])
def test_a_path_that_cannot_be_written_is_refused_first(tmp_path, trouble, flag):
    path = write(tmp_path, "steps: [touch: ran]")
    outcome = cli("run", path, "--backend=sim", *trouble, flag, path / "report")
    assert outcome.code == 2
    assert "cannot write" in outcome.output
    assert not (tmp_path / "ran").exists()


def test_a_broken_plugin_is_named_and_stops_only_what_needs_it(tmp_path):
    broken = write(tmp_path, "import no_such_module", "broken.py")
    for step, code in (("device.sync", 0), ("its_operation", 2)):
        outcome = cli_run(write(tmp_path, f"steps: [{step}]"), "--plugin", broken)
        assert outcome.code == code
        assert "plugin broken" in outcome.output
