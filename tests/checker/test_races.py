"""The checker's races against a brute-force happens-before graph, on calls alone."""

import random
from collections import Counter, defaultdict

import pytest

from workbench.checker import calls
from workbench.checker.calls import Work
from workbench.checker.checker import Checker
from workbench.checker.footprint import ATOMIC, READ, WRITE, Footprint
from workbench.checker.rules.races import every_race
from workbench.checker.runs import Rows, scattered, strided
from workbench.checker.sites import Line

DEVICES = (0, 1)  # each is also the id of its default stream
SIZE = 48


class Program:
    """Each call is a bit, and what it runs after is a mask of them all. Nothing is forgotten."""

    def __init__(self, seed, streams, goes_on, recorded=False):
        self.random, self.most_streams, self.goes_on = random.Random(seed), streams, goes_on
        self.checker, self.verdicts = Checker(recorded=recorded), Counter()
        self.line = self.waited = 0
        self.made = {}  # every stream that there has been: its device and kind
        self.live = []
        self.queued = defaultdict(int)  # for each stream, its work and all that this runs after
        self.events = {}
        self.cells = defaultdict(list)  # for each byte, all its accesses
        for device in DEVICES:
            self.create(device, "legacy")
        self.call(calls.Allocate, "memory", "pinned", None, SIZE)
        self.call(Work, None, (Footprint(WRITE, "memory", ((0, SIZE),)),))

    def site(self):
        self.line += 1
        return Line(self.line)

    def call(self, kind, *arguments):
        assert not list(self.checker.check([kind(self.site(), *arguments)]))

    def work_of(self, device, kinds):
        mask = 0
        for stream, (its_device, kind) in self.made.items():
            mask |= self.queued[stream] if its_device == device and kind in kinds else 0
        return mask

    def past(self, stream):
        if stream is None:
            return self.waited
        device, kind = self.made[stream]
        implied = {"legacy": ["blocking"], "blocking": ["legacy"], "nonblocking": []}[kind]
        return self.waited | self.queued[stream] | self.work_of(device, implied)

    def queue(self, stream, after=0):
        self.queued[stream] = self.past(stream) | after | 1 << self.line

    def create(self, device, kind):
        stream = len(self.made)
        self.call(calls.CreateStream, stream, device, kind)
        self.made[stream] = device, kind
        self.live.append(stream)

    def destroy(self, stream):
        if stream not in DEVICES:
            self.call(calls.DestroyStream, stream)
            self.live.remove(stream)

    def record(self, stream):
        event = self.made[stream][0], self.random.randrange(self.most_streams)
        if event not in self.events:
            self.call(calls.CreateEvent, event, event[0])
        self.call(calls.RecordEvent, event, stream)
        self.queue(stream)
        self.events[event] = self.queued[stream]
        return event

    def wait(self, stream, event=None):
        if event := event or self.random.choice([*self.events] or [None]):
            self.call(calls.WaitEvent, stream, event)
            self.queue(stream, self.events[event])

    def join(self, stream):
        self.wait(stream, self.record(self.random.choice(self.live)))

    def sync(self, stream):
        device, kind = self.made[stream]
        covered = self.past(stream) if kind == "legacy" else self.queued[stream]
        everything = self.work_of(device, ["legacy", "blocking", "nonblocking"])
        options = [(calls.SyncStream, stream, covered)] * 4
        options += [(calls.SyncDevice, device, everything)]
        options += [(calls.SyncEvent, *event) for event in self.events.items()][:3]
        call, subject, mask = self.random.choice(options)
        self.call(call, subject)
        self.waited |= mask

    def footprint(self):
        start = self.random.randrange(SIZE - 12)
        bytes_at = self.random.sample(range(SIZE), 2)
        rows = Rows(
            [(start + 100, self.random.randint(1, 3), 3, self.random.choice((4, 4, 3)))], 100
        )
        runs = strided(start, 1, 3, 5), scattered((at, at + 1) for at in bytes_at), rows
        mode = self.random.choice((READ, READ, ATOMIC, WRITE))
        return Footprint(mode, "memory", self.random.choice([*runs, ((start, start + 4),)]))

    def work(self, stream):
        stream = stream if self.random.random() < 0.95 else None
        footprints = tuple(self.footprint() for _ in range(self.random.choice((1, 1, 2))))
        touched = [
            (self.cells[byte], footprint.mode)
            for footprint in footprints
            for run in footprint.runs
            for byte in range(*run)
        ]
        past = self.past(stream)
        racing = {
            line
            for cell, mode in touched
            for line, other in cell
            if (mode is WRITE or mode is not other) and not past >> line & 1
        }
        call = Work(
            self.site(), stream, footprints, None if stream is None else self.made[stream][0]
        )
        hazard = self.checker.judge(call)
        assert bool(hazard) == bool(racing), call
        assert not hazard or hazard.evidence.earlier.site.line in racing
        listed = {race.earlier.site.line for race in every_race(self.checker.state, call)}
        assert listed <= racing and bool(listed) == bool(racing)
        self.verdicts[hazard and hazard.kind] += 1
        if self.goes_on or not hazard:
            self.checker.commit(call)
            if stream is not None:  # the CPU's own accesses are over when its call returns
                self.queue(stream)
                for cell, mode in touched:
                    cell.append((self.line, mode))

    def run(self, length):
        moves = [self.work] * 8 + [self.join] * 12 + [self.record, self.wait] * 2
        moves += [self.sync, self.destroy]
        while self.line < length:
            if len(self.live) < self.most_streams:
                kind = self.random.choice(("blocking", "nonblocking"))
                self.create(self.random.choice(DEVICES), kind)
            else:
                self.random.choice(moves)(self.random.choice(self.live))
        return self.verdicts


@pytest.mark.parametrize("goes_on", [False, True], ids=["refused", "committed"])
@pytest.mark.parametrize(
    ("streams", "seeds", "length"), [(4, 40, 400), (40, 8, 2000), (300, 2, 5000)]
)
def test_no_race_is_missed_and_none_is_invented(streams, seeds, length, goes_on):
    """With 40 and 300 streams, a clock is a tree of two and of three levels."""
    runs = (Program(seed, streams, goes_on, seed % 2).run(length) for seed in range(seeds))
    verdicts = sum(runs, Counter())
    assert verdicts.keys() == {None, "stream-race"}
    assert min(verdicts.values()) > 20


@pytest.mark.parametrize("goes_on", [False, True], ids=["refused", "committed"])
def test_accesses_that_are_kept_whole_race_like_the_others(goes_on, monkeypatch):
    monkeypatch.setattr("workbench.checker.history._MANY_RUNS", 1)
    monkeypatch.setattr("workbench.checker.history._MOST_WHOLE", 5)
    verdicts = sum((Program(seed, 4, goes_on, seed % 2).run(400) for seed in range(40)), Counter())
    assert min(verdicts[None], verdicts["stream-race"]) > 20
