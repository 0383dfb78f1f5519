"""`workbench view`, which is `workbench tui` with a file."""

from pathlib import Path
from typing import Any

import click

from workbench.cli import tui


@click.command("view")
@click.argument(
    "paths",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@tui.options
def command(paths: tuple[Path, ...], **given: Any) -> None:
    """Look at what `workbench record` or `workbench run` has saved. It needs no GPU.

    Given two recordings or two saved runs, it shows what is new or fixed in the second.
    """
    tui.open_ui(paths, given)
