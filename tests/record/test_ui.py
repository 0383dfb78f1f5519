"""`workbench record --ui`, in a pseudo-terminal, over the stand-in driver."""

import json
import os
import signal
import sys
from contextlib import contextmanager

import psutil
import pytest

from checking import check
from standing_in import script, verdict
from support import cli, write
from terminal import in_terminal

RACE = "launch(s, writes(a))\nlaunch(t, reads(a))\n"
GATE = "open('gate').read()\n"
DOWN = "\x1b[B"


@pytest.fixture
def live(environment, tmp_path):
    os.mkfifo(tmp_path / "gate")

    @contextmanager
    def start(text, *options, size=(80, 24)):
        program = script(tmp_path, text) if isinstance(text, str) else text
        arguments = "record", "--ui", *options, "--", *program
        with in_terminal(*arguments, size=size, env=environment, cwd=tmp_path) as terminal:
            terminal.goes_on = lambda: (tmp_path / "gate").write_text("")
            yield terminal

    return start


def ui_of(terminal):
    children = psutil.Process(terminal.process.pid).children()
    return next(each for each in children if "workbench.tui.recording.live" in each.cmdline())


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_a_finding_comes_as_it_arises_and_all_is_there_after_quitting(live, tmp_path, size):
    text = f"print('[bold]\\x1b[31mready\\x1b[0m \\x9b2J')\n{GATE}{RACE}{GATE}"
    with live(text, "--json", "r.json", size=size) as terminal:
        terminal.sees("LIVE", "0 findings in 0 launches so far", "[bold]ready \\x9b2J")
        terminal.goes_on()
        terminal.sees("1. stream-race at program.py:5 and program.py:6", "fix: make stream 2")
        terminal.types("3")
        terminal.sees("stream 1 stand_in.py:", " 1 program.py:5 plain", "fix: make stream 2")
        terminal.goes_on()
        terminal.sees("ENDED", "1 finding in 2 launches", gone="so far")
        assert verdict(json.loads((tmp_path / "r.json").read_text())) == ["stream-race 5 6"]
        terminal.types("q")
        code, printed = terminal.ends()
    assert code == 1
    assert printed.index("\x1b[31mready") < printed.index("stream-race: nothing orders the two")
    assert printed.endswith("1 finding in 2 launches\nthe recording is in program-1.rec\n")
    assert verdict(check(tmp_path / "program-1.rec", tmp_path).report) == ["stream-race 5 6"]


def test_a_line_is_marked_once_it_has_grown_for_a_while_and_leads_to_its_tensors(live):
    text = f"""
        def grow(rounds, pause):
            for _ in range(rounds):
                kept = empty(MIB)
                launch(s, writes(kept)); wait(s)
                release(empty(4 * MIB)); time.sleep(pause)
        import time
        for rounds, pause in ((12, 0), (8, 0.5)):
            grow(rounds, pause); {GATE}"""
    with live(text) as terminal:
        shown = terminal.sees("program.py:5 12 MiB", "1 MiB a round", "12.01 MiB in use")
        assert "!" not in shown and "fix:" not in shown
        terminal.goes_on()
        shown = terminal.sees("! program.py:5 20 MiB", "fix: free what program.py:5")
        assert "! program.py:7" not in shown
        terminal.types("2\n")
        terminal.sees("1 of 20", "allocated program.py:5", "written program.py:6 plain stream 1")


def test_quitting_asks_and_can_stop_the_program_with_its_children(live, tmp_path):
    (tmp_path / "sh-1.rec").write_text("mine")
    python = " ".join(script(tmp_path, f"{RACE}print(os.getpid(), 'serving'); signal.pause()"))
    with live(["sh", "-c", f"{python}; sleep 999"], size=(160, 48)) as terminal:
        words = terminal.sees("serving", "1. stream-race").split()
        program = psutil.Process(int(words[words.index("serving") - 1]))
        terminal.types("\x03")
        terminal.sees("The program is still running")
        terminal.types(f"{DOWN}{DOWN}\n")
        terminal.sees("LIVE", gone="still running")
        assert program.status() != psutil.STATUS_ZOMBIE
        terminal.types("q\n")
        code, printed = terminal.ends()
        assert not program.is_running() or program.status() == psutil.STATUS_ZOMBIE
    assert code == 130 and "killed by SIGTERM" in printed
    report = check(tmp_path / "sh-2.rec", tmp_path).report
    assert (verdict(report), report["cut"]) == (["stream-race 3 4"], False)
    assert (tmp_path / "sh-1.rec").read_text() == "mine"


