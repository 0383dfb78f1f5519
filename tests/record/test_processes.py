"""Several processes, and several recordings, as one job: with the real shim over a stand-in."""

import json
import re
import shlex
import socket
import subprocess

import pytest

from checking import check, saved
from recorded import BEFORE, START, A, lines, work
from standing_in import script, verdict
from support import COMMAND, cli
from workbench import read_recording
from workbench.trace import events as e

# The two ranks take turns. Each step is a rank and its line, which is line 5 and up of the program.
TURNS = """
    rank = int(os.environ["RANK"]); say, hear = map(open, [("up", "down")[rank], ("down", "up")[rank]], ["r+b"] * 2, [0] * 2)
    say.write(export(a) + export(done := event(True), "event")) if rank == 0 else (a := open_handle(hear.read(64)), done := open_handle(hear.read(64), "event")); say.write(b"."); hear.read(1)
"""  # noqa: E501
WRITE, READ = "launch(s, writes(a + 64))", "launch(s, reads(a + 64))"
CASES = {
    "no order": ([(0, WRITE), (1, READ)], ["stream-race 5 6"]),
    "other bytes": ([(0, WRITE), (1, "launch(s, reads(a))")], []),
    "another buffer": ([(0, "launch(s, writes(b))"), (1, "launch(s, reads(b))")], []),
    "the event": ([(0, f"{WRITE}; record(done, s)"), (1, f"wait_event(s, done); {READ}")], []),
    "an early record": (
        [(0, f"record(done, s); {WRITE}"), (1, f"wait_event(s, done); {READ}")],
        ["stream-race 5 6"],
    ),
    "a wait before the record": (
        [(1, "wait_event(s, done)"), (0, f"{WRITE}; record(done, s)"), (1, READ)],
        ["stream-race 6 7"],
    ),
    "the event, the other way": (
        [(1, f"{WRITE}; record(done, s)"), (0, f"wait_event(s, done); {READ}")],
        [],
    ),
    "a sync and a word": ([(0, f"{WRITE}; wait(s)"), (1, READ)], []),
    "the reader's own sync": ([(0, WRITE), (1, f"wait_for_device(); {READ}")], ["stream-race 5 6"]),
    "an order through the other process": (
        [
            (0, f"{WRITE}; record(done, s)"),
            (1, "wait_for_event(done)"),
            (0, "launch(t, writes(a + 64))"),
        ],
        [],
    ),
    "a flag": (
        [(0, f"{WRITE}; launch(s, signals(a, 4))"), (1, f"launch(s, polls(a, 4)); {READ}")],
        ["unjudged flags"],
    ),
    "a free under the reader": ([(1, READ), (0, "release(a)")], ["stream-race 5 6"]),
    "a read after the free": ([(0, "release(a)"), (1, READ)], ["use-after-free 5 6"]),
    "a close under the writer": ([(0, WRITE), (1, "close_memory(a)")], []),
    "a close, which waits": ([(1, f"{WRITE}; close_memory(a)"), (0, READ)], []),
    "past the end": ([(1, "launch(s, reads(a + 4096))")], ["out-of-bounds 5"]),
    "a handle that nobody opens": ([(0, "export(b)")], ["unjudged other process"]),
    "a handle from elsewhere": (
        [(1, "open_handle(bytes([1] * 8) + bytes(8) + bytes([64]) + bytes(47))")],
        ["unjudged other process"],
    ),
}


def two_ranks(steps, folder):
    text = TURNS.replace("\n    ", "\n")
    # Each waits for the other after every step, the last one too.
    meet = "say.write(b'.'); hear.read(1)"
    text += "".join(f"exec({step!r} * (rank == {rank})); {meet}\n" for rank, step in steps)
    subprocess.run(["mkfifo", "up", "down"], cwd=folder, check=True)
    return shlex.join(script(folder, text))


def called_at(report):
    """Each step runs in an `exec`, so its line is that of the frame above."""
    for site in (site for finding in report["findings"] for site in finding["sites"]):
        site["line"] = next(f["line"] for f in site["stack"] if f["file"] == "program.py")
    return verdict(report)


@pytest.fixture(scope="module")
def recordings(environment, tmp_path_factory):
    """Each rank of each case has a recorder of its own, as on the nodes of a job."""
    folders = {case: tmp_path_factory.mktemp("ranks") for case in CASES}
    for case, folder in folders.items():
        program = shlex.split(two_ranks(CASES[case][0], folder))
        command = [*COMMAND, "record", "--save", "rank%q{RANK}.rec", "--", *program]
        ranks = [
            subprocess.Popen(
                command, cwd=folder, stderr=subprocess.DEVNULL, env=environment | {"RANK": rank}
            )
            for rank in "01"
        ]
        assert all(each.wait(60) in (0, 1) for each in ranks)
    return folders


def test_recordings_of_one_machine_are_judged_together(recordings):
    found = {
        case: called_at(check(folder / "rank1.rec", folder, folder / "rank0.rec").report)
        for case, folder in recordings.items()
    }
    assert found == {case: expected for case, (_, expected) in CASES.items()}
    alone = recordings["an order through the other process"]
    for name in ("rank0.rec", "rank1.rec"):
        assert verdict(check(alone / name, alone).report) == ["unjudged other process"]


@pytest.mark.parametrize("case", ["no order", "the event", "an order through the other process"])
def test_the_processes_of_one_recorder_are_judged_together(case, record, tmp_path):
    rank = two_ranks(CASES[case][0], tmp_path)
    outcome = record(["sh", "-c", f"RANK=0 {rank} & RANK=1 {rank}; wait"], "--strict")
    assert called_at(outcome.report) == CASES[case][1], outcome.output
    if case == "no order":
        (finding,) = outcome.report["findings"]
        assert finding["ranks"] == [site["rank"] for site in finding["sites"]] == [0, 1]
        assert "stream-race, on ranks 0 and 1" in outcome.output
        assert re.search("make .* of rank 1 wait for .* of rank 0", outcome.output)


