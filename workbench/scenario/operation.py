"""An operation, whose signature and docstring are its only definition."""

import inspect
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from workbench.scenario.kinds import Kind, kind_of
from workbench.scenario.settings import Requirements

STEP_KEYS = ("expect", "measure", "label")
REQUIRED = inspect.Parameter.empty


class Parameter(NamedTuple):
    name: str
    keyword: str  # in Python, where `from` is `from_`
    kind: Kind
    default: Any
    help: str


class Operation:
    """What `@operation` makes of a function. It can still be called like one."""

    def __init__(
        self,
        name: str,
        function: Callable[..., object],
        requires: Mapping[str, Any],
        one_of: Sequence[str],
        checks: bool | None = None,
        several_devices: Callable[..., bool] | None = None,
        not_devices: Sequence[str] = (),
        readings: bool = False,
    ) -> None:
        if not re.fullmatch(r"[a-z_][a-z0-9_.-]*", name) or name in (*STEP_KEYS, "repeat"):
            raise ValueError(
                f"{name!r} cannot name an operation: use a lower-case word of your own"
            )
        lazy = (
            inspect.isgeneratorfunction,
            inspect.iscoroutinefunction,
            inspect.isasyncgenfunction,
        )
        if any(test(function) for test in lazy):
            raise TypeError(f"{name} would never run: write it with no yield and no async")
        self.name = name
        self.function = function
        self.requires = Requirements.of(requires)
        self.one_of = tuple(one_of)
        self.several_devices = several_devices
        self.not_devices = tuple(not_devices)
        self.readings = readings
        self._checks = checks
        self.plugin = ""
        self.built_in = False
        self.help, _, self._arguments_help = (inspect.getdoc(function) or "").partition("\nArgs:\n")
        self.help = self.help.strip()

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        return self.function(*args, **kwargs)

    @property
    def checks(self) -> bool:
        return not self.built_in if self._checks is None else self._checks

    @property
    def summary(self) -> str:
        return " ".join(self.help.split("\n\n")[0].split())

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """By name, the bare one first. `**` is the one that takes all other keys."""
        hints = typing.get_type_hints(self.function, include_extras=True)
        described = re.findall(
            r"^ {4}\**(\w+): (.*(?:\n {8}.*)*)", self._arguments_help, re.MULTILINE
        )
        helps = {name.rstrip("_"): " ".join(text.split()) for name, text in described}
        declared = list(inspect.signature(self.function).parameters.values())
        if not declared:
            raise TypeError(f"{self.name} must take the context as its first parameter")
        found = {}
        for item in declared[1:]:
            if item.kind in (item.VAR_POSITIONAL, item.POSITIONAL_ONLY):
                raise TypeError(
                    f"{self.name}: a scenario passes {item.name} by name, not by position"
                )
            guessed = Any if item.default in (REQUIRED, None) else type(item.default)
            try:
                kind = kind_of(hints.get(item.name, guessed))
            except TypeError as error:
                raise TypeError(f"{self.name}: {item.name}: {error}") from None
            word = item.name.rstrip("_").lower()
            name = "**" if item.kind is item.VAR_KEYWORD else word
            default = None if name == "**" else item.default
            found[name] = Parameter(name, item.name, kind, default, helps.get(word, ""))
        for keyword, names in (("one_of", self.one_of), ("not_devices", self.not_devices)):
            for name in set(names) - found.keys():
                raise TypeError(f"{self.name}: {keyword} names {name}, which is not an argument")
        return found


def operation(
    name: str,
    requires: Mapping[str, Any] | None = None,
    *,
    one_of: Sequence[str] = (),
    checks: bool | None = None,
    several_devices: Callable[..., bool] | None = None,
    not_devices: Sequence[str] = (),
    readings: bool = False,
) -> Callable[[Callable[..., object]], Operation]:
    """Make a function an operation.

    `requires` is like a scenario's, and skips the cases that use the operation where it is unmet.
    A step must give at least one of the arguments in `one_of`. `checks` says whether a step that
    never runs leaves something unjudged. `several_devices` gets a step's arguments, and says
    whether the step must see all of the machine's devices. So must a step that says `all`, except
    as one of the arguments in `not_devices`. One that calls `ctx.readings` says `readings`, so that
    the monitors start with its case.
    """
    if not isinstance(name, str):
        raise TypeError('write @operation("name"), with the name that scenarios use')
    return lambda function: Operation(
        name, function, requires or {}, one_of, checks, several_devices, not_devices, readings
    )
