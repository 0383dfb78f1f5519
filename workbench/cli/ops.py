"""`workbench ops`."""

from pathlib import Path

import click

from workbench.base.text import suggest_operation
from workbench.cli import common


@click.command("ops")
@click.argument("name", required=False)
@common.plugin_option
@click.option("--markdown", is_flag=True, help="Print the reference of all operations as Markdown.")
def command(name: str | None, plugins: tuple[Path, ...], markdown: bool) -> None:
    """List the operations, or describe one."""
    from workbench.reports import reference

    registry = common.load_plugins(plugins)
    if markdown:
        common.say(reference.markdown(registry.plugins))
    elif name is None:
        common.say(reference.overview(registry.plugins))
    elif operation := registry.operations.get(name.lower()):
        common.say(reference.description(operation))
    else:
        hint = suggest_operation(name, registry.operations)
        common.leave(common.Exit.USAGE, f"{name} is not an operation: {hint}")
