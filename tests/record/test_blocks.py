"""Verdicts on blocks, in recordings that are written here. An event's stack is its line."""

import random

import pytest

from checking import check, reduced, saved
from marked import RECORDINGS
from recorded import BEFORE, RESERVED, START, lines, work
from standing_in import verdict
from support import cli, write
from workbench import read_recording
from workbench.findings.verdict import Verdict
from workbench.trace import events as e
from workbench.trace.reader import Recordings

HEAP, SIZE = 0x1000_0000, 1 << 21
X, Y = HEAP, HEAP + 1536  # neighbours of 1024 bytes, with their padding


def recording(events, folder, *definitions):
    segment = e.Allocate(0, "device", HEAP, SIZE, 0), e.CreateHeap(0, "torch", HEAP, SIZE)
    whole = [
        e.StartProcess(1, None, True),
        *lines("a.py"),
        *definitions,
        *BEFORE,
        *segment,
        *events,
    ]
    return saved([START, e.Events(0, [*whole, e.EndProcess()]), e.End(0)], folder)


def judged(events, folder, *definitions):
    return verdict(check(recording(events, folder, *definitions), folder).report)


def new(line, address=X, size=1024, capture=0, **more):
    more.setdefault("in_pool", bool(capture))
    return e.AllocateBlock(line, "torch", address, size, size + 512, capture=capture, **more)


def free(line, address=X):
    return e.FreeBlock(line, "torch", address)


def writes(line, start=X, size=1024, stream=3, **more):
    return work(line, stream, "write", start, size, **more)


def reads(line, start=X, size=1024, stream=3, mode="read", **more):
    return work(line, stream, mode, start, size, **more)


def copy(line, source, target, size=1024):
    accesses = [
        e.Access("read", ((source, size, 1, 0),)),
        e.Access("write", ((target, size, 1, 0),)),
    ]
    return e.Work(line, 3, "copy", 0, accesses[: 1 + bool(target)], 0)


def replay(number, *nodes):
    """Each node is its binding and its work."""
    chain = e.CreateGraph(number, [[at - 1] * bool(at) for at in range(len(nodes))])
    inside = [part for at, (bound, node) in enumerate(nodes) for part in (e.Node(at, bound), node)]
    return [chain, e.LaunchGraph(number, 3, 90), *inside, e.EndGraph()]


