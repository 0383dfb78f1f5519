"""Finding and loading plugins, so that a broken one stops no other."""

import importlib.util
import inspect
import os
import sys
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
from workbench.base.errors import describe
from workbench.base.text import suggest
from workbench.findings.rules import Rule
from workbench.tables import Panel

DISTRIBUTION = "gpu-workbench"
_RULES = f"{hooks.PROJECT}.rules"  # the entry points of the built-in plugins that have any
_PREFIX = "workbench_"
_HOOKS = [name for name in vars(hooks) if name.startswith(_PREFIX)]


class Refused(Exception):
    """The message says what is wrong with a plugin."""


@dataclass
class Plugin:
    name: str
    version: str
    origin: str  # a distribution, or a file
    operations: list[Any] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    panels: list[Panel] = field(default_factory=list)
    scenarios: list[Path] = field(default_factory=list)
    acceptance: list[Path] = field(default_factory=list)
    error: str | None = None


class Plugins:
    """The installed ones and these files, with their rules. A Registry takes the rest too."""

    built_in = False  # whether to load those that have no rules: they take long to import

    def __init__(self, files: Sequence[Path] = ()) -> None:
        self.files = tuple(dict.fromkeys(Path(file).absolute() for file in files))
        self.plugins: list[Plugin] = []
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        found = [
            (Plugin(point.name, point.dist.version, point.dist.name), point.load)
            for group in (hooks.PROJECT, _RULES)
            for point in metadata.entry_points(group=group)
            if point.dist and (self.built_in or group == _RULES or point.dist.name != DISTRIBUTION)
        ]
        for plugin, load in sorted(found, key=lambda item: item[0].origin != DISTRIBUTION):
            self._add(plugin, load)
        for file in self.files:
            self._add(Plugin(file.stem, "", str(file)), partial(_import_file, file))

    @property
    def rules(self) -> list[Rule]:
        return [rule for plugin in self.plugins for rule in plugin.rules]

    @property
    def panels(self) -> list[Panel]:
        return [panel for plugin in self.plugins for panel in plugin.panels]

    @property
    def broken(self) -> list[Plugin]:
        return [plugin for plugin in self.plugins if plugin.error]

    @property
    def complaints(self) -> list[str]:
        return [f"plugin {p.name} ({p.origin}) did not load: {p.error}" for p in self.broken]

    def _add(self, plugin: Plugin, load: Callable[[], Any]) -> None:
        self.plugins.append(plugin)
        try:
            with redirect_stdout(sys.stderr):  # stdout may be a schema or a report
                module = load()
            rules = flat((hook := _hooks_of(module, plugin.name)).workbench_rules())
            for rule in rules:
                if not isinstance(rule, Rule):
                    raise Refused(f'{getattr(rule, "__name__", rule)} lacks @rule("kind")')
            panels = flat(hook.workbench_panels())
            for panel in panels:
                if not (isinstance(panel, Panel) and isinstance(panel.title, str) and panel.title):
                    raise Refused("workbench_panels must return instances of Panel, with titles")
            self._take(plugin, hook)
            plugin.rules, plugin.panels = rules, panels
            plugin.version = plugin.version or str(getattr(module, "__version__", ""))
            self._manager.register(module, f"{plugin.name} ({plugin.origin})")
        except (Exception, SystemExit) as error:
            plugin.error = str(error) if isinstance(error, Refused) else describe(error)

    def _take(self, plugin: Plugin, hook: pluggy.HookRelay) -> None:
        """Take what its other hooks give, or refuse it."""


def _hooks_of(module: ModuleType, name: str) -> pluggy.HookRelay:
    trial = pluggy.PluginManager(hooks.PROJECT)
    trial.add_hookspecs(hooks)
    trial.register(module, name)
    marked = [caller.name for caller in trial.get_hookcallers(module) or ()]
    named = [n for n, _ in inspect.getmembers(module, inspect.isfunction) if n.startswith(_PREFIX)]
    for hook in [*marked, *named]:
        if hook not in _HOOKS:
            raise Refused(f"{hook} is not a hook: {suggest(hook, _HOOKS)}")
    for hook in _HOOKS:
        if hasattr(module, hook) and hook not in marked:
            raise Refused(f"{hook} lacks @hookimpl")
    if not marked:
        raise Refused(
            "it implements no hook: return its operations from workbench_operations, "
            "or its rules from workbench_rules"
        )
    return trial.hook


def flat(results: list[Any]) -> list[Any]:
    """What a hook returned. A single item counts as a list of one."""
    lists = (r if isinstance(r, Iterable) and not isinstance(r, str) else [r] for r in results)
    return [item for items in lists for item in items]


def _import_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"workbench_plugin_{file.stem}", file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise Refused(f"{file} is not a Python file")
    if (folder := os.fspath(file.parent)) not in sys.path:
        sys.path.append(folder)  # like a script, it can import the files beside it
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
