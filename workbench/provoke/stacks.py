"""Knowing a recorded stack in a later run, though the program has been edited or moved since."""

import difflib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import starmap, takewhile
from operator import eq
from pathlib import Path

from workbench.findings import places
from workbench.trace.calls import Frame, Origin, short_name
from workbench.trace.symbols import source_lines, text_of

# Outer frames differ with how the program is started, and the shim cuts a deep stack short.
_MOST_LINES, _MOST_INNER = 4, 24
_CHANGING = ("0x", "Py", "_Py")  # with the build, and as the interpreter warms up
_FAMILY = len("cuMemcpy")  # a fix may well turn one kind of copy into another

Line = tuple[str, int]


class Stacks:
    """A stack has the same key now as it had in the recording."""

    def __init__(self, recorded: Iterable[Origin]) -> None:
        self._texts: dict[str, dict[int, str]] = defaultdict(dict)
        for frame in (frame for origin in recorded for frame in places.users(origin)):
            self._texts[frame.file][frame.line] = frame.text
        self._earlier: dict[str, dict[int, Line]] = {}

    @staticmethod
    def recorded_key(origin: Origin) -> Hashable:
        return _key(origin, ((frame.file, frame.line) for frame in _lines(origin)))

    def key(self, origin: Origin) -> Hashable:
        return _key(origin, map(self._as_recorded, _lines(origin)))

    def _as_recorded(self, frame: Frame) -> Line | None:
        if frame.file not in self._earlier:
            file = max(self._texts, key=lambda each: _likeness(each, frame.file), default="")
            texts = self._texts[file] if _likeness(file, frame.file)[0] else {}
            moved = _moved(texts, list(map(text_of, source_lines(Path(frame.file)))))
            self._earlier[frame.file] = {now: (file, then) for now, then in moved}
        return self._earlier[frame.file].get(frame.line)


def _lines(origin: Origin) -> list[Frame]:
    return places.users(origin)[:_MOST_LINES]


def _key(origin: Origin, lines: Iterable[Line | None]) -> Hashable:
    """The frames inside a line tell its calls apart. `backward()` may make thousands."""
    inner = takewhile(lambda frame: not (frame.users and frame.line), origin.frames)
    names = [
        (frame.file, frame.text) if frame.file.endswith(".py") else short_name(frame.function)
        for frame in inner
        if origin.call and not frame.function.startswith(_CHANGING)
    ]
    return origin.call[:_FAMILY], tuple(names[:_MOST_INNER]), tuple(lines)


def _likeness(one: str, other: str) -> tuple[int, bool]:
    """How many parts their paths end with alike."""
    ends = zip(Path(one).parts[::-1], Path(other).parts[::-1], strict=False)
    return sum(takewhile(bool, starmap(eq, ends))), one == other


def _moved(then: dict[int, str], now: list[str]) -> Iterator[tuple[int, int]]:
    """Each recorded line's number now, and then. One that was edited goes to the most similar."""
    if not now:  # as for a notebook's cell
        yield from zip(then, then, strict=True)
        return
    numbers = defaultdict(set)
    for number, text in enumerate(now, 1):
        numbers[text].add(number)
    fresh, shift = numbers.keys() - then.values(), 0
    for line, text in sorted(then.items()):
        if not text:  # its source could not be read then
            yield line, line
            continue
        alike = [text] if numbers.get(text) else difflib.get_close_matches(text, fresh, 1)
        if free := alike and numbers[alike[0]]:
            nearest = min((abs(each - line - shift), each) for each in free)[1]
            free.remove(nearest)
            shift = nearest - line
            yield nearest, line
