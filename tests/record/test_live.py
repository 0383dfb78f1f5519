"""Findings while the program runs, and recordings that are cut."""

import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from checking import check, saved
from recorded import BEFORE, START, A, lines, recording, work
from standing_in import script, verdict
from support import COMMAND
from workbench import read_recording
from workbench.trace import events as e

RACE = "stream-race: nothing orders the two\n"

SERVER = "launch(s, writes(a))\nlaunch(t, reads(a))\nsignal.pause()"


@contextmanager
def recorder(program, environment, folder, *options):
    command = [*COMMAND, "record", *options, "--", *program]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        command, env=environment, cwd=folder, start_new_session=True, **pipes
    ) as running:
        try:
            yield running
        finally:
            os.killpg(running.pid, signal.SIGKILL)


def test_a_server_gets_its_finding_and_a_kill_leaves_the_recording(environment, tmp_path):
    with recorder(script(tmp_path, SERVER), environment, tmp_path, "--save", "r.rec") as running:
        assert running.stdout.readline() == RACE
    assert sorted(path.name for path in tmp_path.glob("*rec*")) == ["r.rec"]
    outcome = check(tmp_path / "r.rec", tmp_path)
    assert (outcome.code, verdict(outcome.report)) == (1, ["stream-race 3 4"])
    assert (outcome.report["cut"], outcome.report["exit"]) == (True, None)


def test_a_kill_leaves_no_earlier_pass_under_the_name(environment, tmp_path):
    earlier = recording([work(1, 1, "write")], tmp_path)
    whole = earlier.read_bytes()
    program = ["sh", "-c", "echo; sleep 99"]
    with recorder(program, environment, tmp_path, "--save", earlier) as running:
        running.stdout.readline()
    outcome = check(earlier, tmp_path, "--junit", tmp_path / "r.xml")
    assert outcome.code == 1 and "cut short" in outcome.output
    assert 'errors="1"' in (tmp_path / "r.xml").read_text()
    assert [path.read_bytes() for path in tmp_path.glob(".made.rec.*")] == [whole]


def test_an_earlier_recording_stays_if_the_program_cannot_be_recorded(record, tmp_path):
    whole = (earlier := recording([], tmp_path)).read_bytes()
    assert record(["no-such-program"], "--save", earlier).code == 2
    assert record("wait(s)", "--save", earlier, env={"STAND_IN_TAKEN": "1"}).code == 3
    assert earlier.read_bytes() == whole and not list(tmp_path.glob(".made*"))
    assert record("wait(s)", "--save", earlier).code == 0
    assert earlier.read_bytes() != whole and not list(tmp_path.glob(".made*"))


def test_the_recording_outlives_a_program_that_empties_its_folder(record, tmp_path):
    assert record("import shutil; shutil.rmtree('out'); wait(s)", "--save", "out/r.rec").code == 0
    assert check(tmp_path / "out/r.rec", tmp_path).code == 0


def test_x_ends_the_program_at_its_first_finding(record, tmp_path):
    python = " ".join(script(tmp_path, SERVER))
    outcome = record(["sh", "-c", f"{python}; sleep 999"], "-x", "--save", "r.rec")
    assert (outcome.code, verdict(outcome.report)) == (1, ["stream-race 3 4"])
    assert outcome.output.endswith("; the program was stopped at its first finding\n")
    assert check(tmp_path / "r.rec", tmp_path).output == outcome.output


def test_the_summary_has_each_findings_count(record):
    outcome = record("for _ in 'abc': launch(s, writes(a), reads(b + 4096)); launch(t, reads(a))")
    assert outcome.output.count("fix: ") == 2
    assert outcome.output.splitlines()[-3:] == [
        "1. out-of-bounds, 3 times: program.py:3",
        "2. stream-race, 5 times: program.py:3 and program.py:3",
        "2 findings in 6 launches",
    ]


def test_lines_of_native_code_are_known_before_the_program_ends(environment, tmp_path):
    source = "void call(void (*function)(void)) {\n  function();\n}\n"
    compiler = ["c++", "-xc", "-g", "-shared", "-fPIC", "own.c", "-o", "own.so"]
    (tmp_path / "own.c").write_text(source)
    subprocess.run(compiler, cwd=tmp_path, check=True)
    text = "ctypes.CDLL('./own.so').call(driver.synchronize_device); print(flush=True)\n" + SERVER
    with recorder(script(tmp_path, text), environment, tmp_path, "--save", "r.rec") as running:
        assert RACE in iter(running.stdout.readline, "")
    (sync,) = (
        call for call in read_recording(tmp_path / "r.rec") if call.name == "cuCtxSynchronize"
    )
    assert (sync.stack[0].file, sync.stack[0].line, sync.stack[0].text) == (
        "own.c",
        2,
        "function();",
    )


@pytest.mark.parametrize(("racy", "step"), [(False, 1), (True, 7)])
def test_a_file_is_judged_up_to_any_cut_and_never_passes(racy, step, tmp_path):
    parts = [
        [*lines(text=["a", "b"]), *BEFORE],
        [work(1, 1, "write")],
        [work(2, 1 + racy, "read")],
        [e.EndProcess()],
    ]
    records = [each for part in parts for each in (e.Events(0, part), e.Until(0))]
    whole = saved([START, *records, e.End(0)], tmp_path).read_bytes()
    seen = []
    for size in range(0, len(whole), step):
        (cut := tmp_path / "cut.rec").write_bytes(whole[:size])
        outcome = check(cut, tmp_path)
        summary = outcome.report.get("summary", {})
        seen.append((outcome.code, summary.get("launches"), summary.get("findings")))
    assert list(dict.fromkeys(seen)) == [(2, None, None), (1, 0, 0), (1, 1, 0), (1, 2, racy)]
    assert check(tmp_path / "made.rec", tmp_path).code == racy


def test_a_cut_makes_no_race_of_a_flag_that_was_about_to_be_set(tmp_path):
    waiter = [work(4, 2, "atomic load", A + 512), work(2, 2, "read"), work(1, 1, "write")]
    running = e.Work(3, 1, "kernel", 0, [], 1)
    path = saved([START, e.Events(0, [*lines(), *BEFORE, *waiter, running])], tmp_path)
    assert verdict(check(path, tmp_path).report) == ["unjudged flags", "unjudged unfinished"]


def test_what_a_later_release_adds_is_unjudged(tmp_path):
    later = [["move block", 1, A, 512], ["open window"], ["sync device", 0, 1, 0, "", "more"]]
    events = [*lines(), *BEFORE, work(1, 1, "write"), *later, work(2, 2, "read"), e.EndProcess()]
    outcome = check(
        saved([START, ["events", 0, events], ["index", 1], e.End(0)], tmp_path),
        tmp_path,
        "--strict",
    )
    assert (outcome.code, verdict(outcome.report)) == (1, ["unjudged unknown event"])
    assert outcome.report["summary"]["unjudged"] == 3
