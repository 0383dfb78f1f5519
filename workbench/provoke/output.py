"""Whether a program printed something else, beyond what differs from run to run anyway."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

MOST_SHOWN = 3
_MOST_SEARCHED = 1000
# A delay is bound to change these, though two runs without one may agree on them.
_TIMES = re.compile(
    r"""
    \b\d[\d.,]{0,24}\ ?(?:[nuµm]?s|secs?|seconds?|min|s/\w+|\w{0,16}/s(?:ec)?|[TG]FLOPS)\b
    | \b\d+:\d\d(?::\d\d)?(?:[.,]\d+)?
    | (?:time|elapsed|duration|latency|throughput|took)\w{0,16}[\ :=]{1,16}[\d.]+
    """,
    re.VERBOSE | re.IGNORECASE,
)
_WORDS = re.compile(r"[\w.+-]+")
_NO_NUMBER = re.compile(r"(?i)[+-]?(nan|inf)")
_DIGIT = re.compile(r"\d")
_Form = tuple[str, ...]  # a line's words, with a blank for each number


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
    varying: list[list[str]]  # a line in the two plain runs, and in the other


def difference(plain: Sequence[Printed], provoked: Printed) -> Difference:
    """The order of the lines does not count, since processes print side by side."""
    runs = plain[0], plain[-1], provoked
    stable = runs[0].counts & runs[1].counts
    rests = [list((run.counts - stable).elements()) for run in runs]
    noisy = _noisy(*rests[:2])
    one, other, later = (_without(noisy, run) for run in runs)
    lost = islice(((one.counts & other.counts) - later.counts).elements(), MOST_SHOWN)
    gained = list(islice((later.counts - (one.counts | other.counts)).elements(), _MOST_SEARCHED))
    changed = [(line, _take_nearest(line, gained)) for line in lost]
    if not changed and one.counts == other.counts:
        changed = [("", line) for line in gained[:MOST_SHOWN]]
    # What only the first run prints, as when it fills a cache, is no sign of chance.
    rows = islice(zip_longest(*rests, fillvalue=""), MOST_SHOWN) if rests[1] or rests[2] else ()
    return Difference(
        [(one.whole[before], later.whole[after]) for before, after in changed],
        [[run.whole[line] for run, line in zip(runs, row, strict=True)] for row in rows],
    )


def _form(words: list[str]) -> _Form:
    return tuple("" if _DIGIT.search(w) or _NO_NUMBER.fullmatch(w) else w for w in words)


def _noisy(some: list[str], others: list[str]) -> dict[_Form, set[int]]:
    """Which numbers vary in lines of each form. In some such lines, two runs agree by chance."""
    by_form: dict[_Form, tuple[list[list[str]], ...]] = defaultdict(lambda: ([], []))
    for side, lines in enumerate((some, others)):
        for words in map(_WORDS.findall, lines):
            by_form[_form(words)][side].append(words)
    return {
        form: {
            at for a, b in zip(*sides, strict=False) for at, word in enumerate(a) if word != b[at]
        }
        for form, sides in by_form.items()
    }


def _without(noisy: dict[_Form, set[int]], run: Printed) -> Printed:
    """A number that varies anyway still counts if it is NaN or infinite."""
    steady = Printed(())
    for line, count in run.counts.items():
        words, kept = _WORDS.findall(line) if noisy else [], line
        if varying := noisy.get(_form(words)):
            kept = " ".join(
                w for at, w in enumerate(words) if at not in varying or _NO_NUMBER.fullmatch(w)
            )
        steady.counts[kept] += count
        steady.whole.setdefault(kept, run.whole[line])
    return steady


def _take_nearest(line: str, others: list[str]) -> str:
    """The first that is similar, as lines of a loop are all similar."""
    for at, other in enumerate(others):
        if difflib.SequenceMatcher(None, line[:200], other[:200]).ratio() > 0.6:
            return others.pop(at)
    return others.pop(0) if others else ""