BOTH = [new(1), new(2, Y), writes(3), writes(3, Y)]
TEMPORARY = [new(1, capture=7), e.Bind(1, 7, [X]), free(2)]  # and its capture is still open
CASES = {
    "two neighbours in one launch": ([*BOTH, reads(4, rows=2, pitch=1536)], []),
    "one byte too many": ([*BOTH, reads(4, size=1025)], ["out-of-bounds 4"]),
    "on into a freed neighbour": ([*BOTH, free(4, Y), writes(5, size=2048)], ["out-of-bounds 5"]),
    "on into an unwritten one": ([*BOTH[:3], reads(4, size=2048)], ["out-of-bounds 4"]),
    "rows that run on": ([*BOTH, reads(4, size=4, rows=40, pitch=64)], ["out-of-bounds 4"]),
    "before the start": ([*BOTH, reads(4, Y - 4, 64)], ["out-of-bounds 4"]),
    "far from any block": ([*BOTH, reads(4, HEAP + SIZE // 2)], ["out-of-bounds 4"]),
    "an atomic on the last byte's word": (
        [new(1, size=3), writes(2, size=3), reads(3, size=4, mode="atomic")],
        [],
    ),
    "a load of that word": (
        [new(1, size=3), writes(2, size=3), reads(3, size=4)],
        ["out-of-bounds 3"],
    ),
    "a tensor map that is too large": ([*BOTH, reads(4, size=4096, mode="may read")], []),
    "a freed block": ([*BOTH, free(4), reads(5), reads(6)], ["use-after-free 4 5"]),
    "a freed block of a graph's pool": (
        [new(1, in_pool=True), free(2), reads(3, size=4096 // 4)],
        [],
    ),
    "a block that is handed out again": ([*BOTH, free(4), new(5), reads(6)], ["uninitialized 5 6"]),
    "a free that was not seen": ([*BOTH, new(4), writes(5), reads(6)], []),
    "one unwritten byte": ([new(1), writes(2, size=1023), reads(3)], ["uninitialized 1 3"]),
    "three readers of it": ([new(1), reads(2), reads(3), reads(4)], ["uninitialized 1 2"]),
    "a download of unwritten bytes": ([new(1), copy(2, X, 0)], []),
    "a copy of unwritten bytes": (
        [*BOTH, new(4), copy(5, X, Y), reads(6, Y)],
        ["uninitialized 4 6"],
    ),
    "a block from a checkpoint": ([new(1, in_pool=True, written=True), reads(2)], []),
    "a tensor map of unwritten bytes": ([new(1), reads(2, mode="may read")], ["uninitialized 1 2"]),
    "a tensor map of some": (
        [new(1), writes(2, size=8), reads(3, mode="may read")],
        ["unjudged unwritten"],
    ),
    "a kernel that was measured in part": (
        [new(1), e.Work(2, 3, "kernel", 0, [], 0, partial=True), reads(3), new(4, Y), reads(5, Y)],
        ["uninitialized 4 5"],
    ),
    "a kernel that waits for a later one's flag": (
        [
            *(new(1), new(2, Y), writes(3, Y), e.SyncDevice(0)),
            *(reads(4, Y, 4, 1, "atomic load"), reads(5, stream=1)),
            *(writes(6, stream=2), reads(7, Y, 4, 2, "atomic store")),
        ],
        ["unjudged flags"],
    ),
    "a flag that nothing sets": (
        [*BOTH[:2], writes(3, Y), reads(4, Y, 4, mode="atomic load"), reads(5), writes(6)],
        ["uninitialized 1 5"],
    ),
    "a graph's temporary": (
        [*TEMPORARY, e.EndCapture(7), *replay(1, (1, writes(3)), (1, reads(4))) * 2],
        [],
    ),
    "one that only the first replay writes": (
        [
            *(*TEMPORARY, e.EndCapture(7), *replay(1, (1, writes(3)), (1, reads(4)))),
            *replay(1, (1, writes(3, size=8)), (1, reads(4))),
        ],
        ["uninitialized 1 4"],
    ),
    "one that is written through a pointer in memory": (
        [*TEMPORARY, e.Bind(2, 7, []), e.EndCapture(7), *replay(1, (2, writes(3)), (1, reads(4)))],
        [],
    ),
    "one that an unmeasured node may write": (
        [
            *(*TEMPORARY, e.EndCapture(7)),
            *replay(1, (1, e.Work(3, 3, "kernel", 0, [], 0, partial=True)), (1, reads(4))),
        ],
        [],
    ),
    "an overrun of one": (
        [*TEMPORARY, e.EndCapture(7), *replay(1, (1, writes(3, size=1028)))],
        ["out-of-bounds 3"],
    ),
    "an output on a temporary's bytes": (
        [
            *(*TEMPORARY, new(3, capture=7), e.Bind(2, 7, [X]), e.EndCapture(7)),
            *[*replay(1, (1, writes(4)), (2, writes(5))), reads(6)] * 2,
        ],
        [],
    ),
    "another graph's output there": (
        [
            *(*TEMPORARY, e.EndCapture(7), new(3, capture=8), e.Bind(2, 8, [X]), e.EndCapture(8)),
            *(*replay(2, (2, writes(4))), *replay(1, (1, writes(5))), copy(6, X, 0)),
        ],
        ["use-after-free 5 6"],
    ),
    "a graph's input that was freed": (
        [*BOTH, e.Bind(1, 7, [X + 8]), e.EndCapture(7), free(4), new(5), *replay(1, (1, reads(6)))],
        ["use-after-free 4 6"],
    ),
    "a new block that a graph finds through memory": (
        [*BOTH, e.Bind(1, 7, [Y]), e.EndCapture(7), free(4), new(5), *replay(1, (1, writes(6)))],
        [],
    ),
    "memory that is mapped again elsewhere": (
        [writes(1, RESERVED), e.Map(2, RESERVED + 0x1000, 0x1000, 9), reads(3, RESERVED + 0x1000)],
        [],
    ),
    "a tensor that outlives its mapping": (
        [
            *(new(1, RESERVED), e.Unmap(2, RESERVED, 0x1000), e.CreateHandle(10)),
            *(e.Map(3, RESERVED, 0x1000, 10), writes(4, RESERVED, 1028)),
        ],
        ["out-of-bounds 4"],
    ),
    "the watchdog's poll": (
        [
            *(new(1), writes(2, stream=1), e.RecordEvent(5, 1)),
            *(e.SyncEvent(5, 3, 0, "cuEventQuery", "watchdog"), reads(4)),
        ],
        ["stream-race 2 4"],
    ),
    "the watchdog's poll, and then a free": (
        [
            *(new(1), writes(2, stream=1), e.RecordEvent(5, 1)),
            *(e.SyncEvent(5, 0, 9, "cuEventQuery"), e.EndSync(9, 3, True, "watchdog")),
            *(free(4), new(5), writes(6)),
        ],
        [],
    ),
    "one missing wait, and three readers": (
        [new(1), writes(2, stream=1), reads(3), reads(4), reads(5)],
        ["stream-race 2 3"],
    ),
    "readers on two streams": (
        [new(1), writes(2, stream=1), reads(3), reads(4, stream=2)],
        ["stream-race 2 3", "stream-race 2 4"],
    ),
    "a reader that the first one's fix would not cover": (
        [new(1), writes(2, stream=1), reads(3), e.SyncDevice(0), writes(2, stream=1), reads(4)],
        ["stream-race 2 3", "stream-race 2 4"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name, tmp_path):
    events, wanted = CASES[name]
    assert judged(events, tmp_path) == wanted


def test_what_is_found_in_blocks_reduces_to_scenarios_that_pass(tmp_path):
    for number, (name, (events, wanted)) in enumerate(CASES.items()):
        if wanted and "unjudged" not in wanted[0] and name[:3] not in ("bef", "far"):
            write(tmp_path, reduced(recording(events, tmp_path))[0], f"{number}.yaml")
    outcome = cli("run", tmp_path, "--backend", "sim", "--strict")
    assert outcome.code == 0, outcome.output


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("before the start", "4 bytes before the start of the 1 KiB allocated at a.py:2"),
        ("far from any block", "in no block that it handed out"),
        ("one missing wait, and three readers", "and at 2 other lines"),
        ("a copy of unwritten bytes", "and that a copy brought here"),
    ],
)
def test_the_words(name, words, tmp_path):
    assert words in check(recording(CASES[name][0], tmp_path), tmp_path).output


def test_the_report_has_the_blocks_life(tmp_path):
    events = [*BOTH, e.SyncDevice(0), reads(4, Y + 8, 8, 1), free(5, Y), new(6, Y), writes(7, Y)]
    (finding,) = check(recording(events, tmp_path), tmp_path).report["findings"]
    memory = finding["memory"]
    life = memory["size"], memory["offset"], memory["allocated"]["line"], memory["freed"]["line"]
    assert life == (1024, 8, 2, 5) and "record_stream" in finding["hint"]


@pytest.mark.parametrize(
    ("between", "words"),
    [
        ([], "no wait for the first access's stream comes near"),
        (
            [e.RecordEvent(5, 1, 7), e.WaitEvent(2, 5, 8)],
            "a.py:8: stream 2 waits for stream 1, but",
        ),
    ],
)
def test_explain_names_the_waits_that_came_near(between, words, tmp_path):
    early = e.RecordEvent(6, 1, 2), e.WaitEvent(3, 6, 3)
    late = e.SyncStream(1, 10)
    events = [new(1), *early * bool(between), writes(4, stream=1), *between, reads(9)]
    output = check(
        recording([*events, *[late] * bool(between)], tmp_path), tmp_path, "--explain", 1
    ).output
    assert words in output
    assert ("a.py:3: the default stream waits for stream 1, but only" in output) == bool(between)
    assert ("a.py:10: the CPU waits for stream 1, but after the second" in output) == bool(between)


@pytest.mark.parametrize(("past", "kind"), [(8, "out-of-bounds"), (1 << 30, "kernel-fault")])
def test_a_fault_is_placed_by_the_nearest_block(past, kind, tmp_path):
    bad = e.Access("write", ((HEAP + SIZE + past, 4, 1, 0),))
    events = [new(1, HEAP + SIZE - 1536), e.Work(2, 3, "kernel", 0, [bad], 0, error=700)]
    (finding,) = check(recording(events, tmp_path), tmp_path).report["findings"]
    assert finding["kind"] == kind
    assert "past the end of the 1 KiB allocated at a.py:1" in finding["message"]


def test_a_gather_from_two_blocks_is_split_between_them(tmp_path):
    rows = [(start + at * at, 1, 1, 0) for start in (X, Y) for at in range(2, 32)]
    gather = e.Work(4, 3, "kernel", 0, [e.Access("read", tuple(rows))], 0)
    events = [*BOTH[:3], writes(3, Y, 961), gather]
    (finding,) = check(recording(events, tmp_path), tmp_path).report["findings"]
    assert (finding["sites"][0]["line"], finding["memory"]["offset"]) == (2, 961)


@pytest.mark.parametrize(("size", "wanted"), [(1024, []), (1000, ["use-after-free 4 6"])])
def test_torch_compile_may_replay_for_a_new_input_at_the_old_address(size, wanted, tmp_path):
    launch = (
        e.Frame(200, "torch/_inductor/cudagraph_trees.py", 1, "run"),
        e.Stack(90, "", [200], []),
    )
    events = [*BOTH, e.Bind(1, 7, [X]), e.EndCapture(7), free(4), new(5, size=size)]
    assert judged([*events, *replay(1, (1, writes(6, size=8)))], tmp_path, *launch) == wanted


def test_a_block_is_a_call_that_rules_see(tmp_path):
    made = list(read_recording(recording([new(1), free(2)], tmp_path)))[-2:]
    assert [(c.kind, c.detail, c.name, c.accesses[0].size) for c in made] == [
        ("allocate", "block", "torch", 1024),
        ("free", "block", "torch", 1024),
    ]


@pytest.mark.parametrize(
    ("allocated_by", "wanted"),
    [("at::native::sort()", ["unjudged scratch"]), ("at::native::empty()", ["uninitialized 1 1"])],
)
def test_an_operators_own_scratch_is_unjudged(allocated_by, wanted, tmp_path):
    stacks = (
        e.Frame(200, "libtorch_cuda.so", 0, allocated_by),
        e.Frame(201, "libtorch_cuda.so", 0, "at::native::sort()"),
        e.Stack(200, "", [200, 1], []),
        e.Stack(201, "cuLaunchKernel", [201, 1], []),
    )
    assert judged([new(200), reads(201)], tmp_path, *stacks) == wanted


def test_an_older_recording_gains_no_finding_and_says_what_it_lacks(tmp_path):
    events = [*lines(), *BEFORE, work(1, 1, "read"), e.EndProcess()]
    outcome = check(saved([START, e.Events(0, events), e.End(0)], tmp_path), tmp_path, "--strict")
    assert outcome.code == 0 and "tensors and unwritten bytes are not checked" in outcome.output


@pytest.mark.parametrize("seed", range(30))
def test_unwritten_bytes_are_counted_exactly(seed, tmp_path):
    """Each block is read once, after strided writes and after copies that shift them."""
    draw, size = random.Random(seed), 300_000
    starts = [HEAP + at * (size + 512) for at in range(4)]
    written = {start: bytearray(size) for start in starts}
    events = [new(1 + at, start, size) for at, start in enumerate(starts)]

    def rows():
        width = draw.choice([1, 3, 64, 5000, 70_000, 140_000])
        pitch = width + draw.choice([1, 5, 100, 9000, 70_000])
        offset = draw.choice([0, 65536, draw.randrange(size - width)])
        count = draw.randint(1, (size - offset - width) // pitch + 1)
        return offset, width, count, pitch

    for _ in range(draw.randrange(14)):
        source, target = draw.sample(starts, 2)
        offset, width, count, pitch = rows()
        if draw.random() < 0.7:
            events.append(writes(9, target + offset, width, rows=count, pitch=pitch))
            for row in range(offset, offset + count * pitch, pitch):
                written[target][row : row + width] = b"\1" * width
        else:
            to = draw.randrange(size - width)
            events.append(copy(9, source + offset, target + to, width))
            written[target][to : to + width] = written[source][offset : offset + width]
    offset, width, count, pitch = rows()
    events.append(reads(10, (start := starts[0]) + offset, width, rows=count, pitch=pitch))
    read = (row + at for row in range(offset, offset + count * pitch, pitch) for at in range(width))
    missing = [byte for byte in read if not written[start][byte]]
    found = Verdict().check(Recordings([recording(events, tmp_path)])).findings
    assert [(f.evidence.size, f.sites[1].first_byte) for f in found] == [
        (len(missing), first) for first in missing[:1]
    ]


@pytest.mark.parametrize(
    "kernel",
    [
        "void cudnn::engines_precompiled::nhwcToNchwKernel<float, float>(int)",
        "void nhwcAddPaddingKernel<float, float>(int)",
        "void tensorTransformGeneric<float, float>(int)",
    ],
)
@pytest.mark.parametrize(
    ("then", "wanted"),
    [
        ([writes(4, Y), reads(5, Y)], []),  # the convolution's output
        ([reads(4, Y)], ["uninitialized 1 4"]),  # its input
    ],
)
@pytest.mark.parametrize("before", [[], [writes(2, size=1020)]], ids=["all", "some"])
def test_cudnns_conversions_carry_unwritten_bytes_along(kernel, before, then, wanted, tmp_path):
    converts = e.Work(3, 3, "kernel", 1, copy(3, X, Y).accesses, 0)
    events = [new(1), new(2, Y), writes(2, Y), *before, converts, *then]
    assert judged(events, tmp_path, e.Kernel(1, kernel)) == wanted


def test_a_real_convolution_whose_output_is_converted_first_is_correct(tmp_path):
    """It is of tests/hardware/programs/jax_convolution.py."""
    assert check(RECORDINGS / "jax_convolution.rec", tmp_path).report["findings"] == []
