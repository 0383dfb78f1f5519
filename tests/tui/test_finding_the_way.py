"""Searching a recording, its tables, and the life of a tensor."""

import re
from collections import Counter

import pytest

from marked import RECORDINGS
from recorded import A, recording, work
from support import write
from terminal import using
from workbench import read_recording
from workbench.trace import events as e
from workbench.tui.recording.app import RecordingViewer

TRAINING = RECORDINGS / "train-act.rec"
LEAK = RECORDINGS / "memory/torch_kept_graph.rec"
SMALL, WIDE = (80, 24), (150, 36)


def cells(user, panel):
    return [re.split(r"\s{2,}", row.strip()) for row in user.rows(panel)]


async def test_the_fix_is_on_a_small_screen_whichever_panel_is():
    async with using(RecordingViewer(TRAINING), SMALL) as user:
        await user.sees("449 launches", gone="so far")
        for key in "1234567":
            await user.presses(key)
            shown = (await user.sees(f"┏━ {key} ", "fix: call record_stream")).replace("│ │ ", "")
            assert "until that stream has been waited for" in shown


async def test_a_search_selects_each_call_of_a_line_or_kernel_in_turn():
    at_19 = [
        call
        for call in read_recording(TRAINING)
        if "gelu" in call.kernel.lower() and "train.py:19" in call.origin.place
    ]
    async with using(RecordingViewer(TRAINING), SMALL) as user:
        await user.sees("449 launches", gone="so far")
        await user.types("/train.py:19, GELU\n")
        await user.sees(f"match 1 of {len(at_19)} ", "gelu(h)", f'"{" / ".join(at_19[0].ranges)}"')
        await user.presses("N")
        await user.sees(f"match {len(at_19)} of", f'in "{" / ".join(at_19[-1].ranges)}"')
        await user.presses("n", "n")
        await user.sees("match 2 of")
        await user.types("/train.py:1\n")
        await user.sees("no call matches train.py:1")


async def test_a_search_finds_a_kernel_inside_a_graph():
    async with using(RecordingViewer(RECORDINGS / "graph_fork.rec"), SMALL) as user:
        await user.sees("1 finding in 6 launches", gone="so far")
        await user.types("/consume\n")
        await user.sees("match 1 of 3", "2 nodes")


async def test_going_to_a_range_a_time_a_call_and_a_finding():
    async with using(RecordingViewer(TRAINING), WIDE) as user:
        await user.sees("449 launches", gone="so far")
        await user.types("gstep 4\n")
        await user.sees('in "step 4', "▏step 4", panel="timeline")
        await user.types("gcall 1,000\n")
        shown = await user.sees("▼", gone='in "step 4"', panel="timeline")
        assert user.app._lanes.call == 999
        time = re.search(r"at ([\d.]+) s", shown)[1]
        await user.types(f"g{float(time) - 0.3}s\n")
        assert 0 < user.app._lanes.call < 999
        for typed, said in (
            ("1h", "the last call is at"),
            ("2", "no finding 2"),
            ("x", "no range"),
        ):
            await user.types(f"g{typed}\n")
            await user.sees(said)
            await user.presses("escape")
        await user.types("g1\n")
        await user.sees("does not wait for A")


async def test_the_table_of_calls_adds_up_sorts_and_leads_to_the_timeline():
    launches, sizes, waits = Counter(), Counter(), Counter()
    for call in read_recording(TRAINING):
        place, is_work = call.origin.place, call.kind in ("kernel", "copy", "fill", "cpu")
        launches[place] += is_work
        sizes[place] += sum(each.size for each in call.accesses) * is_work
        waits[place] += call.kind == "sync"
    async with using(RecordingViewer(TRAINING), WIDE) as user:
        await user.sees("449 launches", gone="so far")
        await user.presses("5", "z", "v")
        await user.sees("Calls: by line ━")
        rows = {row[0]: row for row in cells(user, "calls") if row[0] in launches}
        assert {place: (row[1], row[3]) for place, row in rows.items()} == {
            place: (str(launches[place] or "·"), str(waits[place] or "·"))
            for place in launches + waits
        }
        for keys, totals in ((">>", launches), (">", sizes), (">", waits)):
            await user.types(keys)
            assert totals[cells(user, "calls")[1][0]] == max(totals.values())
        await user.presses("enter")
        await user.sees("match 1 of", waits.most_common(1)[0][0], panel=None)
        await user.presses("5", "escape")
        await user.sees(f"1 of {len(rows)} ")


