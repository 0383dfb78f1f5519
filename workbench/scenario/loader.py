"""A scenario file to its cases."""

import gc
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.base import document
from workbench.base.nodes import MAX_PROBLEMS, Node, Problem
from workbench.base.text import did_you_mean, one_line, suggest
from workbench.scenario.kinds import ANYTHING, TEXT, Kind, entries, kind_of
from workbench.scenario.operation import STEP_KEYS
from workbench.scenario.scope import BUILT_IN, MEMORY, Scope
from workbench.scenario.settings import POSITIVE_SIZE, POSITIVE_TIME, REQUIRES, Requirements
from workbench.scenario.steps import Operations, Step, StepReader, lowered
from workbench.scenario.validator import GUESSES, MAX_STEPS, TOO_MANY_STEPS, Memo, Validator

FORMAT = 1
SPARE = "x-"  # starts a top-level key that is ignored, as a home for anchors
TIMEOUT = 60.0
KEYS = (
    "version", "name", "description", "tags", "requires", "vars", "matrix", "exclude", "timeout",
    "memory_limit", "steps",
)  # fmt: skip
_TAGS = kind_of(list[str])
_OF_DEVICES = {*GUESSES, MEMORY}


@dataclass(eq=False)
class Case:
    """One scenario with one combination of its matrix."""

    name: str
    path: Path
    source: str = field(default="", repr=False)  # the whole file
    steps: list[Step] = field(default_factory=list, repr=False)
    line: int = 1
    end_line: int = 1
    description: str = ""
    tags: tuple[str, ...] = ()
    params: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Node] = field(default_factory=dict, repr=False)
    requires: Requirements = Requirements()  # noqa: RUF009 - a tuple
    timeout: float = TIMEOUT
    memory_limit: Node | None = None
    measured: bool = False
    several_devices: bool = False  # as one of its operations says
    not_devices: frozenset[str] = frozenset()  # arguments whose `all` means something else
    readings: bool = False  # whether one of its operations reads the monitors
    uses_memory: bool = False  # the built-in `$memory`
    file: str = ""  # the path as reports show it

    @property
    def title(self) -> str:
        return title(self.name, self.params)

    def walk(self) -> Iterator[Step]:
        """All steps by id, those inside a `repeat` too."""
        for step in self.steps:
            yield from step.walk()


def title(name: str, params: Mapping[str, Any]) -> str:
    values = ", ".join(
        f"{key}={'null' if value is None else value}" for key, value in params.items()
    )
    return one_line(f"{name} [{values}]" if values else name)


@dataclass
class ScenarioFile:
    path: Path
    file: str
    source: str = ""
    cases: list[Case] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)  # declared, or used and given by --set


def load_file(
    path: Path,
    operations: Operations,
    standing: Mapping[str, object] | None = None,
    overrides: Mapping[str, Node] | None = None,
    *,
    file: str | None = None,
    source: str | None = None,
) -> ScenarioFile:
    """A file with problems has no cases. `standing` are the resources that exist from the start."""
    loaded = ScenarioFile(path, file or str(path))
    collecting = gc.isenabled()
    gc.disable()  # nodes hold no cycles, and scanning them over and over doubles the time
    try:
        loaded.source = document.read_source(path) if source is None else source
        roots = document.documents(loaded.source, loaded.problems)
        if not roots:
            raise Problem((1, 1), "there are no steps: the file is empty")
        for root in roots:
            if len(loaded.problems) > MAX_PROBLEMS:
                break
            try:
                _Scenario(loaded, root, operations, standing, overrides or {}).add_cases()
            except Problem as problem:
                loaded.problems.append(problem)
    except Problem as problem:
        loaded.problems.append(problem)
    finally:
        if collecting:
            gc.enable()
    distinct = {(p.line, p.column, p.message): p for p in loaded.problems}
    loaded.problems = [distinct[key] for key in sorted(distinct)]
    if loaded.problems:
        loaded.cases = []
    return loaded


