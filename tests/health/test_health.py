"""`device.health`, the facts of a device and `$memory`, in scenarios of one's own."""

import pytest

from nodes import node
from support import assert_passes, cli, cli_run, load, results, write

WORK = "alloc: {name: a, size: 64}"


def run(tmp_path, env, text, *args):
    return cli_run(write(tmp_path, text), *args, backend="auto", env=env)


def test_counters_count_from_the_cases_start(tmp_path):
    text = f"""
    steps:
      - check: {{of: device0, ecc_corrected: 0, ecc_corrected_total: 7, xids: 0, throttled: false}}
      - {WORK}
      - check: {{of: device0, ecc_corrected: 5, xids: 1, xid_codes: [63], power: "> 350"}}
      - device.health: {{max_corrected: 5, ignore_xids: [63]}}
      - device.health:
        expect: unhealthy
    ---
    steps: [device.health]
    ---
    steps: [device.health: {{since: run}}]
    """
    cases = run(tmp_path, node(tmp_path, later={0: {"corrected": 12, "xid": 63}}), text).cases
    assert [case["status"] for case in cases] == ["passed", "passed", "failed"], cases
    assert not [step for case in cases for step in case["steps"] if "unjudged" in step]
    assert cases[2]["finding"]["message"] == "ecc_corrected is 5; xids is 1 (Xid 63)"


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_a_device_is_matched_by_identity_and_not_by_index(vendor, tmp_path):
    env = node(tmp_path, vendor, 3, now={0: {"width": 4}}) | {"CUDA_VISIBLE_DEVICES": "2,0"}
    text = "steps: [check: {of: device0, temperature: 42}, device.health: 0, device.health]"
    (case,) = run(tmp_path, env, text).cases
    assert [step["status"] for step in case["steps"]] == ["passed", "passed", "failed"]
    assert case["finding"]["message"].startswith("device 1: the PCIe link is narrowed")
    assert case["finding"]["devices"] == [1]


def test_each_state_and_counter_is_named(tmp_path):
    faults = {
        "throttled by hw_thermal": {"reasons": 0x44},
        "throttled by power_brake": {"reasons": 0x80},
        "remapped_rows is 1": {"rows": 3},
        "pcie_replays is 960, over 32": {"replays": 1000},
        "nvlink_errors is 2": {"link_errors": 5},
        "nvlinks_down is 1": {"links": 3},
        "temperature is 91, over 85": {"temperature": 91},
        "ecc_corrected is 2": {"corrected": 2},  # the counter was cleared, and rose again
        "": {"replays": 45, "reasons": 0x6},
    }
    env = node(tmp_path, gpus=len(faults), later=dict(enumerate(faults.values())))
    text = """
    steps:
      - repeat: {times: $devices, as: d, steps: [alloc: {name: a$d, size: 64, device: $d}]}
      - device.health: {max_temperature: 85}
    """
    finding = run(tmp_path, env, text).cases[0]["finding"]
    assert finding["kind"] == "unhealthy" and finding["devices"] == list(range(len(faults) - 1))
    for name, part in zip(faults, finding["message"].split(". "), strict=False):
        assert name in part


def test_a_lasting_slowdown_is_found_at_once(tmp_path):
    text = "steps: [device.health]"
    for state, name in (({"reasons": 0x8}, "hw_slowdown"), ({"reasons": 0}, "low_clock")):
        env = node(tmp_path, clock=400, busy=100, **state)
        assert name in run(tmp_path, env, text).cases[0]["finding"]["message"]
    assert run(tmp_path, node(tmp_path, clock=400, busy=100), text).code == 0  # at its power limit


def test_what_is_not_reported_is_neither_zero_nor_null(tmp_path):
    text = """
    matrix: {value: [0, null, 5]}
    steps:
      - check: {of: device0, ecc_uncorrected: $value, temperature: 40}
      - device.health: {only: pcie}
    """
    env = node(tmp_path, unsupported=["Ecc"], width=8, state=8)
    for case in run(tmp_path, env, text).cases:
        check, health = (step["unjudged"] for step in case["steps"])
        assert check == "device0 does not report ecc_uncorrected" and "idle" in health


