"""Packed rows from the checker, kept as an array for each column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.tui.feed.messages import Columns

Array = NDArray[Any]


class Rows:
    def __init__(self, columns: Columns, **own: str) -> None:
        """The caller fills its `own` columns."""
        self._type = np.dtype(columns.types)
        self._columns = {name: np.empty(0, kind) for name, kind in (*columns.types, *own.items())}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, name: str) -> Array:
        return self._columns[name][: self._count]

    @property
    def size(self) -> int:
        return self._count * self._type.itemsize

    def extend(self, packed: bytearray) -> slice:
        rows = np.frombuffer(packed, self._type)
        new = slice(self._count, self._count + len(rows))
        for name, column in self._columns.items():
            if new.stop > len(column):
                self._columns[name] = np.empty(2 * new.stop, column.dtype)
                self._columns[name][: new.start] = column[: new.start]
        for name in self._type.names or ():
            self._columns[name][new] = rows[name]
        self._count = new.stop
        return new

    def keep(self, which: slice | Array) -> None:
        self._columns = {name: self[name][which].copy() for name in self._columns}
        self._count = len(next(iter(self._columns.values())))

    def of_calls(self, first: int, end: int | None = None) -> slice:
        """The rows that belong to these calls."""
        calls = self["call"]
        stop = len(calls) if end is None else int(calls.searchsorted(end))
        return slice(int(calls.searchsorted(first)), stop)
