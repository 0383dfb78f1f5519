"""The plugins, loaded again when their Python files change."""

import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path

from workbench.runner.plugins import Registry
from workbench.tui.library import Stamp, stamp


class PluginFiles:
    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files
        self._modules: dict[str, Path] = {}  # those that plugins have brought in
        self._stamps: dict[Path, Stamp] = {}
        self._load()

    def reload(self) -> bool:
        """Whether anything had changed."""
        stamps = self._look()
        if stamps == self._stamps:
            return False
        for path in stamps:
            if stamps[path] != self._stamps.get(path):
                # Python's cache misses an edit that keeps the size, within the same second.
                with suppress(OSError):
                    Path(cache_from_source(str(path))).unlink()
        for name in self._modules:
            sys.modules.pop(name, None)
        invalidate_caches()
        self._load()
        return True

    def _load(self) -> None:
        before = set(sys.modules)
        self.registry = Registry(self._files)
        for name in sys.modules.keys() - before:
            path = Path(getattr(sys.modules[name], "__file__", None) or "")
            if name.partition(".")[0] != "workbench" and _is_editable(path):
                self._modules[name] = path
        self._stamps = self._look()

    def _look(self) -> dict[Path, Stamp]:
        """Their neighbours too, which an operation may import only once it runs."""
        known = {*self.registry.files, *self._modules.values()}
        beside = (path for folder in {p.parent for p in known} for path in folder.glob("[!.]*.py"))
        return {path: stamp(path) for path in (*known, *beside)}


def _is_editable(path: Path) -> bool:
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return path.suffix == ".py" and not (installed or standard)
