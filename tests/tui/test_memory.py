import pytest

from support import write
from terminal import SIZES, opened

FRAGMENTED = """
    requires: {devices: 8}
    steps:
      - repeat: {times: 8, as: d, steps: [alloc: {name: x$d, size: 1 MiB * (1 + $d), device: $d}]}
      - zone.create: {name: z, size: 64 MiB, device: 6}
      - repeat: {times: 8, as: k, steps: [zone.alloc: {name: b$k, zone: z, size: 8 MiB - 100}]}
      - repeat: {times: 3, as: k, steps: [free: "b${2 * k}"]}
      - zone.alloc: {name: big, zone: z, size: 12 MiB}
"""


@pytest.mark.parametrize("size", SIZES)
async def test_why_a_fragmented_zone_refuses_a_block(tmp_path, size):
    write(tmp_path, FRAGMENTED)
    async with opened(tmp_path, size) as user:
        await user.presses("r", "3")
        await user.sees("12 MiB does not fit in zone z", "the zone is fragmented", panel="finding")
        await user.sees(
            "z holds 64 MiB, and 40 MiB of it is used",
            "24 MiB in 3 holes: 8 MiB, 8 MiB and 8 MiB",
            panel="memory",
        )
        await user.presses("enter", "home")
        await user.sees(*(f"▸ device{index}" for index in range(8)))
        await user.presses("down", "enter")
        await user.sees("▾ device1", "■ x1 2 MiB", "2 MiB┤")


async def test_the_zone_stays_in_view_when_its_panel_shrinks(tmp_path):
    write(tmp_path, FRAGMENTED)
    async with opened(tmp_path, (80, 50)) as user:
        await user.presses("r", "3")
        await user.sees("9 Finding", "24 MiB in 3 holes")
        await user.pilot.resize_terminal(80, 24)
        await user.sees("24 MiB in 3 holes", panel="memory", gone="device0")


async def test_a_pool_and_a_zone_say_what_they_hold_back(tmp_path):
    text = """
    steps:
      - stream.create: s
      - memory.pool.create: cache
      - alloc: {name: p, size: 5 MiB, pool: cache, stream: s}
      - zone.create: {name: z, size: 4 MiB}
      - zone.alloc: {name: a, zone: z, size: 1 MiB}
      - fill: {buffer: a, stream: s}
      - zone.record_stream: {buffer: a, stream: s}
      - free: a
    """
    write(tmp_path, text)
    async with opened(tmp_path) as user:
        await user.presses("r", "3", "z")
        await user.sees(
            "cache holds 32 MiB, and 5 MiB of it is used",
            "free 27 MiB",
            "1 MiB of that cannot be reused until the host synchronizes",
        )


async def test_the_plot_keeps_a_brief_peak_of_a_long_run(tmp_path):
    text = """
    steps:
      - repeat: {times: 1000, steps: [device.sync]}
      - alloc: {name: a, size: 1 GiB}
      - free: a
      - repeat: {times: 3000, steps: [device.sync]}
    """
    write(tmp_path, text)
    async with opened(tmp_path) as user:
        await user.presses("r")
        await user.sees("1 passed", "step 0 step 4,004")
        top = next(row for row in user.rows("memory") if "1 GiB┤" in row).partition("┤")[2]
    assert top.count("█") == 1
    assert top.index("█") == pytest.approx(len(top) / 4, abs=1.5)
