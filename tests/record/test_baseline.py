"""`--baseline`, and `compare` of recordings."""

import json
import shutil

import pytest
from click.testing import CliRunner
from junitparser import JUnitXml

from checking import check, saved
from marked import RECORDINGS
from recorded import BEFORE, START, lines, recording, work
from standing_in import lines as lines_of
from support import ROOT
from workbench.cli import main
from workbench.trace import events as e

SAMPLES = ROOT / "tests/samples"
ACT, SNAP, CORRECT = (RECORDINGS / f"train{bug}.rec" for bug in ("-act", "-snap", ""))
OLD = "launch(s, writes(a))\nlaunch(t, reads(a))\nwait_for_device()\n"
NEW = OLD.replace("(a)", "(b)")


def workbench(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("baseline", ["known.json", "known.rec"])
def test_only_a_new_finding_fails_in_another_checkout_with_more_lines(record, tmp_path, baseline):
    assert record(OLD, "--save", "known.rec").code == 1
    shutil.copy(tmp_path / "report.json", tmp_path / "known.json")
    given = "--baseline", baseline, "--junit", "r.xml", "-x"
    moved = {"name": "elsewhere/program.py", "env": {"RANK": "3"}}
    known = record("pass\n" * 10 + OLD, *given, **moved)
    assert known.code == 0 and "1 finding in 2 launches: 0 new, 1 known, 0 fixed" in known.output
    junit = JUnitXml.fromfile(str(tmp_path / "r.xml"))
    assert (junit.failures, junit.skipped) == (0, 1)
    both = record(OLD + NEW, *given, **moved)
    assert (both.code, lines_of(both)) == (1, [[6, 7]]) and "1 new, 1 known" in both.output


def test_a_second_copy_of_the_same_lines_is_new(record, tmp_path):
    record(OLD, "--save", "known.rec")
    outcome = record(OLD + OLD, "--baseline", "known.rec")
    assert outcome.code == 1 and "1 new, 1 known" in outcome.output


def test_a_report_with_known_findings_is_a_baseline_too(tmp_path):
    both = check(ACT, tmp_path, SNAP, "--baseline", ACT)
    assert [each["title"] for each in both.report["findings"]] == [
        "stream-race at stack/util.py:8 and train.py:47"
    ]
    (tmp_path / "next.json").write_text(json.dumps(both.report, sort_keys=True), "utf-16")
    later = check(SNAP, tmp_path, "--baseline", tmp_path / "next.json")
    assert (
        later.code == 0 and "fixed: stream-race at stack/util.py:8 and train.py:19" in later.output
    )
    assert later.report["summary"].items() >= {"findings": 0, "known": 1, "fixed": 1}.items()


@pytest.mark.parametrize(
    ("readers", "code", "summary"),
    [
        ([3, 2], 0, "0 new, 1 known, 0 fixed"),
        ([3], 0, "0 new, 1 known, 0 fixed"),
        ([2, 3, 4], 1, "1 new, 1 known, 0 fixed"),
        ([4, 2, 3], 1, "1 new, 1 known, 0 fixed"),
    ],
)
def test_a_known_finding_covers_its_own_lines_and_no_other_that_its_fix_would_end(
    tmp_path, readers, code, summary
):
    def read_at(numbers):
        calls = [work(1, 1, "write"), *(work(line, 2, "read") for line in numbers)]
        return recording(calls, tmp_path, "a", ["write", "read", "read again", "read once more"])

    known, later = read_at([2, 3]).rename(tmp_path / "known.rec"), read_at(readers)
    assert len(check(later, tmp_path).report["findings"]) == 1
    outcome = check(later, tmp_path, "--baseline", known)
    assert outcome.code == code and summary in outcome.output
    assert [each["title"] for each in outcome.report["findings"]] == [
        "stream-race at a:1 and a:4"
    ] * code
    compared = workbench("compare", known, later)
    assert compared.exit_code == code and ("a further line" in compared.output) == bool(code)


@pytest.mark.parametrize(
    ("more", "end", "why", "code"),
    [
        ([], [], "the recording is cut short", 1),
        ([], [e.End(3)], "did not run to its end", 1),
        ([e.Unjudged(0, "texture")], [e.End(0)], "more is unjudged now: texture", 0),
    ],
)
def test_what_a_run_could_have_missed_is_not_fixed(tmp_path, more, end, why, code):
    calls = e.Events(0, [*lines(), *BEFORE, work(1, 1, "write"), *more, e.EndProcess()])
    later = saved([START, calls, *end], tmp_path)
    outcome = check(later, tmp_path, "--baseline", ACT)
    assert (
        outcome.code == code and "0 fixed, 1 not seen" in outcome.output and why in outcome.output
    )
    compared = workbench("compare", ACT, later)
    assert compared.exit_code == code and "1 unjudged, 0 fixed" in compared.output


@pytest.mark.parametrize(
    ("earlier", "later", "code", "summary"),
    [
        (ACT, SNAP, 1, "1 new, 0 remaining, 1 fixed"),
        (ACT, CORRECT, 0, "0 new, 0 remaining, 1 fixed"),
        (SAMPLES / "recording-report-format-1-keys.json", ACT, 0, "0 new, 1 remaining, 0 fixed"),
        (
            SAMPLES / "recording-report-format-1.json",
            SAMPLES / "recording-format-1.rec",
            0,
            "0 new, 1 rem",
        ),
        (SAMPLES / "recording-report-format-1.json", ACT, 1, "1 new, 0 remaining, 1 unjudged"),
    ],
)
def test_compare_and_a_baseline_agree_also_on_stored_reports(
    tmp_path, earlier, later, code, summary
):
    outcome = workbench("compare", earlier, later)
    assert outcome.exit_code == code and summary in outcome.output
    assert check(later, tmp_path, "--baseline", earlier).code == code


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is no recording, and no JSON report"),
        ("[]", "is no recording, and no JSON report"),
        ('{"format": 1, "program": [], "error": "no GPU"}', "holds no verdict: no GPU"),
        ('{"format": 1, "program": []}', "missing required field"),
        ('{"format": 9, "program": []}', "of a later release"),
    ],
)
def test_a_baseline_that_cannot_be_read_is_refused(tmp_path, text, words):
    (tmp_path / "known.json").write_text(text)
    outcome = check(CORRECT, tmp_path, "--baseline", tmp_path / "known.json")
    assert outcome.code == 2 and words in outcome.output


@pytest.mark.parametrize("more", [[], ["--mistyped"]])
def test_a_baseline_is_never_replaced_by_its_own_run(tmp_path, more):
    known = shutil.copy(SAMPLES / "recording-report-format-1-keys.json", tmp_path / "known.json")
    before = known.read_bytes()
    assert workbench("check", CORRECT, "--baseline", known, "--json", known, *more).exit_code == 2
    assert known.read_bytes() == before


@pytest.mark.parametrize(
    "more", [[], [ACT, ACT], [SAMPLES / "report-format-1.json"], [ACT, "--fleet"]]
)
def test_compare_takes_two_of_a_kind(more):
    assert workbench("compare", ACT, *more).exit_code == 2