class _Scenario:
    def __init__(
        self,
        loaded: ScenarioFile,
        root: Node,
        operations: Operations,
        standing: Mapping[str, object] | None,
        overrides: Mapping[str, Node],
    ) -> None:
        self.loaded, self.root, self.operations = loaded, root, operations
        self.standing, self.problems = standing, loaded.problems
        if not isinstance(root.value, dict):
            raise Problem(root, f"a scenario is a mapping with steps, not {root.shape}")
        self.top = lowered(root, self.problems)
        self.top.pop("$schema", None)
        version = self.top.get("version")
        if version and version.value not in ("1", "1.0", None):
            message = (
                f"this is format version {version.written()}, and this workbench reads {FORMAT}"
            )
            raise Problem(version, message, "upgrade gpu-workbench")
        for name, node in self.top.items():
            if name not in KEYS and not name.startswith(SPARE):
                hint = "indent it under its step" if name in STEP_KEYS else did_you_mean(name, KEYS)
                hint = hint or f"{suggest(name, KEYS)}; keys that start with {SPARE} are ignored"
                message = f"{name} has no meaning at the top of a scenario"
                self.problems.append(Problem(node.key or node, message, hint))
        if "steps" not in self.top:
            raise Problem(root, "there are no steps", "list them under steps:")
        self.variables = self.named("vars")
        self.matrix = self.named("matrix")
        loaded.variables |= {*self.variables, *self.matrix}
        for name in self.variables.keys() & self.matrix.keys():
            self.problems.append(Problem(self.matrix[name], f"{name} is in both vars and matrix"))
        for name, value in overrides.items():
            (self.matrix if name in self.matrix else self.variables)[name] = value

    def named(self, key: str) -> dict[str, Node]:
        node = self.top.get(key)
        if node is None or node.value is None:
            return {}
        if not isinstance(node.value, dict):
            raise Problem(node, f"{key} is a mapping of names to values, not {node.shape}")
        for name, at, _ in entries(node):
            if key == "matrix" and name.lower() in ("exclude", "include"):
                hint = "list every value in the matrix, and put exclude at the top, beside it"
                self.problems.append(Problem(at, f"{name} has no meaning inside matrix", hint))
            if not name.isidentifier() or name in BUILT_IN:
                self.problems.append(Problem(at, f"{name} cannot be the name of a variable"))
        return dict(node.value)

    def scope(self, chosen: Mapping[str, Node]) -> Scope:
        folder = self.loaded.path.absolute().parent
        scope = Scope(self.variables | dict(chosen), dict(GUESSES), folder, self.standing)
        scope.ever_used = self.loaded.variables
        return scope

    def combinations(self) -> list[dict[str, Node]]:
        axes: dict[str, list[Node]] = {}
        for name, node in self.matrix.items():
            values = self.scope({}).resolve(node).value
            axes[name] = values if isinstance(values, list) else [node]
            if not axes[name]:
                raise Problem(node, f"{name} has no values, so there would be no case")
        if len(self.loaded.cases) + math.prod(map(len, axes.values())) > document.MAX_CASES:
            at = self.top.get("matrix", self.root)
            raise document.too_many_cases(at.key or at)
        rules = self.exclusions(axes)
        every = (dict(zip(axes, nodes, strict=True)) for nodes in itertools.product(*axes.values()))
        kept = [
            c for c in every if not any(all(c[k] in hit for k, hit in r.items()) for r in rules)
        ]
        if not kept:
            raise Problem(self.top["exclude"], "this excludes every case")
        return kept

    def exclusions(self, axes: dict[str, list[Node]]) -> list[dict[str, set[Node]]]:
        node = self.top.get("exclude")
        if node is None or node.value is None:
            return []
        rules = []
        for rule in node.value if isinstance(node.value, list) else [node]:
            if not isinstance(rule.value, dict):
                raise Problem(rule, "exclude lists mappings of matrix names to values")
            rules.append(
                {name: self.excluded(axes, key, value) for name, key, value in entries(rule)}
            )
        return rules

    def excluded(self, axes: dict[str, list[Node]], key: Node, value: Node) -> set[Node]:
        name, scope = str(key.value), self.scope({})
        if name not in axes:
            raise Problem(
                key, f"{name} is not in the matrix", suggest(name, axes) if axes else None
            )
        wanted = ANYTHING.read(value, scope)
        hit = {node for node in axes[name] if _same(ANYTHING.read(node, scope), wanted)}
        if not hit and self.matrix[name].line:  # unless --set has replaced the values
            raise Problem(value, f"{name} is never {value.written()}, so this excludes nothing")
        return hit

    def setting(self, key: str, kind: Kind, scope: Scope, default: Any) -> Any:
        node = self.top.get(key)
        try:
            scope.begin()
            if node is None or node.value is None:
                return default
            value = kind.read(node, scope)
            if key != "memory_limit" and (unknown := sorted(scope.used & _OF_DEVICES)):
                name = unknown[0].lstrip("$")
                raise Problem(node, f"${name} is not known until a device is chosen")
            return value
        except Problem as problem:
            self.problems += problem.under(key)
            return default

    def free_text(self, key: str, default: str) -> str:
        node = self.top.get(key)
        if node and isinstance(node.value, list | dict):
            raise Problem(node, f"{key} is text, not {node.shape}", "put it in quotes")
        return str(node.value).strip() if node and node.value else default

    def add_cases(self) -> None:
        loaded, reader = self.loaded, StepReader(self.operations, self.problems)
        steps = reader.steps(self.top["steps"])
        measured = any("measure" in inner.settings for step in steps for inner in step.walk())
        name, combinations = self.free_text("name", loaded.path.stem), self.combinations()
        memo = Memo() if len(combinations) > 1 else None
        if len(combinations) * reader.count > MAX_STEPS:
            raise Problem(self.top["matrix"].key or self.root, TOO_MANY_STEPS)
        for chosen in combinations:
            scope = self.scope(chosen)
            validator = Validator(self.operations, scope, memo, self.problems)
            validator.names_known = not reader.dropped
            validator.run(steps)
            requires = Requirements(**self.setting("requires", REQUIRES, scope, {}))
            limited = self.setting("memory_limit", POSITIVE_SIZE, scope, None)
            case = Case(
                name=_filled_in(name, scope),
                path=loaded.path.absolute(),
                file=loaded.file,
                source=loaded.source,
                steps=steps,
                line=self.root.line,
                end_line=self.root.end_line,
                description=self.free_text("description", ""),
                tags=_words(self.setting("tags", _TAGS, scope, ())),
                params={key: _shown(node) for key, node in chosen.items()},
                variables=dict(scope.variables),
                requires=requires.and_(validator.requires),
                timeout=self.setting("timeout", POSITIVE_TIME, scope, TIMEOUT),
                memory_limit=self.top["memory_limit"] if limited else None,
                measured=measured,
                several_devices=validator.several_devices,
                not_devices=frozenset(validator.not_devices),
                readings=validator.readings,
                uses_memory=validator.uses_memory,
            )
            loaded.cases.append(case)
            if len(self.problems) > MAX_PROBLEMS:
                break


def _same(a: Any, b: Any) -> bool:
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def _words(tags: Iterable[str]) -> tuple[str, ...]:
    """`tags: a, b` is one text to YAML, and two tags to whoever wrote it."""
    return tuple(word.strip() for tag in tags for word in tag.split(",") if word.strip())


def _filled_in(name: str, scope: Scope) -> str:
    """A name may mention variables, but a stray $ in it is only text."""
    try:
        scope.begin()
        filled = str(TEXT.read(Node(name, 0, 0), scope))
    except Problem:
        return name
    return name if scope.used & _OF_DEVICES else filled


def _shown(node: Node) -> Any:
    """A matrix value for reports: plain numbers and booleans as such, the rest as written."""
    value = node.value
    if isinstance(value, list):
        return [_shown(item) for item in value]
    if isinstance(value, dict):
        return {key: _shown(item) for key, item in value.items()}
    if value is None or len(value) > 30 or re.match(r"0\d", value):
        return value
    for convert in (int, float):
        try:
            return convert(value) if math.isfinite(convert(value)) else value
        except ValueError:
            continue
    return {"true": True, "false": False}.get(value.lower(), value)
