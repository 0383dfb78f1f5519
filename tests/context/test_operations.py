"""What a plugin's operations can do, and what happens when they go wrong."""

import pytest

from support import assert_passes, load, results
from workbench.runner.batch import Options, run_case


def test_arguments_come_from_the_signature(worker, tmp_path):
    (case,) = results(
        worker,
        """
        steps:
          - echo: {size: 2 KiB, wait: 5 ms, mode: SLOW, colour: red, axes: 3, from: x, untyped: on}
        """,
        tmp_path,
    )
    got = case["steps"][0]["metrics"]["got"]
    assert got == [2048, 0.005, "slow", "RED", [3], str(tmp_path / "x"), True]


def test_arguments_are_validated_before_anything_runs(worker):
    (problem,) = load("steps: [echo: {mode: slwo}]", plugins=tuple(worker.plugins)).problems
    assert problem.hint == "did you mean slow?"


def test_own_resources_have_facts_lifetimes_and_leak(worker):
    assert_passes(
        worker,
        """
        steps:
          - check: {of: season, seat: 0}
          - ticket.take: {name: t, seat: 7}
          - {ticket.take: t, expect: invalid-argument}
          - {free: t, expect: invalid-argument}
          - check: {of: t, seat: 7, state: live}
          - {check.leaks: , expect: leak}
          - ticket.drop: t
          - {ticket.drop: t, expect: double-free}
          - check: {of: t, state: released}
          - check.leaks
        """,
    )


def test_own_resources_reach_the_events_that_the_ui_draws(worker):
    (case,) = load("steps: [ticket.take: t]", plugins=tuple(worker.plugins)).cases
    events = []
    run_case(worker, case, 0, Options(detail=True), events.append)
    (step,) = [event for event in events if event["type"] == "step"]
    (ticket,) = [thing for thing in step["changed"] if thing["name"] == "t"]
    assert (ticket["kind"], ticket["facts"]["seat"]) == ("ticket", 0)


def test_state_is_fresh_in_each_case(worker):
    cases = results(worker, "matrix: {n: [1, 2]}\nsteps: [count, count]")
    assert [case["steps"][1]["metrics"]["calls"] for case in cases] == [2, 2]


def test_an_own_kernel_runs_through_its_twin_and_is_checked(worker):
    assert_passes(
        worker,
        """
        steps:
          - alloc: {name: a, count: 32, dtype: float32}
          - {twice: a, expect: uninitialized}
          - write: {buffer: a, value: i}
          - twice: a
          - twice: a
          - verify: {buffer: a, equals: 4 * i}
        """,
    )


def test_an_operations_requires_skips_the_case(worker):
    (case,) = results(worker, "steps: [two.devices]")
    assert (case["status"], "real hardware" in case["reason"]) == ("skipped", True)


@pytest.mark.parametrize(
    ("how", "kind", "words"),
    [
        ("raise", "plugin-error", "ZeroDivisionError"),
        ("exit", "plugin-error", "SystemExit"),
        ("kind", "plugin-error", "not a kind of finding"),
        ("clean-up", "plugin-error", "ZeroDivisionError"),
        ("abort", "crash", "Aborted"),
    ],
)
def test_a_fault_is_an_error_with_its_traceback_and_the_next_case_runs(worker, how, kind, words):
    first, second = results(worker, f"steps: [misbehave: {how}]\n---\nsteps: [count]")
    assert (first["status"], second["status"]) == ("error", "passed")
    assert first["finding"]["kind"] == kind
    assert words in first["finding"]["log"] and "sample_plugin.py" in first["finding"]["log"]