def test_a_childs_work_ends_with_it(record, tmp_path):
    child = script(tmp_path, "launch(s, writes(open_handle(sys.stdin.buffer.read())))", "child.py")
    outcome = record(
        f"import subprocess; subprocess.run({child}, input=export(a))\n{READ}".replace(" + 64", "")
    )
    assert (outcome.code, outcome.output) == (0, "0 findings in 2 launches\n")


def node(folder, name, rank, *events, boot="a boot", end=True):
    whole = [e.StartProcess(100, rank), *lines(), *BEFORE, *events, e.EndProcess()]
    records = [e.Start(["a"], "cuda", boot), e.Events(0, whole), *[e.End(0)] * end]
    return saved(records, folder, name)


def test_memory_that_outlives_its_exporter_is_unjudged(record, tmp_path):
    child = script(tmp_path, "print(export(a).hex(), flush=True); sys.stdin.read()", "child.py")
    outcome = record(f"""
        import subprocess; child = subprocess.Popen({child}, stdin=-1, stdout=-1)
        theirs = open_handle(bytes.fromhex(child.stdout.readline().decode())); child.communicate()
        launch(s, reads(theirs))
    """)
    assert verdict(outcome.report) == ["unjudged other process"]


def test_the_same_finding_on_many_nodes_is_one(tmp_path):
    race = work(1, 1, "write"), work(2, 2, "read")
    nodes = [node(tmp_path, f"{n}.rec", n, *race[: 1 + n % 2], boot=str(n)) for n in range(6)]
    outcome = check(nodes[0], tmp_path, *nodes)  # one of them twice
    assert outcome.output.startswith("stream-race, 3 times, on ranks 1, 3 and 5: ")
    assert outcome.output.endswith("1 finding in 9 launches\n")


@pytest.mark.parametrize(
    ("boot", "found"), [("a boot", "stream-race 1 2"), ("another", "unjudged other process")]
)
def test_a_handle_joins_only_processes_of_one_machine(boot, found, tmp_path):
    def at(time):
        return e.Caller(1, time, 0)

    first = [at(1), e.ExportMemory(3, A, b"handle"), work(1, 1, "write"), at(4)]
    second = [at(2), e.ImportMemory(4, 1 << 40, b"handle", 1000), work(2, 1, "read", 1 << 40)]
    paths = node(tmp_path, "0.rec", None, *first), node(tmp_path, "1.rec", None, *second, boot=boot)
    assert verdict(check(paths[1], tmp_path, paths[0]).report) == [found]


def test_one_bad_node_is_named_and_fails_the_job(tmp_path):
    good = node(tmp_path, "good.rec", 0)
    cut, empty = (
        node(tmp_path, "cut.rec", 1, end=False),
        saved([START, e.End(0)], tmp_path, "empty.rec"),
    )
    (damaged := tmp_path / "damaged.rec").write_bytes(good.read_bytes()[:-8] + bytes(8))
    for path, code in ((cut, 1), (empty, 5), (damaged, 2)):
        outcome = check(good, tmp_path, path)
        assert (outcome.code, path.name in outcome.output) == (code, True), outcome.output
        assert "good.rec" not in outcome.output


def test_an_outputs_name_can_hold_the_host_and_a_variable(tmp_path):
    path = node(tmp_path, "a.rec", 0)
    assert cli("check", path, "--json", "%h-%q{N}-%%p-%d", cwd=tmp_path, env={"N": "7"}).code == 0
    assert json.loads((tmp_path / f"{socket.gethostname()}-7-%p-%d").read_text())["exit"] == 0
    outcome = cli("check", path, "--json", "%q{NOT_SET}", cwd=tmp_path)
    assert outcome.code == 2 and "NOT_SET is not set" in outcome.output


def test_each_call_knows_who_made_it_and_when(record, tmp_path):
    text = """
        import nvtx, threading, time; load()
        began = time.time(); epoch = nvtx.start_range("epoch é")
        with nvtx.annotate("step 1"), nvtx.annotate("forward", domain="ours"): launch(s, writes(a))
        (other := threading.Thread(target=fill, args=(b, 8, t))).start(); other.join()
        nvtx.end_range(epoch); copy(host, b, 8, blocking=True); wait(s)
        print(os.getpid(), other.native_id, began, time.time())
    """
    outcome = record(text, "--save", "r.rec", env={"SLURM_PROCID": "0", "RANK": "3"})
    pid, thread, began, ended = map(float, outcome.output.split()[:4])
    made = list(read_recording(tmp_path / "r.rec"))[7:]
    assert [(c.kind, c.name, c.thread, c.ranges) for c in made] == [
        ("kernel", "plain", pid, ("epoch é", "step 1", "forward")),
        ("fill", "cuMemsetD8Async", thread, ("epoch é",)),
        ("copy", "cuMemcpy", pid, ()),
        ("sync", "cuMemcpy", pid, ()),
        ("sync", "cuStreamSynchronize", pid, ()),
    ]
    assert [c.detail for c in made[-2:]] == ["implicit", ""]
    assert {(c.process, c.rank, c.device) for c in made} == {(pid, 3, 0)}
    times = [began, *(c.time for c in made), ended]
    assert times == sorted(times)
    (written,) = made[0].accesses
    assert (written.mode, list(written.runs())) == ("write", [(0x5000_0000_0000, 0x5000_0000_0040)])
