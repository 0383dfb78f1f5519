"""Several processes, several devices and several rounds. The GPUs are the stand-in for ROCm's."""

import itertools

import pytest

import amd
from support import cli_run, load, write
from workbench.runner.jobs import only_device
from workbench.runner.needs import needs_machine, needs_quiet


def test_crashes_cost_no_other_row_and_leave_no_process(tmp_path, trouble, family):
    text = f"""
    matrix: {{n: {list(range(30))}}}
    steps:
      - alloc: {{name: a, count: 4, dtype: int32}}
      - write: {{buffer: a, value: $n}}
      - crash_if: $n % 10
      - verify: {{buffer: a, equals: $n}}
    """
    outcome = cli_run(write(tmp_path, text), *trouble, "--jobs", 3, env=family.env)
    assert outcome.code == 1
    rows = [
        (c["params"]["n"], c["status"], (c["finding"] or {}).get("line")) for c in outcome.cases
    ]
    assert rows == [(n, "passed", None) if n % 10 else (n, "error", 5) for n in range(30)]
    assert not family.alive()


def test_order_and_x_do_not_depend_on_what_finishes_first(tmp_path, trouble):
    text = """
    {name: slow, steps: [await: done]}
    ---
    {name: fails late, steps: [await: done, complain]}
    ---
    {name: fails early, steps: [touch: done, complain]}
    ---
    {name: never, steps: [device.sync]}
    """
    outcome = cli_run(write(tmp_path, text), *trouble, "--jobs", 3, "-x")
    assert [case["name"] for case in outcome.cases] == ["slow", "fails late"]
    assert outcome.code == 1


def test_jobs_share_gpus_unless_a_case_needs_its_own(tmp_path, trouble):
    text = """
    {name: shared, matrix: {n: [1, 2, 3, 4, 5, 6]}, steps: [whereabouts]}
    ---
    {name: alone, matrix: {n: [1, 2, 3]}, steps: [whereabouts, {device.sync: 0, measure: true}]}
    ---
    {name: shared, matrix: {n: [1, 2, 3, 4, 5]}, steps: [whereabouts]}
    ---
    {name: whole, requires: {devices: 2}, steps: [whereabouts]}
    ---
    {name: shared, steps: [whereabouts]}
    """
    env = amd.stand_in(HIP_VISIBLE_DEVICES="7,5,3,1")
    outcome = cli_run(write(tmp_path, text), *trouble, "--jobs", 5, backend="hip", env=env)
    assert outcome.report["summary"]["passed"] == 16, outcome.output
    stays = [case | case["steps"][0]["metrics"] for case in outcome.cases]
    assert [stay["visible"] for stay in stays[:5]] == ["7", "5", "3", "1", "7"]
    assert stays[14]["visible"] == "7,5,3,1"
    for a, b in itertools.permutations(stays, 2):
        if a["name"] != "shared" and b["visible"] in a["visible"]:
            assert a["until"] < b["from"] or b["until"] < a["from"]


def test_a_verdict_due_to_sharing_or_hidden_devices_is_taken_again(tmp_path, trouble):
    text = """
    steps: [once: {file: first, kind: out-of-memory}, whereabouts]
    ---
    steps: [once: {file: second, kind: invalid-argument}, whereabouts]
    ---
    steps: [once: {file: third, kind: mismatch}]
    """
    outcome = cli_run(write(tmp_path, text), *trouble, "-j2", backend="hip", env=amd.stand_in())
    assert [case["status"] for case in outcome.cases] == ["passed", "passed", "failed"]
    assert outcome.cases[1]["steps"][1]["metrics"]["visible"] == "all"


def test_each_device_repeats_only_one_device_cases(tmp_path, trouble):
    text = "steps: [whereabouts]\n---\n{requires: {devices: 2}, steps: [whereabouts]}"
    flags = ("--each-device", "--expect-devices", 5)
    outcome = cli_run(write(tmp_path, text), *trouble, *flags, backend="hip", env=amd.stand_in())
    missing, *cases = outcome.cases
    assert (outcome.code, missing["status"]) == (1, "error")
    assert "has 4 GPUs" in missing["finding"]["message"]
    seen = [(case.get("device"), case["steps"][0]["metrics"]["visible"]) for case in cases]
    assert seen == [(0, "0"), (1, "1"), (2, "2"), (3, "3"), (None, "all")]


