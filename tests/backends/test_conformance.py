"""One suite for every back end that is present. All must give the same bytes and verdicts."""

import itertools
import os
import re
from pathlib import Path

import pytest
import yaml

import amd
from workbench.backends.choose import gpu_present

SUITE = sorted((Path(__file__).parent / "conformance").glob("*.yaml"))
GPU = gpu_present()


@pytest.fixture(params=["sim", "sim:amd", "stand-in", *filter(None, [GPU])])
def backend(request):
    return request.param


def run(backend, path):
    if backend == "stand-in":
        return amd.cases(amd.stand_in(), "hip", path)
    return amd.cases(os.environ, backend, path)


@pytest.mark.parametrize("path", SUITE, ids=lambda path: path.stem)
def test_scenarios(backend, path):
    # A real machine may lack a second GPU or a feature. Nothing else may be skipped.
    optional = tuple(
        scenario["name"]
        for scenario in yaml.safe_load_all(path.read_text())
        if backend == GPU and ("requires" in scenario or "host-mapping" in scenario.get("tags", ()))
    )
    cases, output = run(backend, path)
    bad = [
        (case["name"], case["params"], case["finding"] or case["reason"])
        for case in cases
        if case["status"] != "passed"
        and not (case["status"] == "skipped" and case["name"].startswith(optional))
    ]
    assert cases and not bad, output


def test_a_mismatch_counts_and_places_the_wrong_elements(backend, tmp_path):
    count, start = 70_001, 3
    faults = [[start], [count - 1], [15, 16, 17], [0, 1023, 4096, 65_535, 65_536, count - 2]]
    expectations = [{"equals": 5}, {"equals": "5 + 0 * i"}, {"equals": 5, "atol": 0.5}]
    widths = {"uint8": 1, "int16": 2, "float32": 4, "complex128": 16}
    trials = list(itertools.product(widths, expectations, faults))
    scenarios = [
        {
            "name": f"trial {number}",
            "steps": [
                {"alloc": {"name": "a", "count": count, "dtype": dtype}},
                {"write": {"buffer": "a", "value": 5}},
                *({"write": {"buffer": "a", "value": -99, "index": at}} for at in wrong),
                {"verify": {"buffer": "a", "offset": start * widths[dtype], **expectation}},
            ],
        }
        for number, (dtype, expectation, wrong) in enumerate(trials)
    ]
    path = tmp_path / "mismatches.yaml"
    path.write_text(yaml.safe_dump_all(scenarios))
    cases, output = run(backend, path)
    for case, trial in zip(cases, trials, strict=True):
        assert case["finding"] and case["finding"]["kind"] == "mismatch", (trial, output)
        found = re.match(
            r"(\d+) of (\d+) .*? index (\d+)(?: to (\d+))?", case["finding"]["message"]
        )
        seen = [at for at in trial[-1] if at >= start]
        numbers = [int(number or found[3]) for number in found.groups()]
        assert numbers == [len(seen), count - start, seen[0], seen[-1]], trial
