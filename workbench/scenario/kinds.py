"""From an annotation to the way its argument is read, described and given a schema."""

import json
import re
import types
import typing
from collections import abc
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from workbench.base.nodes import Node, Problem, each
from workbench.base.text import listed, suggest
from workbench.formula import numbers
from workbench.formula.formula import Formula
from workbench.formula.syntax import FormulaError
from workbench.formula.terms import DTYPES, dtype_of
from workbench.resources.base import Resource
from workbench.resources.names import check_name
from workbench.scenario.conditions import BOOLEANS, Condition
from workbench.scenario.scope import Scope, problem
from workbench.scenario.types import Code, Mark

Read = Callable[[Node, Scope], Any]

_SCALAR = {"type": ["string", "number", "boolean"]}
_NUMBER = {"type": ["number", "string"]}
_VARIABLE = {"type": "string", "pattern": r"\$"}
_DTYPE_ALIASES = {
    "half": "float16", "single": "float32", "double": "float64", "byte": "int8", "ubyte": "uint8",
    "short": "int16", "ushort": "uint16", "longlong": "int64", "ulonglong": "uint64",
}  # fmt: skip


class Reference(NamedTuple):
    """A resource's name. It is looked up each time the step runs."""

    name: str
    resource: type[Resource]
    mark: Mark | None
    node: Node


class Kind(NamedTuple):
    title: str
    schema: dict[str, Any]
    convert: Read
    takes: tuple[type, ...] = (str,)
    choices: tuple[str, ...] = ()
    resource: type[Resource] | None = None

    def read(self, node: Node, scope: Scope) -> Any:
        node = scope.resolve(node)
        if not isinstance(node.value, self.takes):
            raise Problem(node, f"this takes {self.title}, not {node.shape}")
        return self.convert(node, scope)


def _arithmetic(value_of: Callable[[str], Any]) -> Read:
    def convert(node: Node, scope: Scope) -> Any:
        text = scope.text(node, arithmetic=True)
        try:
            return value_of(text)
        except FormulaError as error:
            raise problem(node, text, error) from None

    return convert


def _real(measures: str) -> Read:
    return _arithmetic(lambda text: numbers.real(numbers.number(text, measures)))


def _rate(text: str) -> float:
    if "/s" not in text.lower():
        raise FormulaError("a rate needs its unit", "write it like 50 GB/s")
    return numbers.real(numbers.number(text, "rate"))


def _number(text: str) -> int | float:
    value = numbers.number(text, None)
    return value if isinstance(value, int) else numbers.real(value)


def choice(options: dict[str, Any], aliases: dict[str, Any] | None = None) -> Kind:
    by_word = {word.lower(): value for word, value in (options | (aliases or {})).items()}

    def convert(node: Node, scope: Scope) -> Any:
        word = scope.text(node)
        if word.lower() not in by_word:
            raise Problem(
                node, f"{word} is not a choice here", suggest(word, options), of_value=True
            )
        return by_word[word.lower()]

    words = [int(word) if word.isdigit() else word for word in options | (aliases or {})]
    schema = {"anyOf": [{"enum": words}, _VARIABLE]}
    return Kind(listed(options, "or", most=30), schema, convert, choices=tuple(options))


def _name(node: Node, scope: Scope) -> str:
    name = scope.text(node)
    if reason := check_name(name, scope.standing):
        raise Problem(node, reason, of_value=True)
    return name


def _formula(node: Node, scope: Scope) -> Formula:
    if isinstance(node.value, list):
        text: Any = [scope.text(scope.resolve(item), arithmetic=True) for item in node.value]
    else:
        text = scope.text(node, arithmetic=True)
        text = re.sub(
            r"^([-+]?)\.(nan|inf)$", r"\1\2", text, flags=re.IGNORECASE
        )  # YAML's spelling
    try:
        formula = Formula(text, scope.folder)
        formula.try_out()
    except FormulaError as error:
        raise problem(node, str(text), error) from None
    return formula


