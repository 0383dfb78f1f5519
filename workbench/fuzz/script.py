"""Steps as plain data, and their text as a scenario."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_BARE = re.compile(r"[\w.]+( [\w.*+/%-]+)*")


class Step(NamedTuple):
    op: str
    args: dict[str, Any]
    measured: bool = False
    # Facts that the step relies on and the checker cannot know of, by the name of their resource.
    assumes: dict[str, dict[str, Any]] | None = None
    expect: str | None = None

    def __str__(self) -> str:
        if self.expect:
            return flow({self.op: self.args, "expect": self.expect})
        if self.measured:
            return flow({self.op: self.args, "measure": {"runs": 2, "warmup": 1}})
        return f"{self.op}: {flow(self.args)}" if self.args else self.op


def flow(value: Any) -> str:
    """A value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    return value if isinstance(value, str) and _BARE.fullmatch(value) else json.dumps(value)


def scenario(steps: Sequence[Step | str], **top: Any) -> str:
    lines = [f"{key}: {flow(value)}" for key, value in top.items()]
    return "\n".join([*lines, "steps:", *(f"  - {step}" for step in steps), ""])
