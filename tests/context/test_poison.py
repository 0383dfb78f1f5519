"""A declared write that leaves bytes unwritten does not pass, whatever the memory held before."""

from pathlib import Path

import pytest

import amd
from support import assert_passes, load, registry, results
from workbench.backends.choose import gpu_present
from workbench.backends.sim.driver import Simulator
from workbench.runner.execution import Execution
from workbench.runner.worker import Worker

PLUGIN = Path(__file__).with_name("slip_plugin.py")
WAYS = ["array", "native", "kernel"]
MEMORY = {
    "device": ["alloc: {name: a, size: $n}"],
    "stream-ordered": ["alloc: {name: a, size: $n, stream: s}"],
    "pool": ["memory.pool.create: p", "alloc: {name: a, size: $n, pool: p, stream: s}"],
    "pinned": ["alloc: {name: a, size: $n, memory: pinned}"],
    "managed": ["alloc: {name: a, size: $n, memory: managed}"],
    "registered": ["alloc: {name: a, size: $n, memory: pageable}", "memory.register: a"],
    "mapped": ["vmm.alloc: {name: a, size: $n, resident: [0, 0]}"],
    "adopted": ["slip.adopt: {name: a, size: $n}"],
    "view": ["alloc: {name: all, size: $n + 3}", "view: {name: a, of: all, offset: 3}"],
    "reused block": [
        "zone.create: {name: z, size: 8 MiB}",
        "zone.alloc: {name: a, zone: z, size: $n}",
        "fill: {buffer: a, value: 0}",
        "device.sync",
        "free: a",
        "zone.alloc: {name: a, zone: z, size: $n}",
    ],
}
HALF_WRITTEN = [
    "verify: {buffer: a, equals: 0, size: $n // 2, stream: s}",
    "verify: {buffer: a, equals: 0xED, offset: $n // 2, stream: s}",
]


def scenario(*steps, sizes=(64,)):
    steps = ["stream.create: {name: s, nonblocking: true}", *steps]
    return f"matrix: {{n: {list(sizes)}}}\nsteps:\n" + "".join(f"  - {step}\n" for step in steps)


def slip(way):
    return f"slip.{way}: {{buffer: a, size: $n // 2, stream: s}}"


@pytest.fixture(scope="module", params=["sim", "stand-in", *filter(None, [gpu_present()])])
def worker(request):
    name = request.param
    with amd.worker(PLUGIN) if name == "stand-in" else Worker(name, [PLUGIN]) as worker:
        yield worker


@pytest.mark.parametrize("way", WAYS)
def test_the_skipped_half_is_poison_in_every_kind_of_memory(worker, way):
    for made in MEMORY.values():
        steps = *made, slip(way), "stream.sync: s", *HALF_WRITTEN
        assert_passes(worker, scenario(*steps, sizes=[2, (2 << 20) + 2]))


def test_the_finding_says_that_the_element_was_never_written(worker):
    text = """
    matrix: {memory: [device, pageable]}
    steps:
      - alloc: {name: a, count: 1000000, dtype: float32, memory: $memory}
      - slip.array: {buffer: a, size: 500000}
      - verify: {buffer: a, equals: 0}
    """
    for result in results(worker, text):
        finding = result["finding"]
        assert finding["kind"] == "mismatch" and "from index 500000 to 999999" in finding["message"]
        assert "did not write it" in finding["hint"]


@pytest.mark.parametrize("way", WAYS)
def test_written_bytes_are_kept(worker, way):
    steps = [
        *MEMORY["device"],
        "fill: {buffer: a, value: 7, offset: 40, size: 8, stream: s}",
        slip(way),
        'verify: {buffer: a, equals: "where(i < 32, 0, where(i // 8 == 5, 7, 0xED))", stream: s}',
    ]
    assert_passes(worker, scenario(*steps))


def test_the_bytes_between_declared_rows_are_left_alone(worker):
    steps = [
        *MEMORY["device"],
        "fill: {buffer: a, value: 7, offset: 16, size: 16}",
        "slip.native: {buffer: a, size: 16, pitch: 32}",
        "verify: {buffer: a, equals: 7, offset: 16, size: 16}",
        "verify: {buffer: a, equals: 0xED, offset: 32, size: 16}",
        "{verify: {buffer: a, equals: 0xED, offset: 48}, expect: uninitialized}",
    ]
    assert_passes(worker, scenario(*steps))


