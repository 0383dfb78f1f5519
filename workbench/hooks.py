"""The hooks that a plugin can implement."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from workbench.context.monitors import Monitor
    from workbench.findings.rules import Rule
    from workbench.resources.base import Resource
    from workbench.scenario.operation import Operation
    from workbench.tables import Panel

PROJECT = "gpu_workbench"
hookimpl = pluggy.HookimplMarker(PROJECT)
hookspec = pluggy.HookspecMarker(PROJECT)


@hookspec
def workbench_operations() -> "Iterable[Operation]":
    """The plugin's operations."""
    raise NotImplementedError


@hookspec
def workbench_rules() -> "Iterable[Rule]":
    """The plugin's rules, which see every call of a recorded program."""
    raise NotImplementedError


@hookspec
def workbench_panels() -> "Iterable[Panel]":
    """The plugin's panels, which the terminal UI shows for a recorded program."""
    raise NotImplementedError


@hookspec
def workbench_scenarios() -> Iterable[Path]:
    """Files or folders of scenarios that run when no path is given."""
    raise NotImplementedError


@hookspec
def workbench_acceptance() -> Iterable[Path]:
    """Files or folders of scenarios that `workbench accept` runs."""
    raise NotImplementedError


@hookspec
def workbench_monitors() -> "Iterable[type[Monitor]]":
    """Classes that read a real GPU's sensors and counters."""
    raise NotImplementedError


@hookspec
def workbench_resources() -> "Mapping[str, Callable[[], Resource]]":
    """Resources that every case has from its start, each with the function that makes it."""
    raise NotImplementedError


@hookspec
def workbench_event(event: dict[str, Any]) -> None:
    """Called in the main process with each event of a run."""
