"""`workbench provoke`, with the real shim. The stand-in driver's streams can be held back."""

import pytest

from marked import RECORDINGS
from standing_in import script
from support import cli

RACE = """
    import time; began, fixed = time.time(), os.getenv("FIXED")
    launch(s, writes(a))
    if fixed == "wait": order(s, t)
    launch(t, reads(b if fixed == "bytes" else a))
    wait(t)
    print("loss", 0.75 if is_behind(s) and not fixed else 0.25, f"in {time.time() - began:.1f} s")
    wait_for_device()
"""


@pytest.fixture
def provoke(record, environment, tmp_path):
    """It records the first program that it is given. A busy machine needs a long hold."""

    def run(text, *options, name="program.py", hold="1s", **variables):
        options += ("--hold", hold) * bool(hold and "FIXED" not in variables)
        if not (tmp_path / "r.rec").exists():
            assert record(text, "--save", "r.rec").code == 1
        (tmp_path / name).parent.mkdir(exist_ok=True)
        arguments = "provoke", "r.rec", *options, "--", *script(tmp_path, text, name)
        return cli(*arguments, env=environment | variables, cwd=tmp_path)

    return run


def says(outcome, code, *texts):
    assert outcome.code == code and all(text in outcome.output for text in texts), outcome.output


def test_the_race_happens_and_after_either_fix_the_order_holds(provoke):
    says(
        provoke(RACE),
        1,
        "the race happened: program.py:6 got to the bytes before program.py:4 began, in 1 of 1",
        "without the delay  loss 0.25 in",
        "with the delay     loss 0.75 in",
    )
    for fix in ("wait", "bytes"):  # in the second, the later kernel still runs first
        says(provoke(RACE, FIXED=fix), 0, "the order holds", "did not change\n")


def test_calls_are_known_after_the_file_has_moved_and_their_own_lines_were_edited(provoke):
    racy = "launch(s, writes(a))\nlaunch(t, reads(a))\nwait_for_device()\n"
    says(provoke(racy), 1, "did not change, which clears nothing")
    edited = "\n".join(["pass"] * 10) + "\n" + racy
    says(provoke(edited, name="other/program.py"), 1, "other/program.py:14 got to the bytes")
    says(provoke(edited.replace("launch(t", "launch(s")), 0, "program.py:14 never got")
    says(provoke("fill(a, 4, s)"), 5, "no call matches the one that was recorded at program.py:3")


def test_of_lines_that_read_alike_only_the_recorded_one_is_held(provoke):
    racy = "on = s\nlaunch(on, writes(a))\non = t\nlaunch(on, writes(a))\nwait_for_device()\n"
    provoke(racy)
    says(provoke("pass\npass\n" + racy), 1, "py:8 got to the bytes before program.py:6", "1 of 1")


def test_one_line_that_races_with_itself_is_held_on_one_stream_only(provoke):
    says(provoke("for on in (s, t): launch(on, writes(a))\nwait_for_device()"), 1, "in 1 of 1")


def test_the_cpu_overtakes_a_copy(provoke):
    text = "download(host, s)\nif os.getenv('FIXED'): wait(s)\nhost[0]\nwait(s)"
    says(provoke(text), 1, "program.py:5 got to the bytes before program.py:3 began")
    says(provoke(text, FIXED="1"), 0, "the order holds: the CPU never got")
    says(provoke(text.replace("host[0]", "print(bytes(host[:4]).hex())")), 1, "program.py:5 got")


def test_a_cpu_that_cannot_be_watched_is_judged_by_the_output_and_never_cleared(provoke):
    text = "launch(s, writes(host))\nhost[0]\nprint(os.getenv('SHOW') and is_behind(s))\nwait(s)"
    says(provoke(text), 5, "cannot be watched during a delay")
    says(provoke(text, SHOW="1"), 1, "to judge by the output alone")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (
            "with capture(s) as go:\n launch(s, writes(a))\n launch(s)\ngo()\nlaunch(t, reads(a))",
            "1 of 1",
        ),
        ("with capture(t) as go: launch(t, reads(a))\nlaunch(s, writes(a))\ngo()", "1 of 1"),
        (
            "with capture(s) as go:\n join_capture(t)\n launch(s, writes(a))\n"
            " launch(t, reads(a))\nfor _ in range(2): go(0); wait_for_device()",
            "2 of 2",
        ),
    ],
    ids=["first", "second", "both"],
)
def test_an_access_may_be_a_node_of_a_graph(provoke, text, count):
    says(provoke(f"{text}\nwait_for_device()"), 1, f"in {count} held")


def test_a_hold_that_is_too_short_or_is_refused_clears_nothing(provoke):
    text = "import time\nlaunch(s, writes(a))\ntime.sleep(0.6)\nlaunch(t, reads(a))\nwait(0)"
    says(provoke(text, hold=None), 1, "the race happened")  # the default outlasts the sleep
    says(provoke(text, hold="50ms"), 5, "only after the hold of 50 ms", "longer --hold")
    says(provoke(text, STAND_IN_NO_OPERATIONS="1"), 5, "did not let the stream be held")


