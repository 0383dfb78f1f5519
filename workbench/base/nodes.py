"""YAML values with their positions, and what can be wrong with them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_PROBLEMS = 1000  # reading stops here, as the rest would cost time and tell nothing new


@dataclass(slots=True, eq=False)
class Node:
    """Scalars stay text, so that the argument they are for decides what they mean."""

    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    column: int
    end_line: int = 0
    quoted: bool = False
    block: bool = False  # a `|` or `>` scalar, whose text starts on the next line
    key: "Node | None" = None  # the key that it is the value of

    @property
    def shape(self) -> str:
        value = self.value
        if value is None:
            return "nothing"
        return (
            "a value"
            if isinstance(value, str)
            else "a list"
            if isinstance(value, list)
            else "a mapping"
        )

    def with_text(self, text: str) -> "Node":
        return Node(text, self.line, self.column, self.end_line, self.quoted)

    def written(self) -> Any:
        """The value as it was written, without positions."""
        if isinstance(self.value, list):
            return [item.written() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.written() for key, item in self.value.items()}
        return self.value


class Problem(Exception):
    """One error in a file. `of_value` marks those that depend on the values of variables."""

    def __init__(
        self,
        at: Node | tuple[int, int],
        message: str,
        hint: str | None = None,
        *,
        of_value: bool = False,
    ) -> None:
        super().__init__(message)
        self.line, self.column = (at.line, at.column) if isinstance(at, Node) else at
        self.message = message
        self.hint = hint or None
        self.of_value = of_value
        self.others: list[Problem] = []  # found in the same value

    def under(self, key: str) -> "list[Problem]":
        """This and the others, as problems with the value of a key."""
        found, self.others = [self, *self.others], []
        for problem in found:
            problem.message = f"{key}: {problem.message}"
        return found


def each(read: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Read all items, so that the problem raised carries the others."""
    values, problems = [], []
    for item in items:
        try:
            values.append(read(item))
        except Problem as problem:
            problems += [problem, *problem.others]
            if len(problems) >= 20:
                break
    if problems:
        problems[0].others = problems[1:]
        raise problems[0]
    return values
