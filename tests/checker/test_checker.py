"""The checker on calls alone: no scenario, back end or resource."""

import pytest
from msgspec.structs import replace

from workbench.checker import calls as c
from workbench.checker.calls import KernelLaunch, Work
from workbench.checker.checker import Checker
from workbench.checker.footprint import ATOMIC, COPY, READ, WRITE, Footprint
from workbench.checker.kinds import HAZARDS
from workbench.checker.runs import scattered, strided
from workbench.checker.sites import Line

AT = Line(1)


def part(mode, allocation="a", start=0, end=64):
    return Footprint(mode, allocation, ((start, end),))


def work(stream, *footprints, site=AT, device=0, **more):
    return Work(site, stream, footprints, device, **more)


def launch(module="k", **how):
    return work("s", launch=KernelLaunch(module, **how))


START = [
    c.CreateStream(AT, "default", 0, "legacy"),
    c.CreateStream(AT, "s", 0, "nonblocking"),
    c.CreateStream(AT, "t", 0, "nonblocking"),
    c.CreateStream(AT, "far", 1, "nonblocking"),
    c.CreateEvent(AT, "e"),
    c.LoadModule(AT, "k"),
    c.Create(AT, "view"),
    c.Allocate(AT, "a", "device", 0, 64, address=4096),
    c.Allocate(AT, "new", "device", 0, 64),
    c.Allocate(AT, "host", "pageable", None, 64),
    c.Allocate(AT, "range", "mapped", 0, 192, granule=64),
    c.CreateHandle(AT, "h", 64),
    c.Map(AT, "range", 0, 64, "h"),
    c.SetAccess(AT, "range", 0, 64, (0,), "rw"),
    work("s", part(WRITE), part(WRITE, "range")),
    c.SyncDevice(AT, 0),
]
WRITING, MAPPED = work("s", part(WRITE)), work("s", part(WRITE, "range"))
FROM_FAR = work("far", part(READ), device=1)
BEGIN = c.BeginCapture(AT, "g", "s")
ALIAS = [c.Map(AT, "range", 64, 128, "h"), c.SetAccess(AT, "range", 64, 128, (0,), "rw")]

# The kind, sound calls, the mistake after them, and a near miss that is sound in its place.
MISTAKES = [
    ("use-after-free", [c.Free(AT, "a")], WRITING, MAPPED),
    ("use-after-free", [c.UnloadModule(AT, "k")], launch(), WRITING),
    ("use-after-free", [c.Release(AT, "view")], c.Use(AT, "view"), c.Create(AT, "other")),
    ("use-after-free", [c.DestroyEvent(AT, "e")], c.RecordEvent(AT, "e", "s"), WRITING),
    ("use-after-free", [c.ReleaseHandle(AT, "h")], ALIAS[0], MAPPED),
    ("double-free", [c.Free(AT, "a")], c.Free(AT, "a"), c.Free(AT, "new")),
    ("double-free", [c.UnloadModule(AT, "k")], c.UnloadModule(AT, "k"), c.Release(AT, "view")),
    ("dangling-stream", [c.DestroyStream(AT, "s")], WRITING, work("t", part(WRITE))),
    ("dangling-stream", [c.DestroyStream(AT, "s")], c.Free(AT, "a", "s"), c.Free(AT, "a", "t")),
    ("capture-violation", [BEGIN], c.SyncStream(AT, "s"), WRITING),
    ("capture-violation", [BEGIN], c.SyncStream(AT, "t"), work("t", part(WRITE))),
    ("capture-violation", [replace(BEGIN, relaxed=True)], c.SyncDevice(AT, 0),
        c.SyncStream(AT, "t")),
    ("out-of-bounds", [], work("s", part(WRITE, end=65)), WRITING),
    ("out-of-bounds", [], c.Slice(AT, "a", 0, 64, 60, 5), c.Slice(AT, "a", 0, 64, 60, 4)),
    ("out-of-bounds", [], c.Map(AT, "range", 192, 256, "h"), c.Map(AT, "range", 128, 192, "h")),
    ("misaligned", [], c.Slice(AT, "a", 0, 64, 2, 8, 4), c.Slice(AT, "a", 0, 64, 4, 8, 4)),
    ("misaligned", [], c.Map(AT, "range", 96, 160, "h"), ALIAS[0]),
    ("misaligned", [], c.CreateHandle(AT, "g", 96, 64), c.CreateHandle(AT, "g", 128, 64)),
    ("invalid-argument", [], launch(block=(33, 32, 1)), launch(block=(32, 32, 1))),
    ("invalid-argument", [], c.Map(AT, "range", 0, 64, "h"), ALIAS[0]),
    ("invalid-argument", [], c.DestroyStream(AT, "default"), c.DestroyStream(AT, "s")),
    ("invalid-argument", [], c.SetPeerAccess(AT, 1, 0, False), c.SetPeerAccess(AT, 1, 0, True)),
    ("overlap", [], work("s", part(COPY, end=32), part(WRITE, "a", 31, 63)),
        work("s", part(COPY, end=32), part(WRITE, "a", 32, 64))),
    ("overlap", ALIAS, work("s", part(COPY, "range"), part(WRITE, "range", 64, 128)),
        work("s", part(COPY), part(WRITE, "range", 64, 128))),
    ("overlap", [], c.Allocate(AT, "b", "device", 0, 8, 4159),
        c.Allocate(AT, "b", "device", 0, 8, 4160)),
    ("wrong-device", [], c.RecordEvent(AT, "e", "far"), c.RecordEvent(AT, "e", "s")),
    ("wrong-device", [c.LoadModule(AT, "other", 1)], launch("other"), launch()),
    ("unmapped", [], work("s", part(WRITE, "range", end=65)), MAPPED),
    ("unmapped", [], c.Unmap(AT, "range", 64, 128), c.Unmap(AT, "range", 0, 64)),
    ("no-access", [], FROM_FAR, replace(FROM_FAR, driver_copy=True)),
    ("no-access", [], work("s", part(WRITE, "host")), work(None, part(WRITE, "host"), device=None)),
    ("no-access", [c.SetAccess(AT, "range", 0, 64, (0,), "r")], MAPPED,
        work("s", part(READ, "range"))),
    ("unrecorded-event", [], c.WaitEvent(AT, "t", "e"), c.RecordEvent(AT, "e", "t")),
    ("stream-race", [WRITING], work("t", part(READ)), work("s", part(READ))),
    ("stream-race", [WRITING], c.Free(AT, "a", "t"), c.Free(AT, "a", "s")),
    ("stream-race", [MAPPED], c.Unmap(AT, "range", 0, 64), c.Free(AT, "a")),
    ("stream-race", [*ALIAS, MAPPED], work("t", part(READ, "range", 64, 128)),
        work("s", part(READ, "range", 64, 128))),
    ("stream-race", [MAPPED], c.SetAccess(AT, "range", 0, 64, (0,), "r"),
        c.SetAccess(AT, "range", 0, 64, (1,), "r")),
    ("stream-race", [c.SetPeerAccess(AT, 1, 0, True), FROM_FAR], c.SetPeerAccess(AT, 1, 0, False),
        c.SetPeerAccess(AT, 0, 1, True)),
    ("stream-race", [work("s", part(ATOMIC))], work("t", part(READ)), work("t", part(ATOMIC))),
    ("stream-race", [work("s", Footprint(WRITE, "a", strided(0, 4, 8, 8)))],
        work("t", Footprint(WRITE, "a", scattered([(60, 64), (7, 9)]))),
        work("t", Footprint(WRITE, "a", strided(4, 4, 8, 8)))),
    ("uninitialized", [], work("s", part(READ, "new")), work("s", part(COPY, "new"), part(WRITE))),
    ("uninitialized", [work("s", part(COPY, "new", end=8), part(WRITE, end=8))],
        work("s", part(READ)), work("s", part(READ, start=8))),
]  # fmt: skip


