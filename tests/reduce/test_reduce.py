"""From a recording to the bug and its fix."""

import re
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from checking import check, reduced
from exporting import programs
from marked import BUGS, RECORDINGS
from recorded import PINNED, A, random_events, recording, work
from support import Outcome, cli, load, results, write
from workbench.cli.reduce import command
from workbench.trace import events as e


def reduce(folder, *arguments):
    """The command, in this process."""
    with chdir(folder):
        done = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    return Outcome(done.exit_code, done.output)


def assert_explains(text, finding, sim):
    """The bug is that of the finding, at its lines, and the fixed version has them too."""
    bug, fixed = yaml.safe_load_all(text)
    assert len(bug["steps"]) <= 10, text
    assert [step["expect"] for step in bug["steps"] if "expect" in step] == [finding["kind"]]
    assert not any("expect" in step for step in fixed["steps"])
    assert all(step["label"] for step in bug["steps"] + fixed["steps"])
    outcomes = results(sim, text, strict=True)
    assert [(each["status"], each["finding"]) for each in outcomes] == [("passed", None)] * 2, text
    met = next(step["finding"] for step in outcomes[0]["steps"] if step["finding"])
    at_fault = " ".join(text.splitlines()[line] for line in (met["line"], *met["related"]))
    for site in finding["sites"]:
        place = rf"{site['file']}:{site['line']}\b"
        assert re.search(rf"label: .(near )?{place}", at_fault), text
        assert any(re.search(place, step["label"]) for step in fixed["steps"])
    assert not programs(load(text).cases, "cuda")[1]


@pytest.mark.parametrize("run", BUGS)
def test_a_real_recording_becomes_a_short_test(run, sim, tmp_path):
    path = RECORDINGS / f"{run}.rec"
    (text,), (finding,) = reduced(path), check(path, tmp_path).report["findings"]
    assert_explains(text, finding, sim)


def test_a_kernels_fault_is_refused_with_the_reason(tmp_path):
    outcome = reduce(tmp_path, RECORDINGS / "device_assert.rec", "-o", "bug.yaml")
    assert outcome.code == 1 and "a kernel-fault cannot be written as a scenario" in outcome.output
    assert not (tmp_path / "bug.yaml").exists()


@pytest.mark.parametrize("seed", range(12))
def test_any_finding_becomes_a_short_test(seed, sim, tmp_path):
    path = recording(random_events(seed, 40), tmp_path)
    findings = check(path, tmp_path).report["findings"]
    assert findings
    for text, finding in zip(reduced(path), findings, strict=True):
        assert_explains(text, finding, sim)


def steps(text):
    """Of the bug and the fixed version, without what only sets them up."""
    return [
        [
            f"{next(iter(step))} {step['label'].removeprefix('a.cu:').split()[0]}"
            for step in document["steps"]
            if not re.match(r"alloc|\w+\.create", next(iter(step)))
        ]
        for document in yaml.safe_load_all(text)
    ]


WRITE, READ = work(1, 1, "write"), work(2, 2, "read")
RECORD, WAIT = e.RecordEvent(7, 1, 3), e.WaitEvent(2, 7, 4)
NOISE = [e.RecordEvent(8, 2, 9), e.WaitEvent(4, 8, 9), work(9, 1, "write", A + 500)]
ON_HOST = work(1, 1, "write", PINNED), work(2, 0, "read", PINNED, kind="cpu")


@pytest.mark.parametrize(
    ("events", "bug", "fix"),
    [
        ([WRITE, *NOISE, READ], "touch 1, touch 2", "record, wait"),
        ([RECORD, WRITE, *NOISE, WAIT, READ], "record 3, touch 1, wait 4, touch 2", "record, wait"),
        ([WRITE, RECORD, *NOISE, READ, WAIT], "touch 1, record 3, touch 2, wait 4", "wait"),
        ([WRITE, RECORD, *NOISE, READ], "touch 1, record 3, touch 2", "wait"),
        ([WRITE, RECORD, e.WaitEvent(4, 7, 4), READ], "touch 1, record 3, wait 4, touch 2", "wait"),
        ([*ON_HOST, e.SyncStream(1, 5)], "touch 1, verify 2, sync 5", "sync"),
    ],
)
def test_what_comes_near_to_ordering_the_two_is_kept(events, bug, fix, tmp_path):
    (text,) = reduced(recording(events, tmp_path))
    in_bug, in_fixed = ([step.split(".")[-1] for step in each] for each in steps(text))
    assert ", ".join(in_bug) == bug
    assert ", ".join(step.split()[0] for step in in_fixed if step.endswith(" the")) == fix


