"""The rules of the operations, as scenarios that state their own verdicts."""

from pathlib import Path

import pytest

from support import assert_passes, results
from workbench.backends.choose import gpu_present
from workbench.runner.worker import Worker

FILES = [Path(__file__).with_name(name) for name in ("rules.yaml", "verdicts.yaml")]
SCENARIOS = [text for file in FILES for text in file.read_text().split("---\n")]


def name(text):
    return text.split("\n")[0].removeprefix("name: ")


@pytest.mark.parametrize("text", SCENARIOS, ids=name)
def test_on_the_simulator(sim, text):
    assert_passes(sim, text)


@pytest.mark.skipif(not gpu_present(), reason="there is no GPU")
def test_on_the_gpu():
    with Worker("auto") as worker:
        for result in results(worker, "---\n".join(SCENARIOS)):
            fine = result["status"] == "passed" or str(result["reason"]).startswith("requires")
            assert fine, (result["name"], result["finding"])
