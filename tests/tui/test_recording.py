"""`workbench view` on a recording."""

from itertools import chain

import pytest

from checking import saved
from marked import BUGS, RECORDINGS, RUNS, SOURCES
from recorded import BEFORE, START, A, recording, unfinished, work
from terminal import using
from workbench.findings.verdict import Verdict
from workbench.trace import events as e
from workbench.trace.file import records
from workbench.trace.reader import Recordings
from workbench.tui.feed.log import Log, Numbered
from workbench.tui.recording.app import RecordingViewer
from workbench.tui.timeline.calls import Kind
from workbench.tui.timeline.of_recording import Known, RecordedTimeline

RACE = [work(1, 1, "write"), work(2, 2, "read")]
RACY = [name for name in BUGS if "stream-race:" in SOURCES[name].read_text().partition("\n")[0]]


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_a_finding_is_shown_with_its_lines_lanes_and_memory(size):
    async with using(RecordingViewer(RECORDINGS / "handoff.rec"), size) as user:
        await user.sees(
            "1 finding in 3 launches", "1. stream-race at handoff.cu:6 and handoff.cu:10"
        )
        await user.sees(
            "maker>>>(a);", "right>>>(a, c);", "fix: make stream 3 wait", panel="detail"
        )
        await user.presses("4")
        await user.sees("fix: make stream 3 wait")
        await user.sees("does not wait for A", "peak 768 KiB of device memory", panel="timeline")
        lanes = {row[:8]: row for row in user.rows("timeline")}
        assert "✗A" in lanes["stream 1"] and "no wait ▶✗B" in lanes["stream 3"]


async def test_a_recorded_graph_opens_into_its_nodes():
    async with using(RecordingViewer(RECORDINGS / "graph_fork.rec")) as user:
        await user.sees("✗AB graph", "2 nodes; press Enter to see them")
        await user.presses("4", "enter")
        await user.sees("branch 1 ✗A produce", "no wait ▶✗B consume", "reads 256 KiB")
        await user.presses("escape")
        await user.sees("✗AB graph", gone="branch 1")


@pytest.mark.parametrize(
    ("run", "texts"),
    [
        ("train-act", ("train.py:18 freed", "train.py:19 reused", "fix: call record_stream")),
        ("torch_empty_sum", ("A torch_empty_sum.py:8 allocated", "✗A", "✗B", "torch.zeros at")),
        ("torch_escapes_capture", ("capture-violation at", "✗A", "fix: launch")),
    ],
)
async def test_a_finding_in_a_tensor_is_shown_with_its_life(run, texts):
    async with using(RecordingViewer(RECORDINGS / f"{run}.rec"), (200, 50)) as user:
        await user.sees(*texts)


async def test_running_out_of_memory_is_shown_with_what_grows():
    async with using(
        RecordingViewer(RECORDINGS / "memory/torch_kept_graph.rec"), (200, 50)
    ) as user:
        await user.sees(
            "holds 764 MiB",
            "grows 17.33 MiB",
            "largest free block",
            "fix: drop what",
            panel="detail",
        )
        await user.sees("✗A failed alloc", panel="timeline")


async def test_a_kernels_fault_is_shown_with_its_address():
    async with using(RecordingViewer(RECORDINGS / "triton_int32_offset.rec"), (200, 50)) as user:
        await user.sees("1. kernel-fault at triton_int32_offset.py:21", "the address is 0x", "✗A")
        await user.presses("r")
        await user.sees("not reduced: a kernel-fault cannot be written as a scenario")


async def test_a_fault_can_have_three_kernels(tmp_path):
    events = [*(unfinished(n, stream) for n, stream in ((1, 1), (2, 2), (3, 3))), e.Fault(4, 710)]
    async with using(RecordingViewer(recording(events, tmp_path)), (200, 50)) as user:
        await user.sees("a.cu:1", "a.cu:2", "a.cu:3", "one of these kernels", panel="detail")


async def test_each_process_has_a_timeline(tmp_path):
    made = [START]
    for process in (0, 1):
        calls = [e.Kernel(0, f"kernel{process}"), *BEFORE, *[work(1, process + 1, "write")] * 3]
        made += [e.Events(process, [*calls, e.EndProcess()])]
    async with using(RecordingViewer(saved([*made, e.End(0)], tmp_path))) as user:
        await user.sees("process 1 (1 of 2)", "kernel0")
        await user.presses("4", "p")
        await user.sees("process 2 (2 of 2)", "kernel1", gone="kernel0")


async def test_a_race_between_processes_is_marked_on_both_timelines():
    async with using(RecordingViewer(RECORDINGS / "ipc_handoff.rec"), (200, 50)) as user:
        await user.sees("(2 of 2)", "✗B", gone="✗A")
        await user.presses("4", "p")
        await user.sees("(1 of 2)", "✗A", gone="✗B")


def timelines(run):
    numbered, logs, made = Numbered(), {}, {}
    for call in chain.from_iterable(Recordings([RECORDINGS / f"{run}.rec"])):
        process = call.site.process_index
        logs[process] = logs.get(process) or Log(call.site, numbered)
        logs[process].add(call)
    for process, log in logs.items():
        made[process] = RecordedTimeline(Known(numbered.all))
        made[process].extend(log.take())
    return made


