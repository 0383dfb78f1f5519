"""The inspector, on the simulator and on the GPU that is present."""

import pytest

from support import cli, write
from terminal import SIZES, opened, using
from workbench.backends.choose import gpu_present
from workbench.tui.replay import replay
from workbench.tui.viewer import Viewer

WRONG = """
    steps:
      - alloc: {name: other, count: 100, dtype: float32}
      - alloc: {name: m, shape: [300, 2000], dtype: int32}
      - write: {buffer: m, value: i}
      - fill: {buffer: m, value: 7, offset: 4 * 310007, size: 12}
      - write: {buffer: other, value: i / 4, size: 200}
      - verify: {buffer: m, equals: i}
"""


@pytest.fixture(params=["sim", *filter(None, [gpu_present()])])
def backend(request):
    return request.param


@pytest.mark.parametrize("size", SIZES)
async def test_the_first_wrong_element_and_its_writer_are_found(tmp_path, backend, size):
    write(tmp_path, WRONG)
    async with opened(tmp_path, size, backend=backend) as user:
        await user.presses("r")
        await user.sees("press i to inspect the buffer")
        await user.presses("i")
        await user.sees(
            "m[155, 7] = 7, expected 310007 (the first wrong element)",
            "written by line 5: fill: {buffer: m, value: 7",
            "310006 ›7≠310007",  # noqa: RUF001
            "7≠310009 310010",
        )
        await user.presses(".")
        await user.sees(
            "m[155, 10] = 310010", "written by line 4: write:", gone=", expected 310010"
        )
        await user.presses("end")
        await user.sees("m[299, 1999] = 599999", "kept only near the first and the last")
        await user.presses("!", "d")
        await user.sees("as hex", "m[1240028] = 0x07")


async def test_going_to_an_index_a_dtype_and_unwritten_bytes(tmp_path, backend):
    write(tmp_path, WRONG)
    async with opened(tmp_path, backend=backend) as user:
        await user.presses("r")
        await user.sees("1 failed")
        await user.types("i\nother[49]\n")
        await user.sees("other[49] = 12.25", "12.25 ··", "200 B unwritten", "[200 : 400] unwritten")
        for typed, seen in (
            ("m[2, -1]", "m[2, 1999] = 5999"),
            ("17", "m[0, 17] = 17"),
            ("other[4] as uint32", f"other[4] = {0x3F800000}"),
            ("as int16", "float32 [100] as int16"),
            ("m[300, 0]", "m has no element [300, 0]: its shape is [300, 2000]"),
            ("othr", "did you mean other?"),
            ("as float33", "did you mean float32?"),
            ("m[x]", "an index must be a whole number"),
        ):
            await user.types(f"\n{typed}\n")
            await user.sees(seen)
            await user.presses("escape")


async def test_every_kind_of_memory_can_be_read(tmp_path, backend):
    kinds = {
        "alloc: {name: a, size: 8 GiB, dtype: int64}": "8 GiB, device0, no stream",
        "alloc: {name: b, size: 4 MiB, dtype: int64, stream: s}": "device0, stream s",
        "alloc: {name: c, size: 4 MiB, dtype: int64, memory: pinned}": "pinned",
        "alloc: {name: d, size: 4 MiB, dtype: int64, memory: pageable}": "pageable",
        "alloc: {name: e, size: 4 MiB, dtype: int64, memory: managed}": "managed",
        "vmm.alloc: {name: f, size: 4 MiB, dtype: int64, resident: [0, 0]}": (
            "access read and write: device0"
        ),
    }
    # A case for each, so that each buffer is first read while its write is still pending.
    for name, made in zip("abcdef", kinds, strict=True):
        text = f"""
        steps:
          - stream.create: {{name: s, nonblocking: true}}
          - {made}
          - stream.delay: {{stream: s, time: 300 ms}}
          - write: {{buffer: {name}, value: 3 * i, offset: 2 MiB - 16, size: 32, stream: s}}
        """
        write(tmp_path, text, f"{name}.yaml")
    async with opened(tmp_path, backend=backend) as user:
        for name, facts in zip("abcdef", kinds.values(), strict=True):
            await user.types("vi")
            await user.sees("paused")
            await user.sees(facts, f"{name}[0] = ··", panel="buffer")
            await user.presses(".")
            await user.sees("786426", "786429", "786432", "786435 ··", "written by line 5 on")
            await user.types("1j")


