"""The bundled scenarios pass, and each of their checks is able to fail."""

import re

import pytest

import amd
from support import ROOT, cli, load, results
from workbench.backends.choose import gpu_present
from workbench.checker.kinds import HAZARDS
from workbench.runner.worker import Worker

FILES = sorted(p for p in (ROOT / "scenarios").glob("*/*.yaml") if p.parent.name != "bench")


@pytest.mark.parametrize("backend", ["sim", "sim:amd"])
def test_they_pass(backend):
    outcome = cli("run", "--backend", backend)
    assert outcome.code == 0, outcome.output
    assert "0 failed" in outcome.output
    assert "(simulated)" in outcome.output


@pytest.fixture(scope="module")
def hardware():
    """For scenarios that the simulator skips: the GPU, or else kernels on the stand-in for ROCm."""
    with Worker("auto") if gpu_present() else amd.worker() as worker:
        yield worker


def wrong_facts(line):
    """A `check` step once for each of its facts, with another value for that fact."""
    start, _, facts = line.partition(", ")
    for fact in re.finditer(r"\w+: (\[.*?\]|[^,}]+)", facts):
        value = fact[1]
        if value.startswith('">='):
            other = value.replace(">=", "<")
        elif value.startswith("["):
            other = f"[3, {value[1:]}"
        else:
            other = "default" if value.isalpha() else f"1 + {value}"
        yield f"{start}, {facts[: fact.start(1)]}{other}{facts[fact.end(1) :]}"


def wrong_lines(lines, at):
    """Each way to make the line's claim false, with its step's line and the finding that is due."""
    line, expects = lines[at], "expect:" in "".join(lines[at + 1 : at + 2])
    if (expected := re.fullmatch(r"\s+expect: ([a-z-]+)", line)) and "slow" not in line:
        number = max(n for n in range(at) if lines[n].lstrip().startswith("- ")) + 1
        other = "leak" if expected[1] != "leak" else "overlap"
        yield number, expected[1], line.replace(expected[1], other)
    elif expects:
        return
    elif "equals:" in line:
        yield at + 1, "mismatch", re.sub(r'equals: ("?)', r"equals: \g<1>1 + ", line)
    elif "- check:" in line:
        wrong = list(wrong_facts(line))
        assert wrong, f"cannot make this check wrong: {line}"
        yield from ((at + 1, "check-failed", each) for each in wrong)
    elif "- check.leaks" in line:
        yield at + 2, "leak", f"{line.partition('check.leaks')[0]}event.create: leaked\n{line}"


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_wrong_equals_expect_or_check_fails_at_its_line(sim, request, path):
    tried = 0
    for scenario in path.read_text().split("---\n"):
        scenario = scenario.replace("chunk: 32 MiB", "chunk: 4 KiB")
        real = load(scenario, path.parent).cases[0].requires.hardware
        worker, lines = request.getfixturevalue("hardware") if real else sim, scenario.split("\n")
        for at in range(len(lines)):
            for number, kind, wrong in wrong_lines(lines, at):
                text = "\n".join([*lines[:at], wrong, *lines[at + 1 :]])
                for result in results(worker, text, path.parent):
                    assert result["status"] == "failed", text
                    found = result["finding"]
                    assert (found["line"], found["kind"]) == (number, kind), text
                    tried += 1
    assert tried


def test_every_hazard_is_shown():
    shown = {kind for path in FILES for kind in re.findall(r"expect: ([a-z-]+)", path.read_text())}
    assert shown >= HAZARDS


def test_the_page_of_operations_is_current():
    page = (ROOT / "docs/operations.md").read_text()
    assert cli("ops", "--markdown").output == page, "run make docs"
