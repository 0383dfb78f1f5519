"""The timeline, by keys and by mouse."""

import random
import re

import pytest
from textual import events

from support import write
from terminal import SIZES, opened

# In its second chunk, stage 23 waits for the event of stage 17, not for that of stage 22.
FORTY = """
    steps:
      - repeat:
          times: 40
          as: k
          steps:
            - stream.create: {name: s$k, nonblocking: true}
            - event.create: done$k
            - alloc: {name: b$k, size: 1 KiB}
      - repeat:
          times: 2
          as: chunk
          steps:
            - fill: {buffer: b0, stream: s0}
            - event.record: {event: done0, stream: s0}
            - repeat:
                times: 39
                as: k
                steps:
                  - stream.wait:
                      stream: s${k + 1}
                      event: done${k - 5 * chunk * max(0, 1 - abs(k - 22))}
                  - copy: {from: b$k, to: "b${k + 1}", stream: "s${k + 1}"}
                  - event.record: {event: "done${k + 1}", stream: "s${k + 1}"}
            - device.sync
"""
GRAPH = """
    steps:
      - alloc: {name: a, size: 8}
      - alloc: {name: b, size: 8}
      - stream.create: {name: s, nonblocking: true}
      - stream.create: {name: t, nonblocking: true}
      - event.create: e
      - graph.begin: s
      - fill: {buffer: a, stream: s}
      - event.record: {event: e, stream: s}
      - stream.wait: {stream: t, event: e}
      - copy: {from: a, to: b, stream: t}
      - event.record: {event: e, stream: t}
      - stream.wait: {stream: s, event: e}
      - graph.end: step
      - graph.launch: {graph: step, stream: s}
      - stream.query: s
      - graph.launch: {graph: step, stream: t}
      - fill: {buffer: b, stream: s}
"""


def extent(user):
    found = re.search(r"calls ([\d,]+) to ([\d,]+) of", user.reads())
    return tuple(int(number.replace(",", "")) for number in found.groups())


@pytest.mark.parametrize("size", SIZES)
async def test_the_missing_wait_of_forty_streams_is_found(tmp_path, size):
    write(tmp_path, FORTY)
    async with opened(tmp_path, size) as user:
        await user.presses("r", "4")
        await user.sees(
            "does not wait for A: copy b22 on s22", "idle lanes hidden", panel="timeline"
        )
        await user.sees(
            "A 22 - copy: {from: b$k", "on s22 in turn 2.22 (chunk = 1, k = 21)",
            "B 22 - copy: {from: b$k", "stream-race: reads it on s23", "(chunk = 1, k = 22)",
            "fix: record an event on s22 after line 22, and wait for it on s23",
            panel="finding",
        )  # fmt: skip
        lanes = {row.split()[0]: row for row in user.rows("timeline") if row.strip()}
        assert re.search("✗A copy b22 +● done22", lanes["s22"])
        assert re.search("╰╌+○ done17╌+ no wait ▶✗B copy b23", lanes["s23"])
        assert lanes["s23"].index("╰") == lanes["s22"].index("●") - 2

        await user.presses("left", "z")
        await user.sees("wait for done17 on s23, line 19", "runs after record done17 on s17")
        await user.presses("0", ".")
        await user.sees("calls 1 to 190 of 190")
        await user.presses("!")
        await user.sees("✗B copy b23", "(press . to hide)", "s0 ·" if size[1] == 50 else " more")


async def test_selected_work_says_what_it_runs_after(tmp_path):
    text = """
    steps:
      - stream.create: s
      - stream.create: {name: t, nonblocking: true}
      - alloc: {name: a, size: 4 KiB}
      - fill: {buffer: a, size: 1 KiB}
      - fill: {buffer: a, offset: 1 KiB, stream: s}
      - stream.sync: s
      - copy: {from: a, to: a, to_offset: 2 KiB, size: 1 KiB, stream: t}
    """
    write(tmp_path, text)
    async with opened(tmp_path) as user:
        await user.presses("tab", "tab", "tab", "tab")
        await user.sees("┏━ 4 Timeline", gone="Zoom")
        await user.presses("r")
        await user.sees("▏copy a", "+- Zoom")  # its keys appear with its calls
        await user.presses("end")
        await user.sees(
            "copies a[0 : 1 KiB] and writes a[2 KiB : 3 KiB]; 2 KiB in all",
            "runs after fill a on s, line 6: the host waited at line 7",
        )
        await user.presses("up")
        await user.sees("runs after fill a on default, line 5: the default stream's implicit sync")
        await user.presses("home")
        await user.sees("runs after no other work")
        await user.presses("g")  # the cursor of Steps has come along
        await user.sees("paused step 3 of 3")