def test_a_call_that_the_driver_keeps_waiting_is_named(provoke):
    text = "launch(s, writes(a))\nlaunch(t, kernel='loads lazily')\nlaunch(t, reads(a))\nwait(0)"
    says(provoke(text), 5, "nothing orders the two, but", "wait out the hold at program.py:4")


def test_a_kernel_that_shows_no_access_clears_nothing(provoke):
    provoke(RACE)
    says(
        provoke(
            RACE.replace(
                'reads(b if fixed == "bytes" else a)', 'reads(b if fixed == "bytes" else a, 0)'
            )
        ),
        5,
        "touched nothing",
    )


def test_a_kernel_that_cannot_be_measured_clears_nothing(provoke):
    says(provoke(RACE, FIXED="wait", STAND_IN_NO_PATCH="1"), 5, "could not be instrumented")


def test_only_the_calls_in_a_window_are_held(provoke):
    text = """
        for step in range(3):
            if step == 2: any_call("cuProfilerStart")
            launch(s, writes(a))
            launch(t, reads(a))
            wait_for_device()
    """
    says(provoke(text, "--capture-range", "profiler"), 1, "in 1 of 1 held")


def test_a_program_that_fails_or_is_interrupted_clears_nothing(provoke):
    provoke(RACE)
    failing = RACE + "    sys.stderr.buffer.write(b'\\x1b[31m\\xff no data'); sys.exit(4)"
    says(provoke(failing, FIXED="wait"), 5, "exited with 4", r"\x1b[31m\xff no data")
    says(provoke("os.kill(os.getppid(), signal.SIGINT); signal.pause()"), 130)


def test_a_program_that_is_not_repeatable_is_told_from_one_that_changed(provoke):
    noisy = RACE.replace('print("loss",', 'print("loss", os.getpid(),')
    says(provoke(noisy), 1, "the output changed")
    says(provoke(noisy, FIXED="wait"), 0, "the program is not repeatable", "and again")


@pytest.mark.parametrize(
    ("losses", "code", "words"),
    [("1 3 7", 0, "not repeatable"), ("1 2 nan", 5, "with the delay     step 2 loss nan")],
)
def test_two_plain_runs_may_agree_on_a_varying_number_by_chance(
    provoke, tmp_path, losses, code, words
):
    provoke(RACE)
    (tmp_path / "runs").write_text(f"1 2 5\n{losses}\n1 2 6")
    text = (
        RACE
        + """
    now, *later = open("runs").readlines()
    open("runs", "w").writelines(later)
    for step, loss in enumerate(now.split()): print("step", step, "loss", loss)
    """
    )
    says(provoke(text, FIXED="wait"), code, words)


def test_a_change_with_the_order_kept_is_no_pass(provoke):
    text = RACE.replace("    if fixed ==", "    late = is_behind(s)\n    if fixed ==")
    outcome = provoke(text + "    sys.exit(3 * late)", "--hold", "1s", FIXED="wait")
    says(outcome, 5, "exit code changed from 0 to 3", "something else depends on the delay")


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("c = empty(64)\nif os.getenv('FIXED'): fill(c, 64, s)\n", "unwritten"),
        ("c = allocate(64)\nif not os.getenv('FIXED'): release(c)\n", "freed"),
    ],
    ids=["uninitialized", "use-after-free"],
)
def test_unwritten_and_freed_bytes_are_filled_with_nans(provoke, text, what):
    text += "launch(s, reads(c))\nwait(s)\n"
    text += "print('nan' if holds_nans(c) and not os.getenv('FIXED') else 1, holds_nans(a))"
    says(provoke(text), 1, f"program.py:5 used {what} bytes 1 time", "with the NaNs     nan False")
    says(provoke(text, FIXED="1"), 0, f"program.py:5 used no {what} bytes")


@pytest.mark.parametrize(
    ("recording", "options", "code", "words"),
    [
        ("handoff-fixed", [], 5, "nothing to provoke: 0 findings"),
        ("handoff", ["--finding", "2"], 2, "there is no finding 2"),
        ("handoff", ["--hold", "0"], 2, "above 0"),
        ("handoff", ["--capture-range", "manual"], 2, "opened by hand"),
        ("overrun", [], 2, "out-of-bounds is no matter of luck"),
        ("pdl_plain", [], 2, "on one stream"),
        ("graph_nodes", [], 2, "not captured"),
    ],
)
def test_what_cannot_be_provoked_is_refused_before_any_run(recording, options, code, words):
    says(cli("provoke", RECORDINGS / f"{recording}.rec", *options, "--", "false"), code, words)
