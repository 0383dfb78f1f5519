"""The reference of the operations, made from their signatures and docstrings."""

import textwrap
from collections.abc import Sequence

from workbench.base.text import size_text
from workbench.plugins import Plugin
from workbench.scenario.operation import REQUIRED, Operation, Parameter


def default_text(parameter: Parameter) -> str:
    default = parameter.default
    if default is REQUIRED:
        return "required"
    if default is None or default == ():
        return ""
    if parameter.kind.title == "a size" and default:
        return size_text(default)
    if isinstance(default, tuple):
        return str(list(default))
    return str(default).lower() if isinstance(default, bool) else str(default)


def _name(parameter: Parameter) -> str:
    return "..." if parameter.name == "**" else parameter.name


def overview(plugins: Sequence[Plugin]) -> str:
    return "\n\n".join(
        "\n".join([plugin.name, *(f"  {op.name:<18}{op.summary}" for op in plugin.operations)])
        for plugin in plugins
        if plugin.operations
    )


def description(operation: Operation) -> str:
    lines = [f"{operation.name} (plugin {operation.plugin})", "", operation.help, ""]
    for parameter in operation.parameters.values():
        default = default_text(parameter)
        lines.append(
            f"  {_name(parameter):<14}{parameter.kind.title}{f' [{default}]' * bool(default)}"
        )
        lines += textwrap.wrap(
            parameter.help, 96, initial_indent=" " * 16, subsequent_indent=" " * 16
        )
    return "\n".join(lines).rstrip()


def markdown(plugins: Sequence[Plugin]) -> str:
    lines = [
        "# Operations",
        "",
        "This page lists every operation that a step of a scenario can use, with its arguments.",
        "`workbench ops --markdown` generates it, and `workbench ops NAME` prints one entry.",
        "",
        "- A step that needs only the first argument can leave out its name, as in `free: a`.",
        "- `offset` and `size` are in bytes. By default a range starts at the beginning of the",
        "  buffer, and runs to its end.",
        "- `stream` and `device` choose [where the work runs](scenarios.md#where-work-runs).",
        "- [Scenarios](scenarios.md) explains formulas, sizes and times.",
    ]
    for plugin in plugins:
        lines += ["", f"## The {plugin.name} plugin"] * bool(plugin.operations)
        for operation in plugin.operations:
            lines += ["", f"### `{operation.name}`", "", operation.help]
            if operation.parameters:
                lines += ["", "| Argument | Takes | Default | Meaning |", "|---|---|---|---|"]
            lines += [
                f"| `{_name(p)}` | {p.kind.title} | {default_text(p)} | {p.help} |"
                for p in operation.parameters.values()
            ]
    return "\n".join(lines)
