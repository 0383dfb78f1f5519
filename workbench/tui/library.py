"""The scenario files, loaded into a catalog and reloaded when they change."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from workbench.runner.events import heading
from workbench.runner.plugins import Registry
from workbench.runner.suite import BENCH_TAG, find_files, overrides_of
from workbench.scenario.loader import load_file
from workbench.tui.catalog import Entry, bare_heading

Stamp = tuple[int, int] | None
_BUNDLED_ORDER = {"start": -1, "bench": 1}
_BUNDLED_TOPICS = {
    "fill": "SDMA fill",
    "kernels": "kernel caching",
    "realloc": "reallocation",
    "streams": "stream lifecycle",
    "vmm": "multi-device mapping",
}


class Library:
    def __init__(
        self,
        paths: Sequence[Path],
        registry: Registry,
        variables: Mapping[str, str],
        recent: Sequence[Path],
    ) -> None:
        self.paths = list(paths)
        self.recent = list(recent)  # shown before those
        self.extra: list[Path] = []  # saved from the console
        self._registry = registry
        self._overrides = overrides_of(variables)
        self._files: dict[Path, tuple[Stamp, list[Entry]]] = {}

    def use(self, registry: Registry) -> None:
        """Other plugins may read the files otherwise, and void their results."""
        self._registry, self._files = registry, {}

    def scan(self) -> list[Entry] | None:
        """All entries if any file has changed, else None. Unchanged files keep their results."""
        files = {}
        for path, shown in self._find():
            if (real := path.resolve()) not in files:
                now, known = stamp(path), self._files.get(real)
                unchanged = known and known[0] == now
                files[real] = known if known and unchanged else (now, self._load(path, shown))
        if files == self._files:
            return None
        self._files = files
        return [entry for _, entries in files.values() for entry in entries]

    def _find(self) -> Iterator[tuple[Path, str]]:
        for root in filter(Path.exists, self.recent):
            for path, _ in find_files([root], self._registry):
                yield path, str(path.relative_to(root.parent))
        found = list(find_files(self.paths, self._registry))
        if not self.paths:
            found.sort(key=lambda each: _BUNDLED_ORDER.get(Path(each[1]).parts[0], 0))
        yield from found
        yield from ((path, path.name) for path in self.extra)

    def _load(self, path: Path, shown: str) -> list[Entry]:
        known = self._registry
        file = load_file(path, known.operations, known.resources, self._overrides, file=shown)
        if file.problems:
            named = bare_heading(path.name, shown)
            return [Entry(named, file.source, path, problems=file.problems, status="invalid")]
        return [
            Entry(
                heading(case),
                file.source,
                path,
                case,
                by_request=not self.paths and BENCH_TAG in map(str.lower, case.tags),
                topic="" if self.paths else _BUNDLED_TOPICS.get(Path(shown).parts[0], ""),
            )
            for case in file.cases
        ]


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