def test_a_second_declaration_does_not_poison_what_the_first_wrote(worker):
    steps = [
        *MEMORY["pinned"],
        "slip.nested: {first: a, second: a}",
        'verify: {buffer: a, equals: "where(i < 8, 0, 0xED)"}',
    ]
    assert_passes(worker, scenario(*steps))


@pytest.mark.parametrize("way", WAYS)
def test_poison_orders_nothing(worker, way):
    race = "{verify: {buffer: a, equals: 0, size: 1}, expect: stream-race}"
    assert_passes(worker, scenario(*MEMORY["device"], slip(way), race))


@pytest.mark.parametrize("way", WAYS)
def test_in_a_graph(worker, way):
    if way == "array" and worker.ready()["backend"] == "hip":
        pytest.skip("only CuPy's work can be captured")
    launch = "graph.launch: {graph: g, stream: s}"
    outside = [*MEMORY["device"], "graph.begin: s", slip(way), "graph.end: g", launch]
    assert_passes(worker, scenario(*outside, *HALF_WRITTEN))

    # Each launch gets the same addresses for the graph's own allocation, with what was left there.
    turn = [launch, *HALF_WRITTEN, "fill: {buffer: a, value: 0, stream: s}", "free: a"]
    own = ["graph.begin: s", *MEMORY["stream-ordered"], slip(way), "graph.end: g"]
    assert_passes(worker, scenario(*own, *turn, *turn))

    # What a graph has allocated, and not written, can be written outside it.
    later = ["graph.begin: s", *MEMORY["stream-ordered"], "graph.end: g", launch, slip(way)]
    assert_passes(worker, scenario(*later, *HALF_WRITTEN))


def test_a_node_does_not_poison_what_an_earlier_node_wrote(worker):
    steps = [
        "graph.begin: s",
        *MEMORY["stream-ordered"],
        "fill: {buffer: a, value: 7, offset: 48, stream: s}",
        slip("kernel"),
        "graph.end: g",
        "graph.launch: {graph: g, stream: s}",
        'verify: {buffer: a, equals: "where(i < 32, 0, where(i < 48, 0xED, 7))", stream: s}',
    ]
    assert_passes(worker, scenario(*steps))


def test_a_graph_that_is_launched_on_another_device(worker):
    if len(worker.ready()["devices"]) < 2:
        pytest.skip("needs two devices")
    steps = [*MEMORY["device"], "graph.begin: s", slip("kernel"), "graph.end: g"]
    steps += ["graph.launch: {graph: g, device: 1}", "device.sync: 1", *HALF_WRITTEN]
    assert_passes(worker, scenario(*steps))


class Clocked(Simulator):
    """A simulator with a clock, on which poison takes 1000 s and recording an event 1 s."""

    has_clock = True

    def __init__(self):
        super().__init__()
        self.now, self.stamps, fill = 0, {}, self.compute.fill

        def slow_fill(*args):
            self.now += 1000
            return fill(*args)

        self.compute.fill = slow_fill

    def record(self, event, stream):
        self.stamps[event] = self.now = self.now + 1

    def elapsed(self, start, end):
        return self.stamps[end] - self.stamps[start]


@pytest.mark.parametrize(
    "step",
    [
        "{slip.native: {buffer: a, size: 1}, measure: true}",
        "{slip.array: {buffer: h, size: 1}, measure: true}",
        "{slip.nested: {first: a, second: b}, measure: true}",
        "{slip.nested: {first: a, second: h}, measure: true}",
        "{repeat: {times: 1, steps: [slip.array: {buffer: a, size: 1}, slip.kernel: {buffer: b, size: 1}]}, measure: true}",  # noqa: E501
    ],
)
def test_poison_is_not_timed(step, monkeypatch):
    driver, events = Clocked(), []
    monkeypatch.setattr("workbench.context.meter.time", Watch(driver))
    made = "alloc: {name: a, size: 8}", "alloc: {name: b, size: 8}"
    text = scenario(*made, "alloc: {name: h, size: 8, memory: pinned}", step)
    (case,) = load(text, plugins=(PLUGIN,)).cases
    execution = Execution(case, registry(PLUGIN), driver, lambda event, _: events.append(event))
    list(execution)
    execution.close()
    assert not execution.ending and driver.now >= 1000
    assert events[-1]["metrics"]["seconds"] < 100


class Watch:
    def __init__(self, driver):
        self.perf_counter = lambda: driver.now
