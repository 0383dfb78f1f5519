"""Passing rows on in their own order, however they finish."""

from collections.abc import Sequence

from workbench.runner.events import CaseEvent, CaseListener


class InOrder:
    """Holds each row's events until the rows before it have been sent."""

    def __init__(self, listener: CaseListener) -> None:
        self._listener = listener
        self._next = 0
        self._held: dict[int, Sequence[CaseEvent]] = {}

    def add(self, index: int, events: Sequence[CaseEvent]) -> None:
        self._held[index] = events
        while self._next in self._held:
            self._next += 1
            self._send(self._next - 1)

    def flush(self) -> None:
        """Send what is held, though rows before it will never come."""
        for index in sorted(self._held):
            self._send(index)

    def _send(self, index: int) -> None:
        for event in self._held.pop(index):
            self._listener(event)
