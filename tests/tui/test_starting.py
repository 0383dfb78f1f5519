"""The first start, later starts, and fast fingers."""

import shutil

import pytest

from support import ROOT, write
from terminal import SIZES, opened, using
from workbench.tui.app import Workbench


@pytest.mark.parametrize("size", SIZES)
async def test_two_keys_show_a_race_and_its_fix(size, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with using(Workbench((), "sim"), size) as user:
        await user.sees("name: A race, and its fix", "SIMULATED")
        await user.presses("r", "4")
        await user.sees("✗A fill a", "no wait ▶✗B copy b", "● ready", "─○ ready ▏copy b")
        await user.sees("stream-race, as expected", "fix: record an event", panel="finding")


async def test_the_theme_and_the_last_folder_come_back(tmp_path):
    write(tmp_path, "name: Earlier\nsteps: [device.sync]", "first/a.yaml")
    write(tmp_path, "name: Later\nsteps: [device.sync]", "second/a.yaml")
    async with opened(tmp_path / "first") as user:
        await user.presses("t")
    async with using(Workbench((), "sim")) as user:
        await user.sees("name: Earlier", "A race, and its fix")
        assert not user.app.current_theme.dark
        await user.types("onowhere\n")
        await user.sees("nowhere does not exist")
        await user.presses("escape")
        await user.types(f"o{tmp_path}/second\n")
        await user.sees("name: Later", gone="Earlier")
    async with using(Workbench((), "sim")) as user:
        await user.sees("name: Later")
        await user.types("o\n")
        await user.sees("name: A race", gone="Later")


@pytest.mark.parametrize("text", [None, "", "[1]", '{"format": 2, "dark": false}'])
async def test_it_starts_whatever_was_remembered(state, text):
    state.parent.mkdir(parents=True)
    shutil.copy(ROOT / "tests/samples/ui-format-1.json", state)
    if text is not None:
        state.write_text(text)
    async with using(Workbench((), "sim")) as user:
        await user.sees("name: A race")
        assert user.app.current_theme.dark == (text is not None)


async def test_keys_after_the_filter_never_land_in_it(tmp_path):
    write(tmp_path, "name: One\nsteps: [device.sync]", "a.yaml")
    write(tmp_path, "name: Two\nsteps: [device.sync]", "b.yaml")
    async with opened(tmp_path) as user:
        await user.types("2/two\na6")
        await user.sees("✓ 1 passed of 2 cases", "filter: two ", "✓ passed Two")


async def test_the_reason_for_a_skip_is_whole(tmp_path):
    write(tmp_path, "requires: {hardware: true}\nsteps: [device.sync]")
    async with opened(tmp_path, (80, 24)) as user:
        await user.presses("r", "6")
        await user.sees("↷ skipped", panel="results")
        await user.sees(f"skipped: {user.app.entry.result['reason']}", panel="finding")


async def test_the_filter_knows_each_familys_name_and_the_console_has_help():
    async with using(Workbench((), "sim")) as user:
        await user.sees("SIMULATED")
        for words, folder in (("sdma", "fill"), ("multi-device", "vmm")):
            await user.types(f"/{words}\n")
            await user.sees(f"· {folder}", panel="scenarios", gone="hazards")
            await user.presses("escape")
        await user.types(":help\n")
        await user.sees("help OPERATION explains one")
        await user.types("help alloc\n")
        await user.sees("arguments: name, size")
