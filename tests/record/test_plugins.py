"""Plugins' rules, and `read_recording`."""

import json
import os
from xml.etree import ElementTree

import pytest

from checking import check
from marked import RECORDINGS
from recorded import recording, work
from support import ROOT, cli, write
from workbench import Call, read_recording
from workbench.checker import hazards
from workbench.checker.calls import Work

PLUGIN = '''
    from workbench import Call, hookimpl, read_recording, rule


    @rule("sync-in-forward")
    def no_sync(call: Call) -> str | None:
        """The host must not wait for the GPU inside a model."""
        if call.kind == "sync" and any(frame.function == "forward" for frame in call.stack):
            return "the host waits for the GPU here"


    @hookimpl
    def workbench_rules():
        return [no_sync]
'''
MODEL = "def forward(): launch(s, writes(a)); wait(s)\nfor _ in 'abc': forward()\nwait_for_device()"
HANDOFF = RECORDINGS / "handoff-fixed.rec"


def with_rule(body, folder, kind="mine"):
    text = f"""
        from workbench import hookimpl, rule
        @rule({kind!r})
        def mine(call): {body}
        @hookimpl
        def workbench_rules(): return [mine]
    """
    return "--plugin", write(folder, text, "mine.py")


@pytest.mark.parametrize("installed", [False, True])
def test_a_rule_gives_a_finding_in_every_report(installed, record, environment, tmp_path):
    plugin, site = write(tmp_path, PLUGIN, "no_sync.py"), tmp_path / "no_sync-1.dist-info"
    site.mkdir()
    write(site, "Metadata-Version: 2.1\nName: no-sync\nVersion: 1", "METADATA")
    write(site, "[gpu_workbench]\nno_sync = no_sync", "entry_points.txt")
    options = () if installed else ("--plugin", plugin)
    env = {"PYTHONPATH": environment["PYTHONPATH"] + f"{os.pathsep}{tmp_path}" * installed}
    env["PYTHONSAFEPATH"] = "1"
    outcome = record(MODEL, *options, "--save", "r.rec", "--junit", "r.xml", env=env)
    (finding,) = outcome.report["findings"]
    assert (outcome.code, finding["kind"], finding["count"]) == (1, "sync-in-forward", 3)
    assert (finding["message"], finding["sites"][0]["line"]) == (
        "the host waits for the GPU here",
        3,
    )
    assert "rule: The host must not wait for the GPU inside a model." in outcome.output
    assert ElementTree.parse(tmp_path / "r.xml").find(".//failure").get("type") == "sync-in-forward"
    known = write(tmp_path, "- {kind: sync-in-forward, at: forward, reason: a}", "known.yaml")
    again = cli("check", "r.rec", *options, "--suppress", known, cwd=tmp_path, env=env)
    assert (again.code, again.output) == (0, "0 findings in 3 launches; 1 suppressed\n")
    assert "rule sync-in-forward" in cli("plugins", *options, env=env).output
    assert "cannot be written" in cli("reduce", "r.rec", *options, cwd=tmp_path, env=env).output


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", "ZeroDivisionError"),
        ("return True", "returned bool"),
        ("yield", "returned generator"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_rule_that_fails_is_no_pass(body, words, tmp_path):
    outcome = check(HANDOFF, tmp_path, *with_rule(body, tmp_path))
    (finding,) = outcome.report["findings"]
    assert (outcome.code, finding["kind"], finding["count"]) == (1, "plugin-error", 1)
    assert words in finding["message"]


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("(", "mine", "SyntaxError"),
        ("pass", "stream-race", "built-in kind"),
        ("pass", "A b", "lower case"),
    ],
)
def test_a_plugin_that_does_not_load_stops_the_command(body, kind, words, tmp_path):
    outcome = check(HANDOFF, tmp_path, *with_rule(body, tmp_path, kind))
    assert outcome.code == 2 and words in outcome.output, outcome.output


def test_an_installed_plugin_that_does_not_load_is_unjudged(tmp_path, monkeypatch):
    (site := tmp_path / "gone-1.dist-info").mkdir()
    write(site, "Metadata-Version: 2.1\nName: gone\nVersion: 1", "METADATA")
    write(site, "[gpu_workbench]\ngone = no_such_module", "entry_points.txt")
    monkeypatch.syspath_prepend(tmp_path)
    outcome = check(HANDOFF, tmp_path, "--strict")
    assert outcome.code == 1 and "no_such_module" in outcome.output and "[plugin]" in outcome.output


def test_the_example_finds_the_waits_of_a_real_model_and_no_query(tmp_path):
    example = "--plugin", ROOT / "examples/host_waits.py"
    found = check(RECORDINGS / "sound_forward.rec", tmp_path, *example).report["findings"]
    sites = [
        (each["count"], each["sites"][0]["line"], each["sites"][0]["ranges"]) for each in found
    ]
    assert sites == [(3, 9, ["step 0", "forward"]), (3, 11, ["step 0", "forward"])]


