import pytest

import amd
from support import ROOT, assert_passes, cli, results, write
from workbench.backends.cuda import nvrtc
from workbench.backends.driver import Program, Unavailable
from workbench.runner.worker import Worker
from workbench_fill import numa
from workbench_fill.executors import kernel_source

NOTHING_LEFT = """
  - check: {of: device0, used: 0, peers: []}
  - check.leaks
"""


def step(sim, arguments, *, keys="", top="", **options):
    text = f"{top}\nsteps:\n  - transfer: {arguments}\n    {keys}{NOTHING_LEFT}"
    (case,) = results(sim, text, **options)
    return case, case["steps"][0]


def test_the_bundled_scenarios_pass(sim):
    assert_passes(sim, (ROOT / "scenarios/fill/transfers.yaml").read_text())


@pytest.mark.parametrize(
    "spec",
    [
        "g0g1c0 g0 g2c0",
        "g1 d0 g2h0",
        "h0 d0 c0",
        "1 3 c0h0c0 c0 h0c0",
        "1 3 c0 c0 h0c0",
        "2 2 n c0 h0 c0 c0 n",
        "-1 c0 c0 c0 8 4",
    ],
)
def test_executors_and_memories(sim, spec):
    case, entry = step(sim, f"{{spec: {spec}, size: 40004}}")
    assert case["status"] == "passed" and "unjudged" not in entry, case


def test_the_simulator_gives_bytes_and_no_time(sim):
    spec = "{spec: [-2 n g0 g0 0 8 g0 d0 c0 0 0, n g0 g1], size: 64}"
    case, entry = step(sim, spec, keys="measure: {min_rate: 1 GB/s}")
    assert case["status"] == "passed" and "speed limit" in entry["unjudged"]
    assert entry["metrics"]["bytes"] == 136
    assert entry["metrics"]["transfers"] == [
        {"line": 1, "name": "N->G0->G0", "bytes": 8},
        {"line": 1, "name": "G0->D0->C0", "bytes": 64},
        {"line": 2, "name": "N->G0->G1", "bytes": 64},
    ]
    assert [total["bytes"] for total in entry["metrics"]["totals"]] == [72, 64]
    assert "seconds" not in str(entry["metrics"])


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("2 4 g0 g0 g0 g0 g0 g4", "no device 4"),
        ("c1 d0 g0", "no NUMA node 1"),
        ("f0 g0 g0", "fine-grained"),
        ("h0 g0 g0", "pageable"),
        ("g0 c0 c0", "CPU cannot reach"),
        ("n d0 g0", "only an AMD GPU"),
        ("g0 d0.1 g0", "only an AMD GPU"),
    ],
)
def test_a_step_that_runs_nothing_is_skipped(sim, spec, reason):
    case, _ = step(sim, spec)
    assert case["status"] == "skipped" and reason in case["reason"]


def test_a_skipped_line_lets_the_others_run_but_fails_under_strict(sim):
    spec = "{spec: [g0 g0 g7, g0 g0 g1], size: 64}"
    case, entry = step(sim, spec)
    assert case["status"] == "passed" and "line 1" in entry["unjudged"]
    assert entry["metrics"]["bytes"] == 64
    assert ["skipped" in each for each in entry["metrics"]["transfers"]] == [True, False]
    assert step(sim, spec, strict=True)[0]["status"] == "failed"


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        ("{spec: g0 g0 g1g0, size: 768 KiB}", "out-of-memory"),
        ("{spec: n g0 g0, size: 6}", "misaligned"),
        ("{spec: n g0 g0, size: 0}", "invalid-argument"),
        ("'# only a comment'", "invalid-argument"),
    ],
)
def test_a_refused_step_leaves_nothing(sim, arguments, kind):
    case, _ = step(sim, arguments, keys=f"expect: {kind}", top="memory_limit: 1 MiB")
    assert case["status"] == "passed", case["finding"]


def test_the_scenario_keeps_its_peers_and_its_current_stream(sim):
    assert_passes(
        sim,
        """
        steps:
          - peer.enable: {from: 0, to: 1}
          - stream.create: s
          - stream.use: s
          - transfer: {spec: g1 g0 g2, size: 64}
          - check: {of: device0, peers: [1], current_stream: s}
        """,
    )


