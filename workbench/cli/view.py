"""`workbench view`."""

import sys
from pathlib import Path

import click

from workbench.cli import common
from workbench.cli.tui import need_terminal


@click.command("view")
@click.argument("run", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(run: Path) -> None:
    """Step through what `workbench run --save RUN` wrote. It needs no GPU."""
    from workbench.tui.replay import replay
    from workbench.tui.viewer import SavedViewer

    with common.exit_codes():
        catalog = replay(run)
    need_terminal()
    app = SavedViewer(catalog, saved=run.name)
    app.run()
    sys.exit(app.return_code)
