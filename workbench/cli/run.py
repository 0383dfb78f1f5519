"""`workbench run`."""

import signal
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.cli import common
from workbench.cli.common import Exit
from workbench.model.findings import Finding

if TYPE_CHECKING:
    from workbench.reports.outputs import Outputs
    from workbench.runner.batch import Options
    from workbench.runner.events import CaseResult, Listener
    from workbench.runner.plugins import Registry
    from workbench.scenario.loader import Case

_REPORT: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE"}
_REPORTS = ("json", "junit", "trace", "save")
_NUMBER: dict[str, Any] = {"type": click.IntRange(1), "metavar": "N"}
_NODE_TIMEOUT = 180.0


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:
            lenient = click.Context(self, resilient_parsing=True, ignore_unknown_options=True)
            super().parse_args(lenient, args)
            _outputs(lenient.params).state(_why(error))
            raise


def _outputs(given: dict[str, Any]) -> "Outputs":
    from workbench.reports.outputs import Outputs

    return Outputs({flag: given.get(flag) for flag in _REPORTS}, given.get("backend") or "auto")


@click.command("run", cls=_Command)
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
@click.option("--json", **_REPORT, help="Write a JSON report.")
@click.option("--junit", **_REPORT, help="Write JUnit XML.")
@click.option("--trace", **_REPORT, help="Write a trace for Perfetto.")
@click.option("--save", **_REPORT, help="Save the run for `workbench view`.")
@click.option("--count", **_NUMBER, default=1, help="Run the suite this many times over.")
@click.option("-j", "--jobs", **_NUMBER, default=1, help="Run this many cases at once.")
@click.option("--each-device", is_flag=True, help="Run every one-device case on each GPU.")
@click.option(
    "--expect-devices",
    type=click.IntRange(0),
    metavar="N",
    default=0,
    help="Fail a machine with fewer real GPUs.",
)
@click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Run on every node of this Dask scheduler; `local` starts a small cluster.",
)
@click.option("--nodes", **_NUMBER, help="Wait for this many nodes, and fail if there are fewer.")
@click.option(
    "--node-timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help=f"Give up on a node that is this late (default {_NODE_TIMEOUT:.0f}).",
)
def command(**given: Any) -> None:
    """Run scenarios without the UI. With no PATHS, run the bundled ones."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    outputs = cache(partial(_outputs, given))  # not yet, as its imports would hold up the worker
    try:
        results = _run(outputs, **{k: v for k, v in given.items() if k not in _REPORTS})
    except BaseException as error:
        outputs().state(_why(error))
        raise
    statuses = {result["status"] for result in results}
    if statuses & {"failed", "error"}:
        common.leave(Exit.FAILED)
    common.leave(Exit.OK if "passed" in statuses else Exit.NOTHING)


def _why(error: BaseException) -> Finding:
    if isinstance(error, click.UsageError):
        return Finding("invalid-argument", error.format_message())
    if isinstance(error, common.Leaving) and error.message:
        kind = "driver-error" if error.code == Exit.UNAVAILABLE else "invalid-argument"
        return Finding(kind, error.message)
    reason = error if isinstance(error, Exception) else "it was interrupted"
    return Finding("crash", f"the run did not start: {reason}")


def _run(
    outputs: "Callable[[], Outputs]",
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
) -> "list[CaseResult]":
    from workbench.runner.worker import Worker

    if cluster == "":  # as from a variable that is not set: one machine must not pass for a fleet
        raise click.UsageError("--cluster needs an address, or local")
    if not cluster and (nodes or node_timeout):
        raise click.UsageError("--nodes and --node-timeout go with --cluster")
    with ExitStack() as stack:
        # The worker starts up while this process imports the rest and reads the files.
        worker = None if cluster else stack.enter_context(Worker(backend, plugins))
        stack.enter_context(common.exit_codes())
        from workbench.reports.console import ConsoleReport
        from workbench.runner.batch import Options, run_batch
        from workbench.runner.suite import select

        registry = common.load_plugins(plugins)
        files = common.load_files(paths, registry, variables)
        cases = select(files, keyword, tags, bundled=not paths)
        listeners = outputs().open(common.inputs_of(files, registry))
        listeners += [*registry.listeners, ConsoleReport(quiet=quiet)]
        if not cases:
            common.leave(Exit.NOTHING, "No case is selected.")
        detail = bool(outputs().paths.keys() & {"trace", "save"} or registry.listeners)
        options = Options(**settings, detail=detail)
        if worker:
            return run_batch(worker, cases, options, listeners)
        where = (str(cluster), nodes or 0, node_timeout or _NODE_TIMEOUT)
        return _on_cluster(where, backend, cases, options, registry, listeners)


def _on_cluster(
    where: tuple[str, int, float],
    backend: str,
    cases: "list[Case]",
    options: "Options",
    registry: "Registry",
    listeners: "list[Listener]",
) -> "list[CaseResult]":
    from workbench.runner.attachments import attachments
    from workbench.runner.cluster import Cluster, ClusterUnavailable, run_cluster
    from workbench.runner.node import Order

    files = attachments(cases, registry.operations, registry.files)
    order = Order(backend, cases, options, list(registry.files), files)
    try:
        return run_cluster(Cluster(*where), order, listeners)
    except ClusterUnavailable as error:
        common.leave(Exit.UNAVAILABLE, f"The cluster is unavailable: {error}")
