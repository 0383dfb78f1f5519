"""Steps: their structure, which is read once, and their values, which depend on the variables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.base.nodes import MAX_PROBLEMS, Node, Problem
from workbench.base.text import did_you_mean, listed, suggest, suggest_operation
from workbench.scenario.kinds import INTEGER, TEXT, Kind, entries
from workbench.scenario.operation import REQUIRED, STEP_KEYS, Operation
from workbench.scenario.scope import Scope
from workbench.scenario.settings import EXPECT, MEASURE, Measure, at_least

Operations = Mapping[str, Operation]
TIMES = at_least(INTEGER, 0)


@dataclass(slots=True, eq=False)
class Step:
    id: int  # its place in the file, counting the steps inside a `repeat` once
    op: str
    line: int
    column: int
    end_line: int
    arguments: dict[str, Node] = field(default_factory=dict)
    settings: dict[str, Node] = field(default_factory=dict)  # expect, measure and label
    body: "list[Step]" = field(default_factory=list)
    counter: str | None = None

    def walk(self) -> "Iterator[Step]":
        yield self
        for step in self.body:
            yield from step.walk()


class Values(NamedTuple):
    arguments: dict[str, Any]  # by Python keyword
    expect: str | None
    measure: Measure | None
    label: str | None


def lowered(node: Node, problems: list[Problem]) -> dict[str, Node]:
    """A mapping whose keys are the format's own words, which may come in any letter case."""
    found: dict[str, Node] = {}
    for name, key, value in entries(node):
        if found.setdefault(name.lower(), value) is not value:
            problems.append(Problem(key, f"{name.lower()} is given twice"))
    return found


