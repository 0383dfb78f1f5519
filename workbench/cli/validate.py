"""`workbench validate`."""

from pathlib import Path

import click

from workbench.base.text import counted
from workbench.cli import common


@click.command("validate")
@common.paths_argument
@common.plugin_option
@common.set_option
def command(paths: tuple[Path, ...], plugins: tuple[Path, ...], variables: dict[str, str]) -> None:
    """Check scenario files without a device."""
    files = common.load_files(paths, common.load_plugins(plugins), variables)
    cases = sum(len(file.cases) for file in files)
    common.say(f"Valid: {counted(cases, 'case')} in {counted(len(files), 'file')}")
