"""Assertions about resources."""

from typing import Any

from workbench import AnyState, Condition, Context, Finding, Resource, operation, size_text, suggest

_OWN_WORDS = ("state", "dtype", "memory", "stripes", "readers", "writers", "location")
_MOST_NAMED = 8


@operation("check")
def check(ctx: Context, /, of: AnyState[Resource], **facts: Condition) -> None:
    """Hold the facts of a resource, a device or `kernel_cache` against values.

    Args:
        facts: Each fact with the value it must have, or a comparison such as `"< 2 MiB"`.
    """
    known = {name.lower(): ask for name, ask in ctx.facts(of).items()}
    if not facts:
        raise Finding(
            "invalid-argument", "no fact is named, so this checks nothing", hint=suggest("", known)
        )
    for name in facts.keys() - known.keys():
        message = f"{of.kind} {of.name} has no fact {name}"
        raise Finding("invalid-argument", message, hint=suggest(name, known))
    wrong = [
        f"{name} is {_shown(actual)}, not {wanted}"
        for name, wanted in facts.items()
        if not wanted.holds(actual := known[name](), ignore_case=name in _OWN_WORDS)
    ]
    if wrong:
        related = [(of.line, f"makes {of.name}")]
        raise Finding("check-failed", f"{of.name}: {'; '.join(wrong)}", related=related)


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if type(value) is int and value and value % 1024 == 0:
        return f"{value} ({size_text(value)})"
    return "null" if value is None else str(value)


@operation("check.leaks")
def check_leaks(ctx: Context) -> None:
    """Fail if any buffer, zone, stream, event, handle or kernel reference is alive."""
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