def _condition(node: Node, scope: Scope, depth: int = 0) -> Condition:
    node = scope.resolve(node, depth)
    if isinstance(node.value, list):
        return Condition(None, items=[_condition(item, scope, depth + 1) for item in node.value])
    if node.value is None:
        return Condition(None)
    if isinstance(node.value, str) and (match := re.fullmatch(r"\s*([=!]=)\s*(\$.*)", node.value)):
        operand = scope.resolve(node.with_text(match[2]), depth)
        if isinstance(operand.value, list):
            node = node.with_text(f"{match[1]} {json.dumps(operand.written(), ensure_ascii=False)}")
    if re.fullmatch(r"\s*[<>=!]+\s*", scope.text(node)):
        raise Problem(node, "there is nothing to compare with")
    return Condition(scope.text(node), scope.text(node, arithmetic=True))


def _anything(node: Node, scope: Scope, depth: int = 0) -> Any:
    node = scope.resolve(node, depth)
    if isinstance(node.value, list):
        return [_anything(item, scope, depth + 1) for item in node.value]
    if isinstance(node.value, dict):
        return {key: _anything(item, scope, depth + 1) for key, item in node.value.items()}
    if node.value is None:
        return None
    text = scope.text(node)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return text if text.isidentifier() else _number(scope.text(node, arithmetic=True))
    except FormulaError:
        return text


def _code(node: Node, scope: Scope) -> Code:
    return Code(scope.text(node), scope.folder, node.line + node.block, node.block)


TEXT = Kind("text", _SCALAR, lambda node, scope: scope.text(node))
INTEGER = Kind("a whole number", _NUMBER, _arithmetic(numbers.whole))
NUMBER = Kind("a number", _NUMBER, _arithmetic(_number))
BOOLEAN = choice({"true": True, "false": False}, BOOLEANS)._replace(
    schema={"anyOf": [{"type": "boolean"}, _VARIABLE]}
)
CONDITION = Kind("a value or a comparison", {}, _condition, (str, list, type(None)))
ANYTHING = Kind("anything", {}, _anything, (object,))
NOTHING = Kind("null", {"type": "null"}, lambda node, scope: None, (type(None),))
_DTYPE_NAME = choice({name: name for name in DTYPES}, _DTYPE_ALIASES)

_PLAIN: dict[Any, Kind] = {
    str: TEXT,
    int: INTEGER,
    bool: BOOLEAN,
    float: Kind("a number", _NUMBER, _real("size")),
    Path: Kind("a path", _SCALAR, lambda node, scope: scope.folder / scope.text(node)),
    Code: Kind("source text", _SCALAR, _code),
    Formula: Kind("a formula", {"type": ["number", "string", "array"]}, _formula, (str, list)),
    Condition: CONDITION,
    np.dtype: _DTYPE_NAME._replace(
        title="a dtype", convert=lambda node, scope: dtype_of(_DTYPE_NAME.convert(node, scope))
    ),
    Any: ANYTHING,
    object: ANYTHING,
    None: NOTHING,
    type(None): NOTHING,
    Mark.NAME: Kind("a new name", _SCALAR, _name),
    Mark.SIZE: INTEGER._replace(title="a size"),
    Mark.TIME: Kind("a time", _NUMBER, _real("time")),
    Mark.RATE: Kind("a rate", _NUMBER, _arithmetic(_rate)),
}


def kind_of(annotation: Any, mark: Mark | None = None) -> Kind:
    origin, args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Annotated:
        mark = next((extra for extra in args[1:] if isinstance(extra, Mark)), mark)
        return _PLAIN[mark] if mark and mark in _PLAIN else kind_of(args[0], mark)
    if origin in _PLAIN:
        return _PLAIN[origin]
    if origin is Literal:
        return choice({str(arg): arg for arg in args})
    if origin in (typing.Union, types.UnionType):
        if int in args and float in args:
            return union([NUMBER, *(kind_of(arg, mark) for arg in args if arg not in (int, float))])
        return union([kind_of(arg, mark) for arg in args])
    if origin in (list, abc.Sequence, tuple) and len(set(args) - {...}) <= 1:
        return _list(kind_of(args[0] if args else Any, mark), tuple if origin is tuple else list)
    if origin in (dict, abc.Mapping):
        return _mapping(*(kind_of(arg, mark) for arg in args or (str, Any)))
    if typing.is_typeddict(origin):
        hints = typing.get_type_hints(origin, include_extras=True)
        return record({key: kind_of(hint) for key, hint in hints.items()})
    if isinstance(origin, type) and issubclass(origin, Resource):
        return _reference(origin, mark)
    if isinstance(origin, type) and issubclass(origin, Enum):
        by_value = {str(member.value): member for member in origin}
        return choice({member.name.lower(): member for member in origin}, by_value)
    raise TypeError(f"a scenario has no way to write a {annotation}")


