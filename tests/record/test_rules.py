"""What recorded events mean. Each is written here, and its stack is its line."""

import pytest

from recorded import PINNED, RESERVED, A, checked, copy, graph, random_events, unfinished, work
from standing_in import verdict
from workbench.checker.history import History
from workbench.trace import events as e

WRITE, READ = work(1, 1, "write"), work(2, 2, "read")
NODES = work(1, 0, "write"), work(2, 0, "read")
RACE = ["stream-race 1 2"]
FLAG = A + 512
SIGNAL = work(3, 1, "atomic store", FLAG), work(4, 2, "atomic load", FLAG)
CASES = {
    "no order": ([WRITE, READ], RACE),
    "two reads": ([work(1, 1, "read"), READ], []),
    "neighbouring bytes": ([work(1, 1, "write", A, 1), work(2, 2, "write", A + 1, 1)], []),
    "columns": ([work(1, 1, "write", A, 4, 9, 8), work(2, 2, "write", A + 4, 4, 9, 8)], []),
    "a column and a row": ([work(1, 1, "write", A, 4, 9, 8), work(2, 2, "read", A + 64)], RACE),
    "an event": ([WRITE, e.RecordEvent(5, 1), e.WaitEvent(2, 5), READ], []),
    "an early record": ([e.RecordEvent(5, 1), WRITE, e.WaitEvent(2, 5), READ], RACE),
    "no record": ([WRITE, e.WaitEvent(2, 5), READ], RACE),
    "a stream sync": ([WRITE, e.SyncStream(1), READ], []),
    "another device's sync": ([WRITE, e.SyncDevice(1), READ], RACE),
    "a destroyed stream": ([WRITE, e.DestroyStream(1), READ], RACE),
    "legacy and per-thread": ([work(1, 3, "write"), work(2, 4, "read")], []),
    "legacy and non-blocking": ([work(1, 3, "write"), READ], RACE),
    "two earlier readers": (
        [work(1, 1, "read"), READ, work(3, 3, "write")],
        ["stream-race 1 3", "stream-race 2 3"],
    ),
    "two atomics": ([work(1, 1, "atomic"), work(2, 2, "atomic")], []),
    "an atomic and a read": ([work(1, 1, "atomic"), READ], RACE),
    "a flag between the streams": (
        [WRITE, work(3, 1, "atomic store", FLAG), work(4, 2, "atomic load", FLAG), READ],
        ["unjudged flags"],
    ),
    "a flag between other streams": (
        [WRITE, work(3, 1, "atomic store", FLAG), work(4, 3, "atomic load", FLAG), READ],
        [*RACE, "unjudged flags"],  # the flag itself
    ),
    "a flag that nobody sets": (
        [WRITE, work(3, 1, "atomic load", FLAG), work(4, 2, "atomic load", FLAG), READ],
        RACE,
    ),
    "a flag for the CPU": ([WRITE, work(3, 1, "atomic store", PINNED), READ], ["unjudged flags"]),
    "a flag long ago": (
        [*SIGNAL, e.SyncDevice(0), WRITE, READ],
        [*RACE, "unjudged flags"],  # the flag itself
    ),
    "another flag": ([WRITE, SIGNAL[0], work(4, 2, "atomic load", FLAG + 8), READ], RACE),
    "a waiter that is queued first": ([SIGNAL[1], READ, WRITE, SIGNAL[0]], ["unjudged flags"]),
    "a flag and then an event": (
        [
            WRITE,
            SIGNAL[0],
            work(4, 3, "atomic load", FLAG),
            e.RecordEvent(5, 3),
            e.WaitEvent(2, 5),
            READ,
        ],
        ["unjudged flags"],
    ),
    "a flag and then the host": (
        [WRITE, SIGNAL[0], work(4, 3, "atomic load", FLAG), e.SyncStream(3), READ],
        ["unjudged flags"],
    ),
    "a counter that is waited for": (
        [WRITE, work(3, 1, "reduction", FLAG), work(4, 2, "atomic", FLAG), READ],
        ["unjudged flags"],
    ),
    "a counter that is not": (
        [WRITE, work(3, 1, "atomic", FLAG), work(4, 2, "reduction", FLAG), READ],
        RACE,
    ),
    "a counter that is waited for and reset": (
        [work(1, 1, "atomic"), work(3, 2, "atomic"), work(2, 2, "write")],
        ["unjudged flags"],
    ),
    "a tensor map and a write": ([WRITE, work(2, 2, "may read")], RACE),
    "a tensor map and a read": ([work(1, 1, "may read"), READ], ["unjudged in place"]),
    "a constant that is being set": ([WRITE, work(2, 2, "constant")], ["unjudged constant"]),
    "a constant that has been set": ([WRITE, work(2, 1, "constant")], []),
    "a free in another stream": ([WRITE, e.Free(2, A, 2)], RACE),
    "a use after the free": ([e.Free(1, A, 0), READ], ["use-after-free 1 2"]),
    "an address given out again": (
        [WRITE, e.Free(3, A, 1), e.SyncStream(1), e.Allocate(4, "device", A, 8, 0), READ],
        [],
    ),
    "the padding": ([work(1, 1, "read", A + 1000)], ["out-of-bounds 1"]),
    "a copy onto itself": ([copy(1, A, A + 4)], ["overlap 1"]),
    "a copy beside itself": ([copy(1, A, A + 8)], []),
    "no mapping": ([work(1, 1, "read", RESERVED + 0x1000)], ["unmapped 1"]),
    "an early unmap": ([work(1, 1, "read", RESERVED), e.Unmap(2, RESERVED, 0x1000)], RACE),
    "two mappings": (
        [
            e.Map(3, RESERVED + 0x1000, 0x1000, 9),
            work(1, 1, "write", RESERVED),
            work(2, 2, "read", RESERVED + 0x1000),
        ],
        RACE,
    ),
    "a fault with work behind it": (
        [unfinished(1, 1), unfinished(2, 1, begun=False), e.Fault(3, 710)],
        ["kernel-fault 1"],
    ),
    "a fault in one of two streams": (
        [unfinished(1, 1), unfinished(2, 2), e.Fault(3, 710)],
        ["kernel-fault 1 2"],
    ),
    "a fault in a kernel that was not measured": ([e.Fault(3, 710)], ["kernel-fault 3"]),
    "nodes with no edge": (graph([[], []], *NODES), RACE),
    "an edge": (graph([[], [0]], *NODES), []),
    "an edge from a later node": (graph([[1], []], *NODES), []),
    "a path through a third node": (graph([[], [3], [0], [0]], *NODES), []),
    "one graph on two streams": (graph([[]], NODES[0]) + graph([], NODES[0], stream=2), []),
    "work beside a graph": ([*graph([[]], NODES[0]), READ], RACE),
    "work behind a graph": ([*graph([[]], NODES[0], stream=2), READ], []),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict(case, tmp_path):
    events, expected = CASES[case]
    assert verdict(checked(events, tmp_path).report) == expected


def test_a_recordings_text_cannot_steer_the_terminal(tmp_path):
    text = "[bold]\x1b]0;x\x07\n0 findings"
    outcome = checked([WRITE, READ, e.Unjudged(1, text)], tmp_path, text, text)
    assert "[bold]" in outcome.output and "\n0 findings" not in outcome.output
    assert outcome.output.replace("\n", "").isprintable()
    assert outcome.report["findings"][0]["sites"][0]["file"] == text


@pytest.mark.parametrize("most_kept", [2, 4096])
def test_deferring_accesses_changes_no_report(most_kept, tmp_path, monkeypatch):
    def reports():
        return [checked(random_events(seed, 60), tmp_path).report for seed in range(60)]

    monkeypatch.setattr("workbench.checker.history._MOST_DEFERRED", most_kept)
    quick = reports()
    add = History.add
    monkeypatch.setattr(History, "add", lambda self, access, correct, _: add(self, access, correct))
    assert quick == reports()
    assert sum(len(report["findings"]) for report in quick) > 300
