"""`workbench view`."""

import sys
from pathlib import Path
from typing import Any

import click

from workbench.base.formats import Format, format_of
from workbench.cli import common
from workbench.cli.check import judging_options, new_verdict
from workbench.cli.tui import SAVED, need_terminal


@click.command("view")
@click.argument("run", metavar="FILE", type=common.InputFile(*SAVED))
@judging_options
def command(run: Path, **given: Any) -> None:
    """Look at what `workbench record` or `workbench run` has saved. It needs no GPU."""
    if format_of(run) is Format.RECORDING:
        _view_recording(run, given)
    elif given["suppress"] or given["plugins"]:
        option = "--suppress" if given["suppress"] else "--plugin"
        raise click.UsageError(f"{option} is for recordings, and {run} is not one")
    else:
        _view_run(run)


def _view_recording(recording: Path, given: dict[str, Any]) -> None:
    from workbench.tui.recording import RecordingViewer

    with common.exit_codes():
        app = RecordingViewer(recording, new_verdict(given))
    need_terminal()
    app.run()
    if app.failure:
        common.leave(common.Exit.USAGE, f"Error: cannot view {recording}: {app.failure}")
    sys.exit(app.return_code)


def _view_run(run: Path) -> None:
    from workbench.tui.replay import replay
    from workbench.tui.viewer import SavedViewer

    with common.exit_codes():
        catalog = replay(run)
    need_terminal()
    app = SavedViewer(catalog, saved=run.name)
    app.run()
    sys.exit(app.return_code)