@pytest.mark.parametrize(
    ("run", "names"),
    [
        ("free_async", {"reader", "owner", "scratch"}),
        ("torch_side_stream", {"side", "y"}),
        ("torch_early_read", {"on_host", "accepted"}),
        ("graph_fork", {"trunk", "branch", "a"}),
    ],
)
def test_names_come_from_the_program(run, names):
    assert names <= set(re.findall(r"name: (\w+)", reduced(RECORDINGS / f"{run}.rec")[0]))


@pytest.mark.parametrize("name", ["host", "default", "null", "on", "device0", "max", "int", "main"])
def test_any_name_and_text_stay_what_they_are(name, sim, tmp_path):
    line = f"{name} = f(\"$x ${{y}}\", '\\n\x1b\ufffd\u2028é') */ # {{a: [b"
    events = [work(1, 1, "write", PINNED), work(2, 0, "read", PINNED, kind="cpu")]
    (text,) = reduced(recording(events, tmp_path, "$a: 'b'.py", [line, "g()"]))
    bug, fixed = results(sim, text, strict=True)
    assert (bug["status"], fixed["status"]) == ("passed", "passed")
    assert any(f"$a: 'b'.py:1  {name} = f(\"$x ${{y}}\"" in step["label"] for step in bug["steps"])
    assert not programs(load(text).cases, "cuda")[1]


def test_a_file_from_an_earlier_release_still_runs(sim):
    outcomes = results(sim, Path(__file__).with_name("released.yaml").read_text(), strict=True)
    assert [each["status"] for each in outcomes] == ["passed", "passed"]


def test_the_command_writes_the_finding_that_the_report_numbers(tmp_path):
    path = recording([WRITE, READ, work(3, 1, "read", A + 1000)], tmp_path)
    assert "2. out-of-bounds" in check(path, tmp_path).output
    outcome = cli("reduce", path, "--finding", 2, "-o", "new/bug.yaml", cwd=tmp_path)
    assert outcome.code == 0 and "pass on the simulator" in outcome.output, outcome.output
    assert "the bug (3 steps) and the fixed version (4 steps)" in outcome.output
    written = tmp_path / "new/bug.yaml"
    assert "expect: out-of-bounds" in written.read_text()
    assert reduce(tmp_path, path, "-o", written).code == 0  # nothing in it was the user's
    written.write_text(edited := written.read_text().replace("Bug", "Our bug"))
    assert reduce(tmp_path, path, "-o", written).code == 2
    assert "Our bug: stream-race" in written.read_text() == edited


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ([RECORDINGS / "handoff-fixed.rec"], 5, "nothing to reduce: 0 findings"),
        ([RECORDINGS / "handoff.rec", "--finding", 2], 2, "has 1 finding"),
        ([RECORDINGS / "handoff.rec", "--suppress", "all.yaml"], 5, "1 suppressed"),
        (["all.yaml"], 2, "cannot reduce all.yaml: it is not a recording"),
    ],
)
def test_what_cannot_be_reduced_writes_nothing(arguments, code, words, tmp_path):
    write(tmp_path, "- {kind: stream-race, at: '*', reason: known}", "all.yaml")
    outcome = reduce(tmp_path, *arguments, "-o", "bug.yaml")
    assert outcome.code == code and words in outcome.output, outcome.output
    assert not (tmp_path / "bug.yaml").exists()


def test_scenarios_that_do_not_pass_are_not_written(tmp_path):
    """A scenario has no managed memory in stream order, and the CPU cannot touch other memory."""
    events = [e.Allocate(1, "managed", 0x8000, 64, 1), work(2, 0, "write", 0x8000, kind="cpu")]
    outcome = reduce(tmp_path, recording(events, tmp_path), "-o", "bug.yaml")
    assert outcome.code == 1 and "cannot reduce finding 1" in outcome.output, outcome.output
    assert not (tmp_path / "bug.yaml").exists()
