"""Findings that the user has judged, and wants silenced."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from workbench.base.document import documents, read_source
from workbench.base.errors import UsageError
from workbench.base.nodes import Node, Problem
from workbench.base.text import suggest
from workbench.findings.reasons import REASONS
from workbench.record.origins import Site, short_name
from workbench.record.tally import KINDS

UNJUDGED = "unjudged"
_DEFAULTS = Path(__file__).with_name("default_suppressions.yaml")
_REQUIRED = ("kind", "at", "reason")
_KEYS = (*_REQUIRED, "with", "only")
_KINDS = (*KINDS, UNJUDGED)


class Suppression(NamedTuple):
    kind: str
    at: str
    reason: str
    place: str  # of the entry
    other: str = ""  # what the other site must match
    only: str = ""  # a reason for being unjudged, or `cpu`
    default: bool = False

    def matches(self, kind: str, sites: Sequence[Site]) -> bool:
        if kind != self.kind or (self.only and all(site.side.work != self.only for site in sites)):
            return False
        if self.other:
            return any(
                _fits(self.at, a) and _fits(self.other, b) for a, b in permutations(sites, 2)
            )
        return any(_fits(self.at, site) for site in sites)

    def excuses(self, reason: str, site: Site) -> bool:
        if self.kind != UNJUDGED or self.only not in ("", reason):
            return False
        return fnmatchcase(reason, self.at) or _fits(self.at, site)


def _fits(glob: str, site: Site) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for name in _names(site) if name)


def _names(site: Site) -> Iterator[str]:
    yield from (site.kernel, short_name(site.kernel))
    for frame in filter(None, [*site.origin.frames, site.origin.own]):
        yield from (frame.function, short_name(frame.function))
        # Paths are relative, and both `loader.py:*` and `*/loader.py:*` should fit any loader.py.
        parts = f"{frame.file}:{frame.line}".split("/")
        yield from ("/".join(parts[first:]) for first in range(len(parts)))
        yield "/".join([".", *parts])


def load(paths: Iterable[Path], *, defaults: bool = True) -> list[Suppression]:
    found, errors = [], []
    for path in dict.fromkeys([*paths, *[_DEFAULTS] * defaults]):
        problems: list[Problem] = []
        try:
            nodes = [
                node for root in documents(read_source(path), problems) for node in _list(root)
            ]
        except Problem as problem:
            nodes, problems = [], [*problems, problem]
        for node in nodes:
            try:
                found.append(_entry(node, path))
            except Problem as problem:
                problems.append(problem)
        for each in problems:
            place = f"{path}:{each.line}" if each.line else path
            errors.append(f"{place}: {each.message}{f': {each.hint}' if each.hint else ''}")
    if errors:
        raise UsageError("\n".join(errors))
    return found


def _list(root: Node) -> list[Node]:
    if not isinstance(root.value, list):
        raise Problem(root, f"this is {root.shape}, not a list", "begin each entry with -")
    return root.value


def _entry(node: Node, path: Path) -> Suppression:
    if not isinstance(node.value, dict):
        raise Problem(node, f"this is {node.shape}", "an entry is a mapping of kind, at and reason")
    given = {}
    for key, value in node.value.items():
        if key.lower() not in _KEYS:
            hint = (
                "put a text with commas in quotes" if value.value is None else suggest(key, _KEYS)
            )
            raise Problem(value.key or value, f"an entry has no key {key}", hint)
        if not isinstance(value.value, str | None):
            raise Problem(value, f"{key} is {value.shape}", "it takes one text")
        given[key.lower()] = (value.value or "").strip()
    for key in _REQUIRED:
        if not given.get(key):
            raise Problem(node, f"this entry has no {key}", "each needs kind, at and reason")
    if (kind := given["kind"].lower()) not in _KINDS:
        raise Problem(node, f"a recording has no findings of kind {kind}", suggest(kind, _KINDS))
    other, only = given.get("with", ""), given.get("only", "").lower()
    if other and kind == UNJUDGED:
        raise Problem(node, "what is unjudged has one site", "leave out with")
    if only and only not in (choices := tuple(REASONS) if kind == UNJUDGED else ("cpu",)):
        raise Problem(node, f"only cannot be {only} for {kind}", suggest(only, choices))
    place = f"{path}:{node.line}"
    return Suppression(kind, given["at"], given["reason"], place, other, only, path == _DEFAULTS)
