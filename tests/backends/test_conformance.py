"""One suite for every back end that is present. All must give the same bytes and verdicts."""

import itertools
import json
import re
from pathlib import Path

import pytest
import yaml

import amd
from support import results
from workbench.backends.choose import gpu_present
from workbench.runner.worker import Worker

SUITE = sorted((Path(__file__).parent / "conformance").glob("*.yaml"))
GPU = gpu_present()


@pytest.fixture(scope="module", params=["sim", "sim:amd", "stand-in", *filter(None, [GPU])])
def worker(request):
    with amd.worker() if request.param == "stand-in" else Worker(request.param) as worker:
        worker.on_hardware = request.param == GPU
        yield worker


@pytest.mark.parametrize("path", SUITE, ids=lambda path: path.stem)
def test_scenarios(worker, path):
    # A real machine may lack a second GPU or a feature. Nothing else may be skipped.
    optional = tuple(
        scenario["name"]
        for scenario in (yaml.safe_load_all(path.read_text()) if worker.on_hardware else ())
        if ("requires" in scenario or "host-mapping" in scenario.get("tags", ()))
    )
    cases = results(worker, path.read_text(), path.parent)
    bad = [
        (case["name"], case["params"], case["finding"] or case["reason"])
        for case in cases
        if case["status"] != "passed"
        and not (case["status"] == "skipped" and case["name"].startswith(optional))
    ]
    assert cases and not bad


def test_only_cuda_runs_the_launches_of_one_graph_in_turn(worker):
    text = """
    matrix: {waits: [0, 1]}
    steps:
      - alloc: {name: a, size: 4 KiB}
      - stream.create: {name: s, nonblocking: true}
      - stream.create: {name: t, nonblocking: true}
      - event.create: e
      - fill: {buffer: a, value: 0, stream: s}
      - graph.begin: s
      - write: {buffer: a, value: a + 1, stream: s}
      - graph.end: g
      - stream.delay: {stream: s, time: 1 ms}
      - graph.launch: {graph: g, stream: s}
      - repeat:
          times: $waits
          steps: [event.record: {event: e, stream: s}, stream.wait: {stream: t, event: e}]
      - graph.launch: {graph: g, stream: t}
      - verify: {buffer: a, equals: 2, stream: t}
    """
    unordered, ordered = results(worker, text)
    assert ordered["status"] == "passed", ordered["finding"]
    if worker.ready()["vendor"] == "nvidia":
        assert unordered["status"] == "passed", unordered["finding"]
    else:
        finding = unordered["finding"]
        assert (finding["kind"], finding["line"]) == ("stream-race", 16)
        assert "HIP does not run the launches of one graph in turn" in finding["hint"]


def test_a_mismatch_counts_and_places_the_wrong_elements(worker):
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
    cases = results(worker, "\n---\n".join(map(json.dumps, scenarios)))
    for case, trial in zip(cases, trials, strict=True):
        assert case["finding"] and case["finding"]["kind"] == "mismatch", (trial, case)
        found = re.match(
            r"(\d+) of (\d+) .*? index (\d+)(?: to (\d+))?", case["finding"]["message"]
        )
        seen = [at for at in trial[-1] if at >= start]
        numbers = [int(number or found[3]) for number in found.groups()]
        assert numbers == [len(seen), count - start, seen[0], seen[-1]], trial
