"""Evenly spaced runs, against sets of bytes."""

import random

from workbench.checker.runs import Rows, extent, run_at, shared, size_of, within


def some(draw):
    groups, at, base = [], draw.randrange(20), draw.randrange(50)
    for _ in range(draw.randint(1, 3)):
        pitch, rows = draw.choice((6, 6, 9)), draw.choice((1, 2, 7))
        groups.append((base + at, draw.randint(1, pitch), rows, pitch * (rows > 1)))
        at += rows * pitch + draw.randrange(3)
    return draw.choice((lambda runs: runs, tuple))(Rows(groups, base))


def listed(runs):
    return [byte for run in runs for byte in range(*run)]


def test_groups_act_like_their_bytes():
    draw = random.Random(0)
    for _ in range(3000):
        one, other = some(draw), some(draw)
        own, low, high = listed(one), draw.randrange(-5, 60), draw.randrange(90)
        assert listed(shared(one, other)) == sorted(set(own) & set(listed(other)))
        assert listed(within(one, low, high, 3)) == [at - 3 for at in own if low <= at < high]
        assert (size_of(one), extent(one)) == (len(own), (own[0], own[-1] + 1))
        run, byte = draw.choice([(run, at) for run in one for at in range(*run)])
        assert run_at(one, byte) == run and one[-1] == list(one)[-1]
