"""The command, the generator, and the reference that it draws on."""

import json
import re
import signal
import subprocess

import psutil
import pytest

import amd
from support import COMMAND, assert_passes, cli
from workbench.backends.sim.driver import Simulator
from workbench.context.memory import MemoryCalls
from workbench.findings.finding import Finding
from workbench.fuzz.moves import generate
from workbench.fuzz.reference import Defect, Layout, Reference, registry, replay
from workbench.fuzz.script import Step


def layout(vendor="nvidia"):
    return Layout(vendor, Simulator(vendor, 2).devices, [[0, 1], [1, 0]])


def test_a_seed_gives_the_same_cases_with_any_number_of_jobs(tmp_path):
    def fuzz(name, *options):
        done = cli("fuzz", "--backend", "sim", "--record", name, *options, cwd=tmp_path)
        assert done.code == 0, done.output
        return done.output, json.loads((tmp_path / name).read_text())["cases"]

    output, cases = fuzz("one.json", "--seed", 5, "--cases", 8)
    assert fuzz("two.json", "--seed", 5, "--first", 3, "--cases", 5, "--jobs", 2)[1] == cases[3:]
    assert len({str(case["steps"]) for case in cases}) == 8
    assert "8 of 8 cases" in output and "says nothing of any GPU" in output
    assert re.search(r"two streams in flight: [1-8] of 8 cases", output)
    allocs = sum(step.startswith("alloc:") for case in cases for step in case["steps"])
    assert f" alloc={allocs}," in output and "not covered:" in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one.json", "two.json"]


def test_hip_agrees_with_the_simulator(tmp_path):
    """Case 2 copies between devices, which not every copy engine can do."""
    options = "--backend", "hip", "--seed", 1, "--first", 2, "--cases", 1
    done = cli("fuzz", *options, cwd=tmp_path, env=amd.stand_in())
    assert done.code == 0 and "0 disagreements" in done.output, done.output


def test_no_job_outlives_a_killed_fuzzer(tmp_path):
    command = [*COMMAND, "fuzz", "--backend", "sim", "--jobs", "2", "--cases", "1000000"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE) as fuzzer:
        assert b" of 1000000 cases" in fuzzer.stderr.readline()
        children = psutil.Process(fuzzer.pid).children(recursive=True)
        fuzzer.send_signal(signal.SIGKILL)
        # The jobs share its stderr, so that ends only once they all have.
        fuzzer.communicate(timeout=60)
    assert len(children) >= 4


def test_a_plugin_that_does_not_load_stops_the_run(tmp_path):
    (plugin := tmp_path / "broken.py").write_text("1 / 0")
    done = cli("fuzz", "--backend", "sim", "--plugin", plugin, cwd=tmp_path)
    assert done.code == 2 and "ZeroDivisionError" in done.output


def test_the_generator_reaches_every_operation():
    missing = {name for name, operation in registry().operations.items() if operation.built_in}
    missing -= {op.name for op in registry().operations.values() if op.plugin == "health"}
    rare = [38, 47, 55, 209, 294]  # these have the rarest operations, so trying them first is quick
    for number in [*rare, *range(1000)]:
        missing -= {step.op for step in generate(layout("amd"), 1, number).steps}
        if not missing:
            break
    assert not missing


def test_streams_are_in_flight_until_the_host_waits():
    def concurrent(*between):
        first = [Step("stream.create", {"name": "s"}), Step("alloc", {"name": "a", "size": 8})]
        fills = [Step("fill", {"buffer": "a", "stream": name}) for name in ("s", "default")]
        return replay(layout(), [*first, fills[0], *between, fills[1]]).concurrent

    assert concurrent() and not concurrent(Step("stream.sync", {"stream": "s"}))


@pytest.mark.parametrize(("vendor", "launches"), [("nvidia", 2), ("amd", 1)])
def test_the_reference_keeps_a_launch_on_a_second_stream_only_for_nvidia(vendor, launches):
    steps = [
        Step("alloc", {"name": "a", "size": 8}),
        *(Step("stream.create", {"name": name, "nonblocking": True}) for name in "st"),
        Step("graph.begin", {"stream": "s"}),
        Step("fill", {"buffer": "a", "stream": "s"}),
        Step("graph.end", {"name": "g"}),
        *(Step("graph.launch", {"graph": "g", "stream": name}) for name in "st"),
    ]
    assert replay(layout(vendor), steps).state["g"]["launches"] == launches


def test_a_refused_step_with_an_effect_is_a_defect(monkeypatch):
    def careless(self, buffer, stream=None):
        self.end(buffer, "frees it")
        raise Finding("invalid-argument", "refused, too late")

    monkeypatch.setattr(MemoryCalls, "free", careless)
    with Reference(layout()) as reference:
        assert reference.attempt(Step("alloc", {"name": "a", "size": 8}))
        assert not reference.attempt(Step("fill", {"buffer": "a", "size": 9}))
        with pytest.raises(Defect) as raised:
            reference.attempt(Step("free", {"buffer": "a"}))
    assert raised.value.disagreement.kind == "effect"
    assert [step.op for step in raised.value.steps] == ["alloc", "free"]


def test_a_transpose_may_end_within_an_element_of_its_output(sim):
    assert_passes(
        sim,
        """
        steps:
          - alloc: {name: a, shape: [2, 3], dtype: uint8}
          - alloc: {name: wide, count: 1, dtype: float64}
          - write: {buffer: a, value: i}
          - kernel.get: {name: k, kind: transpose, direction: x_to_y, element_size: 1}
          - kernel.launch: {kernel: k, from: a, to: wide}
          - verify: {buffer: wide, pattern: [0, 3, 1, 4, 2, 5], size: 6}
        """,
    )


def test_a_digest_does_not_tell_modelled_bytes_from_written_ones():
    def digest(*steps):
        start = [
            Step("alloc", {"name": "a", "count": 4, "dtype": "int32"}),
            Step("kernel.get", {"name": "k", "source": "unused", "entry": "f"}),
        ]
        end = Step("write", {"buffer": "a", "value": 5, "index": 0})
        return replay(layout(), [*start, *steps, end]).state["a"]["bytes"]

    launch = {"kernel": "k", "grid": 1, "block": 4, "args": [{"write": "a"}], "model": {"a": "i"}}
    modelled = digest(Step("kernel.launch", launch))
    assert modelled == digest(Step("write", {"buffer": "a", "value": "i"}))
    assert modelled != digest(Step("write", {"buffer": "a", "value": "i + 1"}))
    assert modelled != digest(Step("kernel.launch", launch, assumes={"a": {"count": 5}}))
