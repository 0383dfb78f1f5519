"""`workbench view`."""

import sys
from pathlib import Path

import click

from workbench.base.formats import Format, format_of
from workbench.cli import common
from workbench.cli.check import no_defaults_option, suppress_option
from workbench.cli.tui import SAVED, need_terminal


@click.command("view")
@click.argument("run", metavar="FILE", type=common.InputFile(*SAVED))
@suppress_option
@no_defaults_option
def command(run: Path, suppress: tuple[Path, ...], no_defaults: bool) -> None:
    """Look at what `workbench record` or `workbench run` has saved. It needs no GPU."""
    if format_of(run) is Format.RECORDING:
        _view_recording(run, suppress, defaults=not no_defaults)
    elif suppress:
        raise click.UsageError(f"--suppress is for recordings, and {run} is not one")
    else:
        _view_run(run)


def _view_recording(recording: Path, suppress: tuple[Path, ...], *, defaults: bool) -> None:
    from workbench.findings import suppressions
    from workbench.tui.recording import RecordingViewer

    with common.exit_codes():
        app = RecordingViewer(recording, suppressions.load(suppress, defaults=defaults))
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