def _reference(resource: type[Resource], mark: Mark | None) -> Kind:
    def convert(node: Node, scope: Scope) -> Reference:
        name = scope.text(node)
        return Reference(name, resource, mark, node)

    title = f"{'an' if resource.kind[0] in 'aeiou' else 'a'} {resource.kind}"
    return Kind(title, _SCALAR, convert, resource=resource)


def union(kinds: list[Kind]) -> Kind:
    def convert(node: Node, scope: Scope) -> Any:
        fitting = [kind for kind in kinds if isinstance(node.value, kind.takes)]
        if len(fitting) == 1:
            return fitting[0].convert(node, scope)
        problems = []
        for kind in sorted(fitting, key=lambda kind: (not kind.choices, list in kind.takes)):
            try:
                return kind.convert(node, scope)
            except Problem as error:
                problems.append(error)
        raise problems[0 if str(node.value).isidentifier() else -1]

    shown = [kind for kind in kinds if kind is not NOTHING]
    return Kind(
        " or ".join(kind.title for kind in shown),
        {"anyOf": [kind.schema for kind in kinds]},
        convert,
        tuple({shape for kind in kinds for shape in kind.takes}),
        tuple(word for kind in kinds for word in kind.choices),
        next((kind.resource for kind in kinds if kind.resource), None),
    )


def _list(item: Kind, build: type[Any]) -> Kind:
    def convert(node: Node, scope: Scope) -> Any:
        nodes = node.value if isinstance(node.value, list) else [node]
        return build(each(lambda one: item.read(one, scope), nodes))

    schema = {"anyOf": [{"type": "array", "items": item.schema}, item.schema, _VARIABLE]}
    takes = (list, str) if issubclass(str, item.takes) else (list,)
    return Kind(f"a list, each {item.title}", schema, convert, takes, item.choices, item.resource)


def entries(node: Node) -> list[tuple[str, Node, Node]]:
    """Each name, key and value of a mapping."""
    assert isinstance(node.value, dict)
    return [(name, value.key or value, value) for name, value in node.value.items()]


def _mapping(key: Kind, value: Kind) -> Kind:
    def convert(node: Node, scope: Scope) -> dict[Any, Any]:
        return {key.read(name, scope): value.read(item, scope) for _, name, item in entries(node)}

    schema = {"anyOf": [{"type": "object", "additionalProperties": value.schema}, _VARIABLE]}
    return Kind(f"a mapping of {key.title} to {value.title}", schema, convert, (dict,))


def record(fields: dict[str, Kind]) -> Kind:
    """A mapping with any of some fixed keys."""

    def convert(node: Node, scope: Scope) -> dict[str, Any]:
        found: dict[str, Any] = {}

        def add(entry: tuple[str, Node, Node]) -> None:
            name, key, value = entry
            word = scope.text(key).lower()
            if word not in fields or word in found:
                message = (
                    f"{name} is given twice" if word in found else f"{name} has no meaning here"
                )
                raise Problem(key, message, None if word in found else suggest(name, fields))
            found[word] = fields[word].read(value, scope)

        each(add, entries(node))
        return found

    properties = {name: kind.schema for name, kind in fields.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    title = f"a mapping with {listed(fields, 'or', most=6)}"
    return Kind(title, {"anyOf": [schema, _VARIABLE]}, convert, (dict,))