def test_each_device_leaves_transfers_between_gpus_the_whole_machine(tmp_path):
    write(tmp_path, "g0 g0 g0\ng0 d0 g1", "links.cfg")
    text = """
    matrix: {spec: [c0 d0 g0, g0 g0 g1, "g0 g0 g*"]}
    steps: [transfer: {spec: $spec, size: 64}]
    ---
    steps: [transfer: {file: links.cfg, size: 64}]
    ---
    steps: [repeat: {times: 2, as: k, steps: [transfer: {spec: n g0 g$k, size: 64}]}]
    """
    outcome = cli_run(write(tmp_path, text), "--each-device")
    assert [case.get("device") for case in outcome.cases] == [0, 1, 2, 3, None, None, None, None]


def test_simulated_devices_do_not_count_as_expected_ones(tmp_path):
    outcome = cli_run(write(tmp_path, "steps: [device.sync]"), "--expect-devices", 1)
    assert outcome.code == 1
    assert [case["status"] for case in outcome.cases] == ["error", "passed"]


def test_a_soak_tells_how_much_memory_was_lost(tmp_path, trouble):
    flags = ("--count", 4, "--expect-devices", 4)
    path = write(tmp_path, "steps: [lose]")
    outcome = cli_run(path, *trouble, *flags, backend="hip", env=amd.stand_in())
    assert [case["round"] for case in outcome.cases] == [1, 2, 3, 4]
    assert [entry["lost"] for entry in outcome.report["drift"]] == [6 << 20, 0, 0, 0]
    assert "device 0: free memory after round 4 is 6 MiB less" in outcome.output


@pytest.mark.parametrize(
    ("backend", "given", "expected"),
    [
        ("cuda", {}, {"CUDA_VISIBLE_DEVICES": "1"}),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "GPU-a, GPU-b"}, {"CUDA_VISIBLE_DEVICES": "GPU-b"}),
        ("cuda", {"HIP_VISIBLE_DEVICES": "4,6"}, {"CUDA_VISIBLE_DEVICES": "1"}),
        ("hip", {"CUDA_VISIBLE_DEVICES": "4,6"}, {"HIP_VISIBLE_DEVICES": "6"}),
    ],
)
def test_a_device_is_chosen_among_those_that_are_visible(backend, given, expected):
    assert only_device(backend, 1, given) == expected


@pytest.mark.parametrize(
    ("text", "machine", "quiet"),
    [
        ("steps: [stream.create: s, stream.destroy: {stream: s, reset: all}]", False, False),
        ("steps: [vmm.alloc: {name: a, size: 1, mapped: all}]", True, False),
        ("{vars: {last: $devices - 1}, steps: [device.sync: $last]}", True, False),
        ("{requires: {peer: true}, steps: [device.sync]}", True, False),
        ("steps: [check: {of: device0, driver_used: 0}]", False, True),
        ("{requires: {memory: 8 GiB}, steps: [device.sync]}", False, True),
    ],
)
def test_what_a_case_needs(text, machine, quiet):
    (case,) = load(text).cases
    assert (needs_machine(case), needs_quiet(case)) == (machine, quiet)


SWEEP = """
from workbench import hookimpl, operation

@operation("sweep", not_devices=["rows"])
def sweep(ctx, devices="0", rows="1", driver_used=0): ...

@hookimpl
def workbench_operations():
    return [sweep]
"""


def test_a_plugin_sees_all_devices_unless_it_says_that_all_means_something_else(tmp_path):
    text = """
    steps: [sweep: {devices: ALL}]
    ---
    {vars: {which: all}, steps: [sweep: $which]}
    ---
    {matrix: {rows: [all]}, steps: [sweep: {rows: $rows}, sweep: {rows: all}]}
    ---
    steps: [sweep: {driver_used: 0}]
    """
    cases = load(text, plugins=(write(tmp_path, SWEEP, "sweep.py"),)).cases
    assert [needs_machine(case) for case in cases] == [True, True, False, False]
    assert [needs_quiet(case) for case in cases] == [False, False, False, True]
