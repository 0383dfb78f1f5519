"""Measuring only a part of a run, with the real shim over the stand-in driver.

A program begins on line 3, as in test_shim.py.
"""

import os
import re
import shlex
import signal
import subprocess
import textwrap
import xml.etree.ElementTree as ET

import pytest

from checking import check
from standing_in import script, verdict
from support import COMMAND, cli
from workbench import read_recording

PROFILER = "--capture-range", "profiler"
START, STOP = "any_call('cuProfilerStart')", "any_call('cuProfilerStop')"
WRITE, READ = "launch(s, writes(a))", "launch(t, reads(a))"
OTHER = "launch(s, reads(b))"
BLOCKS = "from workbench import block_allocated as take, block_freed as give"

EDGES = {
    "a race inside": (f"{START}; {WRITE}\n{READ}; {STOP}", ["stream-race 3 4"]),
    "a race before": (f"{WRITE}; {READ}; {START}; {OTHER}", []),
    "a race after": (f"{START}; {OTHER}; {STOP}; {WRITE}; {READ}", []),
    "a wait between two windows": (
        f"{START}; {WRITE}; {STOP}; {OTHER}; order(s, t); {START}; {READ}",
        [],
    ),
    "windows with no work between them are one": (
        f"{START}; {WRITE}; {STOP}\n{START}; {READ}",
        ["stream-race 3 4"],
    ),
    "a race in the second window": (
        f"{START}; {OTHER}; {STOP}; {OTHER}; {START}; {WRITE}\n{READ}",
        ["stream-race 3 4"],
    ),
    "the CPU inside": (f"{START}; download(host[:64], s)\nhost[0]", ["stream-race 3 4"]),
    "the CPU after a wait outside": (
        f"{START}; download(host[:64], s); {STOP}; {OTHER}; wait(s); host[0]",
        [],
    ),
    "written before": (f"x = empty(64); {START}; launch(s, reads(x))", []),
    "written between": (
        f"{START}; x = empty(64); {STOP}; fill(x, 64, s); {START}; launch(s, reads(x))",
        [],
    ),
    "never written": (f"{START}; x = empty(64)\nlaunch(s, reads(x))", ["uninitialized 3 4"]),
    "a block that is never written": (
        f"{BLOCKS}; {START}; take(a, 64)\nlaunch(s, reads(a))",
        ["uninitialized 3 4"],
    ),
    "past an earlier block": (
        f"{BLOCKS}; take(a, 32); {START}\nlaunch(s, reads(a))",
        ["out-of-bounds 4"],
    ),
    "freed before": (f"release(a); {START}\n{READ}", ["use-after-free 3 4"]),
    "a block that was freed before": (
        f"{BLOCKS}; take(a, 64); give(a); take(a, 64)\ngive(a); {START}\n{READ}",
        ["use-after-free 4 5"],
    ),
    "a block that is handed out again between": (
        f"{BLOCKS}; {START}; take(a, 64); {WRITE}; {STOP}; {OTHER}; give(a); take(a, 128)\n"
        f"{START}; launch(t, reads(a, 128))",
        [],
    ),
    "a graph from before": (
        f"with capture(s) as replay: {WRITE}\nreplay(); {START}; replay()\n{READ}",
        ["stream-race 3 5"],
    ),
    "a graph from inside, launched outside": (
        f"{START}\nwith capture(s) as replay: {WRITE}\nreplay(); {STOP}; replay(); {READ}",
        [],
    ),
    "a graph that is updated between": (
        f"add_kernel(g := graph(), writes(a)); made = instantiate(g); {START}; {OTHER}; {STOP}\n"
        f"{OTHER}; update(made, g); {START}; launch_graph(made, s)\n{READ}",
        ["stream-race 3 5"],
    ),
    "a graph that cannot be given the patch": (
        f"os.environ['STAND_IN_NO_UPDATE'] = '1'; add_kernel(g := graph(), writes(a))\n"
        f"made = instantiate(g); {START}; launch_graph(made, s); assert not wait(s)",
        ["unjudged not patched"],
    ),
    "a start during a capture": (
        f"with capture(s): {START}; {READ}\n{OTHER}",
        ["unjudged late window"],
    ),
    "a texture from before": (
        f"any_call('cuTexObjectCreate'); {START}; {OTHER}",
        ["unjudged texture"],
    ),
}


