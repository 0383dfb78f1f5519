"""What a plugin gives the terminal UI to show of a recorded program."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from workbench.trace.calls import Call

Cell = str | int | float | Sequence[int]


class Row(Struct, array_like=True, gc=False):
    cells: Sequence[Cell]
    search: str = ""  # what Enter on it searches for
    bad: bool = False


class Table(Struct):
    title: str
    columns: Mapping[str, str]  # each is text, count, bytes, seconds, plot or note
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    fix: str = ""
    plot: Sequence[int] = ()  # bytes, over the run


class Panel(ABC):
    """It gets every call in order, and is asked for its tables a few times a second."""

    title: str = ""

    @abstractmethod
    def add(self, call: "Call") -> None: ...

    @abstractmethod
    def tables(self, process_index: int, ended: bool) -> Sequence[Table]:
        """Of one process, which may have made its last call."""
