import pytest

from support import assert_passes, registry, write
from terminal import opened
from workbench.tui.typed import offer, to_yaml


async def test_mistakes_are_shown_and_what_is_saved_passes_headless(tmp_path, sim):
    saved = tmp_path / "typed.yaml"
    async with opened(tmp_path) as user:
        await user.types(":stream.create s\nalloc apple size=1 MiB stream=s\nfill ap")
        await user.sees("scenario 1 MiB", "apple → s", "buffer: a")
        await user.presses("tab", "enter")
        await user.sees("fill apple", panel="streams")
        await user.types("aloc b\n")
        await user.sees("aloc is not an operation: did you mean alloc?")
        await user.types("fill nobody\nstream.destroy s reset=none\nfree apple\n")
        await user.sees("dangling-stream:", "apple → s: DANGLING")
        await user.types("stream.create t\nstream.associate apple stream=t\nstream.destroy t\n")
        await user.sees("apple → none: reset when t was destroyed")
        await user.types("check apple size=1 MiB expect=check-failed\n")
        await user.presses("up", "up", "enter")
        await user.sees("step 11 of 11")
        await user.types(f"save {saved}\n")
        await user.sees("saved /", "· typed")
        await user.types("clear\n")
        await user.sees("Press : and type an operation", "scenario 0 B")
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
        await user.sees("✓ 4 - verify", "scenario 2 MiB")
        await user.types(f"save {kept}\n")
        await user.sees("✗ cannot write")
    assert kept.read_text() == "steps: [device.sync]"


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
