"""`workbench accept`, on stand-ins for a node and for the vendors' libraries."""

import pytest

from nodes import accept, node, said
from support import cli, write

VENDORS = pytest.mark.parametrize("vendor", ["nvidia", "amd"])
BOTH = {
    "ecc": ({"uncorrected": 3}, "ecc_uncorrected is 2"),
    "corrected": ({"corrected": 8}, "ecc_corrected is 1"),
    "heat": ({"thermal_time": 900}, "throttled by sw_thermal"),
    "width": ({"width": 8}, "the PCIe link is narrowed: pcie_width is 8, not 16"),
    "lost": ({"lost": True}, "it is lost"),
    "bit": ({"flips": "memory"}, "bit 5 is flipped"),
}


def only_bad(outcome, device, gpus):
    assert outcome.code == 1, outcome.output
    verdicts = {gpu: text.partition(":")[0] for gpu, text in outcome.said.items()}
    assert verdicts == dict.fromkeys(range(gpus), "good") | {device: "bad"}, outcome.output
    return outcome.said[device]


@VENDORS
def test_a_sound_node_is_accepted_with_its_old_errors(vendor, tmp_path):
    outcome = accept(node(tmp_path, vendor, 2), "--strict")
    assert outcome.code == 0, outcome.output
    assert outcome.said == dict.fromkeys((0, 1), "good: passed 15 cases")
    assert [each["verdict"] for each in outcome.report["verdicts"]] == ["good", "good"]
    readings = outcome.report["telemetry"][1]["readings"]
    assert (readings["ecc_corrected"], readings["ecc_corrected_total"]) == (0, 7)
    assert (readings["temperature"], readings["nvlinks"], readings["serial"]) == (41, 4, None)


@VENDORS
def test_each_fault_is_rejected_by_name_on_its_own_gpu(vendor, tmp_path):
    xid = {"nvidia": (48, "Xid 48"), "amd": ("AMDSMI_EVT_NOTIF_GPU_PRE_RESET", "GPU_PRE_RESET")}
    faults = [*BOTH.values(), ({"xid": xid[vendor][0]}, xid[vendor][1])]
    later = {device: state for device, (state, _) in enumerate(faults)}
    outcome = accept(node(tmp_path, vendor, 8, later=later), "--tag", "memory")
    assert outcome.code == 1
    for device, (_, name) in enumerate(faults):
        assert outcome.said[device].startswith("bad: ") and name in outcome.said[device]
        others = [other for _, other in faults if other != name]
        assert not [other for other in others if other in outcome.said[device]]
    blamed = [(c["device"], c["finding"].get("devices")) for c in outcome.cases if c["finding"]]
    assert all(devices in (None, [device]) for device, devices in blamed)
    assert outcome.said[7] == "good: passed 4 cases"


def test_one_slow_gpu_among_eight(tmp_path):
    # Still over the limit against its own peak, so only the others show it.
    why = only_bad(accept(node(tmp_path, gpus=8, now={5: {"speed": 0.8}})), 5, 8)
    assert "Memory bandwidth: it ran at" in why and "Matrix products" in why
    assert "which is 80% of the other GPUs'" in why


@pytest.mark.parametrize(
    ("state", "keyword", "why"),
    [
        ({"speed": 0.5}, "Memory bandwidth", "of the peak bandwidth, under 60.0%"),
        ({"link_speed": 0.4}, "Host link", "31% of the link's 63, under 40%"),
        ({"generation": 3}, "Host link", "pcie_generation is 3, not 5"),
        ({"flips": "product 1"}, "float32", "the first float32 product is wrong in 1 of"),
        ({"flips": "product 4"}, "float16", "differed from the first in 1 of the elements"),
        ({"pending": 1}, "Health before", "remap_pending"),
    ],
)
def test_a_lone_gpu_is_held_against_its_own_figures(state, keyword, why, tmp_path):
    assert why in only_bad(accept(node(tmp_path, **state), "-k", keyword), 0, 1)


@pytest.mark.parametrize(
    ("state", "keyword", "why"),
    [
        ({"peer_speed": 0.5}, "All pairs", "of the other GPUs'"),
        ({"flips": "peer copy"}, "All pairs", "to device 2 (and 2 more): 1 of"),
        ({"links": 3}, "links are up", "nvlinks is 3, while other GPUs have 4"),
    ],
)
def test_a_case_on_all_gpus_blames_one(state, keyword, why, tmp_path):
    outcome = accept(node(tmp_path, gpus=4, now={2: state}), "-k", keyword)
    assert [gpu for gpu, text in outcome.said.items() if text.startswith("bad")] == [2]
    assert outcome.code == 1 and why in outcome.said[2]


def test_a_gpu_that_cuda_no_longer_lists_makes_the_node_bad(tmp_path):
    env = node(tmp_path, gpus=2, now={0: {"lost": True, "hidden": True}})
    outcome = accept(env, "--tag", "health", "--expect-devices", "2")
    assert outcome.code == 1 and outcome.said[0].startswith("good")
    assert "bad: " in outcome.said[None] and "has 1 GPU" in outcome.said[None]
    assert "GPU 1 of nvidia-smi is lost" in outcome.said[None]


