"""`workbench view` on a recording."""

import pytest

from checking import saved
from marked import RECORDINGS
from recorded import A, recording, work
from terminal import using
from workbench.record import events as e
from workbench.tui.recording import RecordingViewer

RACE = [work(1, 1, "write"), work(2, 2, "read")]


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_a_finding_is_shown_with_its_lines_lanes_and_memory(size):
    async with using(RecordingViewer(RECORDINGS / "handoff.rec"), size) as user:
        await user.sees(
            "1 finding in 3 launches", "1. stream-race at handoff.cu:6 and handoff.cu:10"
        )
        await user.sees(
            "maker>>>(a);", "right>>>(a, c);", "fix: make stream 3 wait", panel="detail"
        )
        lanes = user.reads("lanes").split("stream ")
        assert [(lane[0], "A" in lane, "B" in lane) for lane in lanes[1:3]] == [
            ("1", True, False),
            ("3", False, True),
        ]
        await user.sees("device", "768 KiB", panel="use")


async def test_a_key_reduces_the_chosen_finding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = recording([*RACE, work(3, 1, "read", A + 1000)], tmp_path, "a.cu", "[bold]x\x1b[2J")
    async with using(RecordingViewer(path)) as user:
        await user.sees("2 findings", "[bold]x\\x1b[2J")
        await user.presses("down", "r")
        await user.sees("wrote made-2.yaml", "past the end", panel="detail")
        assert "expect: out-of-bounds" in (tmp_path / "made-2.yaml").read_text()
        (tmp_path / "made-1.yaml").write_text("steps: [mine]")
        await user.presses("up", "r")
        await user.sees("not reduced", "made-1.yaml", panel="detail")
    assert (tmp_path / "made-1.yaml").read_text() == "steps: [mine]"


async def test_a_long_recording_keeps_its_brief_peak_and_what_is_unjudged(tmp_path):
    peak = [e.Allocate(0, "managed", 1 << 40, 1 << 30, 0), e.Free(0, 1 << 40, 0)]
    events = [*peak, *[work(1, 1, "write")] * 5000, e.Unjudged(2, "texture")]
    async with using(RecordingViewer(recording(events, tmp_path))) as user:
        await user.sees("0 findings", "unjudged (1, first at a.cu:2)", "3 idle streams", "5,000")
        await user.sees("managed ▆__", "1 GiB", panel="use", gone="Reduce")


async def test_an_empty_recording_does_not_look_like_a_pass(tmp_path):
    made = [e.Start(["true"], "linux"), e.End(3)]
    async with using(RecordingViewer(saved(made, tmp_path))) as user:
        await user.sees("nothing was recorded", "exited with 3", panel="detail")


async def test_a_damaged_recording_ends_the_viewer_with_the_reason(tmp_path):
    (path := tmp_path / "cut.rec").write_bytes((RECORDINGS / "handoff.rec").read_bytes()[:200])
    async with using(app := RecordingViewer(path)) as user:
        await user.pilot.pause()
        await app.workers.wait_for_complete()
    assert app.failure == "it is cut short"