def test_the_simulator_invents_nothing(sim):
    text = """
    steps:
      - device.health
      - device.health:
        expect: unhealthy
      - check: {of: device0, temperature: "< 90", xids: 0}
      - device.link: {size: 4 KiB}
      - device.pairs: 4 KiB
    """
    (case,) = results(sim, text)
    assert all("unjudged" in step and "readings" not in step["metrics"] for step in case["steps"])
    assert results(sim, text, strict=True)[0]["status"] == "failed"
    (case,) = results(sim, "steps: [check: {of: device0, xids: 0, used: 1}]")
    assert case["finding"]["kind"] == "check-failed"


@pytest.mark.parametrize(
    "step",
    [
        "device.health: 9",
        "device.health: {only: ecc, ignore: ecc}",
        "device.link: {min_share: 40}",
        "device.link: {size: 6}",
        "device.pairs: {min_of_median: -1}",
    ],
)
def test_senseless_arguments_are_refused(step, sim):
    assert results(sim, f"steps: [{step}]")[0]["finding"]["kind"] == "invalid-argument"


def test_a_plugins_monitor_adds_facts_and_samples(tmp_path):
    plugin = write(
        tmp_path,
        """
        from workbench import Monitor, hookimpl

        class Fan(Monitor):
            facts = ("fan",)
            def sample(self):
                return {"fan": 1 // (self.device.bus_id != "0000:20:00.0") * 30}
            read = sample

        @hookimpl
        def workbench_monitors():
            return [Fan]
        """,
        "fan.py",
    )
    text = "{matrix: {d: [0, 1]}, steps: [check: {of: device$d, fan: 30}]}"
    page = tmp_path / "page.html"
    outcome = run(tmp_path, node(tmp_path, gpus=2), text, "--plugin", plugin, "--html", page)
    assert [case["status"] for case in outcome.cases] == ["passed", "error"]
    assert "ZeroDivisionError" in outcome.cases[1]["finding"]["message"]
    assert outcome.report["telemetry"][0]["samples"]["fan"]["max"] == 30


def test_memory_is_what_was_free_at_the_cases_start(sim):
    text = """
    steps:
      - alloc: {name: a, size: 1 MiB, device: 2}
      - alloc: {name: b, size: $memory // 16384}
      - alloc: {name: c, size: "${memory // 2 ** 30}"}
      - check: {of: b, size: 1 MiB}
      - check: {of: c, size: 16}
    """
    assert_passes(sim, text)
    (problem,) = load("{timeout: $memory, steps: [device.sync]}").problems
    assert "$memory is not known until" in problem.message


@pytest.mark.parametrize(
    "text",
    [
        "{vars: {memory: 8}, steps: [alloc: {name: a, size: $memory}, check: {of: a, size: 8}]}",
        "{matrix: {memory: [pinned]}, steps: [alloc: {name: a, size: 8, memory: $memory}]}",
        "steps: [repeat: {times: 2, as: memory, steps: [stream.create: s$memory]}, stream.use: s1]",
    ],
)
def test_a_scenarios_own_memory_comes_first(text, sim):
    assert_passes(sim, text)


def test_set_replaces_memory(tmp_path):
    path = write(tmp_path, "steps: [alloc: {name: a, size: $memory}, check: {of: a, size: 8}]")
    assert cli("run", path, "--backend", "sim", "--set", "memory=8").code == 0


def test_an_exclusive_case_runs_beside_no_other(tmp_path):
    plugin = write(
        tmp_path,
        """
        import time
        from workbench import hookimpl, operation

        @operation("stay")
        def stay(ctx):
            ctx.metric("from", time.monotonic())
            time.sleep(0.2)
            ctx.metric("to", time.monotonic())

        @hookimpl
        def workbench_operations():
            return [stay]
        """,
        "stay.py",
    )
    text = "{matrix: {e: [false, true, false]}, requires: {exclusive: $e}, steps: [stay]}"
    env = node(tmp_path, gpus=2)
    cases = run(tmp_path, env, text, "--plugin", plugin, "--each-device", "-j", "4").cases
    spans = [case["steps"][0]["metrics"] for case in cases]
    for own in spans[2:4]:
        assert all(o is own or o["to"] < own["from"] or own["to"] < o["from"] for o in spans)
