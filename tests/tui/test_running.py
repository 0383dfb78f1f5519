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
CORRECT = """
    name: Correct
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


async def test_run_all_rests_on_the_failure_and_reruns_it_once_fixed(tmp_path):
    write(tmp_path, CORRECT, "a/correct.yaml")
    race = write(tmp_path, RACE, "b/race.yaml")
    async with opened(tmp_path) as user:
        await user.presses("a")
        await user.sees("✓ 2 passed", "✗ 1 failed", "✓ Correct 2/2", "✗ Handoff")
        await user.sees("✓ 7» - fill", "✗ 8» - copy", panel="steps")
        await user.sees("✗A fill a", "✗B copy b", panel="timeline")
        await user.presses("6", "s")
        await user.sees("stream-race on line 8", panel="results", gone="Correct")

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
        await user.sees("paused step 4 of 4", "▶ 7 - fill", "4 MiB of 16 GiB", "b 3 MiB")
        await user.presses("b")
        await user.sees("looking back step 3 of 4", "1 MiB of 16 GiB", gone="b 3 MiB")
        await user.presses("<")
        await user.sees("step 0 of 4", "Streams appear here", gone="1 MiB of")
        await user.presses("n")
        await user.sees("looking back step 1 of 4")
        await user.presses(">", "r")
        await user.sees("failed step 6 of 6", "stream-race")
        await user.presses("b")
        await user.sees("fill a", panel="timeline", gone="✗")


async def test_the_app_outlives_a_crash_and_a_cancelled_hang(tmp_path):
    plugin = write(tmp_path, PLUGIN, "rough.py")
    write(tmp_path, "name: Dies\nsteps:\n  - gadget\n  - die", "a.yaml")
    write(tmp_path, "name: Hangs\nsteps:\n  - device.sync\n  - hang", "b.yaml")
    write(tmp_path, CORRECT, "c.yaml")
    async with opened(tmp_path, plugins=[plugin]) as user:
        await user.presses("r")
        await user.sees("! 1 error", "9 Finding: crash", "mine gadget knobs 11")
        await user.sees("the worker died of SIGSEGV", panel="finding")
        await user.presses("down", "r")
        await user.sees("running at line 4", "▶ 4 - hang running")
        await user.presses("x")
        await user.sees("■ cancelled at line 4", "■ 4 - hang", "■ Hangs", "! 1 error")
        await user.presses("down", "r")
        await user.sees("✓ 2 passed")
        await user.presses("f")
        await user.sees("! error step 2 of 2", "✓ 2 passed")


async def test_a_small_terminal_shows_a_mismatch_and_reaches_every_panel(tmp_path):
    write(tmp_path, CORRECT, "a.yaml")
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
        await user.sees("[bold]Wrong[/] \\x1b[2J", "filter: wrong", gone="Correct")
        await user.presses("a", "2")
        await user.sees("index 1 2 3 4 5 6 7 got 1 1 1 1 9 1 1 expected 1 1", panel="finding")
        for key, text in (
            ("3", "32 B of 16 GiB"),
            ("4", "write a"),
            ("5", "kernel_cache"),
            ("6", "mismatch on line 5"),
            ("7", "the simulator measures no times"),
            ("8", "a[5] = 9, expected 1"),
            ("?", "Run up to the cursor"),
        ):
            await user.presses(key)
            await user.sees(text)


async def test_an_invalid_file_is_fixed_in_the_editor(tmp_path, monkeypatch):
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
    write(tmp_path, CORRECT)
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


async def test_all_says_that_it_leaves_the_benchmarks_out():
    async with using(Workbench((), "sim"), (200, 50)) as user:
        await user.sees("SIMULATED", "benchmarks not run")
        left_out = sum("bench" in entry.heading["tags"] for entry in user.app.catalog.entries)
        await user.presses("a")
        await user.sees(
            f"of {len(user.app.catalog.entries) - left_out} cases, {left_out} benchmarks not run",
            f"{left_out} benchmarks left out",
        )


async def test_the_failure_that_a_batch_rests_on_is_in_view(tmp_path):
    for number in range(30):
        write(tmp_path, "steps: [device.sync]", f"good{number}.yaml")
    write(tmp_path, "steps: [check: {of: device0, used: 1}]", "last.yaml")
    async with opened(tmp_path, (120, 36)) as user:
        await user.presses("a")
        await user.sees("30 passed", "9 Finding")
        await user.presses("6")
        await user.sees("✗ failed last", panel="results")
        await user.sees("✗ last", panel="scenarios")


async def test_a_case_that_runs_elsewhere_and_a_key_that_waits_are_shown(tmp_path):
    write(tmp_path, "name: Slow\nsteps: [repeat: {times: 9999999, steps: [device.sync]}]", "a.yaml")
    write(tmp_path, "name: Quick\nsteps: [device.sync]", "b.yaml")
    async with opened(tmp_path, (80, 24)) as user:
        await user.presses("r")
        await user.sees("▶ running")
        await user.presses("down")
        await user.sees("not run (Slow is running)")
        await user.presses("r")
        await user.sees("… queued (Slow is running, 1 key waiting)", "… Quick")
        await user.presses("x")
        await user.sees("■ Slow", "· Quick", gone="waiting")


async def test_a_small_screen_keeps_the_fix_and_marks_the_step_that_failed(tmp_path):
    steps = "stream.create: s", "alloc: {name: a, size: 4, stream: s}"
    steps += "stream.destroy: {stream: s, reset: none}", "free: a"
    write(tmp_path, "steps:\n" + "".join(f"  - {step}\n" for step in steps))
    async with opened(tmp_path, (80, 24)) as user:
        await user.presses("r", "4")
        await user.sees("more row", "fix: ", "✗ free", "it failed, and queued no work")


async def test_running_the_failed_cases_clears_a_filter_that_hides_them(tmp_path):
    write(tmp_path, "name: Bad\nsteps: [{alloc: {name: a, size: 4}}, free: a, free: a]", "a.yaml")
    write(tmp_path, "name: Good\nsteps: [device.sync]", "b.yaml")
    async with opened(tmp_path) as user:
        await user.presses("a")
        await user.sees("1 passed", "1 failed")
        await user.types("/good\nf")
        await user.sees("name: Bad", "✗ Bad", gone="filter: good")