def test_a_file_lies_beside_its_scenario(sim, tmp_path):
    (tmp_path / "a.cfg").write_bytes(b"\xef\xbb\xbf## title\r\n1 4 (G0->G0->G1)\r\nnonsense\r\n")
    case, _ = step(sim, "{file: a.cfg}", folder=tmp_path)
    assert case["finding"]["message"].startswith("line 3 of a.cfg")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_runs_all_but_its_network_line(sim, tmp_path, encoding):
    text = "1 4 (G0->G0->G*)\r\n1 4 (R0G0 N R2G4)\r\n"
    (tmp_path / "a.cfg").write_bytes(text.encode(encoding))
    _, entry = step(sim, "{file: a.cfg, size: 64}", folder=tmp_path)
    *ran, skipped = entry["metrics"]["transfers"]
    assert ran == [{"line": 1, "name": f"G0->G0->G{n}", "bytes": 64} for n in range(4)]
    assert skipped["name"] == "R0G0->N->R2G4" and "network card" in skipped["skipped"]


FORGETFUL = """
from workbench import hookimpl
from workbench_fill import executors

whole = executors._sum_into
executors._sum_into = lambda sources, to: whole([x[:-1] for x in sources], [x[:-1] for x in to])

@hookimpl
def workbench_operations():
    return []
"""


def test_a_wrong_destination_is_a_mismatch(tmp_path):
    with Worker("sim", [write(tmp_path, FORGETFUL, "forgetful.py")]) as worker:
        worker.plugins = []  # the worker has its fault, which must stay out of this process
        for spec in ("n g0 g0", "g0 g0 c0", "1 1 c0h0 c0 h0"):
            case, entry = step(worker, f"{{spec: {spec}, size: 400}}", keys="expect: mismatch")
            assert case["status"] == "passed", case["finding"]
            assert "index 99" in entry["finding"]["message"]


def test_a_hosts_nodes_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {1, 2, 8, 9})
    for node, cpus in enumerate(["0-2,8\n", "3-7\n", "\n"]):
        write(tmp_path, cpus, f"node{node}/cpulist")
    assert numa.nodes(tmp_path) == {0: {1, 2, 8}, 1: set(), 2: set()}


@pytest.mark.parametrize("form", [(0, 1, 256, 1), (1, 0, 256, 4), (3, 2, 1024, 4)])
def test_the_kernel_compiles(form):
    try:
        binary = nvrtc.build(Program(kernel_source(*form), ("transfer",)), "sm_90")
    except Unavailable as error:
        pytest.skip(str(error))
    assert binary.parameter_sizes == (8,) * (form[0] + form[1] + 1)


def test_the_real_kernel_and_the_stopwatch_over_the_stand_in_for_rocm():
    scenario = """
        steps:
          - transfer:
              size: 200012
              spec: |
                -2 (g0c0 g0 g0c0 2 0) (g0c0 g0 g0c0 9 12)
                4 0 (g0 g0 g0) (h0 d0 g0) (n d0 g0) (c0 c0 h0)
            measure: {runs: 3, warmup: 1}
          - transfer: {spec: g0 d0 c0, size: 64}
            measure: {min_rate: 1000000 GB/s}
            expect: too-slow
          - check.leaks
    """
    with amd.worker() as worker:
        (case,) = results(worker, scenario)
    assert case["status"] == "passed", case["finding"]
    metrics = case["steps"][0]["metrics"]
    assert [each["timer"] for each in metrics["transfers"]] == ["event"] * 3 + ["wall"] * 3
    assert [each["timer"] for each in metrics["totals"]] == ["event", "wall"]
    assert {each["runs"] for each in metrics["transfers"]} == {3}
    assert metrics["seconds"] == sum(total["seconds"] for total in metrics["totals"])
    assert "G0->D0->C0" in case["steps"][1]["finding"]["message"]


def test_the_bench_scenarios_pass_when_small():
    small = ["--set", "size=64 KiB", "--set", "side=70", "--set", "growth=2 MiB"]
    outcome = cli("run", ROOT / "scenarios/bench", "--backend", "sim:amd", "--tag", "bench", *small)
    assert outcome.code == 0, outcome.output
    skipped = [line for line in outcome.output.splitlines() if line.startswith("SKIP")]
    assert all("there is no device" in line for line in skipped), outcome.output
    for file in (ROOT / "scenarios/bench").iterdir():
        assert any(x.startswith("PASS") and file.name in x for x in outcome.output.splitlines())
