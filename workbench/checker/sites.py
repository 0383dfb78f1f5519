"""Where a call came from. The checker only hands it back, in its hazards."""

from msgspec import Struct

from workbench.checker.footprint import Id

Turn = tuple[tuple[str | None, int], ...]  # each loop's counter and its value, outermost first


class Line(Struct, frozen=True):
    """A scenario's line, and how many steps had begun when it ran."""

    line: int
    step: int = 0
    turn: Turn = ()


class Stack(Struct, frozen=True):
    """A program's call, by the number of its stack. Its lines are looked up after the run."""

    number: int
    line: int = 0


class Replayed(Struct, frozen=True):
    """A node in one launch of a graph."""

    launched: "Site"
    captured: "Site"
    graph: Id
    number: int  # of the launch, from 1

    @property
    def line(self) -> int:
        return self.launched.line


Site = Line | Stack | Replayed
