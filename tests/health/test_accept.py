"""`workbench accept`, on stand-ins for a node and for the vendors' libraries."""

import re
import subprocess

import pytest

from nodes import accept, node, said
from support import ROOT, cli, write

VENDORS = pytest.mark.parametrize("vendor", ["nvidia", "amd"])
INTEL, AMD = 0x8086, 0x1002
NO_PERMISSION, UNKNOWN_ERROR, AMD_IO_ERROR = 4, 999, 12
UNUSUAL = {
    "nvidia": [
        {"width": 8, "ports": [[INTEL, 8, 32]]},  # a T4 in an x8 slot
        # In a container in a virtual machine, without root.
        {"ports": [], "errors": {"Sram": NO_PERMISSION}, "unsupported": ["Fabric", "Repair"]},
        {"idle_width": 8, "state": 8},
    ],
    "amd": [
        {"idle_width": 1},  # a Radeon that saves power
        # The slot is above the card's own switch.
        {"width": 8, "generation": 4, "ports": [[AMD, 16, 32], [AMD, 16, 32], [INTEL, 8, 16]]},
        {"temperature": 104, "limit": 110},
    ],
}


def verdicts(outcome):
    return {gpu: text.partition(":")[0] for gpu, text in outcome.said.items()}


def why(outcome, device):
    """All the reasons, of which the console shows only the first few."""
    return "; ".join(outcome.verdicts[device]["reasons"])


def why_bad(outcome):
    assert (outcome.code, verdicts(outcome)) == (1, {0: "bad"}), outcome.output
    assert outcome.verdicts[0]["next_steps"]
    return why(outcome, 0)


@VENDORS
def test_healthy_gpus_are_accepted_with_their_old_corrected_errors(vendor, tmp_path):
    outcome = accept(node(tmp_path, vendor, 4, now=dict(enumerate(UNUSUAL[vendor]))), "--strict")
    assert outcome.code == 0, outcome.output
    assert outcome.said == dict.fromkeys(range(4), "good: passed 15 cases")
    parts = {"health": 3, "bandwidth": 6, "memory": 3, "load": 3}
    for each in outcome.verdicts.values():
        assert (each["verdict"], each["parts"], each["next_steps"]) == ("good", parts, [])
    readings = outcome.report["telemetry"][3]["readings"]
    assert (readings["ecc_corrected"], readings["ecc_corrected_total"]) == (0, 7)
    assert (readings["temperature"], readings["nvlinks"], readings["serial"]) == (43, 4, None)


@VENDORS
def test_each_fault_is_rejected_on_its_own_gpu_with_what_to_do(vendor, tmp_path):
    xid = {"nvidia": (48, "Xid 48"), "amd": ("AMDSMI_EVT_NOTIF_GPU_PRE_RESET", "GPU_PRE_RESET")}
    faults = [
        ("now", {"uncorrected": 5000}, "ecc_uncorrected_total is 5000", "reset the GPU"),
        ("now", {"temperature": 104}, "reached 104 C, over the limit of 89", "cooling"),
        ("now", {"width": 4, "idle_width": 1}, "pcie_width is 4, not 16", "reseat"),
        ("later", {"uncorrected": 2}, "ecc_uncorrected is 2", "reset the GPU"),
        ("later", {"corrected": 8}, "ecc_corrected is 1", "reset the GPU"),
        ("later", {"thermal_time": 900}, "throttled by sw_thermal", "cooling"),
        ("later", {"width": 8}, "the PCIe link is narrowed: pcie_width is 8, not 16", "reseat"),
        ("later", {"lost": True}, "it is lost", "power-cycle"),
        ("later", {"flips": "memory"}, "bit 5 is flipped", "out of service"),
        ("later", {"xid": xid[vendor][0]}, xid[vendor][1], "dmesg"),
    ]
    states = {"now": {}, "later": {}}
    for device, (when, state, _, _) in enumerate(faults):
        states[when][device] = state
    outcome = accept(node(tmp_path, vendor, len(faults) + 1, **states), "-k", "Walking")
    assert outcome.code == 1
    for device, (_, _, name, advice) in enumerate(faults):
        text = outcome.said[device]
        assert text.startswith("bad: ") and text.count(name) == 1, text
        assert not [other for _, _, other, _ in faults if other != name and other in text]
        (step,) = outcome.verdicts[device]["next_steps"]
        ran = "ran: health (3 cases), memory (1 case)"
        assert advice in step and f"{text}\n  {ran}\n  next: {step}\n" in outcome.output
    blamed = [(c.get("device"), c["finding"].get("devices")) for c in outcome.cases if c["finding"]]
    assert all(devices in (None, [device]) for device, devices in blamed)
    assert outcome.said[len(faults)] == "good: passed 4 cases"


