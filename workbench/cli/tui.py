"""`workbench tui`."""

import os
import sys
from pathlib import Path

import click

from workbench.base.formats import SCENARIOS, Format, check_input, format_of
from workbench.cli import common
from workbench.cli.common import Exit

SAVED = (Format.RECORDING, Format.SAVED_RUN)
_QUIT_TIMEOUT = 0.25


def need_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        common.leave(Exit.USAGE, "Error: the UI needs a terminal; workbench run works without one")


@click.command("tui")
@common.paths_argument
@common.backend_option
@common.plugin_option
@common.set_option
def command(
    paths: tuple[Path, ...], backend: str, plugins: tuple[Path, ...], variables: dict[str, str]
) -> None:
    """Open the terminal UI. With no PATHS, it shows the bundled scenarios.

    A recording or a saved run opens as in `workbench view`.
    """
    if len(paths) == 1 and format_of(paths[0]) in SAVED:
        from workbench.cli import view

        click.get_current_context().invoke(
            view.command,
            run=paths[0],
            suppress=(),
            plugins=plugins * (format_of(paths[0]) is Format.RECORDING),
        )
    with common.exit_codes():
        for path in paths:
            check_input(path, *SCENARIOS)
    need_terminal()
    if variables:  # a misspelled one would otherwise change nothing, in silence
        from workbench.runner.suite import load_suite

        with common.exit_codes():
            load_suite(paths, common.load_plugins(plugins), variables)
    import asyncio

    from workbench.tui.app import Workbench

    app = Workbench(paths, backend, plugins, variables)

    async def run() -> None:
        await app.run_async()
        # Textual's threads are not daemons: one that reads a long file would hold up the exit.
        threads = asyncio.create_task(asyncio.get_running_loop().shutdown_default_executor())
        await asyncio.wait([threads], timeout=_QUIT_TIMEOUT)
        if not threads.done():
            os._exit(app.return_code or 0)

    asyncio.run(run())
    sys.exit(app.return_code)