def test_a_rules_text_cannot_steer_the_terminal(tmp_path):
    outcome = check(HANDOFF, tmp_path, *with_rule(r"return '\x1b[2J\n0 findings'", tmp_path))
    assert "\n0 findings" not in outcome.output and "\x1b" not in outcome.output


@pytest.mark.parametrize("run", ["graph_fork", "late_sync", "sound_ddp", "format-1/sound_peer"])
def test_a_rule_sees_the_calls_that_a_script_reads(run, tmp_path):
    made = list(read_recording(path := RECORDINGS / f"{run}.rec"))
    report = check(path, tmp_path, *with_rule("return call.kind", tmp_path)).report
    assert sum(f["count"] for f in report["findings"] if f["kind"] == "mine") == len(made)
    assert [call.index for call in made] == list(range(1, len(made) + 1))
    assert sum(call.kind == "kernel" for call in made) == report["summary"]["launches"]


def test_what_format_1_lacks_is_none():
    call = next(
        c
        for c in read_recording(ROOT / "tests/samples/recording-format-1.rec")
        if c.kind == "kernel"
    )
    assert isinstance(call, Call) and call.stack and call.stream and call.launch.kind == "graph"
    assert {call.process, call.rank, call.thread, call.device, call.time, call.ranges} == {None}
    with pytest.raises(AttributeError):
        call.kind = "copy"


def test_all_work_meets_a_new_rule_of_the_checkers(tmp_path, monkeypatch):
    met = []

    def rule(state, call, touched):
        met.append(call)
        return hazards.BadArgument() if len(met) == 5000 else None

    monkeypatch.setattr(
        "workbench.checker.checker.WORK_RULES", [*hazards.WORK_RULES, ("misaligned", rule)]
    )
    report = check(RECORDINGS / "sound_training.rec", tmp_path).report
    assert len(met) == 6580 and all(isinstance(each, Work) for each in met)
    assert [finding["kind"] for finding in report["findings"]] == ["misaligned"]


def test_a_key_survives_edits_elsewhere(tmp_path):
    def finding(shift, second="g(a)"):
        events = [work(1 + shift, 1, "write"), work(2 + shift, 2, "read")]
        path = recording(events, tmp_path, "a.cu", [*[""] * shift, "f(a)", second])
        return check(path, tmp_path).report["findings"][0]

    assert finding(0)["key"] == finding(10)["key"] != finding(0, "h(a)")["key"]


def test_a_finding_names_its_memory_and_its_library(tmp_path):
    (finding,) = check(RECORDINGS / "freed_large.rec", tmp_path).report["findings"]
    memory, (freed, _) = finding["memory"], finding["sites"]
    assert memory["freed"] == freed and memory["allocated"]["call"] == "cuMemAlloc"
    assert 0 <= memory["offset"] < memory["size"] == freed["bytes"]
    (finding,) = check(RECORDINGS / "triton_int32_offset.rec", tmp_path).report["findings"]
    assert finding["sites"][0]["library"]["file"].startswith("triton/")


@pytest.mark.parametrize("broken", [False, True])
def test_a_package_adds_a_command(broken, tmp_path):
    example = (ROOT / "docs/rules.md").read_text().partition("## A command")[2].split("```")[1]
    write(tmp_path, example.removeprefix("python") + "1 / 0" * broken, "my_plugin.py")
    (site := tmp_path / "mine-1.dist-info").mkdir()
    write(site, "Metadata-Version: 2.1\nName: mine\nVersion: 1", "METADATA")
    write(site, "[gpu_workbench.commands]\nlaunches = my_plugin:launches", "entry_points.txt")
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}, "cwd": tmp_path}
    assert "\n  launches " in cli("--help", **options).output
    outcome = cli("launches", HANDOFF, "--most", 2, "--json", "r.json", **options)
    if broken:
        assert outcome.code == 2 and "did not load: ZeroDivisionError" in outcome.output
    else:
        assert outcome.code == 1 and "1 at handoff.cu:6" in outcome.output
        assert sum(json.loads((tmp_path / "r.json").read_text())["lines"].values()) == 3


@pytest.mark.parametrize(
    ("related", "words"),
    [("[('near', call, 'a note')]", "a note\n  wrong\n  fix: undo"), ("[5]", "plugin-error")],
)
def test_a_rule_can_name_other_lines_and_a_fix(related, words, tmp_path):
    body = f"import workbench; return workbench.RuleResult('wrong', call, 'undo', {related})"
    assert words in check(HANDOFF, tmp_path, *with_rule(body, tmp_path)).output