def after(*calls):
    checker = Checker()
    assert not list(checker.check([*START, *calls]))
    return checker


@pytest.mark.parametrize(("kind", "before", "mistake", "sound"), MISTAKES)
def test_a_mistake_is_found_and_its_near_miss_is_not(kind, before, mistake, sound):
    checker = after(*before)
    hazard = checker.judge(mistake)
    assert (hazard.kind, hazard.call) == (kind, mistake)
    assert checker.judge(sound) is None


def test_the_mistakes_reach_every_hazard_that_calls_can_show():
    """Two sources under one cache key are a fault of a cache, which the driver never sees."""
    assert {row[0] for row in MISTAKES} == HAZARDS - {"key-collision"}


@pytest.mark.parametrize(("kind", "before", "mistake", "sound"), MISTAKES)
def test_a_program_can_go_on_after_any_mistake(kind, before, mistake, sound):
    rest = [c.EndCapture(AT, "s")] if kind == "capture-violation" else []
    rest += [c.SyncDevice(AT, 0), c.SyncDevice(AT, 1), work("t", part(WRITE, "new"))]
    assert [hazard.kind for hazard in after(*before).check([mistake, *rest])] == [kind]


def test_judging_changes_nothing():
    checker = after()
    for call in (WRITING, c.Free(AT, "a"), c.DestroyStream(AT, "t"), work("t", part(READ))):
        assert checker.judge(call) is None


def test_work_is_judged_afresh_once_something_was_committed():
    checker = after()
    assert checker.judge(WRITING) is None
    checker.commit(work("t", part(READ)))
    assert checker.judge(WRITING).kind == "stream-race"


def test_racy_work_that_went_on_does_not_hide_what_it_raced_with():
    first, second, third = (Line(line) for line in (10, 20, 30))
    made = [
        work("s", part(WRITE), site=first),
        work("t", part(WRITE), site=second),
        work("t", part(READ), site=third),
    ]
    sides = [(found.evidence.earlier.site, found.call.site) for found in after().check(made)]
    assert sides == [(first, second), (first, third)]


def test_a_hazard_hands_back_the_stacks_of_a_program():
    freed, used = object(), object()
    hazard = after(c.Free(freed, "a")).judge(work("s", part(READ), site=used))
    assert (hazard.evidence.ended, hazard.call.site) == (freed, used)


def test_the_first_kind_in_precedence_is_reported_unless_others_are_asked_for():
    checker, call = after(WRITING), work("t", part(READ, end=65))
    assert checker.judge(call).kind == "out-of-bounds"
    assert checker.judge(call, ("stream-race",)).kind == "stream-race"
    assert checker.judge(call, ("no-access",)) is None