@pytest.mark.parametrize("case", EDGES)
def test_what_is_found_at_the_edges(case, record):
    text, expected = EDGES[case]
    outcome = record("load(); " * (not text.startswith("with")) + text, *PROFILER)
    assert (verdict(outcome.report), outcome.report["exit"]) == (expected, 0), outcome.output


STEPS = """
    import nvtx, threading
    for step in range(30):
        with nvtx.annotate(f"step {step}"):
            with nvtx.annotate("forward"): launch(s, writes(a))
            with nvtx.annotate("backward"): launch(t, reads(a))
        wait_for_device()
"""


def test_ranges_choose_the_window_and_are_named_in_the_report(record, tmp_path):
    outcome = record(STEPS, "--capture-range", "nvtx:step 1?", "--save", "r.rec")
    assert outcome.report["summary"]["launches"] == 20
    assert [(each["count"], each["kind"]) for each in outcome.report["findings"]] == [
        (10, "stream-race")
    ]
    (window,) = outcome.report["windows"]
    assert window["ranges"] == ["step 10", "forward"] and 0 < window["seconds"] < 60
    for output in (outcome.output, check(tmp_path / "r.rec", tmp_path).output):
        assert '(plain) in "step 10 / forward"' in output and 'in "step 10 / backward"' in output
        assert re.search(
            r"watched \S+ m?s in 1 window \(--capture-range nvtx:step 1\?\), from \S+ m?s on, "
            r'in "step 10 / forward"; the rest of the run was not checked',
            output,
        )
    assert record(STEPS).report["windows"] is None


def test_a_thread_of_a_library_borrows_the_ranges(record):
    outcome = record("""
        import nvtx
        with nvtx.annotate("step"):
            launch(s, writes(a))
            with nvtx.annotate("backward"): driver.fill_in_a_thread(*map(c_size_t, (a, t)))
    """)
    sites = outcome.report["findings"][0]["sites"]
    assert [each["ranges"] for each in sites] == [["step"], ["step", "backward"]]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (WRITE, PROFILER, "never opened (--capture-range profiler)"),
        (STEPS, ("--capture-range", "nvtx:Step*"), "never opened (--capture-range nvtx:Step*)"),
        (WRITE, ("--delay", "1h"), "never opened (--delay 3600 s)"),
        (f"{WRITE}; {START}; empty(64)", PROFILER, "had no work in it"),
    ],
)
def test_a_window_without_work_is_no_pass(text, options, words, record, tmp_path):
    outcome = record(text, *options, "--junit", "j.xml", "--save", "r.rec")
    assert outcome.code == 5 and f"nothing was recorded: the window {words}" in outcome.output
    assert words in ET.parse(tmp_path / "j.xml").find(".//error").get("message")
    assert check(tmp_path / "r.rec", tmp_path).code == 5


LOOP = f"""
    {BLOCKS}; made = ctypes.c_size_t.in_dll(driver, "callbacks_made")
    for step in range(int(os.environ["STEPS"])):
        take(a + step % 7 * 64, 128); before = made.value
        {WRITE}; fill(b, 4, t); record(e, s); wait_event(t, e); wait(t)
        assert made.value == before or step < 2
        give(a + step % 7 * 64)
    {START}; {OTHER}
""".replace("made = ", "e = event(); made = ", 1)


def test_outside_a_window_nothing_is_called_back_and_nothing_piles_up(record, tmp_path):
    counts = []
    for steps in ("70", "700"):
        assert record(LOOP, *PROFILER, "--save", "r.rec", env={"STEPS": steps}).code == 0
        counts.append(len(list(read_recording(tmp_path / "r.rec"))))
    assert counts[0] == counts[1]


def test_a_kernel_that_is_loaded_after_a_window_loses_the_patch_again(record):
    text = f"""
        patched = ctypes.c_bool.in_dll(driver, "patched")
        {START}; {OTHER}; {STOP}; {OTHER}; {OTHER}
        driver.load_lazily(); assert patched.value; {OTHER}; assert not patched.value
    """
    assert record(text, *PROFILER).code == 0


