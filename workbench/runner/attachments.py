"""The files that cases refer to, so that they can travel with them and no output replaces them."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from workbench.base.errors import UsageError
from workbench.base.nodes import Node, Problem
from workbench.base.text import read_text, rough_size
from workbench.runner.needs import texts
from workbench.scenario.kinds import kind_of
from workbench.scenario.loader import Case
from workbench.scenario.scope import BUILT_IN, Scope
from workbench.scenario.steps import Operations

MOST_BYTES = 256 << 20
_LOAD = re.compile(r"""\bload\s*\(\s*['"]([^'"]+)['"]""")
_INCLUDE = re.compile(r"""#\s*include\s*["<]([^">\n]+)[">]""")
_UNKNOWN = 918273645546372819  # stands for a number that only the run knows


def attachments(
    cases: Sequence[Case], operations: Operations, plugins: Sequence[Path]
) -> dict[Path, bytes]:
    """By absolute path. What a scenario names by an absolute path is taken to be on the nodes."""
    found: dict[Path, bytes] = {}
    left = MOST_BYTES
    for path in inputs(cases, operations, plugins, absolute=False):
        if path not in found:
            if (left := left - path.stat().st_size) < 0:
                raise UsageError(
                    f"{path} takes the files to send past {rough_size(MOST_BYTES)}: "
                    "put it on the nodes, and name it by its absolute path"
                )
            try:
                found[path] = path.read_bytes()
            except OSError as error:
                raise UsageError(f"cannot send {path}: {error.strerror}") from None
    return found


def inputs(
    cases: Sequence[Case], operations: Operations, plugins: Sequence[Path], *, absolute: bool = True
) -> Iterator[Path]:
    """The plugins, the files that steps name, and what those include."""
    seen: set[tuple[Path, Path]] = set()

    def wanted(name: str) -> bool:
        return absolute or not name.startswith("/")

    def take(path: Path, home: Path) -> Iterator[Path]:
        path = Path(os.path.normpath(path))
        if (path, home) in seen or not os.path.isfile(path):  # noqa: PTH113 - it never raises
            return
        seen.add((path, home))
        yield path
        if path.suffix == ".npy":
            return
        with suppress(OSError):
            for name in filter(wanted, _INCLUDE.findall(read_text(path))):
                for folder in (path.parent, home):
                    yield from take(folder / name, home)

    for plugin in plugins:
        yield from take(plugin, plugin.parent)
    for folder, name in sorted({(c.path.parent, n) for c in cases for n in _names(c, operations)}):
        pattern = glob.escape(name).replace(str(_UNKNOWN), "[0-9]*")
        for match in glob.glob(pattern, root_dir=folder) if wanted(name) else ():  # noqa: PTH207
            yield from take(folder / match, (folder / match).parent)
            yield from take(folder / match, folder)


def _names(case: Case, operations: Operations) -> Iterator[str]:
    steps = list(case.walk())
    counters = [*BUILT_IN, *(step.counter for step in steps if step.counter)]
    scope = Scope(case.variables, dict.fromkeys(counters, _UNKNOWN), case.path.parent)
    for step in (step for step in steps if step.op != "repeat"):
        parameters = operations[step.op].parameters
        for name, node in step.arguments.items():
            is_path = kind_of(Path).title in (parameters.get(name) or parameters["**"]).kind.title
            for text in _filled(node, scope):
                yield from [text] if is_path else _LOAD.findall(text) + _INCLUDE.findall(text)


def _filled(node: Node, scope: Scope) -> Iterator[str]:
    scope.begin()
    try:
        for _, text in texts("", scope.resolve(node)):
            yield scope.text(node.with_text(text))
    except Problem:
        return  # the run will say what is wrong with it


def moved(path: Path, root: Path) -> Path:
    """Where a file lies on a node. Folders keep their places, so `../` still works."""
    return root / os.path.normpath(path).lstrip("/")
