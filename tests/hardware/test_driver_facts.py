"""The checker's rules rest on what the CUDA driver does. These ask the driver again."""

from pathlib import Path

import pytest

from support import load
from workbench.backends.choose import gpu_present
from workbench.runner.batch import Options, run_case
from workbench.runner.worker import Worker

HERE = Path(__file__).parent
PLUGINS = (HERE / "probes.py",)
FACTS = load(
    "---\n".join(path.read_text() for path in sorted(HERE.glob("*_facts.yaml"))), HERE, PLUGINS
)


def run(worker, case, **options):
    return run_case(worker, case, 0, Options(**options), lambda event: None)


@pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("case", FACTS.cases, ids=lambda case: case.title)
def test_the_driver(case):
    with Worker("cuda", PLUGINS) as worker:
        result = run(worker, case, unchecked=True)
    assert result["status"] == "passed", result["finding"]
    answers = [
        (step["op"], step.get("driver", ""), step.get("label", "")) for step in result["steps"]
    ]
    assert [answer for answer in answers if answer[1] != answer[2]] == []


def test_the_simulator_gives_the_same_verdicts():
    assert FACTS.cases, FACTS.problems
    with Worker("sim", PLUGINS) as worker:
        results = [run(worker, case) for case in FACTS.cases]
    assert [(r["name"], r["finding"]) for r in results if r["status"] != "passed"] == []