def test_a_busy_gpu_keeps_the_window_closed_and_that_is_unjudged(record):
    outcome = record(
        f"""
        busy = ctypes.c_int.in_dll(driver, "busy"); busy.value = 1; {START}
        {WRITE}; {READ}; busy.value = 0; {WRITE}
        {READ}
        """,
        *PROFILER,
    )
    assert verdict(outcome.report) == ["stream-race 4 5", "unjudged late window"]


# Line 6 races for as long as it is asked to, and line 5 waits until the patch is on or off.
SERVER = """
    import time; patched = ctypes.c_bool.in_dll(driver, "patched")
    def until(on):
        while launch(s, reads(b)) or patched.value != on: time.sleep(0.002)
    def race(): launch(s, writes(a)); launch(t, reads(a)); wait_for_device()
"""


def test_the_clock_opens_and_closes_and_the_program_runs_on(record):
    text = (
        textwrap.dedent(SERVER) + "until(True); race(); until(False); race(); race(); print('end')"
    )
    outcome = record(text, "--delay", "0.5", "--duration", "1500ms")
    assert [each["count"] for each in outcome.report["findings"]] == [1]
    assert "end\n" in outcome.output and "(--delay 500 ms --duration 1.5 s)" in outcome.output


def test_a_duration_counts_from_the_first_range(record):
    text = f"time.sleep(0.6); {START}; race(); until(False); race()"
    outcome = record(textwrap.dedent(SERVER) + text, *PROFILER, "--duration", "0.3")
    assert [each["count"] for each in outcome.report["findings"]] == [1]


def test_a_signal_switches_by_hand(environment, tmp_path):
    text = "for on in (False, True, False, True): until(on); race(); print(on, flush=True)"
    program = script(tmp_path, textwrap.dedent(SERVER) + text)
    command = [*COMMAND, "record", "--capture-range", "manual", "--", *program]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, cwd=tmp_path, **pipes) as running:
        for _ in range(3):
            assert running.stdout.readline()
            os.kill(running.pid, signal.SIGUSR1)
        said = running.communicate(timeout=60)[1]
    assert f"kill -USR1 {running.pid}" in said
    assert "stream-race, 2 times" in said and " in 2 windows " in said


RANKS = f"""
    rank = int(os.environ["RANK"]); say, hear = map(open, [("up", "down")[rank], ("down", "up")[rank]], ["r+b"] * 2, [0] * 2)
    if rank == 0:
        {START}; say.write(export(a) + export(done := event(True), "event")); hear.read(1)
        {WRITE}; record(done, s); say.write(b"."); hear.read(1)
        exec(os.environ["FIRST"])
    else:
        a, done = open_handle(hear.read(64)), open_handle(hear.read(64), "event"); say.write(b".")
        hear.read(1); wait_for_event(done); exec(os.environ["SECOND"]); say.write(b"."); hear.read(1)
    say.write(b".")
"""  # noqa: E501


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(READ, "", ["unjudged other process"]), ("", f"{START}; {READ}", [])],
)
def test_a_wait_outside_another_ranks_window_raises_no_alarm(
    first, second, expected, record, tmp_path
):
    subprocess.run(["mkfifo", "up", "down"], cwd=tmp_path, check=True)
    program = shlex.join(script(tmp_path, RANKS))
    both = ["sh", "-c", f"RANK=0 {program} & RANK=1 {program}; wait"]
    outcome = record(both, *PROFILER, env={"FIRST": first, "SECOND": second})
    assert verdict(outcome.report) == expected
    assert f"on {'ranks 0 and 1' if second else 'rank 0'} (" in outcome.output
    assert ("the window never opened on rank 1" in outcome.output) == (not second)


@pytest.mark.parametrize(
    "options",
    [
        ("--capture-range", "nvtx"),
        ("--capture-range", "nvtx:"),
        ("--capture-range", ""),
        ("--delay", "-1"),
        ("--delay", "soon"),
        ("--duration", "0"),
        ("--duration", "1.2.3"),
    ],
)
def test_a_bad_window_is_refused(options):
    outcome = cli("record", *options, "--", "true")
    assert outcome.code == 2 and f"'{options[0]}': write " in outcome.output
