"""Values by ranges of addresses that do not overlap."""

from bisect import bisect_right, insort
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Ranges(Generic[Value]):
    def __init__(self) -> None:
        self._starts: list[int] = []
        self._items: dict[int, tuple[int, int, Value]] = {}

    def add(self, start: int, end: int, value: Value) -> None:
        if start not in self._items:
            insort(self._starts, start)
        self._items[start] = start, end, value

    def remove(self, start: int) -> None:
        if self._items.pop(start, None):
            del self._starts[bisect_right(self._starts, start) - 1]

    def within(self, start: int, end: int) -> list[tuple[int, int, Value]]:
        starts, items = self._starts, self._items
        at = bisect_right(starts, start)
        if at and (first := items[starts[at - 1]])[1] > start:
            if first[1] >= end:
                return [first]
            at -= 1
        return [items[each] for each in starts[at : bisect_right(starts, end - 1, at)]]
