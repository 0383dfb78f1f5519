"""`--trace` of a recording."""

import json
from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from checking import check
from marked import RECORDINGS
from workbench import read_recording


def trace_of(name, folder):
    check(RECORDINGS / f"{name}.rec", folder, "--trace", folder / "t.json")
    return json.loads((folder / "t.json").read_text())


def slices_by_track(trace):
    tracks = defaultdict(list)
    for each in trace["traceEvents"]:
        tracks[each["tid"]] += [each] * (each["ph"] == "X")
    return tracks


def arrows(trace):
    """Each as its name, and the slices that Perfetto binds its two ends to."""
    tracks, found = slices_by_track(trace), defaultdict(list)
    for end in (each for each in trace["traceEvents"] if each["ph"] in "sf"):
        (own,) = (e for e in tracks[end["tid"]] if e["ts"] <= end["ts"] < e["ts"] + e["dur"])
        found[end["id"], end["name"]].append(own)
    return [(name, *ends) for (_, name), ends in found.items()]


@pytest.mark.parametrize("name", ["train-act", "serve-swap", "nccl_no_wait", "ipc_handoff"])
def test_each_call_is_a_slice_and_no_two_on_a_track_overlap(name, tmp_path):
    trace = trace_of(name, tmp_path)
    tracks = slices_by_track(trace).values()
    assert sum(map(len, tracks)) == sum(1 for _ in read_recording(RECORDINGS / f"{name}.rec"))
    for first, then in (pair for own in tracks for pair in pairwise(own)):
        assert first["ts"] + first["dur"] <= then["ts"] + 1e-6
    phases = Counter(each["ph"] for each in trace["traceEvents"])
    assert phases["B"] == phases["E"] and "finding 1" in {name for name, *_ in arrows(trace)}


def test_waits_and_races_are_arrows_and_ranges_and_memory_have_tracks(tmp_path):
    trace = trace_of("train-act", tmp_path)
    drawn = {(name, a["args"]["line"], b["args"]["line"]) for name, a, b in arrows(trace)}
    assert ("finding 1", "stack/util.py:8", "train.py:19") in drawn
    waits = {(a["name"], b["name"]) for name, a, b in arrows(trace) if name == "wait"}
    assert ("cuEventRecordWithFlags", "cuStreamWaitEvent") in waits
    assert "cuStreamSynchronize" in {target for _, target in waits}
    named = defaultdict(list)
    for each in trace["traceEvents"]:
        named[each["ph"], each["name"]].append(each.get("args"))
    assert {"name": "stream 5, made at stack/offload.py:10"} in named["M", "thread_name"]
    assert len(named["B", "step 2"]) >= 1
    marks = named["i", "finding 1: stream-race at stack/util.py:8 and train.py:19"]
    assert len(marks) == 3 and marks[0]["fix"].startswith("call record_stream")
    peak = max(each["bytes"] for each in named["C", "device memory"])
    assert round(peak / 2**20, 1) == 206.3


def test_record_writes_it_too_and_leaves_no_earlier_one(record, tmp_path):
    record("launch(s, writes(a)); wait(s); launch(t, reads(a))", "--trace", "t.json")
    trace = json.loads((tmp_path / "t.json").read_text())
    assert ("plain", "cuStreamSynchronize") in [(a["name"], b["name"]) for _, a, b in arrows(trace)]
    assert record(["no-such-program"], "--trace", "t.json").code == 2
    trace = json.loads((tmp_path / "t.json").read_text())
    assert not trace["traceEvents"] and "cannot run" in trace["otherData"]["error"]
