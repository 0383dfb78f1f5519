"""Where a call came from. The checker only hands it back, in its hazards."""

from msgspec import Struct


class Line(Struct, frozen=True):
    """A scenario's line, and how many steps had begun when it ran."""

    line: int
    step: int = 0


class Frame(Struct, frozen=True):
    file: str
    line: int
    function: str


class Stack(Struct, frozen=True):
    """A program's frames, innermost first."""

    frames: tuple[Frame, ...]

    @property
    def line(self) -> int:
        return self.frames[0].line if self.frames else 0


Site = Line | Stack
