"""Finding and loading plugins, so that a broken one stops no other."""

import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from workbench import hooks
from workbench.base.text import suggest
from workbench.context.monitors import Monitor
from workbench.resources.base import Resource
from workbench.runner.events import Event, Listener
from workbench.scenario.operation import Operation

DISTRIBUTION = "gpu-workbench"
_PREFIX = "workbench_"
_HOOKS = [name for name in vars(hooks) if name.startswith(_PREFIX)]


@dataclass
class Plugin:
    name: str
    version: str
    origin: str  # a distribution, or a file
    operations: list[Operation] = field(default_factory=list)
    scenarios: list[Path] = field(default_factory=list)
    acceptance: list[Path] = field(default_factory=list)
    error: str | None = None


class Registry:
    def __init__(self, files: Sequence[Path] = ()) -> None:
        self.files = tuple(dict.fromkeys(Path(file).absolute() for file in files))
        self.plugins: list[Plugin] = []
        self.operations: dict[str, Operation] = {}
        self.resources: dict[str, Callable[[], Resource]] = {}
        self.monitors: list[type[Monitor]] = []
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        found = [
            (Plugin(point.name, point.dist.version, point.dist.name), point.load)
            for point in metadata.entry_points(group=hooks.PROJECT)
            if point.dist
        ]
        for plugin, load in sorted(found, key=lambda item: item[0].origin != DISTRIBUTION):
            self._add(plugin, load)
        for file in self.files:
            self._add(Plugin(file.stem, "", str(file)), partial(_import_file, file))

    @property
    def broken(self) -> list[Plugin]:
        return [plugin for plugin in self.plugins if plugin.error]

    @property
    def complaints(self) -> list[str]:
        return [f"plugin {p.name} ({p.origin}) did not load: {p.error}" for p in self.broken]

    @property
    def listeners(self) -> list[Listener]:
        return [_Guarded(impl) for impl in self._manager.hook.workbench_event.get_hookimpls()]

    def _add(self, plugin: Plugin, load: Callable[[], Any]) -> None:
        self.plugins.append(plugin)
        try:
            with redirect_stdout(sys.stderr):  # stdout may be a schema or a report
                module = load()
            self._take(plugin, module)
            self._manager.register(module, f"{plugin.name} ({plugin.origin})")
        except (Exception, SystemExit) as error:
            plugin.error = _reason(error)

    def _take(self, plugin: Plugin, module: ModuleType) -> None:
        trial = pluggy.PluginManager(hooks.PROJECT)
        trial.add_hookspecs(hooks)
        trial.register(module, plugin.name)
        marked = [caller.name for caller in trial.get_hookcallers(module) or ()]
        named = [
            n for n, _ in inspect.getmembers(module, inspect.isfunction) if n.startswith(_PREFIX)
        ]
        for name in [*marked, *named]:
            if name not in _HOOKS:
                raise _Refused(f"{name} is not a hook: {suggest(name, _HOOKS)}")
        for name in _HOOKS:
            if hasattr(module, name) and name not in marked:
                raise _Refused(f"{name} lacks @hookimpl")
        if not marked:
            raise _Refused("it implements no hook: return its operations from workbench_operations")
        operations = _flat(trial.hook.workbench_operations())
        taken = {name: operation.plugin for name, operation in self.operations.items()}
        for operation in operations:
            if not isinstance(operation, Operation):
                raise _Refused(
                    f'{getattr(operation, "__name__", operation)} lacks @operation("name")'
                )
            if operation.name in taken:
                raise _Refused(
                    f"the operation {operation.name} belongs to plugin {taken[operation.name]}"
                )
            taken[operation.name] = plugin.name
            operation.parameters  # noqa: B018 - a signature that cannot be used must fail here
        resources = {k: v for made in trial.hook.workbench_resources() for k, v in made.items()}
        for make in resources.values():
            make().facts()  # one that raises would otherwise break every case
        for name in resources.keys() & self.resources.keys():
            raise _Refused(f"the resource {name} belongs to another plugin")
        monitors = _flat(trial.hook.workbench_monitors())
        for monitor in monitors:
            if not (isinstance(monitor, type) and issubclass(monitor, Monitor)):
                raise _Refused(f"workbench_monitors gives {monitor}, not a subclass of Monitor")
        scenarios, acceptance = map(
            _paths, (trial.hook.workbench_scenarios, trial.hook.workbench_acceptance)
        )
        plugin.scenarios, plugin.acceptance = scenarios, acceptance
        self.monitors += monitors
        plugin.operations = operations
        plugin.version = plugin.version or str(getattr(module, "__version__", ""))
        self.resources |= resources
        for operation in operations:
            operation.plugin, operation.built_in = plugin.name, plugin.origin == DISTRIBUTION
            self.operations[operation.name] = operation


class _Refused(Exception):
    pass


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
                    f"plugin {impl.plugin_name} stopped listening: {_reason(error)}",
                    file=sys.stderr,
                )


def _flat(results: list[Any]) -> list[Any]:
    """What a hook returned. A single item counts as a list of one."""
    lists = (r if isinstance(r, Iterable) and not isinstance(r, str) else [r] for r in results)
    return [item for items in lists for item in items]


def _paths(hook: pluggy.HookCaller) -> list[Path]:
    paths = [Path(path) for path in _flat(hook())]
    for path in paths:
        if not path.exists():
            raise _Refused(f"{hook.name} names {path}, which does not exist")
    return paths


def _reason(error: BaseException) -> str:
    if isinstance(error, _Refused):
        return str(error)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if "importlib" not in f.filename]
    frames = [f for f in frames if Path(f.filename).parent.name != "pluggy"]
    own = [f for f in frames if not f.filename.startswith(str(Path(hooks.__file__).parent) + "/")]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def _import_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"workbench_plugin_{file.stem}", file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise _Refused(f"{file} is not a Python file")
    if (folder := os.fspath(file.parent)) not in sys.path:
        sys.path.append(folder)  # like a script, it can import the files beside it
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
