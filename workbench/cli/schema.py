"""`workbench schema`."""

import json
from pathlib import Path

import click

from workbench.cli import common


@click.command("schema")
@common.plugin_option
def command(plugins: tuple[Path, ...]) -> None:
    """Print the JSON Schema of scenarios, for editors."""
    from workbench.scenario.schema import schema

    click.echo(json.dumps(schema(common.load_plugins(plugins).operations), indent=2))
