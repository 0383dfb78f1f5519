"""Findings that the user has judged, and wants silenced."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from workbench.base.document import documents, read_source
from workbench.base.errors import UsageError
from workbench.base.nodes import Node, Problem
from workbench.base.text import suggest
from workbench.checker.kinds import FAULT
from workbench.findings.reasons import REASONS
from workbench.findings.rules import UNJUDGED, Rule
from workbench.findings.sites import Site
from workbench.trace.calls import Frame, short_name

_DEFAULTS = Path(__file__).with_name("default_suppressions.yaml")
_REQUIRED = ("kind", "at", "reason")
_KEYS = (*_REQUIRED, "with", "only")
_KINDS = (
    "use-after-free", "out-of-bounds", "uninitialized", "capture-violation", "overlap", "unmapped",
    "stream-race", FAULT, UNJUDGED,
)  # fmt: skip
_CLUE = 8  # characters


class Suppression(NamedTuple):
    kind: str
    at: str
    reason: str
    place: str  # of the entry
    other: str = ""  # what the other site must match
    only: str = ""  # a reason for being unjudged, or `cpu`
    default: bool = False


class Suppressions:
    """Each glob is filed under a few of its plain characters, so a name tries only a few globs."""

    def __init__(self, entries: Sequence[Suppression] = ()) -> None:
        self._entries = entries
        self._matched: set[Suppression] = set()
        self._at: dict[str, list[int]] = defaultdict(list)  # the entries with each `at`
        self._globs: dict[str, list[str]] = defaultdict(list)  # by clue
        self._fitting: dict[Frame | str, set[str]] = {}
        for number, entry in enumerate(entries):
            self._at[entry.at].append(number)
        for glob in dict.fromkeys(
            each for entry in entries for each in (entry.at, entry.other) if each
        ):
            plain = max(re.split(r"(?s)\[.*\]|[*?]", glob), key=len)
            clues = (plain[at : at + _CLUE] for at in range(max(1, len(plain) - _CLUE + 1)))
            self._globs[min(clues, key=lambda clue: len(self._globs.get(clue, ())))].append(glob)
        self._lengths = {len(clue) for clue in self._globs}

    @property
    def unmatched(self) -> list[Suppression]:
        return [each for each in self._entries if not (each in self._matched or each.default)]

    def first_for(self, kind: str, sites: Sequence[Site]) -> Suppression | None:
        fits, details = list(map(self._of_site, sites)), {site.call.detail for site in sites}
        return self._first(
            entry
            for entry in self._with_at(set().union(*fits))
            if entry.kind == kind
            and (not entry.only or entry.only in details)
            and (
                not entry.other
                or any(entry.at in a and entry.other in b for a, b in permutations(fits, 2))
            )
        )

    def first_excusing(self, reason: str, site: Site) -> Suppression | None:
        entries = self._with_at(self._of_site(site) | self._of_names([reason]))
        return self._first(e for e in entries if e.kind == UNJUDGED and e.only in ("", reason))

    def _first(self, matching: Iterable[Suppression]) -> Suppression | None:
        self._matched.update(entries := list(matching))
        return entries[0] if entries else None

    def _with_at(self, globs: set[str]) -> list[Suppression]:
        numbers = sorted(number for glob in globs for number in self._at.get(glob, ()))
        return [self._entries[number] for number in numbers]

    def _of_site(self, site: Site) -> set[str]:
        """The globs that fit it."""
        parts = [each for each in (site.call.kernel, *site.origin.frames, site.origin.own) if each]
        for part in parts:
            if part not in self._fitting:
                self._fitting[part] = self._of_names(_names(part))
        return set().union(*(self._fitting[part] for part in parts))

    def _of_names(self, names: Iterable[str]) -> set[str]:
        return {
            glob
            for name in filter(None, names)
            for clue in {name[at : at + n] for n in self._lengths for at in range(len(name))}
            for glob in self._globs.get(clue, ())
            if name == glob or fnmatchcase(name, glob)
        }


def _names(part: Frame | str) -> Iterator[str]:
    """Of a frame, or of a kernel."""
    function = part if isinstance(part, str) else part.function
    yield from (function, short_name(function))
    if isinstance(part, Frame):
        # Paths are relative, and both `loader.py:*` and `*/loader.py:*` should fit any loader.py.
        steps = f"{part.file}:{part.line}".split("/")
        yield from ("/".join(steps[first:]) for first in range(len(steps)))
        yield "/".join([".", *steps])
        yield f"{part.file}:{part.function}"


def load(
    paths: Iterable[Path], rules: Sequence[Rule] = (), *, defaults: bool = True
) -> Suppressions:
    kinds = [*_KINDS, *(rule.kind for rule in rules)]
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
                found.append(_entry(node, path, kinds))
            except Problem as problem:
                problems.append(problem)
        for each in problems:
            place = f"{path}:{each.line}" if each.line else path
            errors.append(f"{place}: {each.message}{f': {each.hint}' if each.hint else ''}")
    if errors:
        raise UsageError("\n".join(errors))
    return Suppressions(found)


def _list(root: Node) -> list[Node]:
    if not isinstance(root.value, list):
        raise Problem(root, f"this is {root.shape}, not a list", "begin each entry with -")
    return root.value


def _entry(node: Node, path: Path, kinds: list[str]) -> Suppression:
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
    if (kind := given["kind"].lower()) not in kinds:
        raise Problem(node, f"a recording has no findings of kind {kind}", suggest(kind, kinds))
    other, only = given.get("with", ""), given.get("only", "").lower()
    if other and kind == UNJUDGED:
        raise Problem(node, "what is unjudged has one site", "leave out with")
    if only and only not in (choices := tuple(REASONS) if kind == UNJUDGED else ("cpu",)):
        raise Problem(node, f"only cannot be {only} for {kind}", suggest(only, choices))
    place = f"{path}:{node.line}"
    return Suppression(kind, given["at"], given["reason"], place, other, only, path == _DEFAULTS)
