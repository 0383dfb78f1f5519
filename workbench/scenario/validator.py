"""Reading a case's steps without a device, to find what is wrong before anything runs."""

import glob
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from workbench.base.nodes import MAX_PROBLEMS, Node, Problem
from workbench.base.text import did_you_mean
from workbench.formula.formula import Formula
from workbench.resources.names import PREDEFINED
from workbench.scenario.kinds import Reference, kind_of
from workbench.scenario.scope import MEMORY, Scope
from workbench.scenario.settings import Requirements
from workbench.scenario.steps import Operations, Step, Values, read_values
from workbench.scenario.types import Name

MAX_STEPS = 100_000_000
TOO_MANY_STEPS = "this comes to more than the limit of 100 million steps"
# Stand-ins for what only a device knows. What goes wrong with them is left for the run to find.
GUESSES = {"granule": 2 << 20, "devices": 4}
_NAME = kind_of(Name)

Memo = dict[Step, tuple[dict[str, Node | None], Values, set[str]]]


def mentions(value: Any, node: Node) -> Iterator[tuple[str, Node]]:
    """The names of the resources in an argument."""
    if isinstance(value, Reference):
        yield value.name, value.node
    elif isinstance(value, Formula):
        yield from ((name, node) for name in value.names)
    elif type(value) in (list, tuple, dict):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from mentions(item, node)


def _several_devices(ask: Callable[..., bool], values: Values, guessed: set[str]) -> bool:
    """Yes in doubt, since a case that sees all the devices loses none of its work."""
    try:
        return bool(guessed - {"granule", MEMORY}) or ask(**values.arguments)
    except Exception:  # the run will say what is wrong with the step
        return True


class Validator:
    """`memo` holds, from case to case of a matrix, the steps that the change leaves alone."""

    def __init__(
        self, operations: Operations, scope: Scope, memo: Memo | None, problems: list[Problem]
    ) -> None:
        self.operations = operations
        self.scope = scope
        self.problems = problems
        self.requires = Requirements()
        self.several_devices = self.readings = self.uses_memory = False
        self.not_devices: set[str] = set()
        self.names_known = True
        self._memo = memo
        self._names = set(scope.standing)
        self._patterns: set[str] = set()

    def run(self, steps: list[Step]) -> int:
        """How many steps would run."""
        total = 0
        for step in steps:
            if len(self.problems) > MAX_PROBLEMS:
                break
            values, guessed = self._values(step)
            self.uses_memory |= MEMORY in guessed
            total += self._repeat(step, values) if step.op == "repeat" else 1
            if step.op != "repeat":
                self._follow_names(step, values, guessed)
            if total > MAX_STEPS:
                self.problems.append(Problem((step.line, step.column), TOO_MANY_STEPS))
                return 0
        return total

    def _values(self, step: Step) -> tuple[Values, set[str]]:
        scope = self.scope
        if self._memo and step in self._memo:
            variables, values, guessed = self._memo[step]
            if all(scope.variables.get(name) is node for name, node in variables.items()):
                return values, guessed
        scope.begin()
        found: list[Problem] = []
        values = read_values(step, self.operations, scope, found)
        guessed = scope.used & {*scope.counters, MEMORY}
        lenient = bool(guessed) or values.expect == "invalid-argument"
        self.problems += [p for p in found if not (p.of_value and lenient)]
        if found and step.op != "repeat":
            parameters = self.operations[step.op].parameters.values()
            new_names = (values.arguments.get(p.keyword, "") for p in parameters if p.kind is _NAME)
            self.names_known &= None not in new_names
        if self._memo is not None:
            variables = {name: scope.variables.get(name) for name in scope.used}
            self._memo[step] = (variables, values, guessed)
        return values, guessed

    def _repeat(self, step: Step, values: Values) -> int:
        counters = self.scope.counters
        if step.counter and (step.counter in counters or step.counter in self.scope.variables):
            message = f"${step.counter} is taken, so it cannot count this repeat"
            self.problems.append(Problem((step.line, step.column), message))
        self.scope.counters = counters | ({step.counter: 0} if step.counter else {})
        inside = self.run(step.body)
        self.scope.counters = counters
        return int(values.arguments["times"] or 0) * max(inside, 1)

    def _follow_names(self, step: Step, values: Values, guessed: set[str]) -> None:
        operation = self.operations[step.op]
        if operation.requires != self.requires:
            self.requires = self.requires.and_(operation.requires)
        if operation.several_devices and not self.several_devices:
            self.several_devices = _several_devices(operation.several_devices, values, guessed)
        self.readings |= operation.readings
        self.not_devices.update(operation.not_devices)
        checking = self.names_known and not guessed and values.expect != "invalid-argument"
        given = list(zip(values.arguments.values(), step.arguments.values(), strict=True))
        for value, node in given if checking else ():
            for name, at in mentions(value, node):
                if not self._is_known(name):
                    hint = did_you_mean(name, self._names if len(self._names) < 2000 else ())
                    self.problems.append(Problem(at, f"no earlier step makes {name}", hint))
                    self._names.add(name)
        for value, node in given:
            if type(value) is str and guessed and "$" in str(node.value):
                parts = re.split(r"\$\w+|\$\{[^}]*\}", str(node.value))
                self._patterns.add("*".join(map(glob.escape, parts)))
            elif type(value) is str:
                self._names.add(value)
        # Another plugin's operation may make any names it likes.
        self.names_known &= operation.built_in

    def _is_known(self, name: str) -> bool:
        if name in self._names or PREDEFINED.fullmatch(name):
            return True
        return any(fnmatchcase(name, pattern) for pattern in self._patterns)
