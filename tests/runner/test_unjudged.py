"""What was not judged never counts as a pass, and hides nothing after it."""

import pytest

import workbench
from support import cli, cli_run, results, write

UNKNOWN = """
steps:
  - alloc: {name: a, size: 4}
  - kernel.get: {name: k, source: 'extern "C" __global__ void k(char* a) {}', entry: k}
  - kernel.launch: {kernel: k, grid: 1, block: 1, args: [{write: a}]}
"""


@pytest.mark.parametrize(
    ("steps", "status", "kind"),
    [
        (["verify: {buffer: a, equals: 1}", "free: a", "free: a"], "failed", "double-free"),
        (["verify: {buffer: a, equals: 1}", "free: a"], "skipped", "unsupported"),
        (["{verify: {buffer: a, equals: 1}, expect: mismatch}"], "skipped", "unsupported"),
    ],
)
def test_a_case_goes_on_past_bytes_that_the_simulator_does_not_know(sim, steps, status, kind):
    (case,) = results(sim, UNKNOWN + "".join(f"  - {step}\n" for step in steps))
    assert (case["status"], case["finding"]["kind"]) == (status, kind)
    assert "unjudged" in case["steps"][3]
    assert len(case["steps"]) == 3 + len(steps)


@pytest.mark.parametrize(
    ("step", "status", "kind"),
    [
        ("{verify: {buffer: a, equals: 1}, expect: unsupported}", "passed", None),
        ("{verify: {buffer: a, equals: 1}, expect: stream-race}", "failed", "missed"),
        ("verify: {buffer: a, equals: 256}", "failed", "weak-check"),
        ("write: {buffer: a, value: 7 // a}", "passed", None),
        (
            "{repeat: {times: 2, steps: [verify: {buffer: a, equals: 1}]}, expect: mismatch}",
            "skipped",
            "unsupported",
        ),
    ],
)
def test_unknown_bytes_excuse_nothing_else(sim, step, status, kind):
    (case,) = results(sim, f"{UNKNOWN}  - {step}\n")
    assert (case["status"], (case["finding"] or {}).get("kind")) == (status, kind)


@pytest.mark.parametrize(
    ("times", "body", "unjudged"),
    [
        (0, "fill: a, verify: {buffer: a, equals: 1}", ["verify"]),
        (
            0,
            "repeat: {times: 2, steps: [check.leaks]}, {free: a, expect: leak}",
            ["check.leaks", "free"],
        ),
        (0, "fill: a", []),
        ("$k", "check: {of: a, size: 8}", []),
    ],
)
def test_a_check_that_never_runs_is_unjudged(sim, times, body, unjudged):
    inner = f"repeat: {{times: {times}, steps: [{body}]}}"
    text = f"steps: [alloc: {{name: a, size: 8}}, repeat: {{times: 2, as: k, steps: [{inner}]}}]"
    (case,), (strictly,) = results(sim, text), results(sim, text, strict=True)
    assert [step["op"] for step in case["steps"] if "unjudged" in step] == unjudged
    assert (case["status"], strictly["status"]) == ("passed", "failed" if unjudged else "passed")


def test_every_turn_of_a_measured_step_is_reported(tmp_path):
    fill = "{fill: {buffer: a, size: 8 + $k}, measure: true}"
    text = f"steps: [alloc: {{name: a, size: 64}}, repeat: {{times: 3, as: k, steps: [{fill}]}}]"
    outcome = cli_run(write(tmp_path, text))
    assert outcome.cases[0]["steps"][2]["turns"] == [{"bytes": 8}, {"bytes": 9}, {"bytes": 10}]
    assert "turn 1 of 3: bytes 8" in outcome.output


@pytest.mark.parametrize(
    ("name", "hint"), [("size", "size_mb"), ("s", "size_mb"), ("old", ""), ("granule", "")]
)
def test_a_variable_that_would_change_nothing_is_refused(tmp_path, name, hint):
    path = write(
        tmp_path,
        """
        vars: {size_mb: 1}  # it was $old
        steps: [alloc: {name: a, size: "${size_mb + more} * $granule"}]
        """,
    )
    with pytest.raises(ValueError, match=f"no scenario has a variable {name}.*{hint}"):
        workbench.run(path, variables={name: 8, "more": 1})


def test_linked_folders_are_searched_once(tmp_path):
    write(tmp_path, "steps: [device.sync]", "suite/real/own.yaml")
    write(tmp_path, "steps: [device.sync]", "elsewhere/far.yaml")
    write(tmp_path, "steps: [device.sync]", "outside.yaml")
    links = {"suite/alias": "real", "suite/more": "../elsewhere", "elsewhere/back": "../suite"}
    for link, target in (links | {"suite/up": "..", "suite/self": "self"}).items():
        (tmp_path / link).symlink_to(target)
    listed = cli("list", "suite", cwd=tmp_path).output
    assert listed == "suite/more/far.yaml:1  far\nsuite/real/own.yaml:1  own\n"