async def test_looking_adds_no_order_and_trims_no_pool(tmp_path, backend):
    text = """
    steps:
      - stream.create: {name: s, nonblocking: true}
      - stream.create: {name: t, nonblocking: true}
      - memory.pool.create: cache
      - alloc: {name: a, size: 1 KiB}
      - alloc: {name: gone, size: 1 MiB, pool: cache, stream: s}
      - free: gone
      - fill: {buffer: a, value: 5, stream: s}
      - check: {of: cache, held: "> 0"}
      - fill: {buffer: a, value: 6, stream: t}
        expect: stream-race
    """
    write(tmp_path, text)
    async with opened(tmp_path, backend=backend) as user:
        await user.types("nnnnnnn")
        await user.sees("step 7 of 7")
        await user.presses("i")
        await user.sees("a[0] = 5")
        await user.presses("r")
        await user.sees("✓ 1 passed", "The buffers have been freed")


async def test_the_last_touch_is_known_through_views_rows_and_graphs(tmp_path, backend):
    text = """
    steps:
      - stream.create: s
      - alloc: {name: a, size: 1000}
      - view: {name: tail, of: a, offset: 900}
      - fill: {buffer: a, value: 1}
      - fill: {buffer: a, value: 2, size: 4, rows: 40, pitch: 10}
      - graph.begin: s
      - fill: {buffer: tail, value: 3, stream: s}
      - graph.end: g
      - repeat: {times: 2, steps: [graph.launch: {graph: g, stream: s}]}
      - verify: {buffer: a, equals: 1}
    """
    write(tmp_path, text)
    async with opened(tmp_path, backend=backend) as user:
        await user.types("nnnnnnn")
        await user.sees("step 7 of 7")
        await user.presses("i")
        await user.sees("Values cannot be read during a capture", "written by line 6 on")
        await user.presses("r")
        await user.sees("a[0] = 2, expected 1", "written by line 6", "more ranges: 76 after")
        await user.sees("6 - fill: {buffer: a, value: 2", panel="finding")
        await user.presses("end")
        await user.sees("a[999] = 3", "line 10 on s in launch 2 of g (captured at line 8)")


async def test_what_the_simulator_cannot_know_is_not_shown_as_a_value(tmp_path):
    text = """
    steps:
      - alloc: {name: a, size: 16}
      - kernel.get: {name: k, entry: f, source: "__global__ void f(char* a) {}"}
      - kernel.launch: {kernel: k, grid: 1, block: 1, args: [write: a]}
    """
    write(tmp_path, text)
    async with opened(tmp_path) as user:
        await user.presses("v", "i")
        await user.sees("a[0] = ?", "the simulator cannot run the kernel")


async def test_it_says_where_values_are_not_kept(tmp_path):
    scenario = write(tmp_path, WRONG)
    write(tmp_path, "steps: [device.sync]", "then.yaml")
    async with opened(tmp_path) as user:
        await user.presses("a")
        await user.sees("1 passed", "1 failed", "press i to inspect")
        await user.presses("i")
        await user.sees("have been freed", "m[155, 7] = 7, expected 310007")
        await user.presses("v")
        await user.sees("written by line 5", "1 failed", gone="freed")
        await user.presses("b")
        await user.sees("Values at earlier steps are not kept", gone="310006")
        await user.presses(">", "x")
        await user.sees("have been freed", "1 failed")
    saved = tmp_path / "run.jsonl"
    assert cli("run", scenario, "--backend", "sim", "--save", saved).code == 1
    async with using(Viewer(replay(saved), saved.name)) as user:
        await user.presses("i")
        await user.sees("A saved run keeps no values", "7≠310008", "line 5 writes m[1240028 :")


async def test_a_failed_case_that_is_held_is_cleaned_up_on_quitting(tmp_path):
    source = """
    import pathlib
    from workbench import Finding, hookimpl, operation

    @operation("spoil")
    def spoil(ctx):
        ctx.on_cleanup(pathlib.Path(__file__).with_name("tidied").touch)
        raise Finding("check-failed", "no")

    @hookimpl
    def workbench_operations():
        return [spoil]
    """
    write(tmp_path, "steps: [spoil]")
    async with opened(tmp_path, plugins=[write(tmp_path, source, "untidy.py")]) as user:
        await user.presses("r")
        await user.sees("1 failed")
        assert not (tmp_path / "tidied").exists()
        await user.presses("q")
    assert (tmp_path / "tidied").exists()
