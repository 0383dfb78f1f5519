"""The simulator ends each kept scenario with the bytes and grants that a real GPU gave."""

import json
from pathlib import Path

from support import results
from workbench.fuzz.reference import PROBE
from workbench.fuzz.script import scenario
from workbench.fuzz.state import differences
from workbench.runner.worker import Worker

SAMPLE = json.loads(Path(__file__).with_name("sample.json").read_text())


def test_the_simulator_agrees_with_the_gpu():
    assert not SAMPLE["simulated"] and SAMPLE["cards"] and SAMPLE["versions"]["driver"]
    assert len(SAMPLE["cases"]) >= 20
    with Worker(f"sim:{SAMPLE['vendor']}", [PROBE]) as worker:
        for case in SAMPLE["cases"]:
            (result,) = results(worker, scenario([*case["steps"], "fuzz.state"]))
            assert result["status"] == "passed", (case["number"], result["finding"])
            state = result["steps"][-1]["metrics"]["state"]
            assert not list(differences(case["final"], state)), case["number"]
