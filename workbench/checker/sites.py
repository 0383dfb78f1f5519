"""Where a call came from. The checker only hands it back, in its hazards."""

from typing import Any, TypeAlias

from msgspec import Struct

from workbench.checker.footprint import Id

Turn = tuple[tuple[str | None, int], ...]  # each loop's counter and its value, outermost first
# In a scenario a Line or a Replayed. In a recording the program's call, a `workbench.Call`.
Site: TypeAlias = Any


class Line(Struct, frozen=True):
    """A scenario's line, and how many steps had begun when it ran."""

    line: int
    step: int = 0
    turn: Turn = ()


class Replayed(Struct, frozen=True):
    """A node in one launch of a graph."""

    launched: Line
    captured: Line
    graph: Id
    number: int  # of the launch, from 1

    @property
    def line(self) -> int:
        return self.launched.line
