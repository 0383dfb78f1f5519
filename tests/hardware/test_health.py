"""The readings of a real NVIDIA GPU, against nvidia-smi's."""

import subprocess
from xml.etree import ElementTree

import pytest

from support import cli_run, write
from workbench.backends.choose import gpu_present

pytestmark = pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU")

TEXTS = {"serial": "serial", "vbios": "vbios_version", "firmware": "gsp_firmware_version"}
# Each is the sum of these elements, within a margin for what moves between the two readings.
NUMBERS = {
    "temperature": (["temperature/gpu_temp"], 10),
    "power_limit": (["gpu_power_readings/current_power_limit"], 0),
    "max_clock": (["max_clocks/sm_clock"], 0),
    "pcie_width": ([".//current_link_width"], 0),
    "pcie_max_width": ([".//max_link_width"], 0),
    "pcie_max_generation": ([".//max_link_gen"], 0),
    "pcie_replays_total": (["pci/replay_counter"], 2),
    "remapped_rows_total": ([".//remapped_row_corr", ".//remapped_row_unc"], 0),
    "ecc_corrected_total": ([".//volatile/sram_correctable", ".//volatile/dram_correctable"], 0),
}


def test_the_facts_agree_with_nvidia_smi(tmp_path):
    (case,) = cli_run(write(tmp_path, "steps: [device.health: 0]"), backend="cuda").cases
    readings = case["steps"][0]["metrics"]["readings"]["0"]
    command = ["nvidia-smi", "-q", "-x", "-i", readings["uuid"]]
    smi = ElementTree.fromstring(subprocess.check_output(command))
    assert readings["driver"] == smi.findtext("driver_version")
    for name, path in TEXTS.items():
        assert (readings[name] or "N/A") == smi.findtext(f"gpu/{path}"), name
    for name, (paths, margin) in NUMBERS.items():
        words = [smi.find("gpu").findtext(path, "N/A").split()[0].rstrip("x") for path in paths]
        if "N/A" not in words:
            assert readings[name] == pytest.approx(sum(map(float, words)), abs=margin), name
