"""The checker's rules rest on what the CUDA driver does. These ask the driver again."""

from pathlib import Path

import pytest

from support import load
from workbench.backends.choose import gpu_present
from workbench.runner.batch import Options, run_case
from workbench.runner.worker import Worker

HERE = Path(__file__).parent
PLUGINS = (HERE / "probes.py",)
FACTS = load((HERE / "driver_facts.yaml").read_text(), HERE, PLUGINS)


def run(worker, case, **options):
    return run_case(worker, case, 0, Options(**options), lambda event: None)


@pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("case", FACTS.cases, ids=lambda case: case.title)
def test_the_driver(case):
    with Worker("cuda", PLUGINS) as worker:
        result = run(worker, case, unchecked=True)
    assert result["status"] == "passed", result["finding"]
    for step in result["steps"]:
        assert step.get("driver", "") == step.get("label", ""), step["line"]


def test_the_simulator_gives_the_same_verdicts():
    assert FACTS.cases, FACTS.problems
    with Worker("sim", PLUGINS) as worker:
        results = [run(worker, case) for case in FACTS.cases]
    assert [(r["name"], r["finding"]) for r in results if r["status"] != "passed"] == []