def test_a_gpu_that_kills_its_worker_is_named_by_its_xid(tmp_path):
    env = node(tmp_path, later={0: {"crashes": True, "lost": True, "xid": 79}})
    why = only_bad(accept(env, "-k", "Walking"), 0, 1)
    assert why.startswith("bad: it is lost: NVML says: GPU is lost; Xid 79; Walking bits: the work")


def test_a_library_that_hangs_does_not_hold_up_the_verdict(tmp_path):
    why = only_bad(accept(node(tmp_path, hangs=True), "-k", "Health before"), 0, 1)
    assert "its library gave no answer" in why


@VENDORS
def test_not_supported_is_not_judged(vendor, tmp_path):
    env = node(tmp_path, vendor, unsupported=["nvmlDevice", "amdsmi_"])
    outcome = accept(env)
    assert outcome.code == 5, outcome.output
    assert outcome.said[0].startswith("not judged: the GPU does not report")
    readings = outcome.report["telemetry"][0]["readings"]
    for name in ("ecc_uncorrected", "xids", "throttled", "pcie_width", "temperature"):
        assert name in outcome.said[0] and readings[name] is None


def test_one_missing_counter_is_not_judged_until_it_is_waived(tmp_path):
    env = node(tmp_path, gpus=2, now={1: {"unsupported": ["Ecc"]}})
    outcome = accept(env, "--tag", "health", "--strict")
    assert outcome.code == 1 and outcome.said[0].startswith("good")
    assert outcome.said[1].startswith("not judged") and "ecc_corrected" in outcome.said[1]
    assert accept(env, "--tag", "health", "--strict", "--set", "ignore=ecc").code == 0


def test_set_changes_the_thresholds(tmp_path):
    later = {0: {"corrected": 9, "xid": 13}}
    env = node(tmp_path, later=later, width=8, generation=4, speed=0.5, link_speed=0.2)
    settings = [
        "max_corrected=2", "ignore_xids=13", "pcie_width=8", "pcie_generation=4",
        "memory_rate=150 GB/s",
    ]  # fmt: skip
    outcome = accept(env, *(word for each in settings for word in ("--set", each)))
    assert outcome.code == 0, outcome.output


def test_another_programs_load_is_not_blamed_on_the_gpu(tmp_path):
    env = node(tmp_path, gpus=2, now={0: {"busy": 97, "speed": 0.4}, 1: {"held": 80}})
    outcome = accept(env, "-k", "Memory bandwidth")
    assert outcome.said[0].startswith("not judged") and "kept it 97% busy" in outcome.said[0]
    assert outcome.said[1].startswith("good") and "held 80% of its memory" in outcome.said[1]


def test_own_scenarios_join_the_suite_and_their_mistakes_blame_no_gpu(tmp_path):
    own = write(tmp_path, "{tags: [health], steps: [check: {of: device0, vbios: 96.00.01}]}")
    env = node(tmp_path, gpus=2, now={1: {"vbios": "95.00.00"}})
    assert "vbios is 95.00.00" in only_bad(accept(env, own, "--tag", "health"), 1, 2)
    write(tmp_path, "{tags: [health], steps: [alloc: {name: a, size: 4}, free: a, free: a]}")
    outcome = accept(node(tmp_path), own, "--tag", "health")
    assert outcome.code == 5 and outcome.said[0].startswith("not judged: scenario")


def test_what_stopping_early_leaves_out_is_not_judged(tmp_path):
    outcome = accept(node(tmp_path, gpus=2, now={0: {"pending": 1}}), "-x")
    assert outcome.code == 1 and outcome.said[1].startswith("not judged: the run was cut short")


def test_a_plugin_that_does_not_load_may_have_had_a_part_of_the_suite(tmp_path):
    outcome = accept(node(tmp_path), "--plugin", write(tmp_path, "import no_such", "site.py"))
    assert outcome.code == 2 and outcome.report["verdicts"][0]["verdict"] == "not judged"


def test_a_plugin_adds_to_the_suite_and_not_to_run(tmp_path):
    path = write(tmp_path, "{name: Ours, steps: [check: {of: device0, driver: '1.0'}]}")
    source = f"import workbench\nworkbench_acceptance = workbench.hookimpl(lambda: {str(path)!r})"
    plugin = ["--plugin", write(tmp_path, source, "site.py"), "-k", "site/"]
    assert "driver is 580.1" in only_bad(accept(node(tmp_path), *plugin), 0, 1)
    assert cli("run", "--backend", "sim", *plugin).code == 5


def test_the_simulator_is_never_accepted(tmp_path):
    own = write(tmp_path, "steps: [device.sync]")
    outcome = cli("accept", own, "--backend", "sim")
    assert outcome.code == 5 and "PASS" in outcome.output
    assert said(outcome.output) == {
        None: "not judged: this is the simulator, which stands for no GPU"
    }