async def test_a_launch_opens_into_its_nodes(tmp_path):
    write(tmp_path, GRAPH)
    async with opened(tmp_path) as user:
        await user.presses("r", "4")
        await user.sees("[capture", "(fill a)", "end]", "▸launch step", "? s", "✗A launch step")
        await user.presses("left")
        await user.sees("2 nodes", "on s, line 15: launches of one graph run in order")
        await user.presses("enter")
        await user.sees("the nodes of step", "▏fill a", "✗A copy b", gone="✗B")
        await user.sees("runs after fill a on s, line 8: the wait at line 10")
        lanes = {row[:1]: row for row in user.rows("timeline") if "●" in row}
        assert lanes["s"].index("●") == lanes["t"].index("╰")
        assert lanes["t"].index("●") == lanes["s"].index("╭")
        await user.presses("enter")
        await user.sees("✗B fill b", gone="the nodes of")


async def test_launches_of_one_graph_are_not_drawn_in_order_on_amd(tmp_path):
    write(tmp_path, GRAPH.replace("steps:", "requires: {vendor: amd}\n    steps:", 1))
    async with opened(tmp_path) as user:
        await user.presses("r", "4")
        await user.sees("✗A launch step", "✗B launch step", gone="of one graph run in order")


async def test_an_access_that_is_no_longer_kept_is_still_drawn(tmp_path):
    text = """
    steps:
      - repeat: {times: 3, as: k, steps: [stream.create: {name: s$k, nonblocking: true}]}
      - alloc: {name: a, size: 8}
      - fill: {buffer: a, stream: s0}
      - repeat: {times: 2100, steps: [stream.query: s1]}
      - fill: {buffer: a, stream: s2}
    """
    write(tmp_path, text)
    async with opened(tmp_path) as user:
        await user.presses("r")
        await user.sees("does not wait for A: work on s0, line 4", "101 earlier calls", "of 2,102")


async def test_the_mouse_selects_zooms_and_pans(tmp_path):
    write(tmp_path, FORTY)
    async with opened(tmp_path, (200, 50)) as user:
        await user.presses("r")
        await user.sees("✗B copy b23")
        await user.pilot.click(offset=(at := user.finds("▏copy b20")))
        await user.sees("copy b20 on s20, line 22 (chunk = 1, k = 19)")
        first, last = extent(user)

        await user.pilot.mouse_down(offset=at)
        dragged = (at[0] + 40, at[1])
        await user.pilot._post_mouse_events([events.MouseMove], offset=dragged, button=1)
        await user.pilot.mouse_up(offset=dragged)
        await user.sees(f"calls {first - 5} to")

        await user.pilot._post_mouse_events(
            [events.MouseScrollDown], offset=user.finds("▏copy b20")
        )
        await user.sees("▏b20", gone="▏copy b20")
        assert extent(user)[1] - extent(user)[0] > last - first
        await user.pilot._post_mouse_events([events.MouseScrollUp], offset=user.finds("▏b20"))
        await user.sees("▏copy b20")


@pytest.mark.parametrize("seed", range(3))
async def test_no_run_of_keys_and_sizes_breaks_the_screen(tmp_path, seed):
    draw = random.Random(seed)
    write(tmp_path, [FORTY, GRAPH, GRAPH.replace("size: 8", "count: 999, dtype: int16")][seed])
    keys = "left right up down home end pageup pagedown enter escape tab".split()  # noqa: SIM905
    keys += [*"444488889321+-hl0!m.,()dzibn<>[v"]
    async with opened(tmp_path) as user:
        await user.presses("r")
        for _ in range(6):
            await user.pilot.resize_terminal(*draw.choice([*SIZES, (40, 12)]))
            await user.presses(*draw.choices(keys, k=40))
        await user.pilot.resize_terminal(120, 36)
        await user.presses("escape", "escape", "1")
        await user.sees("┏━ 1 Scenarios")
        await user.presses("r", "r", "4")  # the inspector would leave the finding no room
        await user.sees("✗ 1 failed", "9 Finding: stream-race")