def test_a_gpu_that_falls_behind_the_others_is_blamed_alone(tmp_path):
    # The slow one is still over the limit against its own peak, so only the others show it.
    now = {5: {"speed": 0.8}, 2: {"peer_speed": 0.5}, 3: {"links": 3}}
    outcome = accept(node(tmp_path, gpus=6, now=now), "--tag", "bandwidth", "--tag", "load")
    assert outcome.code == 1
    assert verdicts(outcome) == {gpu: "bad" if gpu in now else "good" for gpu in range(6)}
    for part in ("Memory bandwidth: it ran at", "Matrix products", "is 80% of the other GPUs'"):
        assert part in outcome.said[5]
    assert "All pairs" in outcome.said[2] and "of the other GPUs'" in outcome.said[2]
    assert "nvlinks is 3, while other GPUs have 4" in outcome.said[3]


def test_a_wrong_copy_between_gpus_blames_the_one_that_all_have_in_common(tmp_path):
    outcome = accept(node(tmp_path, gpus=4, now={2: {"flips": "peer copy"}}), "-k", "All pairs")
    assert verdicts(outcome) == {0: "good", 1: "good", 2: "bad", 3: "good"}
    assert outcome.code == 1 and "to device 2 (and 2 more): 1 of" in outcome.said[2]


@pytest.mark.parametrize(
    ("state", "parts"),
    [
        (
            {"speed": 0.5, "link_speed": 0.4, "flips": "product 1"},
            ["of the peak bandwidth, under 60.0%", "31% of the link's 63, under 40%",
             "the first float16 product is wrong in 1 of"],
        ),
        (
            {"generation": 3, "flips": "product 4", "pending": 1},
            ["pcie_generation is 3, not 5", "differed from the first in 1 of the elements",
             "Health before: remap_pending"],
        ),
    ],
)  # fmt: skip
def test_a_lone_gpu_is_compared_with_its_own_figures(state, parts, tmp_path):
    reasons = why_bad(accept(node(tmp_path, **state), "--tag", "bandwidth", "--tag", "load"))
    assert [part for part in parts if part not in reasons] == []


def test_a_gpu_that_cuda_no_longer_lists_makes_the_node_bad(tmp_path):
    env = node(tmp_path, gpus=2, now={0: {"lost": True, "hidden": True}})
    outcome = accept(env, "--tag", "health", "--expect-devices", "2")
    assert outcome.code == 1 and outcome.said[0].startswith("good")
    assert "bad: " in outcome.said[None] and "has 1 GPU" in outcome.said[None]
    assert "GPU 1 of nvidia-smi is lost" in outcome.said[None]
    assert "next: check the cards" in outcome.output and "next: power-cycle" in outcome.output


def test_a_gpu_that_kills_its_worker_is_named_by_its_xid(tmp_path):
    env = node(tmp_path, later={0: {"crashes": True, "lost": True, "xid": 79}})
    reasons = why_bad(accept(env, "-k", "Walking"))
    for part in ("it is lost: NVML says: GPU is lost", "Xid 79", "Walking bits: the work", "SEGV"):
        assert part in reasons


def test_a_library_that_hangs_does_not_hold_up_the_verdict(tmp_path):
    reasons = why_bad(accept(node(tmp_path, hangs=True), "--tag", "health"))
    assert "its library gave no answer" in reasons


@VENDORS
def test_what_is_not_known_is_not_judged_and_one_such_gpu_is_exit_5(vendor, tmp_path):
    links, error = {"nvidia": ("NvLink", UNKNOWN_ERROR), "amd": ("xgmi", AMD_IO_ERROR)}[vendor]
    doubts = [
        ({"unsupported": ["nvmlDevice", "amdsmi_"]}, "the GPU does not report temperature"),
        ({"unsupported": ["Ecc"]}, "the GPU does not report ecc_corrected"),
        ({"errors": {links: error}}, " failed: "),
        ({"unsupported": [links]}, "does not report nvlinks, while other GPUs have 4"),
        ({"held": 97}, "another program held 97% of its memory"),
        ({"unsupported": ["MemoryInfo", "vram_usage"]}, "held some of its memory is not known"),
        ({"busy": 97, "speed": 0.4}, "kept it 97% busy"),
        ({"width": 8, "ports": []}, "pcie_width is 8 of the card's 16, and what the slot can do"),
    ]
    now = dict(enumerate([*(state for state, _ in doubts), {"held": 10}]))
    outcome = accept(node(tmp_path, vendor, len(now), now=now), "--tag", "bandwidth")
    assert outcome.code == 5 and outcome.said[len(doubts)] == "good: passed 9 cases", outcome.output
    for device, (_, reason) in enumerate(doubts):
        assert outcome.said[device].startswith("not judged: ") and reason in why(outcome, device)
    readings = outcome.report["telemetry"][0]["readings"]
    for name in ("ecc_uncorrected", "xids", "throttled", "pcie_width", "temperature"):
        assert name in outcome.said[0] and readings[name] is None


