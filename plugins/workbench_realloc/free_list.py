"""A first-fit free list, whose calls cost the logarithm of its size, however many holes it has."""

_BITS = 6  # a node has up to 64 children: a binary tree's depth doubles the time of a step


class FreeList:
    """The holes of the range from 0 to `size`. Neighbours are always merged."""

    def __init__(self, size: int) -> None:
        self.largest = 0
        self._ends: dict[int, int] = {}  # of each hole, by its start
        self._starts: dict[int, int] = {}  # and the other way round
        # A radix tree over the starts, leaves first. A node gives each child's largest hole.
        self._levels: list[dict[int, dict[int, int]]] = [
            {} for _ in range(0, size.bit_length(), _BITS)
        ]
        self._add(0, size)

    def first_fit(self, size: int) -> int | None:
        """The start of the lowest hole that is large enough."""
        if size > self.largest:
            return None
        at = 0
        for level in reversed(self._levels):
            at = min([child for child, largest in level[at].items() if largest >= size])
        return at

    def merged(self, start: int, end: int) -> tuple[int, int]:
        """The hole that freeing this range would make."""
        return self._starts.get(start, start), self._ends.get(end, end)

    def take(self, start: int, size: int) -> None:
        """Take the front of the hole at `start`."""
        end = self._ends.pop(start)
        del self._starts[end]
        if start + size < end:
            self._add(start + size, end)
        self._index(start, 0)

    def free(self, start: int, end: int) -> None:
        self._add(self._starts.pop(start, start), self._ends.get(end, end))
        if self._ends.pop(end, None):
            self._index(end, 0)

    def _add(self, start: int, end: int) -> None:
        self._ends[start], self._starts[end] = end, start
        self._index(start, end - start)

    def _index(self, at: int, size: int) -> None:
        """Note the size of the hole that starts here: 0 for none."""
        for level in self._levels:
            node = level.setdefault(at >> _BITS, {})
            if node.get(at) == size:
                return
            if size:
                node[at] = size
            else:
                del node[at]
            at >>= _BITS
            if node:
                size = max(node.values())
            else:
                del level[at]
        self.largest = size
