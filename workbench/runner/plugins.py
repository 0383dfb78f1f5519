"""All that plugins give to a run of scenarios."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import pluggy

from workbench.base.errors import describe
from workbench.context.monitors import Monitor
from workbench.plugins import DISTRIBUTION, Plugin, Plugins, Refused, flat
from workbench.resources.base import Resource
from workbench.runner.events import Event, Listener
from workbench.scenario.operation import Operation


class Registry(Plugins):
    built_in = True

    def __init__(self, files: Sequence[Path] = ()) -> None:
        self.operations: dict[str, Operation] = {}
        self.resources: dict[str, Callable[[], Resource]] = {}
        self.monitors: list[type[Monitor]] = []
        super().__init__(files)

    @property
    def listeners(self) -> list[Listener]:
        return [_Guarded(impl) for impl in self._manager.hook.workbench_event.get_hookimpls()]

    def _take(self, plugin: Plugin, hook: pluggy.HookRelay) -> None:
        operations = flat(hook.workbench_operations())
        taken = {name: operation.plugin for name, operation in self.operations.items()}
        for operation in operations:
            if not isinstance(operation, Operation):
                raise Refused(
                    f'{getattr(operation, "__name__", operation)} lacks @operation("name")'
                )
            if operation.name in taken:
                raise Refused(
                    f"the operation {operation.name} belongs to plugin {taken[operation.name]}"
                )
            taken[operation.name] = plugin.name
            operation.parameters  # noqa: B018 - a signature that cannot be used must fail here
        resources = {k: v for made in hook.workbench_resources() for k, v in made.items()}
        for make in resources.values():
            make().facts()  # one that raises would otherwise break every case
        for name in resources.keys() & self.resources.keys():
            raise Refused(f"the resource {name} belongs to another plugin")
        monitors = flat(hook.workbench_monitors())
        for monitor in monitors:
            if not (isinstance(monitor, type) and issubclass(monitor, Monitor)):
                raise Refused(f"workbench_monitors gives {monitor}, not a subclass of Monitor")
        scenarios, acceptance = map(_paths, (hook.workbench_scenarios, hook.workbench_acceptance))
        plugin.scenarios, plugin.acceptance = scenarios, acceptance
        self.monitors += monitors
        plugin.operations = operations
        self.resources |= resources
        for operation in operations:
            operation.plugin, operation.built_in = plugin.name, plugin.origin == DISTRIBUTION
            self.operations[operation.name] = operation


class _Guarded:
    """A plugin's listener. If it raises, it is reported and dropped, and the run goes on."""

    def __init__(self, impl: pluggy.HookImpl) -> None:
        self._impl: pluggy.HookImpl | None = impl

    def __call__(self, event: Event) -> None:
        if impl := self._impl:
            try:
                impl.function(*[event][: len(impl.argnames)])
            except (Exception, SystemExit) as error:
                self._impl = None
                print(
                    f"plugin {impl.plugin_name} stopped listening: {describe(error)}",
                    file=sys.stderr,
                )


def _paths(hook: pluggy.HookCaller) -> list[Path]:
    paths = [Path(path) for path in flat(hook())]
    for path in paths:
        if not path.exists():
            raise Refused(f"{hook.name} names {path}, which does not exist")
    return paths
