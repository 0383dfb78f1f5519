"""Gathers and scatters, through the real patch, drain kernel and shim: exact to the byte."""

import pytest

from checking import check, reduced, saved
from recorded import BEFORE, START
from standing_in import verdict
from workbench import read_recording
from workbench.trace import events

# Line 3. It has a table over three pages, one row that is gathered, and one that is not.
TABLE = (
    "size = 5 * MIB; x = allocate(size); rows = range(x + 3 * MIB, x + size, ROW); "
    "taken, left = (next(r for r in rows if has_row(r, ROW) == want) for want in (True, False))\n"
)
GATHER, SCATTER = (f"some_rows({way}(x, size), ROW)" for way in ("reads", "writes"))
BLOCKS = "from workbench import block_allocated as take, block_freed as give"

CASES = {
    "a row that is gathered": (
        f"launch(s, {GATHER})\nlaunch(t, writes(taken + ROW - 4, 4))",
        ["stream-race 4 5"],
    ),
    "a row that is not": (f"launch(s, {GATHER})\nlaunch(t, writes(left, ROW))", []),
    "a row before the gather": (f"fill(taken, 1, t)\nlaunch(s, {GATHER})", ["stream-race 4 5"]),
    "a scatter and a gather": (f"launch(s, {SCATTER})\nlaunch(t, {GATHER})", ["stream-race 4 5"]),
    "what a scatter wrote": (
        f"{BLOCKS}; take(x, size); launch(s, {SCATTER}); launch(s, {GATHER})",
        [],
    ),
    "what a scatter left out": (
        f"{BLOCKS}; take(x, size); launch(s, {SCATTER})\nlaunch(s, reads(left, 4))",
        ["uninitialized 4 5"],
    ),
    "a gather of one unwritten byte": (
        f"{BLOCKS}; take(x, size); fill(x, taken - x, s); "
        f"fill(taken + 1, x + size - taken - 1, s)\nlaunch(s, {GATHER})",
        ["uninitialized 4 5"],
    ),
    "a gather past its block": (
        f"{BLOCKS}; take(x, taken + 2 - x, written=True)\nlaunch(s, {GATHER})",
        ["out-of-bounds 5"],
    ),
    "a gather from one freed page": (
        f"{BLOCKS}; take(taken, ROW, written=True); give(taken)\nlaunch(s, {GATHER})",
        ["use-after-free 4 5"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_verdict(case, record, tmp_path):
    text, expected = CASES[case]
    outcome = record((TABLE + text).replace("ROW", "64"), "--save", "r.rec")
    assert verdict(outcome.report) == expected, outcome.output
    assert len(reduced(tmp_path / "r.rec")) == len(expected)


@pytest.mark.parametrize("row", [4, 12, 64, 4096])
def test_a_gather_has_exactly_its_bytes_and_takes_little_room(row, record, tmp_path):
    text = f"size = 3 * MIB; x = allocate(size); print(x); launch(s, {GATHER})"
    start = int(record(text.replace("ROW", str(row)), "--save", "r.rec").output.split()[0])
    (kernel,) = (call for call in read_recording(tmp_path / "r.rec") if call.kind == "kernel")
    words = [at for each in kernel.accesses for run in each.runs() for at in range(*run, 4)]
    assert sorted(words) == [
        at for at in range(start, start + (3 << 20), 4) if not (at // row) ** 2 % 2**64 % 1009 % 2
    ]
    assert sum(each.size for each in kernel.accesses) == 4 * len(words)
    assert (tmp_path / "r.rec").stat().st_size < 150_000


@pytest.mark.parametrize(
    ("row", "every"), [(4, 2), (4, 3), (12, 4), (8, 2), (128, 2), (4, 64), (24, 5)]
)
def test_evenly_spaced_rows_stay_one_group(row, every, record, tmp_path):
    touch = f"some_rows(reads(x + 1200, 3 * MIB), {row}, {every})"
    outcome = record(f"x = allocate(4 * MIB); print(x); launch(s, {touch})", "--save", "r.rec")
    start = int(outcome.output.split()[0]) + 1200
    (kernel,) = (call for call in read_recording(tmp_path / "r.rec") if call.kind == "kernel")
    (read,) = kernel.accesses
    words = [at for run in read.runs() for at in range(*run, 4)]
    assert words == [at for at in range(start, start + (3 << 20), 4) if not at // row % every]
    assert len(read.groups) <= 3  # the first and the last row may be cut


@pytest.mark.parametrize(
    "access",
    [
        events.Access("read", ((4096, 64, 1, 0),), 0, 4, b"\1"),
        events.Access("read", ((4096, 32, 1, 0),), 0, 4, b"\0"),
        events.Access("read", (), 0, 4, b"\1"),
    ],
)
def test_an_impossible_bitmap_is_damage(access, tmp_path):
    work = events.Work(0, 1, "kernel", 0, [access], 0)
    made = [START, events.Events(0, [*BEFORE, work, events.EndProcess()]), events.End(0)]
    outcome = check(saved(made, tmp_path), tmp_path)
    assert outcome.code == 2 and "impossible bitmap" in outcome.output
