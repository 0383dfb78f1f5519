"""An outside plugin's work is captured like any other."""

from pathlib import Path

import pytest

from support import assert_passes, results
from workbench.backends.choose import gpu_present
from workbench.runner.worker import Worker

START = """
steps:
  - alloc: {name: x, count: 8, dtype: float32}
  - alloc: {name: out, count: 8, dtype: float32}
  - stream.create: s
  - write: {buffer: out, value: 9}
  - graph.begin: s
"""


@pytest.fixture(scope="module", params=["sim", *["cuda"] * (gpu_present() == "cuda")])
def worker(request):
    with Worker(request.param, [Path(__file__).with_name("capture_plugin.py")]) as worker:
        yield worker


def test_array_code_runs_at_each_launch_on_the_values_of_that_time(worker):
    steps = """
  - softmax: {x: x, out: out, stream: s}
  - graph.end: g
  - verify: {buffer: out, equals: 9}
  - {graph.launch: g, expect: uninitialized}
  - write: {buffer: x, value: 5}
  - graph.launch: g
  - verify: {buffer: out, equals: 0.25}
  - write: {buffer: x, value: "where(i % 2, -inf, 3) + 0 * sum(out)"}
  - check: {of: device0, driver_used: ">= -1 TiB"}
  - graph.launch: g
  - verify: {buffer: out, equals: "where(i % 2, 0, 0.5)"}
    """
    assert_passes(worker, START + steps)


def test_a_value_cannot_come_to_the_host_in_a_capture(worker):
    assert_passes(worker, START + "  - {peek: {x: out, stream: s}, expect: capture-violation}")


def test_a_librarys_write_waits_for_the_launch(worker):
    steps = """
  - library.set: {x: out, byte: 0x4B, stream: s}
  - graph.end: g
  - verify: {buffer: out, equals: 9}
  - graph.launch: {graph: g, stream: s}
  - verify: {buffer: out, pattern: [0x4B]}
  - free: out
  - {graph.launch: g, expect: use-after-free}
    """
    assert_passes(worker, START + steps)


def test_only_a_gpu_knows_what_a_library_makes_of_later_values(worker):
    steps = """
  - library.copy: {x: x, out: out, stream: s}
  - graph.end: g
  - write: {buffer: x, value: i}
  - graph.launch: g
  - verify: {buffer: out, equals: i}
    """
    (result,) = results(worker, START + steps)
    assert result["status"] == ("skipped" if result["simulated"] else "passed"), result["finding"]


@pytest.mark.skipif(gpu_present() != "cuda", reason="needs an NVIDIA GPU")
def test_a_librarys_own_violation_is_found_when_the_capture_ends():
    steps = """
  - library.copy: {x: x, out: out, stream: s, waits: true}
  - {graph.end: g, expect: capture-violation}
  - verify: {buffer: out, equals: 9, stream: s}
    """
    with Worker("cuda", [Path(__file__).with_name("capture_plugin.py")]) as worker:
        assert_passes(worker, START + steps)
