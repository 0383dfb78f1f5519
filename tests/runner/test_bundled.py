"""The bundled scenarios pass, and each of their checks is able to fail."""

import re

import pytest

from support import ROOT, cli, load, results
from workbench.model.findings import HAZARDS

FILES = sorted(p for p in (ROOT / "scenarios").glob("*/*.yaml") if p.parent.name != "bench")


@pytest.mark.parametrize("backend", ["sim", "sim:amd"])
def test_they_pass(backend):
    outcome = cli("run", "--backend", backend)
    assert outcome.code == 0, outcome.output
    assert "0 failed" in outcome.output
    assert "(simulated)" in outcome.output


def mutants(scenario):
    lines = scenario.split("\n")
    for at, line in enumerate(lines):
        wrong = None
        if (expected := re.fullmatch(r"\s+expect: ([a-z-]+)", line)) and "slow" not in line:
            wrong = line.replace(expected[1], "leak" if expected[1] != "leak" else "overlap")
            number = max(n for n in range(at) if lines[n].lstrip().startswith("- ")) + 1
        elif "equals:" in line and "expect:" not in "".join(lines[at + 1 : at + 2]):
            wrong, number = re.sub(r'equals: ("?)', r"equals: \g<1>1 + ", line), at + 1
        if wrong:
            yield number, "\n".join([*lines[:at], wrong, *lines[at + 1 :]])


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_wrong_equals_or_expect_fails_at_its_line(sim, path):
    for scenario in path.read_text().split("---\n"):
        scenario = scenario.replace("chunk: 32 MiB", "chunk: 4 KiB")
        if load(scenario, path.parent).cases[0].requires.hardware:
            continue
        for line, text in mutants(scenario):
            for result in results(sim, text, path.parent):
                assert result["status"] == "failed", text
                assert result["finding"]["line"] == line, text


def test_every_hazard_is_shown():
    shown = {kind for path in FILES for kind in re.findall(r"expect: ([a-z-]+)", path.read_text())}
    assert shown >= HAZARDS


def test_the_page_of_operations_is_current():
    page = (ROOT / "docs/operations.md").read_text()
    assert cli("ops", "--markdown").output == page, "run make docs"
