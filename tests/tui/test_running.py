"""Running and stepping, by keys, against a real worker on the simulator."""

from contextlib import nullcontext

from support import write
from terminal import opened, using
from workbench.tui.app import Workbench

RACE = """
    name: Handoff
    steps:
      - stream.create: {name: producer, nonblocking: true}
      - stream.create: {name: consumer, nonblocking: true}
      - alloc: {name: a, size: 1 MiB}
      - alloc: {name: b, size: 3 MiB}
      - fill: {buffer: a, stream: producer}
      - copy: {from: a, to: b, stream: consumer}
"""
SOUND = """
    name: Sound
    matrix: {n: [1, 2]}
    steps:
      - alloc: {name: a, size: $n * 1 MiB}
      - free: a
"""
PLUGIN = '''
    import os, signal, time
    from workbench import Context, Resource, hookimpl, operation

    class Gadget(Resource):
        kind = "gadget"

        def facts(self):
            return {"knobs": 11}

    @operation("gadget")
    def gadget(ctx: Context) -> None:
        """Make one."""
        ctx.register("mine", Gadget())

    @operation("die")
    def die(ctx: Context) -> None:
        """Take the worker down."""
        os.kill(os.getpid(), signal.SIGSEGV)

    @operation("hang")
    def hang(ctx: Context) -> None:
        """Never return."""
        time.sleep(1000)

    @hookimpl
    def workbench_operations():
        return [gadget, die, hang]
'''


async def test_run_all_rests_on_the_failure_and_reruns_it_once_mended(tmp_path):
    write(tmp_path, SOUND, "a/sound.yaml")
    race = write(tmp_path, RACE, "b/race.yaml")
    async with opened(tmp_path) as user:
        await user.presses("a")
        await user.sees("✓ 2 passed", "✗ 1 failed", "✓ Sound 2/2", "✗ Handoff")
        await user.sees(
            "stream: producer} ↳ writes a[0 : 1 MiB] on producer ✗ 8 - copy",
            "stream-race: reads it on consumer",
            "fix: record an event on producer",
            panel="steps",
        )
        await user.sees("✗ fill a", "✗ copy", panel="streams")
        await user.presses("6", "s")
        await user.sees("stream-race on line 8", panel="results", gone="Sound")

        race.write_text(race.read_text().replace("stream: consumer", "stream: producer"))
        await user.sees("· Handoff", "✓ 2 passed")
        await user.presses("f")
        await user.sees("✓ 3 passed", "No case failed")


async def test_stepping_forward_to_the_cursor_and_back(tmp_path):
    write(tmp_path, RACE)
    async with opened(tmp_path) as user:
        await user.presses("n")
        await user.sees("paused step 1 of 1", "▶ 4 - stream.create")
        await user.presses("down", "down", "down", "down", "g")
        await user.sees("paused step 4 of 4", "▶ 7 - fill", "scenario 4 MiB", "b 3 MiB")
        await user.presses("b")
        await user.sees("looking back step 3 of 4", "scenario 1 MiB", gone="b 3 MiB")
        await user.presses("<")
        await user.sees("step 0 of 4", "scenario 0 B", "Streams appear here")
        await user.presses("n")
        await user.sees("looking back step 1 of 4")
        await user.presses(">", "r")
        await user.sees("failed step 6 of 6", "stream-race")
        await user.presses("b")
        await user.sees("fill a", panel="streams", gone="✗")


async def test_the_app_outlives_a_crash_and_a_cancelled_hang(tmp_path):
    plugin = write(tmp_path, PLUGIN, "rough.py")
    write(tmp_path, "name: Dies\nsteps:\n  - gadget\n  - die", "a.yaml")
    write(tmp_path, "name: Hangs\nsteps:\n  - device.sync\n  - hang", "b.yaml")
    write(tmp_path, SOUND, "c.yaml")
    async with opened(tmp_path, plugins=[plugin]) as user:
        await user.presses("r")
        await user.sees("! 1 error", "crash on line 4", "mine gadget knobs 11")
        await user.sees("the worker died of SIGSEGV", panel="steps")
        await user.presses("down", "r")
        await user.sees("running in line 4", "▶ 4 - hang running")
        await user.presses("x")
        await user.sees("■ cancelled in line 4", "■ 4 - hang", "■ Hangs", "! 1 error")
        await user.presses("down", "r")
        await user.sees("✓ 2 passed")
        await user.presses("f")
        await user.sees("! error step 2 of 2", "✓ 2 passed")


