"""`workbench view`, and the saved runs that it reads."""

import json

import pytest

from support import ROOT, cli, write
from terminal import using
from workbench.base.errors import UsageError
from workbench.base.files import Output
from workbench.reports.saved_run import SavedRun, read_run
from workbench.tui.catalog import Entry
from workbench.tui.replay import replay
from workbench.tui.viewer import SavedViewer, Viewer

SAMPLE = ROOT / "tests/samples/saved-run-format-1.jsonl"
LATEST = ROOT / "tests/samples/saved-run-format-2.jsonl"
GPU_RUN = ROOT / "tests/samples/saved-run-format-1-gpu.jsonl"


async def test_a_kept_run_of_format_1_still_opens():
    async with using(Viewer(replay(SAMPLE), "kept"), (200, 60)) as user:
        await user.sees("SAVED RUN", "SIMULATED", "failed step 12 of 12", "stream-race")
        await user.presses("3", "z")
        await user.sees(
            "pool holds 4 MiB, and 2 MiB of it is used",
            "stripes ▏device0 ▏device1 access read and write: device0",
            "h (pinned) 2 MiB",
            panel="memory",
        )
        zone = next(word for word in user.reads("memory").split() if word.endswith("▏block"))
        assert zone.count("·") == pytest.approx(user.app.panels["memory"].room / 4, abs=4)
        await user.presses("z")
        await user.sees("✗A fill block", "● e", "✗B copy", panel="timeline")
        await user.sees("entries 1 hits 0 misses 1", "1 refs", panel="resources")
        await user.presses(*"bbbb")
        await user.sees("entries 0 hits 0 misses 0", panel="resources")
        await user.presses("n")
        await user.sees("looking back step 9 of 12", "misses 1", gone="✗B copy")


async def test_a_kept_run_of_format_2_still_opens():
    async with using(Viewer(replay(LATEST), "kept")) as user:
        await user.sees("4 x Simulated", "- fill: a")
        await user.presses("down")
        await user.sees("8 x Simulated", "- free: b", "double-free")


async def test_panels_come_back_after_a_zoom():
    async with using(Viewer(replay(SAMPLE), "kept"), (200, 60)) as user:
        await user.presses(*"4zbz")
        await user.sees("step 11 of 12", "Everything that", "- stream.create", "device0")


def test_a_damaged_value_ends_the_viewer_with_one_line(tmp_path, capsys):
    text = SAMPLE.read_text().replace('"facts":{"used":', '"facts":{"peak":"x","used":')
    app = SavedViewer(replay(write(tmp_path, text.replace('"memory":17', '"memory":"x","y":17'))))
    app.run(headless=True, size=(200, 60))
    assert app.return_code == 2
    assert capsys.readouterr().err.startswith("Error: the saved run is damaged (")


async def test_the_mouse_seeks_and_chooses_panels():
    async with using(Viewer(replay(SAMPLE), "kept"), (80, 24)) as user:
        await user.sees("step 12 of 12")
        await user.pilot.click(offset=(53, 22))
        await user.sees("looking back step 0 of 12")
        await user.pilot.click(offset=(25, 1))
        await user.sees("0 B of 16 GiB")
        await user.pilot.click(offset=user.finds("n Step"))
        await user.sees("step 1 of 12")


async def test_what_run_saves_can_be_stepped_through(tmp_path):
    scenario = write(tmp_path, "steps:\n  - alloc: {name: a, size: 3 MiB}\n  - free: a")
    saved = tmp_path / "run.jsonl"
    assert cli("run", scenario, "--backend", "sim", "--count", 2, "--save", saved).code == 0
    async with using(Viewer(replay(saved), saved.name)) as user:
        await user.presses("6")
        await user.sees("✓ 2 passed", "round=2", gone="■ a")
        await user.presses("left")
        await user.sees("■ a 3 MiB")


def test_a_run_appears_only_once_it_is_whole(tmp_path):
    header, *events = map(json.loads, LATEST.read_text().splitlines())
    listener = SavedRun(Output(path := tmp_path / "run.jsonl"))
    for event in read_run(LATEST):
        assert not path.exists()
        listener(event)
    assert [json.loads(line) for line in path.read_text().splitlines()] == [header, *events]
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(UsageError, match="it is a folder"):
        Output(tmp_path).check()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [], "is not a saved run"),
        (lambda lines: ["steps: []"], "is not a saved run"),
        (lambda lines: [lines[0].replace("1", "3"), *lines[1:]], "format 3.*upgrade"),
        (lambda lines: lines[:-1], "is cut short"),
        (lambda lines: [*lines[:4], lines[4][:30]], "line 5 is not an event"),
        (lambda lines: [*lines[:3], '{"type":"step","case":0}'], "line 4 lacks part"),
    ],
)
def test_a_broken_file_is_refused_with_the_reason(tmp_path, damage, message):
    path = write(tmp_path, "\n".join(damage(SAMPLE.read_text().splitlines())), "run.jsonl")
    with pytest.raises(UsageError, match=message):
        replay(path)


def test_the_command_says_what_is_wrong(tmp_path):
    outcome = cli("view", write(tmp_path, "{}", "run.jsonl"))
    assert (outcome.code, "is not a saved run" in outcome.output) == (2, True)
    outcome = cli("view", SAMPLE)
    assert (outcome.code, "needs a terminal" in outcome.output) == (2, True)


async def test_a_measured_pipeline_is_drawn_to_its_clock():
    catalog = replay(GPU_RUN)
    async with using(Viewer(catalog, "gpu"), (200, 60)) as user:
        await user.types("/double-buffered\n")
        await user.presses("4", "z")
        await user.sees("measured: the repeat on line", "overlap")
        lanes = {
            row.split()[0]: row.split(maxsplit=1)[1] for row in user.rows("timeline") if "▏" in row
        }
        assert lanes["upload"].startswith("▏") and lanes["download"].startswith("·")
        assert lanes["upload"].count("▏") == len(user.app.scene.snapshot.timed) // 3
        await user.presses("end", "plus", "plus")
        await user.sees("on download, line 36 (k = 7)", "; took ", "on compute", gone="╷0 ns")
        await user.presses("m")
        await user.sees("calls ", "○ computed1", "; took ", gone="measured:")


async def test_keys_typed_ahead_act_on_the_case_just_picked():
    async with using(Viewer(replay(GPU_RUN), "gpu")) as user:
        await user.sees("✓ 5 passed")
        await user.types("jjjbb")
        await user.sees("looking back step 94 of 96")


async def test_a_sweep_is_plotted_to_scale():
    """The rates are made up."""
    catalog = replay(SAMPLE)
    (model,) = catalog.entries
    catalog.entries = []
    for size, rate in (("1 MiB", 100.0), ("2 MiB", 400.0)):
        metrics = {"bytes": 1, "seconds": 1.0, "gb_per_s": rate, "timer": "event"}
        own = {"params": {"size": size}, "status": "passed", "finding": None}
        steps = [{"op": "fill", "line": 12, "metrics": metrics}]
        result = model.result | own | {"steps": steps}
        catalog.entries.append(Entry(model.heading | own, result=result, status="passed"))
    async with using(Viewer(catalog), (80, 24)) as user:
        await user.presses("7")
        plot = await user.sees("(GB/s)", "1 MiB 100.0", "2 MiB 400.0", panel="sweeps")
    short, long = (word.count("█") for word in plot.split() if "█" in word)
    assert short == long // 4