async def test_only_streams_with_work_are_listed_and_each_leads_to_its_calls():
    async with using(RecordingViewer(TRAINING), WIDE) as user:
        await user.sees("449 launches", gone="so far")
        await user.presses("3")
        await user.sees("stream 5 stack/offload.py:10 54 stack/util.py:8 copy", "1 of 4 ")
        await user.presses("down", "down", "enter")
        await user.sees("/stream 5", "stack/util.py:8 copy 54", gone="the default stream train")
        await user.presses("4", "z", "full_stop")
        assert sum(row.startswith("stream ") for row in user.rows("timeline")) == 3


async def test_a_findings_tensor_has_its_whole_life():
    async with using(RecordingViewer(TRAINING), SMALL) as user:
        await user.sees("449 launches", gone="so far")
        await user.presses("i")
        await user.sees("of finding 1", "Life: 128 KiB")
        assert [row[:2] for row in cells(user, "life")[1:7]] == [
            ["allocated", "train.py:17"],
            ["written", "train.py:17"],
            ["read", "stack/util.py:8"],
            ["read", "train.py:18"],
            ["freed", "train.py:18"],
            ["reused", "train.py:19"],
        ]
        await user.presses("enter", "down", "down", "enter")
        await user.sees("copy on stream 5, stack/util.py:8", "races with B")
        await user.presses("i")
        await user.sees("of call ", "1 of 2 ")


async def test_the_memory_that_grows_leads_to_tensors_that_were_never_freed():
    async with using(RecordingViewer(LEAK), SMALL) as user:
        await user.sees("exited with 1")
        await user.presses("2")
        shown = await user.sees(
            "! torch_kept_graph.py:13 764 MiB", "17.33 MiB a round", "at its peak"
        )
        assert shown.count("fix: drop") == 1 and "! torch_kept_graph.py:8" not in shown
        await user.presses("v")
        await user.sees("by stream", "the default stream 937 MiB")
        await user.presses("v", "enter", *">>>>")
        await user.sees("/torch_kept_graph.py:13", "not freed", gone="the driver")


PANEL = """
    from workbench import Panel, Row, Table, hookimpl

    class Count(Panel):
        title, count = "Mine", 0

        def add(self, call):
            self.count += call.kind == "kernel"
            {}

        def tables(self, process_index, ended):
            return [Table("[b]all", {{"what": "text", "n": "count"}}, [Row(["\\x1b[2J", {}])])]

    @hookimpl
    def workbench_panels():
        return [Count()]
"""


@pytest.mark.parametrize(
    ("step", "cell", "shown"),
    [
        ("pass", "self.count", ("Mine [b]all", r"\x1b[2J 3")),
        ("1 / 0", "self.count", ["ZeroDivisionError"]),
        ("pass", "{}", ["plugin failed"]),
    ],
)
async def test_a_plugin_can_add_a_panel_and_cannot_break_the_others(tmp_path, step, cell, shown):
    plugin = write(tmp_path, PANEL.format(step, cell), "mine.py")
    async with using(RecordingViewer(RECORDINGS / "handoff.rec", [f"--plugin={plugin}"])) as user:
        await user.sees("9 Plugins", "in 3 launches", "768 KiB in use", gone="so far")
        await user.presses("9")
        await user.sees(*shown)


async def test_a_live_run_forgets_its_old_calls_but_not_its_totals(tmp_path, monkeypatch):
    """The checker of a file stands in for a recorder, whose updates only say that they are live."""
    from workbench.tui.recording import state

    apply = state.Process.apply
    monkeypatch.setattr(state, "MOST_LIVE_BYTES", 10_000)
    monkeypatch.setattr(state.Process, "apply", lambda own, new, live: apply(own, new, live=True))
    step = [work(1, 1, "write"), work(2, 2, "read"), e.SyncDevice(0, 3)]
    scratch = [e.Allocate(4, "device", A << 20, 64, 0), e.Free(5, A << 20, 0)]
    async with using(RecordingViewer(recording([*step, *scratch] * 200, tmp_path))) as user:
        await user.sees(
            "400 launches ", "no wait", "of 1,003", "does not wait for A", gone="so far"
        )
        await user.presses("4", "home")
        await user.sees("the 501 earlier calls are only in the saved recording", "calls 502 to")
        await user.presses("5")
        await user.sees("a.cu:1 kernel 200")
        await user.presses("1", "i")
        await user.sees("earliest uses are only in the saved", "written a.cu:1 kernel stream 1 100")
        await user.presses("escape")
        await user.sees("1 of 104 ")
