"""What was typed in the console, kept as a scenario that passes."""

from dataclasses import dataclass, field

from workbench.base import document
from workbench.base.nodes import Problem
from workbench.runner.events import StepFinished
from workbench.scenario.steps import Operations, Step, StepReader
from workbench.tui.typed import to_yaml

_HEAD = ["steps:"]
# These say that a step was mistyped or cannot run here, which is not worth expecting.
_MISTAKES = ("invalid-argument", "unsupported")


@dataclass
class _Line:
    text: str
    settings: dict[str, str] = field(default_factory=dict)
    dropped: str = ""  # the kind of finding that keeps it out of the scenario

    def rows(self) -> list[str]:
        rows = [f"- {self.text}", *(f"  {key}: {value}" for key, value in self.settings.items())]
        if self.dropped:
            return [f"  # {self.dropped}: {self.text}"]
        return [f"  {row}" for row in rows]


class Transcript:
    def __init__(self, operations: Operations) -> None:
        self.operations = operations
        self._shown = list(_HEAD)  # as typed, since findings point at these lines
        self._kept: list[_Line] = []
        self.unsaved = False

    @property
    def source(self) -> str:
        return "\n".join(self._shown)

    def add(self, typed: str, first_id: int) -> Step:
        """Raises a Problem, and then adds nothing."""
        return self._add(_Line(*to_yaml(typed, self.operations)), first_id)

    def _add(self, line: _Line, first_id: int) -> Step:
        problems: list[Problem] = []
        rows = line.rows()
        nodes = document.documents("\n" * len(self._shown) + "\n".join(rows), problems)
        steps = StepReader(self.operations, problems, first_id).steps(nodes[0])
        if problems:
            raise problems[0]
        line.text = line.text.removesuffix(": {}") if not line.settings else line.text
        self._shown += line.rows()
        line.text = rows[0].removeprefix("  - ")
        self._kept.append(line)
        return steps[0]

    def judge(self, event: StepFinished | None) -> None:
        """Amend the last step, given how it went, so that it passes when it is run again."""
        line = self._kept[-1]
        self._amend(line, event)
        self.unsaved |= not line.dropped

    def _amend(self, line: _Line, event: StepFinished | None) -> None:
        if not event:
            line.dropped = "cancelled"
            return
        if event["status"] == "passed" or not event["finding"]:
            return
        kind = event["finding"]["kind"]
        line.settings.pop("expect", None)
        if kind == "too-slow":
            line.settings["measure"] = "true"
        elif event["status"] != "failed" or (kind in _MISTAKES and event["op"] != "repeat"):
            line.dropped = kind
        elif kind != "missed":
            line.settings["expect"] = kind

    def restart(self) -> list[Step]:
        """Begin again from the steps that were kept, for devices that are fresh."""
        lines, self._kept, self._shown = self._kept, [], list(_HEAD)
        steps: list[Step] = []
        for line in lines:
            if not line.dropped:
                steps.append(
                    self._add(line, max(s.id for s in steps[-1].walk()) + 1 if steps else 0)
                )
        return steps

    def scenario(self, vendor: str | None) -> str | None:
        """None if no step is left to save."""
        if all(line.dropped for line in self._kept):
            return None
        # The simulator plays NVIDIA unless it is asked for AMD, whose rules differ.
        head = ["requires: {vendor: amd}"] * (vendor == "amd") + _HEAD
        return "\n".join([*head, *(row for line in self._kept for row in line.rows())]) + "\n"