class StepReader:
    def __init__(self, operations: Operations, problems: list[Problem], first_id: int = 0) -> None:
        self.operations = operations
        self.problems = problems
        self.count = first_id
        self.dropped = False  # a step could not be read, so the names it makes are unknown

    def steps(self, node: Node) -> list[Step]:
        if not isinstance(node.value, list) or not node.value:
            message = f"steps is a list, not {node.shape}" if node.value else "there are no steps"
            self.problems.append(Problem(node.key or node, message, "start each step with -"))
            return []
        found = []
        for item in node.value:
            if len(self.problems) > MAX_PROBLEMS:
                self.dropped = True
                break
            try:
                found.append(self.step(item))
            except Problem as problem:
                self.problems.append(problem)
                self.dropped = True
        return found

    def step(self, node: Node) -> Step:
        if isinstance(node.value, str):
            given = {node.value.lower(): Node(None, node.line, node.column, key=node)}
        elif isinstance(node.value, dict):
            given = lowered(node, self.problems)
        else:
            raise Problem(node, f"a step is an operation, not {node.shape}")
        settings = {key: given.pop(key) for key in STEP_KEYS if key in given}
        name = self.operation_name(node, given, settings)
        value = given[name]
        at = value.key if value.key and node.line <= value.key.line <= node.end_line else node
        step = Step(self.count, name, at.line, at.column, node.end_line, settings=settings)
        self.count += 1
        if name == "repeat":
            self.repeat(step, value)
        else:
            self.arguments(step, self.operations[name], value)
        return step

    def operation_name(self, node: Node, given: dict[str, Node], settings: dict[str, Node]) -> str:
        if not given:
            word = next(iter(settings), "this")
            hint = "put it under its step, lined up with the operation's name, with no -"
            raise Problem(node, f"{word} has no operation beside it", hint)
        known = [name for name in given if name in self.operations or name == "repeat"]
        if not known:
            name, value = next(iter(given.items()))
            hint = suggest_operation(name, [*self.operations, "repeat"])
            if name.split(" ")[0].split(":")[0] in self.operations:
                hint = "put a colon and a space after the operation's name"
            raise Problem(value.key or node, f"{name} is not an operation", hint)
        for name, value in given.items():
            if name != known[0]:
                if name in known:
                    hint = "a new step starts with its own -"
                else:
                    hint = (
                        did_you_mean(name, STEP_KEYS)
                        or f"indent it further if it is for {known[0]}"
                    )
                message = f"a step is one operation, but {name} stands beside {known[0]}"
                self.problems.append(Problem(value.key or node, message, hint))
        return known[0]

    def check_keys(
        self, step: Step, given: dict[str, Node], known: list[str], others: bool
    ) -> None:
        for name in list(given):
            key = given[name].key or given[name]
            if name in STEP_KEYS and name not in known:
                hint = f"line it up with {step.op}, outside its arguments"
                problem = Problem(key, f"{name} belongs to the step, not among its arguments", hint)
            elif name not in known and not others:
                hint = suggest(name, known) if known else "it takes none"
                if ":" in name:
                    hint = "put a space after the colon"
                problem = Problem(key, f"{step.op} has no argument {name}", hint)
            else:
                continue
            self.problems.append(problem)
            del given[name]

    def arguments(self, step: Step, operation: Operation, value: Node) -> None:
        parameters = operation.parameters
        known = [name for name in parameters if name != "**"]
        if isinstance(value.value, dict):
            given = lowered(value, self.problems)
        elif value.value is not None and not known:
            raise Problem(value, f"{step.op} takes no arguments")
        else:
            given = {} if value.value is None else {known[0]: value}
        before = len(self.problems)
        self.check_keys(step, given, known, "**" in parameters)
        step.arguments = given
        if len(self.problems) > before:
            self.dropped = True
            return  # what seems to be missing is most likely what was misspelled
        at = (step.line, step.column)
        if missing := [n for n in known if parameters[n].default is REQUIRED and n not in given]:
            self.dropped = True
            self.problems.append(Problem(at, f"{step.op} needs {listed(missing)}"))
        chosen = [name for name in operation.one_of if name in given]
        if operation.one_of and not chosen and "expect" not in step.settings:
            message = f"{step.op} needs {listed(operation.one_of, 'or')}"
            self.problems.append(Problem(at, message, f"workbench ops {step.op} says what each is"))

    def repeat(self, step: Step, value: Node) -> None:
        given = lowered(value, self.problems) if isinstance(value.value, dict) else {}
        self.check_keys(step, given, ["times", "as", "steps"], False)
        if "times" not in given or "steps" not in given:
            raise Problem((step.line, step.column), "repeat needs times and steps")
        step.arguments = {"times": given["times"]}
        if counter := given.get("as"):
            if not isinstance(counter.value, str) or not counter.value.isidentifier():
                raise Problem(counter, "as takes the name of the counter, with no $")
            step.counter = counter.value
        step.body = self.steps(given["steps"])


def read_values(
    step: Step,
    operations: Operations,
    scope: Scope,
    problems: list[Problem],
    earlier: Values | None = None,
) -> Values:
    """What cannot be read is left out, and added to `problems`.

    Arguments that are plain text are taken from an `earlier` turn of the same step.
    """

    def read(name: str, kind: Kind, node: Node) -> Any:
        try:
            return kind.read(node, scope)
        except Problem as problem:
            problems.extend(problem.under(name))
            return None

    arguments = {}
    if step.op == "repeat":
        arguments["times"] = read("times", TIMES, step.arguments["times"])
    else:
        parameters = operations[step.op].parameters
        for name, node in step.arguments.items():
            parameter = parameters.get(name) or parameters["**"]
            keyword = name if parameter.name == "**" else parameter.keyword
            if earlier and isinstance(node.value, str) and "$" not in node.value:
                arguments[keyword] = earlier.arguments[keyword]
            else:
                arguments[keyword] = read(name, parameter.kind, node)
    if not step.settings:
        return Values(arguments, None, None, None)
    expect, measure, label = (
        read(name, kind, step.settings[name]) if name in step.settings else None
        for name, kind in zip(STEP_KEYS, (EXPECT, MEASURE, TEXT), strict=True)
    )
    if measure and measure.min_overlap and step.op != "repeat":
        problems.append(Problem(step.settings["measure"], "min_overlap goes with a repeat"))
    return Values(arguments, expect, measure, label)
