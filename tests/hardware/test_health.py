"""The readings of a real NVIDIA GPU, compared with those of `nvidia-smi -q`."""

import subprocess
from xml.etree import ElementTree

import pytest

from support import cli_run, write
from workbench.backends.choose import gpu_present

pytestmark = pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU")

SCENARIO = """
steps: [device.health: 0]
---
steps: [device.health: {device: 0, only: pcie, pcie_width: 32, load_link: true}]
---
steps: [device.link: {size: 16 MiB, pcie_generation: 7}]
"""
TEXTS = {"serial": "serial", "vbios": "vbios_version", "firmware": "gsp_firmware_version"}
FLAGS = {
    "remap_pending": ".//remapped_row_pending",
    "remap_failed": ".//remapped_row_failure",
    "sram_threshold_exceeded": ".//sram_threshold_exceeded",
    "channel_repair_pending": ".//channel_repair_pending",
    "tpc_repair_pending": ".//tpc_repair_pending",
}
# Each is the sum of these elements, within a margin for what moves between the two readings.
NUMBERS = {
    "temperature": (["temperature/gpu_temp"], 10),
    "memory_temperature": (["temperature/memory_temp"], 10),
    "temperature_limit": (["temperature/gpu_temp_slow_threshold"], 0),
    "memory_temperature_limit": (["temperature/gpu_temp_max_mem_threshold"], 0),
    "power_limit": (["gpu_power_readings/current_power_limit"], 0),
    "max_clock": (["max_clocks/sm_clock"], 0),
    "pcie_width": ([".//current_link_width"], 0),
    "pcie_max_width": ([".//max_link_width"], 0),
    "pcie_max_generation": ([".//max_link_gen"], 0),
    "pcie_replays_total": (["pci/replay_counter"], 2),
    "remapped_rows_total": ([".//remapped_row_corr", ".//remapped_row_unc"], 0),
    "ecc_corrected_total": ([".//volatile/sram_correctable", ".//volatile/dram_correctable"], 0),
    "ecc_uncorrected_total": (
        [
            f".//volatile/{name}"
            for name in (
                "sram_uncorrectable_parity",
                "sram_uncorrectable_secded",
                "dram_uncorrectable",
            )
        ],
        0,
    ),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return cli_run(write(tmp_path_factory.mktemp("health"), SCENARIO), backend="cuda").cases


@pytest.fixture(scope="module")
def readings(cases):
    return cases[0]["steps"][0]["metrics"]["readings"]["0"]


@pytest.fixture(scope="module")
def smi(readings):
    """The text of an element of this GPU's. What is absent or refused is None."""
    command = ["nvidia-smi", "-q", "-x", "-i", readings["uuid"]]
    log = ElementTree.fromstring(subprocess.check_output(command))
    assert readings["driver"] == log.findtext("driver_version")

    def text(path):
        found = log.find("gpu").findtext(path, "N/A").strip()
        return None if found in ("N/A", "Not Supported") or "Permission" in found else found

    return text


def number(text):
    return None if text is None else float(text.split()[0].rstrip("x"))


def test_no_query_fails(readings):
    print(readings)
    assert "failed_queries" not in readings


def test_the_facts_agree(readings, smi):
    assert {name: readings[name] or None for name in TEXTS} == {n: smi(p) for n, p in TEXTS.items()}
    for name, (paths, margin) in NUMBERS.items():
        if None not in (parts := [number(smi(path)) for path in paths]):
            assert readings[name] == pytest.approx(sum(parts), abs=margin), name


def test_the_repairs_agree(readings, smi):
    flags = {name: text == "Yes" for name, path in FLAGS.items() if (text := smi(path))}
    assert {name: readings[name] for name in flags} == flags
    # Driver 580's nvidia-smi shows this one before its NVML does.
    if readings["unrepairable_memory"] is not None:
        assert readings["unrepairable_memory"] == (smi(".//unrepairable_memory") == "Yes")


def test_the_recovery_action_and_the_fabric_agree(readings, smi):
    action = smi("gpu_recovery_action")
    assert (readings["recovery_action"] is None) == (action is None)
    assert (readings["recovery_action"] == "none") == (action == "None")
    state, status, health = (
        smi(f"fabric/{name}") for name in ("state", "status", "health/summary")
    )
    if state == "Completed" and status != "Success":
        assert (readings["fabric_state"] or "").startswith("failed") == bool(status)
    else:
        assert readings["fabric_state"] == (state and state.lower())
    if health and readings["fabric_state"] == "completed":
        assert readings["fabric_health"] == health.lower()


def test_the_temperature_limit_agrees_with_the_margin(readings, smi):
    """From Ada on, nvidia-smi gives the limit only as a distance from the present temperature."""
    names = "gpu_temp", "gpu_temp_tlimit", "gpu_temp_slow_tlimit_threshold"
    now, margin, least = (number(smi(f"temperature/{name}")) for name in names)
    if None in (now, margin, least):
        pytest.skip("this GPU gives no margin")
    assert readings["temperature_limit"] == pytest.approx(now + margin - least, abs=5)


def test_a_link_that_falls_short_is_read_again_under_load(cases, smi):
    width, generation = (
        int(number(smi(f".//{name}"))) for name in ("max_link_width", "max_link_gen")
    )
    assert cases[1]["finding"]["message"].endswith(", not 32"), cases[1]
    assert cases[1]["steps"][0]["metrics"]["readings"]["0"]["pcie_width"] == width
    assert cases[2]["finding"]["message"].endswith(f"pcie_generation is {generation}, not 7")
