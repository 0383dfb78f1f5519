"""Assertions about resources."""

from collections.abc import Collection
from typing import Any

import numpy as np

from workbench import (
    AnyState,
    Buffer,
    Condition,
    Context,
    Finding,
    Handle,
    Resource,
    Stream,
    operation,
    size_text,
    suggest,
)

_OWN_WORDS = ("state", "dtype", "memory", "stripes", "readers", "writers", "location")
_MOST_NAMED = 8
_WORDS = {
    "dtype": [np.dtype(code).name for code in "BHIQbhiqefdFD?"]
    + ["bfloat16", "float8_e4m3fn", "float8_e5m2"],
    "memory": ["device", "pinned", "pageable", "managed", "mapped"],
    "device": ["null"],
    **{fact: ["host"] for fact in ("location", "stripes", "readers", "writers")},
}
_NAMES: dict[str, type[Resource]] = {"stream": Stream, "current_stream": Stream, "buffers": Buffer}
_SORTED = ("buffers", "peers", "readers", "writers")


@operation("check", checks=True)
def check(ctx: Context, /, of: AnyState[Resource], **facts: Condition) -> None:
    """Compare facts of a resource, a device or `kernel_cache` with values.

    For example, `check: {of: a, size: 1 MiB}`. [Scenarios](scenarios.md#facts) lists the facts.

    Args:
        facts: Each fact's name, with the value that it must have, or with a comparison such as `"<
            2 MiB"`.
    """
    known = {name.lower(): ask for name, ask in ctx.facts(of).items()}
    if not facts:
        raise Finding(
            "invalid-argument", "no fact is named, so this checks nothing", hint=suggest("", known)
        )
    for name in facts.keys() - known.keys():
        message = f"{of.kind} {of.name} has no fact {name}"
        raise Finding("invalid-argument", message, hint=suggest(name, known))
    actual = {name: known[name]() for name in facts}
    if of.kind == "device" and (absent := [name for name in facts if actual[name] is None]):
        subject = "the simulator" if ctx.simulated else of.name
        ctx.unjudged(f"{subject} does not report {', '.join(absent)}", "check-failed")
        facts = {name: wanted for name, wanted in facts.items() if name not in absent}
    wrong = [
        f"{name} is {_shown(actual[name])}, not {wanted}"
        for name, wanted in facts.items()
        if not wanted.holds(actual[name], ignore_case=name in _OWN_WORDS)
    ]
    if wrong:
        related = [(of.line, f"makes {of.name}")]
        raise Finding("check-failed", f"{of.name}: {'; '.join(wrong)}", related=related)
    for name, wanted in facts.items():
        for values in wanted.excluded():
            if hint := _never(ctx, of, name, values):
                message = f"{of.kind} {of.name} always has {name} {wanted}, so this cannot fail"
                raise Finding("weak-check", message, hint=hint)


def _never(ctx: Context, of: Resource, fact: str, values: list[str]) -> str | None:
    """The fix, if a fact can never have these values."""
    if words := _words(of, fact):
        numbered = "host" in words or "null" in words
        for value in values:
            if value.lower() not in words and (value.isidentifier() or not numbered):
                return suggest(value, words) + ", or a device's number" * numbered
    if not isinstance(of, Buffer | Stream) and of.kind != "device":
        return None  # a plugin's facts may mean anything
    for value in values if fact in _NAMES else ():
        try:
            ctx.lookup(value, _NAMES[fact])
        except Finding as finding:
            if finding.kind == "invalid-argument" and value.lower() != "null":
                return f"name a {_NAMES[fact].kind}: {finding.message}"
    ordered = sorted(set(values), key=lambda value: value.zfill(9) if value.isdigit() else value)
    if fact in _SORTED and values != ordered and not any(" " in value for value in values):
        return f"this list is sorted: write [{', '.join(ordered)}]"
    return None


def _words(of: Resource, fact: str) -> Collection[str]:
    """All the words that a fact can be, where that is known."""
    if fact == "state":
        return [state.lower() for state in type(of).states]
    return _WORDS.get(fact, ()) if isinstance(of, Buffer | Handle) else ()


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if type(value) is int and value and value % 1024 == 0:
        return f"{value} ({size_text(value)})"
    return "null" if value is None else str(value)


@operation("check.leaks", checks=True)
def check_leaks(ctx: Context) -> None:
    """Fail if any resource has not been freed, destroyed or released.

    This covers buffers, zones, pools, streams, events, graphs, handles and kernel references.
    """
    alive = [resource for resource in ctx.resources() if resource.leaks]
    if alive:
        named = ", ".join(f"{r.kind} {r.name}" for r in alive[:_MOST_NAMED])
        more = f" and {len(alive) - _MOST_NAMED} more" if len(alive) > _MOST_NAMED else ""
        raise Finding(
            "leak",
            f"still alive: {named}{more}",
            related=[(r.line, f"makes {r.name}") for r in alive[:_MOST_NAMED]],
            hint="release them before this step",
        )
