"""YAML values with their positions, and what can be wrong with them."""

from dataclasses import dataclass
from typing import Any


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
