"""The format as a JSON Schema, for editors. The loader is the judge, and knows more."""

from typing import Any

from workbench.scenario.kinds import TEXT, kind_of
from workbench.scenario.loader import FORMAT, SPARE
from workbench.scenario.operation import REQUIRED, Operation
from workbench.scenario.settings import EXPECT, MEASURE, POSITIVE_SIZE, POSITIVE_TIME, REQUIRES
from workbench.scenario.steps import TIMES, Operations

Schema = dict[str, Any]

_STEPS = {"type": "array", "minItems": 1, "items": {"$ref": "#/definitions/step"}}
_NAMED = {"type": ["object", "null"]}


def schema(operations: Operations) -> Schema:
    top = {
        "$schema": {"type": "string"},
        "version": _described({"enum": [FORMAT, str(FORMAT)]}, "The version of the format."),
        "name": _described(TEXT.schema, "By default the file's stem."),
        "description": _described(TEXT.schema, "Free text, shown in the UI."),
        "tags": _described(kind_of(list[str]).schema, "Words for --tag."),
        "requires": _described(REQUIRES.schema, "The case is skipped where this is unmet."),
        "vars": _described(_NAMED, "Values for $name."),
        "matrix": _described(_NAMED, "A list for each name. Each combination is a case."),
        "exclude": _described({"type": ["array", "object", "null"]}, "Combinations to leave out."),
        "timeout": _described(POSITIVE_TIME.schema, "For each case; 60 s by default."),
        "memory_limit": _described(POSITIVE_SIZE.schema, "A cap on each device's used."),
        "steps": _STEPS,
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A gpu-workbench scenario",
        **_closed(top, ["steps"]),
        "patternProperties": {f"^{SPARE}": {}},
        "definitions": {"step": _step(operations)},
    }


def _described(shape: Schema, description: str) -> Schema:
    return shape | {"description": description} if description else shape


def _closed(properties: dict[str, Schema], required: list[str]) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _needed(operation: Operation) -> list[str]:
    return [name for name, item in operation.parameters.items() if item.default is REQUIRED]


def _step(operations: Operations) -> Schema:
    loop = {"times": TIMES.schema, "as": {"type": "string"}, "steps": _STEPS}
    actions = {name: _arguments(operation) for name, operation in operations.items()}
    actions["repeat"] = _described(_closed(loop, ["times", "steps"]), "Run steps several times.")
    settings = {
        "expect": _described(EXPECT.schema, "The step passes only on this kind of finding."),
        "measure": _described(MEASURE.schema, "Repeat and time the step."),
        "label": _described(TEXT.schema, "Its name in reports."),
    }
    one_action = {"oneOf": [{"required": [name]} for name in actions]}
    bare = [name for name, operation in operations.items() if not _needed(operation)]
    return {
        "if": {"type": "string"},
        "then": {"enum": bare},
        "else": _closed(actions | settings, []) | one_action,
    }


def _arguments(operation: Operation) -> Schema:
    named = {name: _described(p.kind.schema, p.help) for name, p in operation.parameters.items()}
    others, needed = named.pop("**", False), _needed(operation)
    bare: list[Schema] = [] if needed else [{"type": "null"}]
    bare += [shape for name, shape in list(named.items())[:1] if set(needed) <= {name}]
    mapping = _closed(named, needed) | {"additionalProperties": others}
    shape = {"if": {"type": "object"}, "then": mapping, "else": {"anyOf": bare}}
    return _described(shape if bare else mapping, operation.help)
