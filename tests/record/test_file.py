"""A file that is no whole recording is refused, with its cause."""

import gzip
import random

import msgspec
import pytest

from checking import check, saved
from marked import RECORDINGS
from recorded import START as NEW_START
from support import ROOT, cli
from workbench.trace import events as e
from workbench.trace import file

SAMPLE = ROOT / "tests/samples/recording-format-1.rec"
WHOLE = SAMPLE.read_bytes()
HEADER, _, PACKED = WHOLE.partition(b"\n")


def framed(*records):
    data = map(msgspec.msgpack.encode, records)
    body = b"".join(len(each).to_bytes(4, "little") + each for each in data)
    return HEADER + b"\n" + gzip.compress(body)


def checked(data, folder):
    (folder / "given.rec").write_bytes(data)
    return check(folder / "given.rec", folder)


def test_format_1_keeps_its_meaning(tmp_path):
    report = check(SAMPLE, tmp_path).report
    assert (report["format"], report["program"], report["exit"]) == (1, ["./graph_fork"], 0)
    assert report["summary"] == {
        "findings": 1,
        "known": 0,
        "fixed": 0,
        "suppressed": 0,
        "launches": 6,
        "unjudged": 0,
    }
    (finding,) = report["findings"]
    assert (finding["kind"], finding["count"]) == ("stream-race", 3)
    sites = [(s["file"], s["line"], s["access"], s["bytes"]) for s in finding["sites"]]
    assert sites == [
        ("graph_fork.cu", 10, "write", 1 << 18),
        ("graph_fork.cu", 12, "read", 1 << 18),
    ]


def test_format_2_keeps_its_meaning(tmp_path):
    report = check(SAMPLE.with_stem("recording-format-2"), tmp_path).report
    assert report["summary"] == {
        "findings": 1,
        "known": 0,
        "fixed": 0,
        "suppressed": 0,
        "launches": 2,
        "unjudged": 0,
    }
    (finding,) = report["findings"]
    sites = [
        (s["line"], s["access"], s["rank"], s["device"], s["ranges"]) for s in finding["sites"]
    ]
    assert (finding["kind"], sites) == (
        "stream-race",
        [(13, "read", 1, 0, []), (30, "write", 0, 0, [])],
    )
    first, second = finding["sites"]
    assert first["process"] != second["process"] and 0 < second["time"] - first["time"] < 1


def test_a_window_of_format_2_keeps_its_meaning(tmp_path):
    report = check(SAMPLE.with_stem("recording-format-2-window"), tmp_path).report
    assert report["summary"] == {
        "findings": 1,
        "known": 0,
        "fixed": 0,
        "suppressed": 0,
        "launches": 106,
        "unjudged": 0,
    }
    assert [each["ranges"] for each in report["windows"]] == [["step 10"]]
    sites = report["findings"][0]["sites"]
    assert [(each["line"], each["ranges"]) for each in sites] == [
        (8, ["step 10", "forward"]),
        (19, ["step 10", "forward"]),
    ]


START, END = ["start", ["a"], "cuda"], ["end", 0]
NO_SOURCES = ["sources", 0, [], {}, {}]


def with_events(*events, sources=NO_SOURCES):
    return framed(START, ["events", 0, events], sources, END)


REFUSED = {
    "it is empty": [b""],
    "it is not a recording": [b"steps: []\n", b'{"format": 1}', PACKED, gzip.compress(WHOLE)],
    "it has format 3, and this release reads up to 2: upgrade": [WHOLE.replace(b"1", b"3", 1)],
    "copy it again as binary": [WHOLE.replace(b"\n", b"\r\n")],
    "it is cut short": [WHOLE[:-1], WHOLE[:300], HEADER + b"\n", framed(START)],
    "CRC check failed": [WHOLE[:-8] + bytes(4) + WHOLE[-4:]],
    "something follows its end": [framed(START, END, END)],
    "its records are out of order": [framed(END), framed(START, START, END)],
    "a record is too long": [HEADER + b"\n" + gzip.compress(b"\xff" * 9)],
    "a process has no end": [framed(START, ["events", 0, []], END)],
    "it is damaged": [framed(msgspec.Raw(b"\x93\xa5start\x90\xa1\xff"), END)],
    "Invalid value 'exec'": [with_events(["exec", "touch ran"])],
    "a stream that was never created": [with_events(["work", 0, 7, "kernel", 0, [], 0])],
    "a graph has a cycle": [with_events(["create graph", 1, [[1], [0]]])],
    "an edge from no node": [with_events(["create graph", 1, [[5]]])],
    "impossible rows": [with_events(["work", 0, 0, "cpu", 0, [["read", [[0, 1, 1 << 60, 2]]]], 0])],
    "Expected `array`": [
        framed(
            NEW_START, ["events", 0, [["work", 0, 0, "cpu", 0, [], 1], ["measured", 1, 7]]]
        ).replace(b"1", b"2", 1)
    ],
    "a stack names no frame": [
        with_events(["unjudged", 1, "flags"], sources=["sources", 0, [], {1: ["", [3], []]}, {}])
    ],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause, tmp_path):
    for data in REFUSED[cause]:
        outcome = checked(data, tmp_path)
        assert outcome.code == 2 and cause in outcome.output, outcome
        assert cause in outcome.report["error"] and "summary" not in outcome.report


def test_a_changed_bit_never_changes_the_verdict(tmp_path):
    expected, chance = check(SAMPLE, tmp_path), random.Random(0)
    for _ in range(150):
        data = bytearray(WHOLE)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        outcome = checked(data, tmp_path)
        assert outcome.code == 2 or outcome == expected  # gzip's header has unused fields


@pytest.mark.parametrize(
    "run",
    [
        "aliases",
        "callback",
        "free_async",
        "graph_freed",
        "graph_nodes",
        "freed_large",
        "late_sync",
        "graph_launch_port",
    ],
)
def test_senseless_events_give_a_verdict_or_a_refusal(run, tmp_path):
    """With a right checksum, as from a fault in the shim."""
    _, *middle, end = file.records(RECORDINGS / f"{run}.rec")
    recorded = [each for record in middle for each in getattr(record, "events", ())]
    defined = [each for each in recorded if isinstance(each, e.Definition)]
    made = [each for each in recorded if isinstance(each, e.CallEvent)]
    whole = msgspec.to_builtins(made, builtin_types=[bytes])
    chance = random.Random(run)
    numbers = [
        0,
        1,
        2,
        3,
        -1,
        (1 << 64) - 1,
        *(n for each in whole for n in each if type(n) is int),
    ]
    codes = set()
    for _ in range(60):
        events = [list(event) for event in whole if chance.random() > 0.03]
        for event in chance.sample(events, 3):
            events.insert(chance.randrange(len(events)), event)
            if type(event[at := chance.randrange(len(event))]) is int:
                event[at] = chance.choice(numbers)
        records = NEW_START, ["events", 0, [*defined, *events, ["end process"]]], end
        codes.add(check(saved(records, tmp_path), tmp_path).code)
    assert {1, 2} <= codes <= {0, 1, 2}


def test_the_report_does_not_replace_the_recording(tmp_path):
    (copy := tmp_path / "copy.rec").write_bytes(WHOLE)
    assert cli("check", copy, "--json", copy).code == 2
    assert copy.read_bytes() == WHOLE
