"""Wildcards: `*`, `[0,2]` and `[1..3]` in the place of an index."""

import itertools
import math
import re
from collections.abc import Callable, Sequence

from workbench import Finding

MOST_TRANSFERS = 4096  # of one triplet

# What `*` stands for after a letter. For `.`, the second argument is the engines' device.
Indices = Callable[[str, int], Sequence[int]]

_LIST = re.compile(r"(?<=[A-Z.])\[([0-9,. ]+)\]|(?<=[0-9*\]N])\[([A-Z](?:(?:,|\.\.)[A-Z])*)\]")
_WILD = re.compile(r"([A-Z.])(\*|\{[0-9,.]+\})")
_ITEM = re.compile(r"([0-9]{1,9})(?:\.\.([0-9]{1,9}))?")


def protected(text: str) -> str:
    """With lists in braces, since other square brackets are decoration."""
    return _LIST.sub(lambda found: f"{{{(found[1] or found[2]).replace(' ', '')}}}", text)


def written(text: str) -> str:
    return text.replace("{", "[").replace("}", "]")


def expanded(words: Sequence[str], indices: Indices) -> list[Sequence[str]]:
    """A triplet for each combination, with the last index changing fastest."""
    choices = [_each(word, indices) for word in words]
    _check_count(math.prod(map(len, choices)))
    return list(itertools.product(*choices))


def _each(word: str, indices: Indices) -> list[str]:
    found, at = [""], 0
    for wild in _WILD.finditer(word):
        heads, found, at = [head + word[at : wild.end(1)] for head in found], [], wild.end()
        for head in heads:
            device = re.search(r"([0-9]{1,9})\.$", head)
            every = indices(wild[1], int(device[1]) if device else 0)
            found += [f"{head}{n}" for n in (every if wild[2] == "*" else _listed(wild[2]))]
            _check_count(len(found))
    return [head + word[at:] for head in found]


def _listed(text: str) -> list[int]:
    numbers: list[int] = []
    for item in text.strip("{}").split(","):
        ends = _ITEM.fullmatch(item)
        if not ends or not (part := range(int(ends[1]), int(ends[2] or ends[1]) + 1)):
            message = f"{written(text)[:40]} is not a list of indices"
            raise Finding("invalid-argument", message, hint="write it like [0,2,4] or [1..3]")
        _check_count(len(numbers) + len(part))
        numbers += part
    return numbers


def _check_count(count: int) -> None:
    if count > MOST_TRANSFERS:
        message = f"its wildcards make over {MOST_TRANSFERS:,} transfers"
        raise Finding("invalid-argument", message, hint="split it into several lines")
