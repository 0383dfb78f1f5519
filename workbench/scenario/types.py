"""Annotations that give an operation's argument a meaning beyond its Python type."""

from enum import Enum
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

T = TypeVar("T")


class Mark(Enum):
    NAME = "name"
    SIZE = "size"
    TIME = "time"
    RATE = "rate"
    RELEASED = "released"
    ANY_STATE = "any state"


Name = Annotated[str, Mark.NAME]
Size = Annotated[int, Mark.SIZE]
Seconds = Annotated[float, Mark.TIME]
Rate = Annotated[float, Mark.RATE]
# The step releases this resource, so a dead one is a `double-free`.
Released = Annotated[T, Mark.RELEASED]
# A dead resource is passed on like a live one.
AnyState = Annotated[T, Mark.ANY_STATE]


class Code(NamedTuple):
    """Text in a scenario, with the folder it is in and the line on which it starts."""

    text: str
    folder: Path
    line: int
    block: bool  # its lines are the file's lines
