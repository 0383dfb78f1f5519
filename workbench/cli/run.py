"""`workbench run`."""

import signal
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.base.text import seconds_in
from workbench.cli import common
from workbench.cli.common import Exit

if TYPE_CHECKING:
    from workbench.node.dispatcher import Dispatcher
    from workbench.reports.outputs import RunOutputs
    from workbench.runner.batch import Options
    from workbench.runner.events import Listener
    from workbench.runner.plugins import Registry
    from workbench.scenario.loader import Case

_REPORT: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE"}
_REPORTS = ("json", "junit", "trace", "save", "html", "prometheus")
_NUMBER: dict[str, Any] = {"type": click.IntRange(1), "metavar": "N"}
_NODE_TIMEOUT = 180.0


def outputs_of(given: Mapping[str, Any], *, accept: bool = False) -> "RunOutputs":
    from workbench.reports.outputs import RunOutputs

    return RunOutputs(given, accept=accept)


def _duration(ctx: click.Context, param: click.Parameter, text: str | None) -> float:
    if text is None:
        return 0.0
    # No bare number: Slurm reads one as minutes, and scenarios as seconds.
    if not (seconds := seconds_in(text)):
        raise click.BadParameter("write a time above 0 with its unit, such as 90s, 30m or 1h30m")
    return seconds


# Those that `run` and `accept` share.
options = common.together(
    common.paths_argument,
    common.backend_option,
    common.plugin_option,
    common.set_option,
    common.keyword_option,
    common.tag_option,
    click.option("-x", "stop_early", is_flag=True, help="Stop at the first case that fails."),
    click.option("-q", "--quiet", is_flag=True, help="Show only failures and the summary."),
    click.option("--strict", is_flag=True, help="Fail what is skipped or unjudged."),
    click.option(
        "--unchecked",
        is_flag=True,
        help="Also let each hazard through to the driver, and say what it did.",
    ),
    click.option("--json", **_REPORT, help="Write a JSON report."),
    click.option("--junit", **_REPORT, help="Write JUnit XML."),
    click.option("--trace", **_REPORT, help="Write a trace for Perfetto."),
    click.option("--save", **_REPORT, help="Save the run for `workbench view`."),
    click.option("--html", **_REPORT, help="Write one page with the verdicts and plots."),
    click.option("--prometheus", **_REPORT, help="Write metrics for the textfile collector."),
    click.option(
        "--duration",
        metavar="TIME",
        callback=_duration,
        help="Burn in: run the suite over and over for this long, such as 30m.",
    ),
    click.option("--count", **_NUMBER, default=1, help="Run the suite this many times over."),
    click.option("-j", "--jobs", **_NUMBER, help="Run this many cases at once."),
    click.option("--each-device", is_flag=True, help="Run every one-device case on each GPU."),
    click.option(
        "--expect-devices",
        type=click.IntRange(0),
        metavar="N",
        default=0,
        help="Fail a machine with fewer real GPUs.",
    ),
    click.option(
        "--cluster",
        metavar="ADDRESS",
        help="Run on every node of this Dask scheduler; `local` starts a small cluster.",
    ),
    click.option(
        "--nodes", **_NUMBER, help="Wait for this many nodes, and fail if there are fewer."
    ),
    click.option(
        "--node-timeout",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help=f"Give up on a node that is this late (default {_NODE_TIMEOUT:.0f}).",
    ),
)


@click.command("run", cls=common.Reporting, outputs=outputs_of)
@options
def command(**given: Any) -> None:
    """Run scenarios without the UI. With no PATHS, run the bundled ones."""
    done = start(given | {"jobs": given["jobs"] or 1}, accept=False)
    statuses = {result["status"] for result in done.results}
    if statuses & {"failed", "error"}:
        common.leave(Exit.FAILED)
    common.leave(Exit.OK if "passed" in statuses else Exit.NOTHING)


def start(given: dict[str, Any], *, accept: bool) -> "Dispatcher":
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    return _run(accept=accept, **{k: v for k, v in given.items() if k not in _REPORTS})


def _run(
    outputs: "Callable[[], RunOutputs]",
    accept: bool,
    backend: str,
    paths: tuple[Path, ...],
    plugins: tuple[Path, ...],
    variables: dict[str, str],
    keyword: str,
    tags: tuple[str, ...],
    quiet: bool,
    cluster: str | None,
    nodes: int | None,
    node_timeout: float | None,
    **settings: Any,
) -> "Dispatcher":
    from workbench.runner.worker import Worker

    if cluster == "":  # as from a variable that is not set: one machine must not pass for a fleet
        raise click.UsageError("--cluster needs an address, or local")
    if not cluster and (nodes or node_timeout):
        raise click.UsageError("--nodes and --node-timeout go with --cluster")
    if settings["duration"] and settings["count"] > 1:
        raise click.UsageError("give --duration or --count, not both")
    with ExitStack() as stack:
        # The worker starts up while this process imports the rest and reads the files.
        worker = None if cluster else stack.enter_context(Worker(backend, plugins))
        stack.enter_context(common.exit_codes())
        from workbench.node.dispatcher import run_batch
        from workbench.reports.console import ConsoleReport
        from workbench.runner.batch import Options
        from workbench.runner.suite import select

        registry = common.load_plugins(plugins)
        if accept and registry.broken:
            common.leave(Exit.USAGE, "Error: a plugin did not load, so the suite may lack a part")
        files = common.load_files(paths, registry, variables, accept=accept)
        outputs().claim(common.inputs_of(files, registry))
        cases = select(files, keyword, tags, bundled=not (paths or accept), accept=accept)
        listeners = outputs().listeners()
        listeners += [*registry.listeners, ConsoleReport(quiet, settings["duration"])]
        detail = bool(outputs().by_option.keys() & {"trace", "save"} or registry.listeners)
        plotted = outputs().by_option.keys() & {"html", "prometheus"}
        telemetry = bool(accept or cluster or plotted or settings["duration"])
        options = Options(**settings, detail=detail, telemetry=telemetry, accept=accept)
        if worker:
            return run_batch(worker, cases, options, listeners, lambda: registry.monitors)
        where = (str(cluster), nodes or 0, node_timeout or _NODE_TIMEOUT)
        return _on_cluster(where, backend, cases, options, registry, listeners)


def _on_cluster(
    where: tuple[str, int, float],
    backend: str,
    cases: "list[Case]",
    options: "Options",
    registry: "Registry",
    listeners: "list[Listener]",
) -> "Dispatcher":
    from workbench.node.cluster import Cluster, ClusterUnavailable, run_cluster
    from workbench.node.fleet import Order
    from workbench.runner.attachments import attachments

    files = attachments(cases, registry.operations, registry.files)
    order = Order(backend, cases, options, list(registry.files), files)
    try:
        return run_cluster(Cluster(*where), order, listeners)
    except ClusterUnavailable as error:
        common.leave(Exit.UNAVAILABLE, f"The cluster is unavailable: {error}")
