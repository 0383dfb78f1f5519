"""`workbench tui`: the one way into the UI, for any kind of file."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.base.errors import UsageError
from workbench.base.formats import SAVED, SCENARIOS, Format, check_input, saved_format
from workbench.cli import check, common

if TYPE_CHECKING:
    from workbench.tui.themed import Themed

_QUIT_TIMEOUT = 0.25
_SWITCH_INTERVAL = 0.0005  # a key waits this long for a thread, after each of its system calls

options = common.together(common.backend_option, common.set_option, check.judging_options)


@click.command("tui")
@common.paths_argument
@options
def command(paths: tuple[Path, ...], **given: Any) -> None:
    """Open scenarios, a recording or a saved run in the terminal UI.

    With no PATHS, it shows the bundled scenarios. Given two recordings or two saved runs, it shows
    what is new or fixed in the second.
    """
    open_ui(paths, given)


def open_ui(paths: Sequence[Path], given: Mapping[str, Any]) -> None:
    with common.exit_codes():
        _check(paths, given)
        app = _app_for(paths, given)
        common.need_terminal("workbench run and workbench check work without one")
        while True:
            is_stuck = not _run(app)
            if app.failure:
                raise UsageError(app.failure)
            if not app.next_file:
                break
            app = _app_for([app.next_file], given)
    if is_stuck:  # Textual's threads are not daemons: one that reads a long file would hold us up
        os._exit(app.return_code or 0)
    sys.exit(app.return_code)


def _check(paths: Sequence[Path], given: Mapping[str, Any]) -> None:
    for path in paths:
        check_input(path, *SCENARIOS, *SAVED)
    kinds = {saved_format(path) for path in paths}
    if kinds - {None} and (len(kinds) > 1 or len(paths) > 2):
        raise UsageError(
            "give scenarios, one recording or saved run, or two of one kind to compare"
        )
    for option in ("suppress", "baseline"):
        if given[option] and Format.RECORDING not in kinds:
            raise UsageError(f"--{option} is for recordings")
    if given["variables"] and kinds - {None}:
        raise UsageError("--set is for scenarios")
    if given["variables"]:  # a misspelled one would otherwise change nothing, in silence
        from workbench.runner.suite import load_suite

        load_suite(paths, common.load_plugins(given["plugins"]), given["variables"])


def _app_for(paths: Sequence[Path], given: Mapping[str, Any]) -> "Themed":
    app: Themed
    if not (kind := saved_format(paths[-1]) if paths else None):
        from workbench.tui.app import Workbench

        sys.setswitchinterval(_SWITCH_INTERVAL)
        return Workbench(paths, given["backend"], given["plugins"], given["variables"])
    if kind is Format.RECORDING:
        from workbench.tui.recording.app import RecordingViewer

        app = RecordingViewer(paths[-1], check.judging_arguments(given))
    else:
        from workbench.tui.replay import replay
        from workbench.tui.viewer import SavedViewer

        app = SavedViewer(replay(paths[-1]), saved=paths[-1].name)
    app.earlier = paths[0] if len(paths) > 1 else None
    return app


def _run(app: "Themed") -> bool:
    """Whether its threads have ended too."""
    import asyncio

    loop = asyncio.new_event_loop()
    loop.run_until_complete(app.run_async())
    threads = loop.create_task(loop.shutdown_default_executor())
    loop.run_until_complete(asyncio.wait([threads], timeout=_QUIT_TIMEOUT))
    return threads.done()
