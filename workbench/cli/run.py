"""`workbench run`."""

import signal
from pathlib import Path

import click

from workbench.cli import common
from workbench.cli.common import Exit

_REPORT = click.Path(path_type=Path)


@click.command("run")
@common.paths_argument
@common.backend_option
@common.plugin_option
@common.set_option
@common.keyword_option
@common.tag_option
@click.option("-x", "stop_early", is_flag=True, help="Stop at the first case that fails.")
@click.option("-q", "--quiet", is_flag=True, help="Show only failures and the summary.")
@click.option("--strict", is_flag=True, help="Fail what is skipped or unjudged.")
@click.option(
    "--unchecked",
    is_flag=True,
    help="Also let each hazard through to the driver, and say what it did.",
)
@click.option("--json", "json_path", type=_REPORT, help="Write a JSON report.")
def command(
    paths: tuple[Path, ...],
    backend: str,
    plugins: tuple[Path, ...],
    variables: dict[str, str],
    keyword: str,
    tags: tuple[str, ...],
    stop_early: bool,
    quiet: bool,
    strict: bool,
    unchecked: bool,
    json_path: Path | None,
) -> None:
    """Run scenarios without the UI. With no PATHS, run the bundled ones."""
    from workbench.runner.worker import Worker

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The worker starts up while this process imports the rest and reads the files.
    with Worker(backend, plugins) as worker, common.exit_codes():
        from workbench.reports.console import ConsoleReport
        from workbench.reports.json_report import JsonReport
        from workbench.runner.batch import Options, run_batch
        from workbench.runner.events import Listener, summarize
        from workbench.runner.suite import select

        registry = common.load_plugins(plugins)
        cases = select(
            common.load_files(paths, registry, variables), keyword, tags, bundled=not paths
        )
        listeners: list[Listener] = [JsonReport(json_path)] if json_path else []
        listeners += [*registry.listeners, ConsoleReport(quiet=quiet)]
        if not cases:
            common.leave(Exit.NOTHING, "No case is selected.")
        options = Options(strict, unchecked, stop_early, detail=bool(registry.listeners))
        summary = summarize(run_batch(worker, cases, options, listeners))
    if summary["failed"] or summary["error"]:
        common.leave(Exit.FAILED)
    common.leave(Exit.OK if summary["passed"] else Exit.NOTHING)
