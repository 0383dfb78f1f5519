import pytest
from textual import events

from support import assert_passes, cli, registry, write
from terminal import opened
from workbench.tui.typed import offer, to_yaml


async def test_mistakes_are_shown_and_what_is_saved_passes_headless(tmp_path, sim):
    saved = tmp_path / "typed.yaml"
    async with opened(tmp_path) as user:
        await user.types(":stream.create s\nalloc apple size=1 MiB stream=s\nfill ap")
        await user.sees("1 MiB of 16 GiB", "apple → s", "buffer: a")
        await user.presses("tab", "enter")
        await user.sees("fill apple", panel="timeline")
        await user.types("aloc b\n")
        await user.sees("aloc is not an operation", "fix: did you mean alloc?")
        await user.types("fill nobody\nstream.destroy s reset=none\nfree apple\n")
        await user.sees("dangling-stream:", "apple → s: DANGLING")
        await user.types("stream.create t\nstream.associate apple stream=t\nstream.destroy t\n")
        await user.sees("apple → no stream, since t was destroyed")
        await user.types("check apple size=1 MiB expect=check-failed\n")
        await user.presses("up", "up", "enter")
        await user.sees("step 11 of 11")
        await user.types(f"save {saved}\n")
        await user.sees("saved /", "· typed")
        await user.types("clear\n")
        await user.sees("Press : and type an operation", gone="1 MiB of")
    text = saved.read_text()
    assert "  - free: apple\n    expect: dangling-stream\n" in text
    assert "  # invalid-argument: fill: nobody\n" in text
    assert_passes(sim, text)


async def test_the_console_gets_its_buffers_back_after_losing_the_worker(tmp_path):
    kept = write(tmp_path, "steps: [device.sync]")
    async with opened(tmp_path, (80, 24)) as user:
        await user.types(":alloc a size=2 MiB\nfill a value=7\n")
        await user.sees("step 2 of 2")
        user.app.jobs.controller.worker.kill()
        await user.types("device.sync\n")
        await user.sees("crash:")
        await user.types("verify a equals=7\n")
        await user.sees("✓ 4 - verify", "2 MiB of 16 GiB")
        await user.types(f"save {kept}\n")
        await user.sees("✗ cannot write")
    assert kept.read_text() == "steps: [device.sync]"


async def test_a_scenario_is_built_saved_and_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with opened(tmp_path, (80, 24)) as user:
        await user.types(":alloc a size=1 KiB\nfill a value=7\nverify a equals=7\nsave mine\n")
        await user.sees("saved mine.yaml")
        await user.presses("escape")
        await user.types("/mine\nr6")
        await user.sees("✓ passed mine", panel="results")
        await user.presses("q")
    assert user.app.return_code == 0


@pytest.mark.parametrize("saves", [True, False])
async def test_quitting_asks_before_typed_steps_are_lost(tmp_path, monkeypatch, sim, saves):
    monkeypatch.chdir(tmp_path)
    taken = write(tmp_path, "steps: [device.sync]", "console.yaml")
    async with opened(tmp_path) as user:
        await user.types(":alloc a size=1 KiB\n")
        await user.presses("ctrl+q")
        await user.sees("The console has steps that are not saved")
        await user.presses("enter")
        await user.sees("cannot write console.yaml", gone="not saved")
        await user.presses("ctrl+q")
        await (user.types("kept\n") if saves else user.presses("ctrl+q"))
        await user.sees_it_exit()
    assert taken.read_text() == "steps: [device.sync]"
    assert (tmp_path / "kept.yaml").exists() == saves
    if saves:
        assert_passes(sim, (tmp_path / "kept.yaml").read_text())


async def test_pasted_lines_run_in_turn(tmp_path):
    async with opened(tmp_path) as user:
        await user.presses(":")
        user.app.post_message(events.Paste("alloc a size=8\r\nfill a\nfree"))
        await user.types(" a\n")
        await user.sees("✓ 3 - fill: a", "✓ 4 - free: a")


async def test_the_console_says_what_a_batch_says(tmp_path):
    mistakes = [
        ("device.reset", "device.reset", "device.pairs and device.sync"),
        ("stream.synchronize", "stream.synchronize", "did you mean stream.sync?"),
        ("kernel.get k", "kernel.get: k", "kernel.get needs kind, direction, source or file"),
        ("fill nobody", "fill: nobody", "no earlier step makes nobody"),
    ]
    for number, (_, step, _) in enumerate(mistakes):
        write(tmp_path, f"steps:\n  - {step}", f"{number}.yaml")
    said = cli("run", tmp_path, "--backend", "sim").output
    async with opened(tmp_path) as user:
        await user.presses(":")
        for typed, _, words in mistakes:
            await user.types(f"{typed}\n")
            await user.sees(words, panel="finding" if "nobody" in words else "console")
            assert words in said


@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("free a", "free: a"),
        ("alloc a size=1 GiB stream=s", "alloc: {name: a, size: 1 GiB, stream: s}"),
        ("write a value=where(i == 3, 1, 2)", 'write: {buffer: a, value: "where(i == 3, 1, 2)"}'),
        ("check device0 used=< 2 MiB", 'check: {of: device0, used: "< 2 MiB"}'),
        ("vmm.alloc v size=1 resident=[0, 1]", "vmm.alloc: {name: v, size: 1, resident: [0, 1]}"),
        ("fill: {buffer: a}", "fill: {buffer: a}"),
    ],
)
def test_a_typed_line_becomes_yaml(line, step):
    assert to_yaml(line, registry().operations) == (step, {})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("zone.a", ["zone.alloc "]),
        ("free ", ["a"]),
        ("free a st", ["stream="]),
        ("free a stream=", ["s"]),
        ("alloc b memory=p", ["pinned", "pageable"]),
        ("free a expect=dou", ["double-free"]),
        ("check a mo", ["moves="]),
        ("nonsense ", []),
    ],
)
def test_completion_offers_what_fits_there(line, words):
    things = [
        {"kind": "buffer", "name": "a", "alive": True, "facts": {"moves": 0}},
        {"kind": "buffer", "name": "freed", "alive": False},
        {"kind": "stream", "name": "s", "alive": True},
    ]
    assert offer(line, registry().operations, things).words == words