def work_on(timeline):
    """How many kernels, copies and the like it shows, counting those inside graph launches."""
    graphs = (timeline.nodes(at) for at, kind in enumerate(timeline.kinds) if kind == Kind.GRAPH)
    own = sum(kind in (Kind.COPY, Kind.KERNEL) for kind in timeline.kinds)
    return own + sum(map(work_on, filter(None, graphs)))


def ordered_before(timeline, call):
    """Every call that a chain of "runs after" rows leads to."""
    reached, todo = set(), [call]
    while todo:
        fresh = {earlier for earlier, _ in timeline.runs_after(todo.pop())} - reached
        reached |= fresh
        todo += fresh
    return reached


def test_the_timeline_shows_all_the_work_of_every_recording():
    shown, recorded = {}, {}
    for run in RUNS:
        read = list(records(RECORDINGS / f"{run}.rec"))
        shown[run] = sum(map(work_on, timelines(run).values()))
        events = (event for each in read if isinstance(each, e.Events) for event in each.events)
        recorded[run] = sum(isinstance(event, e.Work) for event in events)
    assert shown == recorded


# With no suppressions, the races inside NVIDIA's libraries are findings too.
@pytest.mark.parametrize("name", [*RACY, "sound_vendor_libraries"])
def test_no_chain_of_waits_leads_from_one_access_of_a_race_to_the_other(name):
    findings = Verdict().check(Recordings([RECORDINGS / f"{name}.rec"])).findings
    processes = timelines(name)
    assert {finding.kind for finding in findings} == {"stream-race"}
    for finding in findings:
        first, second = (processes[site.call.process_index] for site in finding.sites)
        if (timeline := first) is not second:
            continue  # a timeline shows no order between processes
        accesses = zip("AB", (site.call.index for site in finding.sites), strict=True)
        timeline.mark(list(accesses), race=True)
        if list(timeline.marked.values()) == ["AB"]:  # both are nodes of one graph launch
            timeline = timeline.nodes(*timeline.marked)
        assert sorted(timeline.marked.values()) == ["A", "B"]
        ((earlier, later),) = timeline.races
        assert earlier not in ordered_before(timeline, later)


# Each of these programs is fixed by ordering its two marked lines, in one way or another.
@pytest.mark.parametrize(
    "name",
    ["aliases", "batch_download", "discard", "handoff", "launch_event", "legacy", "pageable",
     "pool_early", "query", "symbol", "torch_gemm"],
)  # fmt: skip
def test_a_chain_of_waits_joins_the_two_accesses_once_the_race_is_fixed(name):
    (timeline,) = timelines(f"{name}-fixed").values()
    lines = enumerate(SOURCES[name].read_text().splitlines(), 1)
    marked = {number for number, text in lines if "FIRST" in text or "SECOND" in text}
    earlier, later = (
        call
        for call, kind in enumerate(timeline.kinds)
        if kind >= Kind.MEMORY and timeline.line(call) in marked
    )
    assert timeline.lane_of[earlier] is not timeline.lane_of[later]
    assert earlier in ordered_before(timeline, later)


async def test_a_key_reduces_the_chosen_finding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = recording([*RACE, work(3, 1, "read", A + 1000)], tmp_path, "a.cu", "[bold]x\x1b[2J")
    async with using(RecordingViewer(path)) as user:
        await user.sees("2 findings", "[bold]x\\x1b[2J")
        await user.presses("down", "r")
        await user.sees("wrote made-2.yaml", "past the end", panel="detail")
        assert "expect: out-of-bounds" in (tmp_path / "made-2.yaml").read_text()
        (tmp_path / "made-1.yaml").write_text("steps: [mine]")
        await user.presses("up", "r")
        await user.sees("not reduced", "made-1.yaml", panel="detail")
    assert (tmp_path / "made-1.yaml").read_text() == "steps: [mine]"


async def test_a_long_recording_keeps_its_brief_peak_and_what_is_unjudged(tmp_path):
    peak = [e.Allocate(0, "managed", 1 << 40, 1 << 30, 0), e.Free(0, 1 << 40, 0)]
    events = [*peak, *[work(1, 1, "write")] * 5000, e.Unjudged(2, "texture")]
    async with using(RecordingViewer(recording(events, tmp_path))) as user:
        await user.sees("0 findings", "unjudged (1, first at a.cu:2)", "of 5,005", gone="idle")
        await user.sees("managed memory ▆__", "1 GiB of managed memory", gone="Reduce")


async def test_an_empty_recording_does_not_look_like_a_pass(tmp_path):
    made = [START, e.End(3)]
    async with using(RecordingViewer(saved(made, tmp_path))) as user:
        await user.sees("nothing was recorded", "exited with 3", panel="detail")


async def test_a_damaged_recording_ends_the_viewer_with_the_reason(tmp_path):
    (path := tmp_path / "cut.rec").write_bytes((RECORDINGS / "handoff.rec").read_bytes()[:200])
    async with using(app := RecordingViewer(path)) as user:
        await user.sees_it_exit()
    assert app.failure == f"cannot check {path}: it is cut short"


async def test_a_failure_before_any_other_call_is_shown(tmp_path):
    events = [e.OutOfMemory(0, "", 0, 0, False, 0, 0), e.Exit(""), e.EndProcess()]
    made = saved([START, e.Events(0, events), e.End(1)], tmp_path)
    async with using(RecordingViewer(made)) as user:
        await user.sees("out-of-memory", "no room")
