"""Whether a program printed something else, beyond what differs from run to run anyway."""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

MOST_SHOWN = 3
_MOST_SEARCHED = 1000
# A delay is bound to change these, though two runs without one may agree on them.
_TIMES = re.compile(
    r"""
    \b\d[\d.,]*\ ?(?:[nuµm]?s|secs?|seconds?|min|s/\w+|\w*/s(?:ec)?|[TG]FLOPS)\b
    | \b\d+:\d\d(?::\d\d)?(?:[.,]\d+)?
    | (?:time|elapsed|duration|latency|throughput|took)\w*[\ :=]+[\d.]+
    """,
    re.VERBOSE | re.IGNORECASE,
)
_WORDS = re.compile(r"[\w.+-]+")
_NO_NUMBER = re.compile(r"(?i)[+-]?(nan|inf)")


class Printed:
    """The lines of one run, without their times."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.counts: Counter[str] = Counter()
        self.whole: dict[str, str] = {"": ""}
        for line in lines:
            shown = line.rstrip().rpartition("\r")[2]  # a progress bar is redrawn by the clock
            self.counts[masked := _TIMES.sub("", shown)] += 1
            self.whole.setdefault(masked, shown)


class Difference(NamedTuple):
    changed: list[tuple[str, str]]  # a line without the delay or the fill, and with it
    varying: list[tuple[str, str, str]]  # a line in the two plain runs, and in the other


def difference(plain: Sequence[Printed], provoked: Printed) -> Difference:
    """The order of the lines does not count, since processes print side by side."""
    one, other = plain[0], plain[-1]
    stable = one.counts & other.counts
    rests = [list((each.counts - stable).elements()) for each in (one, other, provoked)]
    gained = rests[2][:_MOST_SEARCHED]
    lost = islice((stable - provoked.counts).elements(), MOST_SHOWN)
    changed = [(line, _take_nearest(line, gained)) for line in lost]
    varying = []
    if not changed and not rests[0] and not rests[1]:
        changed = [("", line) for line in rests[2]]
    elif not changed and (rests[2] or (rests[0] and rests[1])):
        longest = max(map(len, rests))
        for a, b, c in zip(*(each + [""] * (longest - len(each)) for each in rests), strict=True):
            changed += [(a, c)] * any(_changed_words(a, b, c))
            varying.append((one.whole[a], other.whole[b], provoked.whole[c]))
    lines = [(one.whole[before], provoked.whole[after]) for before, after in changed[:MOST_SHOWN]]
    return Difference(lines, varying[:MOST_SHOWN])


def _take_nearest(line: str, others: list[str]) -> str:
    """The first that is similar, as lines of a loop are all similar."""
    for at, other in enumerate(others):
        if difflib.SequenceMatcher(None, line[:200], other[:200]).ratio() > 0.6:
            return others.pop(at)
    return others.pop(0) if others else ""


def _changed_words(*lines: str) -> Iterator[bool]:
    """A line that varies anyway has changed if a steady word has, or if a number is now NaN."""
    words = [_WORDS.findall(line) for line in lines]
    if len(set(map(len, words))) == 1:
        for a, b, c in zip(*words, strict=True):
            yield c not in (a, b) and (a == b or bool(_NO_NUMBER.fullmatch(c)))
