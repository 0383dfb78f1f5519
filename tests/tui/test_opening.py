"""One way in for every kind of file, and comparing two."""

import shutil

import pytest

from checking import saved
from marked import RECORDINGS
from recorded import START, A, recording, work
from support import ROOT, cli, write
from terminal import in_terminal, opened, using
from workbench.trace import events as e
from workbench.tui.recording.app import RecordingViewer

RACE = [work(1, 1, "write"), work(2, 2, "read")]
OVERRUN, OTHER = work(3, 1, "read", A + 1000), work(4, 3, "read", A + 1000)
SOURCE = ["first();", "second();", "third();", "fourth();"]
FILES = {"a.yaml": "name: Mine", "b.rec": "1. stream-race at handoff.cu", "c.jsonl": "SAVED RUN"}


@pytest.fixture
def folder(tmp_path):
    write(tmp_path, "name: Mine\nsteps: [device.sync]", "a.yaml")
    shutil.copy(RECORDINGS / "handoff.rec", tmp_path / "b.rec")
    shutil.copy(ROOT / "tests/samples/saved-run-format-2.jsonl", tmp_path / "c.jsonl")
    return tmp_path


@pytest.mark.parametrize(("command", "first"), [((), 0), (("tui",), 1), (("view",), 2)])
def test_each_command_and_the_open_key_take_every_kind_of_file(folder, command, first):
    names = [*FILES][first:] + [*FILES][:first]
    with in_terminal(*command, names[0], "--backend", "sim", cwd=folder) as terminal:
        terminal.sees(FILES[names[0]])
        for name in (*names[1:], names[0]):
            terminal.types(f"o{name}\n")
            terminal.sees(FILES[name])
        terminal.types("q")
        assert terminal.ends()[0] == 0


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("a.yaml --backend sim", 0, "1 passed"),
        ("b.rec", 1, "1 finding in 3 launches"),
        ("c.jsonl", 2, "needs a terminal"),
        ("d.rec", 2, "'d.rec' does not exist"),
        ("chek", 2, "No such command"),
        ("view b.rec c.jsonl", 2, "two of one kind"),
        ("view c.jsonl --suppress a.yaml", 2, "--suppress is for recordings"),
    ],
)
def test_without_a_terminal_a_file_is_run_or_checked(folder, line, code, said):
    outcome = cli(*line.split(), cwd=folder)
    assert (outcome.code, said in outcome.output) == (code, True), outcome.output


def test_a_damaged_recording_is_refused_in_the_plain_terminal(tmp_path):
    write(tmp_path, "junk", "x.rec")
    with in_terminal("x.rec", cwd=tmp_path) as terminal:
        code, printed = terminal.ends()
    assert (code, "Error: cannot check x.rec: it is not a recording" in printed) == (2, True)


async def test_opening_a_recording_first_offers_to_save_the_console(folder):
    async with opened(folder / "a.yaml") as user:
        await user.types(":device.sync\n")
        await user.sees("step 1 of 1")
        await user.presses("escape")
        await user.types(f"o{folder}/b.rec\n")
        await user.sees("steps that are not saved")


def test_two_recordings_are_compared(tmp_path):
    recording([*RACE, OVERRUN], tmp_path, "a.cu", SOURCE).rename(tmp_path / "before.rec")
    moved = [work(each.stack + 1, each.stream, "read", A + 1000) for each in (OVERRUN, OTHER)]
    recording(moved, tmp_path, "a.cu", ["// a new line", *SOURCE])
    with in_terminal("before.rec", "made.rec", cwd=tmp_path) as terminal:
        terminal.sees(
            "before.rec → made.rec",
            "1 new, 1 remaining, 1 fixed",
            "! new out-of-bounds at a.cu:5",
            "remaining out-of-bounds at a.cu:4",
            "fixed stream-race at a.cu:1",
        )
        terminal.types("q")
        terminal.sees("2. out-of-bounds at a.cu:5")


@pytest.mark.parametrize(
    ("end", "why"),
    [
        ([], "cut short"),
        ([e.Events(0, [e.EndProcess()]), e.End(1)], "did not run to its end"),
        ([e.Events(0, [e.Unjudged(0, "texture"), e.EndProcess()]), e.End(0)], "now: texture"),
    ],
)
async def test_a_finding_is_not_fixed_if_the_later_run_could_have_missed_it(tmp_path, end, why):
    before = recording(RACE, tmp_path)
    calls = e.Events(0, [e.CreateStream(1, 0, "legacy"), work(0, 1, "read")])
    later = saved([START, calls, *end], tmp_path, "later.rec")
    async with using(RecordingViewer(later)) as user:
        await user.types(f"c{ROOT}/tests/samples/saved-run-format-2.jsonl\n")
        await user.sees("is not a recording")
        await user.presses("escape")
        await user.types(f"c{before}\n")
        await user.sees("0 remaining, 1 unjudged, 0 fixed", why)


async def test_this_run_is_compared_with_a_saved_one(tmp_path):
    good, bad = "steps: [device.sync]", "steps: [{alloc: {name: a, size: 4}}, free: a, free: a]"
    before = {"broke": good, "stays": bad, "repaired": bad, "gone": bad}
    for name, text in before.items():
        write(tmp_path, text, f"all/{name}.yaml")
    assert cli("run", "all", "--backend", "sim", "--save", "r.jsonl", cwd=tmp_path).code == 1
    write(tmp_path, bad, "all/broke.yaml")
    write(tmp_path, good, "all/repaired.yaml")
    (tmp_path / "all/gone.yaml").unlink()
    async with opened(tmp_path / "all") as user:
        await user.types(f"ac{tmp_path}/r.jsonl\n")
        await user.sees(
            "1 new, 1 remaining, 1 unjudged, 1 fixed", "after: simulated", "has not run"
        )
        rows = [row.lstrip("! ") for row in user.rows("comparison") if "double-free" in row]
        states = {row.split()[0]: row.split(".yaml: ")[1].split()[0] for row in rows}
        assert states == {
            "new": "broke",
            "remaining": "stays",
            "fixed": "repaired",
            "unjudged": "gone",
        }
