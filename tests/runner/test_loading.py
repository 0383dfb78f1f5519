"""A broken plugin is reported by name, and the rest still load."""

import pytest

from support import cli, cli_run, write
from workbench.runner.plugins import Registry
from workbench.runner.suite import load_suite

HEAD = "from workbench import hookimpl, operation\n"


def offering(definition, name="mine"):
    hook = "@hookimpl\ndef workbench_operations(): return [op]\n"
    return f'@operation("{name}")\n{definition}\n{hook}'


GOOD = offering("def op(ctx): ...", "good")
BROKEN = [
    ("import no_such_module", "No module named 'no_such_module' ("),
    ("def f(:", "SyntaxError"),
    ("raise SystemExit(3)", "SystemExit"),
    ("", "implements no hook"),
    ("@hookimpl\ndef workbench_operation(): ...", "did you mean workbench_operations?"),
    (offering("def op(ctx): ...") + "def workbench_scenario(): ...", "mean workbench_scenarios?"),
    ("def workbench_operations(): ...", "lacks @hookimpl"),
    ("@hookimpl\ndef workbench_event(evnt): ...", "evnt"),
    ("@hookimpl\ndef workbench_operations(): return [len]", "len lacks @operation"),
    ("@hookimpl\ndef workbench_scenarios(): return 'gone.yaml'", "gone.yaml, which does not exist"),
    ("@operation\ndef op(ctx): ...", 'write @operation("name")'),
    (offering("def op(ctx): ...", "alloc"), "alloc belongs to plugin memory"),
    (offering("def op(ctx): ...", "repeat"), "cannot name an operation"),
    (offering("def op(): ..."), "must take the context"),
    (offering("def op(ctx, x: set): ..."), "mine: x: a scenario has no way"),
    (offering("def op(ctx): yield"), "would never run"),
    (offering("async def op(ctx): ..."), "would never run"),
]


@pytest.mark.parametrize(("source", "words"), BROKEN, ids=[words for _, words in BROKEN])
def test_a_broken_plugin_stops_no_other(tmp_path, source, words):
    files = [write(tmp_path, HEAD + source, "bad.py"), write(tmp_path, HEAD + GOOD, "good.py")]
    registry = Registry(files)
    (broken,) = registry.broken
    assert (broken.name, words in broken.error) == ("bad", True), broken.error
    assert "mine" not in registry.operations
    assert [registry.operations[name].plugin for name in ("good", "alloc")] == ["good", "memory"]


def test_the_list_shows_version_origin_operations_and_faults(tmp_path):
    good = write(tmp_path, f"{HEAD}{GOOD}__version__ = '2.5'", "good.py")
    bad = write(tmp_path, "1 / 0", "bad.py")
    outcome = cli("plugins", "--plugin", good, "--plugin", bad)
    assert outcome.code == 1
    assert f"good 2.5 ({good})\n    good\n" in outcome.output
    assert f"bad ({bad})\n    did not load: ZeroDivisionError" in outcome.output
    assert "(gpu-workbench)\n    alloc, free" in outcome.output


def test_a_plugin_file_imports_its_neighbours_and_bundles_scenarios(tmp_path):
    scenario = write(tmp_path, "steps: [device.sync]", "own.yaml")
    write(tmp_path, f"PATH = {str(scenario)!r}", "neighbour_of_plugin.py")
    hook = "@hookimpl\ndef workbench_scenarios(): return [PATH]"
    plugin = write(tmp_path, f"{HEAD}from neighbour_of_plugin import PATH\n{hook}", "extra.py")
    assert load_suite([], Registry([plugin]))[-1].file == "extra/own.yaml"


def test_listeners_hear_the_run_and_one_that_raises_is_dropped(tmp_path):
    hook = f"{HEAD}@hookimpl\ndef workbench_event(event): "
    ears = write(tmp_path, hook + "print('heard', event['type'], event.get('case'))", "ears.py")
    deaf = write(tmp_path, hook + "1 / 0", "deaf.py")
    outcome = cli_run(write(tmp_path, "steps: [device.sync]"), "--plugin", deaf, "--plugin", ears)
    assert outcome.code == 0
    heard = [line[6:] for line in outcome.output.splitlines() if line.startswith("heard")]
    assert (heard[0], heard[-2:]) == ("run_started None", ["case_finished 0", "run_finished None"])
    assert "step 0" in heard
    assert outcome.output.count("stopped listening: ZeroDivisionError") == 1
