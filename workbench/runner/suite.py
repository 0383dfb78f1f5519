"""From paths to the cases to run."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from workbench.base import document
from workbench.base.errors import UsageError
from workbench.base.formats import SCENARIOS, check_input
from workbench.base.nodes import Node, Problem
from workbench.base.text import did_you_mean, listed, suggest
from workbench.runner.plugins import Registry
from workbench.scenario.loader import Case, ScenarioFile, load_file

BENCH_TAG = "bench"
_HEALTH_TAG = "health"


def bundled_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parent / "scenarios"


def find_files(
    paths: Sequence[Path], registry: Registry, *, accept: bool = False
) -> Iterator[tuple[Path, str]]:
    """Each file, and its name for reports. No path means those of the workbench and its plugins.

    The acceptance suite comes after any paths, so that its last check of health covers them.
    """
    roots = [(path, path) for path in paths]
    if accept:
        for plugin in reversed(registry.plugins):  # the built-in ones last
            roots += _of_plugin(plugin.name, plugin.acceptance)
    elif not paths:
        roots.append((bundled_folder(), Path()))
        for plugin in registry.plugins:
            roots += _of_plugin(plugin.name, plugin.scenarios)
    seen = set()
    for root, shown in roots:
        for path in _search(root) if root.is_dir() else [root]:
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                yield path, str(shown / path.relative_to(root))


def _of_plugin(name: str, paths: Sequence[Path]) -> list[tuple[Path, Path]]:
    return [(path, Path(name) / ("" if path.is_dir() else path.name)) for path in paths]


def _search(folder: Path) -> list[Path]:
    """A folder that cannot be listed is among them, so that it is reported and not passed over."""
    found: list[Path] = []
    errors: list[OSError] = []
    roots, seen = [folder], set[Path]()
    for root in roots:  # links come last, so that a folder goes by its own name where it can
        for parent, folders, files in os.walk(root, onerror=errors.append):
            if (real := Path(parent).resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            links = filter(Path.is_symlink, (Path(parent, name) for name in folders))
            roots += [link for link in links if not real.is_relative_to(link.resolve())]
            found += [
                Path(parent, name)
                for name in files
                if name.lower().endswith((".yaml", ".yml")) and not name.startswith(".")
            ]
    return sorted([*found, *(Path(error.filename) for error in errors)])


def load_suite(
    paths: Sequence[Path],
    registry: Registry,
    variables: Mapping[str, str] | None = None,
    *,
    accept: bool = False,
) -> list[ScenarioFile]:
    """`variables` replace those of the scenarios, and are YAML."""
    check_paths(paths)
    overrides = overrides_of(variables or {})
    files = [
        load_file(path, registry.operations, registry.resources, overrides, file=shown)
        for path, shown in find_files(paths, registry, accept=accept)
    ]
    if not any(file.problems for file in files):
        known = {name for file in files for name in file.variables}
        for name in sorted(overrides):
            longer = [f"did you mean {other}?" for other in sorted(known) if other.startswith(name)]
            hint = did_you_mean(name, known) or next(iter(longer), None)
            _require(name in known, f"no scenario has a variable {name}", hint)
    return files


def overrides_of(variables: Mapping[str, str]) -> dict[str, Node]:
    return {name: _override(name, text) for name, text in variables.items()}


def _override(name: str, text: str) -> Node:
    problems: list[Problem] = []
    try:
        nodes = document.documents(text, problems)
    except Problem as problem:
        problems.append(problem)
    if problems:
        raise UsageError(f"the value of {name}: {problems[0].message}")
    return Node(nodes[0].value if nodes else None, 0, 0)


def check_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        check_input(path, *SCENARIOS)
        if path.is_dir():
            _require(
                _search(path), f"there is no scenario in {path}", "a scenario's name ends in .yaml"
            )


def select(
    files: Sequence[ScenarioFile],
    keyword: str = "",
    tags: Sequence[str] = (),
    *,
    bundled: bool = False,
    accept: bool = False,
) -> list[Case]:
    """Cases whose file or title holds the keyword, with any of the tags."""
    cases = [case for file in files for case in file.cases]
    known = sorted({tag for case in cases for tag in _tags(case)})
    for tag in tags:
        hint = suggest(tag, known) if known else "these scenarios have no tags"
        _require(tag.lower() in known, f"no case has the tag {tag!r}", hint)
    wanted = {tag.lower() for tag in tags}
    chosen = [case for case in matching(cases, keyword) if not wanted or _tags(case) & wanted]
    _require(chosen, f"no case that matches {keyword!r} has the tag {listed(tags, 'or')}")
    if bundled and BENCH_TAG not in wanted:
        chosen = [case for case in chosen if BENCH_TAG not in _tags(case)]
        _require(chosen, "only benchmarks match", f"add the tag {BENCH_TAG} to run them")
    # Or a GPU could be called good while its error counters rise.
    always = [case for case in cases if accept and _HEALTH_TAG in _tags(case)]
    kept = set(map(id, [*chosen, *always]))
    return [case for case in cases if id(case) in kept]


def matching(cases: Sequence[Case], keyword: str) -> list[Case]:
    _require(cases, "the scenarios hold no case")
    texts = [f"{case.file} {case.title}".lower() for case in cases]
    found = [case for case, text in zip(cases, texts, strict=True) if keyword.lower() in text]
    words = () if found else sorted(set(re.findall(r"\w+", " ".join(texts))))
    hint = did_you_mean(keyword, words) or "workbench list shows them all"
    _require(found, f"no case matches {keyword!r}", hint)
    return found


def _tags(case: Case) -> set[str]:
    return {tag.lower() for tag in case.tags}


def _require(matched: object, problem: str, hint: str | None = None) -> None:
    """Each path, tag, keyword and variable must match: else a slip would leave tests out unseen."""
    if not matched:
        raise UsageError(f"{problem}: {hint}" if hint else problem)
