"""Where a call came from. The checker only hands it back, in its hazards."""

from msgspec import Struct


class Line(Struct, frozen=True):
    """A scenario's line, and how many steps had begun when it ran."""

    line: int
    step: int = 0


class Stack(Struct, frozen=True):
    """A program's call, by the number of its stack. Its lines are looked up after the run."""

    number: int
    line: int = 0


Site = Line | Stack
