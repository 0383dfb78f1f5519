"""Each change of each ledger, in arrays."""

from array import array
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench import Call
from workbench_usage.ledger import Allocation, Ledger
from workbench_usage.stacks import line_of

Numbers = NDArray[np.int64]


class Changes:
    """Entry n is the change that took the ledger's clock to n + 1."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}  # each one's number
        self.line, self.change, self.reserved = array("i"), array("q"), array("q")
        self.time = array("d")

    def in_use(self, line: int | None = None) -> Numbers:
        changes = np.frombuffer(self.change, np.int64)
        own: Any = True if line is None else np.frombuffer(self.line, np.int32) == line
        return np.cumsum(np.where(own, changes, 0))


class History:
    def __init__(self) -> None:
        self.changes: dict[Ledger, Changes] = defaultdict(Changes)
        self._time = 0.0

    def add(self, call: Call) -> None:
        """Before the ledgers get it."""
        self._time = call.time or 0

    def changed(self, allocation: Allocation, sign: int) -> None:
        own = self.changes[allocation.ledger]
        if allocation.blocks is not None and sign > 0:  # a segment, which was never in use
            own.change[allocation.since - 1] = 0
        own.line.append(own.lines.setdefault(line_of(allocation.call.origin), len(own.lines)))
        own.change.append(sign * allocation.memory.rounded * allocation.in_use)
        own.reserved.append(allocation.ledger.reserved)
        own.time.append(self._time)
