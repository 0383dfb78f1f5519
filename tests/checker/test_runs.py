"""Evenly spaced runs and bitmaps, against sets of bytes."""

import random
from itertools import pairwise
from types import SimpleNamespace

from workbench.checker.bitmap import Bitmap
from workbench.checker.byte_set import ByteSet
from workbench.checker.runs import Rows, extent, run_at, shared, size_of, within


def some_bitmap(draw, count):
    """With long stretches of both values, and cut inside a unit."""
    bits = b"".join(
        draw.choice((b"\0", b"\xff", draw.randbytes(1))) * draw.randint(1, count) for _ in range(3)
    )
    whole = Bitmap.of(draw.randrange(50), draw.choice((1, 2, 8)), b"\x30" + bits)
    return whole.within(whole.low + draw.randrange(2), whole.high - draw.randrange(2)) or whole


def some(draw):
    if draw.random() < 0.4:
        return Rows(some_bitmap(draw, 2), draw.randrange(4))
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


def test_a_bitmap_has_the_bytes_of_its_bits():
    draw = random.Random(0)
    for _ in range(200):
        bitmap = some_bitmap(draw, 150)
        bits, runs = int.from_bytes(bitmap.bits, "little"), Rows(bitmap, 0)
        own = [at for at in range(*extent(runs)) if bits >> (at - bitmap.start) // bitmap.unit & 1]
        assert listed(runs) == own and len(runs) == len(list(runs))
        assert all(first[1] < then[0] for first, then in pairwise(runs))

        across_pages = Rows(bitmap, -65000)
        left = ByteSet(((0, 1 << 17),))
        left.remove(across_pages)
        assert left.size == (1 << 17) - len(own) and not left.common(tuple(across_pages))

        blocks = [SimpleNamespace(start=at, size=700) for at in range(0, 1 << 16, 1000)]

        def holding(start, end, blocks=blocks):
            return blocks[start // 1000] if end <= start // 1000 * 1000 + 700 else None

        parts, others = bitmap.split(holding)
        assert all(holding(part.low, part.high) is block for block, part in parts)
        assert not any(holding(start, start + size) for start, size, _, _ in others)
        assert sorted([*others, *(group for _, part in parts for group in part)]) == list(bitmap)
