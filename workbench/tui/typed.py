"""The console's language, `alloc a size=1 GiB stream=s`, and its completion."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from workbench.base.text import suggest_operation
from workbench.tui.snapshot import Data

if TYPE_CHECKING:
    from workbench.scenario.operation import Operation, Parameter

COMMANDS = {
    "save": "save FILE: write what was typed as a scenario",
    "clear": "clear: discard the typed steps, and start again",
    "help": "help OPERATION: say what it does, and list its arguments",
    "repeat": "repeat times=3 as=k steps=[{fill: a}]: run steps several times",
}
_SETTINGS = {
    "expect": "the kind of finding that this step must have",
    "measure": "true, or a mapping such as {runs: 20}",
    "label": "a name for this step in reports",
}
_TOKEN = re.compile(r"""("[^"]*"|'[^']*')|([(\[{])|([)\]}])|(?<=\s)(\w+)=(?!=)""")
_PLAIN = re.compile(r"[\w$(./-][\w$()./*+% -]*")


class Typed(NamedTuple):
    op: str
    bare: str
    pairs: list[tuple[str, str]]


def split(line: str) -> Typed:
    """A value runs up to the next `name=`, so formulas and sizes need no quotes."""
    op, *others = line.split(None, 1) or [""]
    rest, depth, keys = f" {''.join(others)}", 0, []
    for token in _TOKEN.finditer(rest):
        depth += bool(token[2]) - bool(token[3])
        if token[4] and depth <= 0:
            keys.append(token)
    ends = [*(key.start() for key in keys), len(rest)]
    pairs = [(key[4], rest[key.end() : end].strip()) for key, end in zip(keys, ends[1:])]  # noqa: B905
    return Typed(op.lower(), rest[: ends[0]].strip(), pairs)


def _scalar(value: str) -> str:
    written_as_yaml = value.startswith(("[", "{", '"', "'")) or _PLAIN.fullmatch(value)
    return value if written_as_yaml else json.dumps(value, ensure_ascii=False)


def to_yaml(line: str, operations: "Mapping[str, Operation]") -> tuple[str, dict[str, str]]:
    """The step as one line of YAML, and the settings that go beside it."""
    op, bare, pairs = split(line)
    if op.endswith(":"):
        return line.strip(), {}
    parameters = operations[op].parameters if op in operations else {}
    first = next(iter(parameters), "times" if op == "repeat" else "value")
    settings, arguments = {}, []
    for key, value in [(first, bare)] * bool(bare) + pairs:
        if key in parameters and parameters[key].kind.title == "a path":
            value = str(Path(value.strip("\"'")).absolute())  # the saved file may lie elsewhere
        if key in _SETTINGS:
            settings[key] = _scalar(value)
        else:
            arguments.append((key, _scalar(value)))
    if bare and len(arguments) == 1 and parameters and not bare.startswith("{"):
        return f"{op}: {arguments[0][1]}", settings
    return f"{_scalar(op)}: {{{', '.join(f'{k}: {v}' for k, v in arguments)}}}", settings


class Offer(NamedTuple):
    """`words` can each replace the `stem` that the line ends with."""

    stem: str
    words: list[str]
    help: str


def offer(line: str, operations: "Mapping[str, Operation]", things: Iterable[Data]) -> Offer:
    stem = re.split(r"[\s=,\[]", line)[-1]
    op, bare, pairs = split(line)
    operation = operations.get(op)

    def starting(words: Iterable[str], text: str) -> Offer:
        return Offer(stem, [word for word in dict.fromkeys(words) if word.startswith(stem)], text)

    if " " not in line.lstrip():
        about = operation.summary if operation else COMMANDS.get(op, "")
        return starting((f"{name} " for name in sorted([*operations, *COMMANDS])), about)
    if op == "help":
        return starting(sorted(operations), COMMANDS[op])
    if not operation:
        return Offer(stem, [], COMMANDS.get(op, f"{op} is not an operation"))
    parameters, before = operation.parameters, line[: len(line) - len(stem)].rstrip(" ")
    first = next(iter(parameters), "")
    key = pairs[-1][0] if pairs else first
    if before.endswith(("=", ",", "[")) or (not pairs and bare == stem and first):
        if key not in parameters:
            return starting(_setting_values(key), f"{key}: {_SETTINGS.get(key, 'a value')}")
        about = _about(parameters[key]) + ("" if pairs else f"  ·  {operation.summary}")
        return starting(_values(parameters[key], things), about)
    given = {name for name, _ in pairs} | ({first} if bare else set())
    facts = [
        f
        for t in things
        if t["name"] == bare.partition(" ")[0] and "**" in parameters
        for f in t.get("facts", ())
    ]
    names = [name for name in (*parameters, *facts, *_SETTINGS) if name not in {*given, "**"}]
    found = starting((f"{name}=" for name in names), operation.summary)
    only = parameters.get(found.words[0][:-1]) if len(found.words) == 1 else None
    return found._replace(help=_about(only)) if only else found


def help_on(name: str, operations: "Mapping[str, Operation]") -> str:
    if not (name := name.strip().lower()):
        return (
            "Type an operation and its arguments, such as alloc a size=1 GiB. Tab completes them.\n"
            "help OPERATION explains one. save FILE saves your steps, and clear discards them."
        )
    if operation := operations.get(name):
        return (
            f"{name}: {operation.summary}\narguments: {', '.join(operation.parameters) or 'none'}"
        )
    return (
        COMMANDS.get(name) or f"{name} is not an operation: {suggest_operation(name, operations)}"
    )


def _about(parameter: "Parameter") -> str:
    return f"{parameter.name}: {parameter.kind.title}. {parameter.help}".strip()


def _values(parameter: "Parameter", things: Iterable[Data]) -> list[str]:
    resource = parameter.kind.resource
    names = [
        thing["name"]
        for thing in things
        if resource and thing.get("alive") and resource.kind in (thing["kind"], "resource")
    ]
    return [*names, *parameter.kind.choices]


def _setting_values(key: str) -> Iterable[str]:
    from workbench.scenario.settings import EXPECT

    return {"expect": EXPECT.choices, "measure": ("true",)}.get(key, ())