def test_an_event_reader_that_fails_is_no_count_of_0(tmp_path):
    env = node(tmp_path, "amd", 2, later={0: {"errors": {"get_gpu_event": AMD_IO_ERROR}}})
    outcome = accept(env, "-k", "Address", "--strict")
    assert outcome.code == 1 and verdicts(outcome) == {0: "not judged", 1: "not judged"}
    assert "AMD SMI's event reader failed: AMDSMI_STATUS_IO" in outcome.said[0]
    assert outcome.report["telemetry"][0]["readings"]["xids"] is None


def test_bindings_that_are_too_old_are_named(tmp_path):
    source = """
    import pynvml, workbench
    del pynvml.nvmlDeviceGetRepairStatus
    workbench_operations = workbench.hookimpl(lambda: [])
    """
    old = write(tmp_path, source, "old.py")
    outcome = accept(node(tmp_path), "--tag", "health", "--plugin", old)
    assert outcome.code == 5, outcome.output
    assert outcome.said[0] == "not judged: nvidia-ml-py is too old: install 13.580.65 or later"


def test_set_changes_the_thresholds_and_waives_checks(tmp_path):
    later = {0: {"corrected": 9, "xid": 13}}
    state = {"width": 8, "generation": 4, "speed": 0.5, "link_speed": 0.2, "uncorrected": 2}
    state |= {"temperature": 91, "unsupported": ["Remapped"], "errors": {"Fabric": UNKNOWN_ERROR}}
    settings = [
        "max_corrected=2", "ignore_xids=13", "pcie_width=8", "pcie_generation=4",
        "memory_rate=150 GB/s", "max_uncorrected=2", "max_temperature=95",
        "ignore=[remapped_rows, fabric]",
    ]  # fmt: skip
    options = [word for each in settings for word in ("--set", each)]
    outcome = accept(node(tmp_path, later=later, **state), "--tag", "bandwidth", *options)
    assert outcome.code == 0, outcome.output


def test_own_scenarios_join_the_suite_and_their_mistakes_blame_no_gpu(tmp_path):
    text = """
    {tags: [health], steps: [check: {of: device0, vbios: 96.00.01}]}
    ---
    {name: Slip, tags: [health], steps: [alloc: {name: a, size: 4}, free: a, free: a]}
    """
    env = node(tmp_path, gpus=2, now={1: {"vbios": "95.00.00"}}, held=97)
    outcome = accept(env, write(tmp_path, text), "--tag", "health")
    assert outcome.code == 1 and outcome.said[0].startswith("not judged: Slip")
    assert outcome.said[1].startswith("bad: ") and "vbios is 95.00.00" in outcome.said[1]
    assert "another program" not in outcome.output  # health alone needs no memory


def test_what_stopping_early_leaves_out_is_not_judged(tmp_path):
    outcome = accept(node(tmp_path, gpus=2, now={0: {"pending": 1}}), "-x")
    assert outcome.code == 1 and outcome.said[1].startswith("not judged: the run was cut short")
    assert outcome.verdicts[1]["parts"] == {"health": 1}


def test_a_plugin_that_does_not_load_may_have_had_a_part_of_the_suite(tmp_path):
    outcome = accept(node(tmp_path), "--plugin", write(tmp_path, "import no_such", "site.py"))
    assert outcome.code == 2 and outcome.report["verdicts"][0]["verdict"] == "not judged"


def test_a_plugin_adds_to_the_suite_and_not_to_run(tmp_path):
    path = write(tmp_path, "{name: Ours, steps: [check: {of: device0, driver: '1.0'}]}")
    source = f"import workbench\nworkbench_acceptance = workbench.hookimpl(lambda: {str(path)!r})"
    plugin, env = ["--plugin", write(tmp_path, source, "site.py"), "-k", "site/"], node(tmp_path)
    outcome = accept(env, *plugin)
    assert "driver is 580.95.05" in why_bad(outcome)
    assert outcome.verdicts[0]["parts"] == {"other": 1, "health": 3}
    outcome = cli("run", *plugin, env=env)
    assert outcome.code == 2 and "no case matches" in outcome.output


def test_the_simulator_is_never_accepted(tmp_path):
    own = write(tmp_path, "steps: [device.sync]")
    outcome = cli("accept", own, "--backend", "sim")
    assert outcome.code == 5 and "PASS" in outcome.output
    assert said(outcome.output) == {
        None: "not judged: the run was on the simulator, so no real GPU was tested"
    }


@pytest.mark.parametrize("code", [0, 1, 2, 3, 5])
def test_the_manuals_epilog_fails_unless_every_gpu_is_good(code, tmp_path):
    script = re.search(r"```sh\n(#!/bin/bash.*?)```", (ROOT / "docs/accept.md").read_text(), re.S)[
        1
    ]
    command = write(tmp_path, f"#!/bin/sh\nexit {code}", "workbench")
    command.chmod(0o755)
    script = script.replace("/opt/workbench/bin", str(tmp_path)).replace("/var/log", str(tmp_path))
    assert subprocess.run(["bash", "-c", script]).returncode == code
