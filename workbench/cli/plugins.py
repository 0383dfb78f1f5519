"""`workbench plugins`."""

import textwrap
from pathlib import Path

import click

from workbench.cli import common


@click.command("plugins")
@common.plugin_option
def command(plugins: tuple[Path, ...]) -> None:
    """List the plugins with their operations and rules."""
    from workbench.runner.plugins import Registry

    registry = Registry(plugins)
    for plugin in registry.plugins:
        common.say(" ".join(filter(None, (plugin.name, plugin.version, f"({plugin.origin})"))))
        given = [
            *(each.name for each in plugin.operations),
            *(f"rule {r.kind}" for r in plugin.rules),
        ]
        names = ", ".join(given) or "no operations"
        text = f"did not load: {plugin.error}" if plugin.error else textwrap.fill(names, 76)
        common.say(textwrap.indent(text, "    "))
    if registry.broken:
        common.leave(common.Exit.FAILED)