@pytest.mark.parametrize("asked", [True, False])
def test_the_program_and_its_recording_outlive_the_ui(live, tmp_path, asked):
    with live(f"print('before')\n{GATE}{RACE}print('after')", "--save", "r.rec") as terminal:
        terminal.sees("before", "recorded to r.rec")
        if asked:
            terminal.types(f"q{DOWN}\n")
        else:
            ui_of(terminal).kill()
        terminal.prints("before")
        terminal.goes_on()
        code, printed = terminal.ends()
    assert code == 1 and "before\n" in printed and "after" in printed and "fix: " in printed
    assert verdict(check(tmp_path / "r.rec", tmp_path).report) == ["stream-race 5 6"]


def test_a_recorder_that_fails_gives_the_terminal_back(live, tmp_path):
    plugin = """
        from workbench import hookimpl, rule

        @rule("fails")
        def fails(call):
            if call.kind == "kernel":
                raise KeyboardInterrupt

        @hookimpl
        def workbench_rules():
            return [fails]"""
    text = f"print('before')\n{GATE}{RACE}signal.pause()"
    with live(text, "--plugin", write(tmp_path, plugin, "fails.py")) as terminal:
        terminal.sees("before")
        terminal.goes_on()
        terminal.prints("before")
        terminal.types("\x03")
        assert terminal.ends()[0] == 130


@pytest.mark.parametrize("how", ["hang-up", "SIGTERM"])
def test_a_signal_ends_all_and_keeps_the_recording(live, tmp_path, how):
    with live(f"{RACE}signal.pause()") as terminal:
        terminal.sees("1. stream-race")
        family = psutil.Process(terminal.process.pid).children()
        if how == "SIGTERM":
            terminal.process.send_signal(signal.SIGTERM)
            assert "killed by SIGTERM" in terminal.ends()[1]
        else:
            terminal.hang_up()
        assert not [each for each in family if each.is_running()]
    report = check(tmp_path / "program-1.rec", tmp_path).report
    assert (verdict(report), report["cut"]) == (["stream-race 3 4"], False)


def test_keys_switch_a_window_save_a_copy_and_stop(live, tmp_path):
    text = """
        import time
        while True:
            launch(s, writes(a)); launch(t, reads(a))
            wait_for_device(); time.sleep(0.02)"""
    (tmp_path / "model.pt").write_text("mine")
    with live(text, "--capture-range", "manual") as terminal:
        terminal.sees("window closed", "0 findings")
        terminal.types("w")
        terminal.sees("window open ", "1. stream-race")
        terminal.types("w")
        terminal.sees("window closed")
        terminal.types("smodel.pt\n")
        terminal.sees("model.pt exists")
        terminal.types("\x15part.rec\n")
        terminal.sees("Saved part.rec")
        terminal.types("x\n")
        terminal.sees("ENDED")
        terminal.types("q")
        assert " in 1 window " in terminal.ends()[1]
    report = check(tmp_path / "part.rec", tmp_path).report
    assert (verdict(report), report["cut"]) == (["stream-race 5 5"], True)
    assert (tmp_path / "model.pt").read_text() == "mine"


def test_each_rank_has_its_own_tables(live, tmp_path):
    text = f"""
        rank = int(os.environ["RANK"]); kept = empty((rank + 1) * MIB)
        launch(s, writes(a)); rank or wait(s); launch(t, reads(a)); wait_for_device()
        rank and {GATE}"""
    python = " ".join(script(tmp_path, text))
    with live(["sh", "-c", f"RANK=0 {python}; RANK=1 {python}"], size=(160, 48)) as terminal:
        terminal.sees("rank 1 (2 of 2)", "program.py:3 2 MiB", "✗B")
        terminal.types("7")
        terminal.sees("rank 0 ended · 2", "! rank 1 running 1 2")
        terminal.types("\n")
        terminal.sees("rank 0 (1 of 2)", "program.py:3 1 MiB")
        terminal.types("w")
        terminal.sees("--capture-range")


def test_output_is_never_lost_and_never_holds_the_program_up(live):
    text = "wait(s); print(sys.stdout.isatty(), repr(sys.stdin.read()))\n"
    text += "for n in range(50_000): print('line', n)\nprint('10%\\r99%', end='')"
    with live(text) as terminal:
        terminal.sees("ENDED", "line 49999", "99%", gone="10%")
        terminal.types("q")
        code, printed = terminal.ends()
    assert (code, printed.count("line "), "True ''" in printed) == (0, 50_000, True)


def test_what_cannot_start_is_told_in_the_plain_terminal(live, environment, tmp_path):
    with live(["no-such-program"]) as terminal:
        code, printed = terminal.ends()
    assert (code, printed) == (2, "Error: cannot run no-such-program: No such file or directory\n")
    outcome = cli("record", "--ui", "--", sys.executable, env=environment, cwd=tmp_path)
    assert (outcome.code, "leave out --ui" in outcome.output) == (2, True)
    assert not list(tmp_path.glob("*.rec"))