async def test_a_small_terminal_shows_a_mismatch_and_reaches_every_panel(tmp_path):
    write(tmp_path, SOUND, "a.yaml")
    write(
        tmp_path,
        """
        name: "[bold]Wrong[/] \\e[2J"
        steps:
          - alloc: {name: a, count: 8, dtype: int32}
          - write: {buffer: a, value: "where(i == 5, 9, 1)"}
          - verify: {buffer: a, equals: 1}
        """,
        "b.yaml",
    )
    async with opened(tmp_path, (80, 24)) as user:
        await user.types("/wrong\n")
        await user.sees("[bold]Wrong[/] \\x1b[2J", "filter: wrong", gone="Sound")
        await user.presses("a", "2")
        await user.sees("index got expected 3 1 1 4 1 1 > 5 9 1 6 1 1", panel="steps")
        for key, text in (
            ("3", "scenario 32 B"),
            ("4", "write a"),
            ("5", "kernel_cache"),
            ("6", "mismatch on line 5"),
            ("7", "The simulator has no times"),
            ("?", "Run up to the cursor"),
        ):
            await user.presses(key)
            await user.sees(text)


async def test_an_invalid_file_is_mended_in_the_editor(tmp_path, monkeypatch):
    write(tmp_path, "name: Typo\nsteps:\n  - aloc: {name: a, size: 1}")
    monkeypatch.setenv("EDITOR", "sed -i s/aloc/alloc/")
    async with opened(tmp_path) as user:
        monkeypatch.setattr(user.app, "suspend", nullcontext)  # there is no terminal to hand over
        await user.sees(
            "size: 1} ⚠ aloc is not an operation fix: did you mean alloc?", panel="steps"
        )
        await user.presses("e")
        await user.sees("· Typo", gone="⚠")


async def test_switching_the_back_end_from_the_palette(tmp_path):
    write(tmp_path, SOUND)
    async with opened(tmp_path) as user:
        await user.presses("a")
        await user.sees("✓ 2 passed", "Simulated NVIDIA")
        await user.presses("ctrl+p")
        await user.types("back end")
        await user.sees("Switch to another back end", gone="Cancel the run")
        await user.presses("enter")
        await user.sees("the simulator, as AMD")
        await user.presses("down", "down", "down", "enter")
        await user.sees("Simulated AMD", gone="2 passed")
        await user.presses("a")
        await user.sees("✓ 2 passed", "Simulated AMD")


async def test_an_edited_plugin_runs_as_it_is_now(tmp_path):
    source = """
    from workbench import Finding, hookimpl, operation
    import reloaded_limits

    @operation("probe")
    def probe(ctx):
        if 1 > reloaded_limits.MOST:
            raise Finding("check-failed", "too many")

    @hookimpl
    def workbench_operations():
        return [probe]
    """
    plugin = write(tmp_path, source, "edited.py")
    helper = write(tmp_path, "MOST = 1", "reloaded_limits.py")
    write(tmp_path, "steps: [probe]")
    async with opened(tmp_path, plugins=[plugin]) as user:
        await user.presses("a")
        await user.sees("✓ 1 passed")
        plugin.write_text(plugin.read_text().replace("1 >", "2 >"))
        await user.presses("a")
        await user.sees("✗ 1 failed", gone="1 passed")
        helper.write_text("MOST = 2")
        await user.sees(gone="1 failed")
        await user.presses("a")
        await user.sees("✓ 1 passed")
        plugin.write_text("import no_such_module")
        await user.sees("⚠ 1 invalid", "did not load")


async def test_lanes_that_are_out_of_sight_are_counted(tmp_path):
    text = """
    matrix: {n: [40, 100]}
    steps:
      - alloc: {name: a, size: 8}
      - repeat: {times: $n, as: k, steps: [stream.create: s$k]}
      - fill: {buffer: a, stream: s0}
      - fill: {buffer: a, stream: s39}
    """
    write(tmp_path, text)
    async with opened(tmp_path) as user:
        await user.presses("a")
        await user.sees("✗ 2 failed")
        await user.sees("40 streams s0 ─✗ fill a", panel="streams")
        await user.types("/n=100\n")
        await user.sees("100 streams, of which 35 older ones are not drawn s0 ─✗", panel="streams")


async def test_captured_work_is_told_from_work_that_runs(tmp_path):
    text = """
    steps:
      - alloc: {name: a, size: 8}
      - memory.pool.create: cache
      - stream.create: s
      - graph.begin: s
      - fill: {buffer: a, stream: s}
      - graph.end: step
      - graph.launch: {graph: step, stream: s}
      - stream.query: s
    """
    write(tmp_path, text)
    async with opened(tmp_path) as user:
        await user.presses("a")
        await user.sees("✓ 1 passed")
        await user.sees("[capture", "(fill a)", "end]", "launch step", "? s", panel="streams")
        await user.sees("cache pool", "held 0", "step graph", "launches 1", panel="resources")


async def test_all_says_that_it_leaves_the_benchmarks_out():
    async with using(Workbench((), "sim"), (200, 50)) as user:
        await user.sees("SIMULATED", "benchmarks not run")
        left_out = sum("bench" in entry.heading["tags"] for entry in user.app.catalog.entries)
        await user.presses("a")
        await user.sees(
            f"of {len(user.app.catalog.entries) - left_out} cases, {left_out} benchmarks not run",
            f"{left_out} benchmarks left out",
        )
