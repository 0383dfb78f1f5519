"""`device.health`, the facts of a device and `$memory`, in scenarios of one's own."""

import re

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
    env = node(tmp_path, vendor, 3, now={0: {"width": 4, "busy": 99}}) | {
        "CUDA_VISIBLE_DEVICES": "2,0"
    }
    text = "steps: [check: {of: device0, temperature: 42}, device.health: 0, device.health]"
    (case,) = run(tmp_path, env, text).cases
    assert [step["status"] for step in case["steps"]] == ["passed", "passed", "failed"]
    assert case["finding"]["message"].startswith("device 1: the PCIe link is narrowed")
    assert case["finding"]["devices"] == [1]


# What is said of a GPU in each state: a fault, what stays unknown (after a "?"), or nothing.
BOTH = [
    ({"rows": 3}, "remapped_rows is 1"),
    ({"pending": 1}, "remap_pending: "),
    ({"unmappable": 1}, "remap_failed: "),
    ({"replays": 1000}, "pcie_replays is 960, over 32"),
    ({"replays": 45}, ""),
    ({"link_errors": 5}, "nvlink_errors is 2"),
    ({"links": 3}, "nvlinks_down is 1"),
    ({"corrected": 2}, "ecc_corrected is 2"),  # the counter was cleared, and rose again
    ({"temperature": 89}, ""),
    ({"temperature": 90}, "temperature reached 90 C, over the limit of 89"),
    ({"memory_temperature": 96}, "memory_temperature reached 96 C, over the limit of 95"),
]
LATER = {
    "nvidia": [
        *BOTH,
        ({"reasons": 0x44}, "it was throttled by hw_thermal"),
        ({"reasons": 0x80}, "it was throttled by power_brake"),
        ({"reasons": 0x6}, ""),
        ({"recovery": 1}, "recovery_action: the driver asks you to reset the GPU"),
        ({"recovery": 2}, "recovery_action: the driver asks you to reboot the node"),
        ({"recovery": 99}, "recovery_action: the driver asks you to take recovery action 99"),
        ({"sram": 1}, "sram_threshold_exceeded: "),
        ({"repairs": [1, 0]}, "channel_repair_pending: "),
        ({"repairs": [0, 1]}, "tpc_repair_pending: "),
        ({"unrepairable": 1}, "unrepairable_memory: "),
        ({"fabric": {"state": 0}}, ""),
        ({"fabric": {"state": 2}}, "fabric_state is in progress"),
        ({"fabric": {"state": 3, "status": 999}}, "fabric_state is failed (Unknown Error)"),
        ({"fabric": {"state": 3, "healthSummary": 2}}, "fabric_health is unhealthy"),
        ({"fabric": {"state": 3, "healthMask": 0b101001}}, "fabric_health is limited capacity"),
        ({"fabric": {"state": 3, "healthMask": 0b101010}}, ""),
        ({"errors": {"Sram": 999}}, "?nvmlDeviceGetSramEccErrorStatus failed: Unknown Error"),
        ({"errors": {"RECOVERY_ACTION": 999}}, "?NVML's field 230 failed: Unknown Error"),
        ({"errors": {"RECOVERY_ACTION": 16}}, "it is lost: NVML says: GPU requires restart"),
        ({"errors": {"PowerUsage": 14}}, "?nvmlDeviceGetPowerUsage failed: Corrupted infoROM"),
        ({"errors": {"EventSetWait": 999}}, "?nvmlEventSetWait failed"),
    ],
    "amd": [
        *BOTH,
        ({"errors": {"power_info": 12}}, "?amdsmi_get_power_info failed: AMDSMI_STATUS_IO"),
        ({"errors": {"metrics_info": 43}}, "?amdsmi_get_gpu_metrics_info failed"),
        ({"errors": {"power_info": 10}}, ""),  # no permission
    ],
}
NOW = [
    ({"reasons": 0x8}, "it was throttled by hw_slowdown"),
    ({"reasons": 0, "clock": 400, "busy": 100}, "it was throttled by low_clock"),
    ({"clock": 400, "busy": 100}, ""),  # at its power limit
    # A limit that is given only as a margin, and none at all.
    ({"temperature": 90, "unsupported": ["Threshold"]}, "temperature reached 90 C"),
    ({"temperature": 88, "unsupported": ["Threshold"]}, ""),
    ({"temperature": 104, "limit": 0}, "temperature reached 104 C, over the limit of 100"),
    ({"temperature": 99, "limit": 0}, ""),
    ({"width": 4, "ports": [[0x8086, 8, 32]]}, "the PCIe link is narrowed: pcie_width is 4, not 8"),
    # A virtual machine's ports say nothing of the slot.
    ({"width": 8, "ports": [[0x1B36, 32, 16]]}, "?pcie_width is 8 of the card's 16"),
    ({"width": 8, "ports": [[0x8086, 1, 2.5]]}, "?pcie_width is 8 of the card's 16"),
    ({"unsupported": ["NvLink"], "fabric": {"state": 1}}, "?the GPU does not report nvlinks"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("vendor", "when", "states"),
    [("nvidia", "later", LATER["nvidia"]), ("amd", "later", LATER["amd"]), ("nvidia", "now", NOW)],
)
def test_each_state_and_counter_is_named(vendor, when, states, tmp_path):
    given = {when: {device: state for device, (state, _) in enumerate(states)}}
    text = """
    steps:
      - repeat: {times: $devices, as: d, steps: [alloc: {name: a$d, size: 64, device: $d}]}
      - device.health
    """
    env = node(tmp_path, vendor, len(states), temperature=40, **given)
    step = run(tmp_path, env, text).cases[0]["steps"][-1]
    faults = dict(re.findall(r"device (\d+): (.*?)(?=\. device |$)", step["finding"]["message"]))
    assert step["finding"]["kind"] == "unhealthy"
    assert step["finding"]["devices"] == list(map(int, faults))
    said = faults | {d: f"?{text}" for d, text in step["metrics"]["unjudged_devices"].items()}
    for device, (state, start) in enumerate(states):
        text = said.get(str(device), "")
        assert text.startswith(start) and bool(text) == bool(start), (state, text)


def test_a_past_peak_counts_and_so_does_a_link_that_was_wider(tmp_path):
    text = f"""
    steps: [{WORK}, device.health: {{only: lost, max_temperature: 85}}]
    ---
    steps: [device.health: {{only: temperature}}]
    ---
    steps: [device.health: {{since: run}}]
    """
    env = node(tmp_path, temperature=91, ports=[], later={0: {"temperature": 50, "width": 8}})
    first, cooled, whole = (case["finding"] for case in run(tmp_path, env, text).cases)
    assert (first["message"], cooled) == ("temperature reached 91 C, over the limit of 85", None)
    assert "reached 91 C" in whole["message"] and "pcie_width is 8, not 16" in whole["message"]


@pytest.mark.parametrize("driver", ["575.57.08", "580.65.06"])
def test_an_earlier_drivers_power_settings_are_not_throttle_times(driver, tmp_path):
    env = node(tmp_path, driver=driver, later={0: {"thermal_time": 900}})
    assert run(tmp_path, env, f"steps: [{WORK}, device.health]", "--strict").code == 0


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
                return {"fan": 1 // (self.device.bus_id != "0000:1A:00.0") * 30}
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
    assert cli("run", path, "--set", "memory=8", env=node(tmp_path)).code == 0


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
