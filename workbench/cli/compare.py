"""`workbench compare`."""

from collections import Counter
from pathlib import Path

import click

from workbench.cli import common
from workbench.cli.common import Exit


def _share(ctx: click.Context, param: click.Parameter, text: str) -> float:
    try:
        if 0 <= (percent := float(text.removesuffix("%"))) < 100:
            return percent / 100
    except ValueError:
        pass
    raise click.BadParameter("write a percentage under 100, such as 5%")


@click.command("compare")
@click.argument(
    "reports",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@click.option(
    "--tolerance",
    default="5%",
    metavar="PERCENT",
    show_default=True,
    callback=_share,
    help="A speed passes if it is sure to have dropped by no more than this.",
)
def command(reports: tuple[Path, ...], tolerance: float) -> None:
    """Find regressions in the JSON reports of `run`.

    Each later report is held against the first. In a single report, the nodes and devices are
    held against each other.
    """
    from workbench.reports.compare import CHANGED, REGRESSED, UNDECIDED, among, between
    from workbench.reports.samples import read_report
    from workbench.text import counted

    with common.exit_codes():
        read = [read_report(path) for path in reports]
    first, *later = (report.run for report in read)
    # A first report that -x cut short can still show that a later one is better.
    unfinished = [
        f"{path} {'was interrupted' if report.interrupted else 'stopped early'}, "
        f"with {report.not_run} not run"
        for at, (path, report) in enumerate(zip(reports, read, strict=True))
        if report.interrupted or (report.not_run and (at or not later))
    ]
    if not unfinished and not first:
        common.leave(Exit.NOTHING, f"{reports[0]} holds no case.")
    places = {place for samples in first.values() for place in samples}
    if not unfinished and not later and len(places) < 2:
        message = "holds one node and device: give a second report, or run with --each-device"
        common.leave(Exit.USAGE, f"Error: {reports[0]} {message}")
    sections = [
        (f"{reports[0]} -> {path}", between(first, run, tolerance))
        for path, run in zip(reports[1:], later, strict=True)
    ] or [(f"Among the nodes and devices of {reports[0]}", among(first, tolerance))]
    marks = Counter[str]()
    for heading, changes in sections:
        common.say(heading)
        for case, place, text, mark in sorted(changes, key=lambda change: change.mark):
            common.say(f"{mark:<10} {case} ({place})\n{'':<10} {text}")
            marks[mark] += 1
    for text in unfinished:
        common.say(f"{'UNFINISHED':<10} {text}")
    counts = [counted(marks[REGRESSED], "regression")]
    counts += [f"{counted(marks[UNDECIDED], 'speed')} undecided"] * bool(marks[UNDECIDED])
    counts += [counted(len(unfinished), "unfinished report")] * bool(unfinished)
    counts += [counted(marks[CHANGED], "other change")]
    common.say(f"{', '.join(counts)} in {counted(len(set(first).union(*later)), 'case')}")
    common.leave(Exit.FAILED if unfinished or marks[REGRESSED] or marks[UNDECIDED] else Exit.OK)
