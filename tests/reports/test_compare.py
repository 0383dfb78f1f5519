"""`workbench compare`, on a kept report of format 1. Its figures are made up."""

import copy
import json

import pytest
from click.testing import CliRunner

from support import ROOT
from workbench.cli import main

SAMPLE = ROOT / "tests" / "samples" / "report-format-1.json"


@pytest.fixture
def report():
    return json.loads(SAMPLE.read_text())


@pytest.fixture
def compare(tmp_path):
    def run(*reports, flags=()):
        paths = [tmp_path / f"{number}.json" for number in range(len(reports))]
        for path, data in zip(paths, reports, strict=True):
            path.write_text(json.dumps(data))
        result = CliRunner().invoke(main, ["compare", *map(str, paths), *flags])
        assert isinstance(result.exception, SystemExit | None), result.exception
        return result.exit_code, result.output

    return run


def scaled(report, factor, **more):
    report = copy.deepcopy(report)
    metrics = report["cases"][0]["steps"][1]["metrics"]
    metrics |= {"gb_per_s": metrics["gb_per_s"] * factor, "seconds": metrics["seconds"] / factor}
    metrics |= more
    return report


def fleet(*reports):
    def named(key):
        return [
            item | {"node": f"n{number}", "host": f"n{number}"}
            for number, report in enumerate(reports)
            for item in report[key]
        ]

    return reports[0] | {"machines": named("machines"), "cases": named("cases")}


@pytest.mark.parametrize(
    ("factor", "spread", "flags", "code", "text"),
    [
        (1.0, 0.01, [], 0, "0 regressions, 0 other changes in 3 cases"),
        (0.96, 0.01, [], 0, "0 other changes"),
        (0.8, 0.01, [], 1, "fill: 1,000.0 GB/s -> 800.0 GB/s (20.0% slower)"),
        (0.4, 0.7, [], 1, "1 regression"),
        (0.95, 0.3, [], 1, "0 regressions, 1 speed undecided"),
        (1.0, 0.3, [], 1, "too noisy to tell: from 10.3% slower to 11.5% faster"),
        (1.1, 0.3, [], 0, "0 other changes"),
        (0.8, 0.01, ["--tolerance", "25%"], 0, "0 other changes"),
        (1.5, 0.01, [], 0, "50.0% faster"),
    ],
)
def test_a_rate_must_be_within_the_tolerance(report, compare, factor, spread, flags, code, text):
    found, output = compare(report, scaled(report, factor, spread=spread), flags=flags)
    assert (found, text in output) == (code, True), output


def test_verdicts_regress_in_one_direction(report, compare):
    mended = copy.deepcopy(report)
    mended["cases"][1] |= {"status": "passed", "finding": None}
    assert compare(report, mended)[0] == 0
    code, output = compare(mended, mended, report)
    assert (code, "passed -> failed (use-after-free)" in output) == (1, True)


def test_checking_less_is_a_regression(report, compare):
    first, *rest = report["cases"]
    for cases, text in (
        (rest, "passed -> not run"),
        ([first | {"status": "skipped"}, *rest], "passed -> skipped"),
        ([first | {"simulated": True}, *rest], "ran on a GPU -> simulated"),
        ([first | {"steps": []}, *rest], "no longer measured"),
    ):
        code, output = compare(report, report | {"cases": cases})
        assert (code, text in output) == (1, True), output
    assert compare(fleet(report, report), fleet(report))[0] == 1


def test_what_did_not_run_or_was_not_judged_never_passes(report, compare):
    first, *rest = report["cases"]
    cut_short, erred = report | {"interrupted": True}, [first | {"status": "error"}, *rest]
    steps = [first["steps"][0] | {"unjudged": "why"}, *first["steps"][1:]]
    unjudged, errors = (report | {"cases": c} for c in ([first | {"steps": steps}, *rest], erred))
    for reports, text in (
        ((report, cut_short), "1.json was interrupted"),
        ((cut_short, report), "0.json was interrupted"),
        ((fleet(cut_short, report),), "was interrupted"),
        ((report, report | {"not_run": 2}), "stopped early, with 2 not run"),
        ((errors, errors), "error -> error"),
        ((fleet(errors, errors),), "2 regressions"),
        ((report, unjudged), "alloc: judged -> unjudged"),
        ((fleet(report, unjudged),), "alloc: unjudged, while others judged it"),
    ):
        code, output = compare(*reports)
        assert (code, text in output) == (1, True), output
    assert compare(unjudged, unjudged)[0] == compare(errors, report)[0] == 0


def test_each_turn_of_a_loop_is_compared(report, compare):
    def looped(factor):
        result = scaled(report, 1)
        step, turn = (r["cases"][0]["steps"][1] for r in (result, scaled(report, factor)))
        step["turns"] = [turn["metrics"], step["metrics"]]
        return result

    assert compare(report, looped(1))[0] == 0
    code, output = compare(looped(1), looped(0.5))
    assert (code, "fill, turn 1: 1,000.0 GB/s -> 500.0" in output) == (1, True)


@pytest.mark.parametrize("key", ["gb_per_s", "spread"])
@pytest.mark.parametrize("value", ["fast", -1, float("nan"), float("inf"), [1], 10**400])
def test_a_damaged_figure_is_refused(report, compare, key, value):
    code, output = compare(report, scaled(report, 1, **{key: value}))
    assert (code, "is damaged" in output) == (2, True)


def test_one_failed_round_is_the_verdict(report, compare):
    rounds = [case | {"round": n} for n in (1, 2, 3) for case in report["cases"]]
    assert compare(report, report | {"cases": rounds})[0] == 0
    rounds[3] |= {"status": "failed"}
    assert compare(report, report | {"cases": rounds})[0] == 1


def test_the_one_slow_node_stands_out(report, compare):
    assert compare(fleet(report, scaled(report, 0.98), report))[0] == 0
    slow = scaled(report, 0.7)
    code, output = compare(fleet(report, slow, report))
    assert (code, "(node n1)" in output, "1 regression," in output) == (1, True, True)
    slow["machines"][0]["devices"][0]["name"] = "A smaller model"
    assert compare(fleet(report, slow, report))[0] == 0


def test_a_row_that_only_one_node_fails_stands_out(report, compare):
    lacking = report["cases"][1] | {"name": "has 8 GPUs", "status": "error"}
    code, output = compare(fleet(report, report | {"cases": [lacking, *report["cases"]]}))
    assert (code, "has 8 GPUs (node n1)" in output) == (1, True)


def test_what_cannot_be_compared_is_refused(report, compare):
    assert compare(report)[0] == 2
    assert compare(report, [1, 2])[0] == 2
    code, output = compare(report, report | {"format": 2})
    assert (code, "has format 2" in output) == (2, True)
