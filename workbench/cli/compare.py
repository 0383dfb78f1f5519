"""`workbench compare`."""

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
    help="A rate must move by more than this, and by more than its own spread.",
)
def command(reports: tuple[Path, ...], tolerance: float) -> None:
    """Find regressions in the JSON reports of `run`.

    Each later report is held against the first. In a single report, the nodes and devices are
    held against each other.
    """
    from workbench.reports.compare import among, between
    from workbench.reports.samples import read_report
    from workbench.text import counted

    with common.exit_codes():
        first, *later = map(read_report, reports)
    if not first:
        common.leave(Exit.NOTHING, f"{reports[0]} holds no case.")
    if not later and len({place for samples in first.values() for place in samples}) < 2:
        message = "holds one node and device: give a second report, or run with --each-device"
        common.leave(Exit.USAGE, f"Error: {reports[0]} {message}")
    sections = [
        (f"{reports[0]} -> {path}", between(first, run, tolerance))
        for path, run in zip(reports[1:], later, strict=True)
    ] or [(f"Among the nodes and devices of {reports[0]}", among(first, tolerance))]
    worse = other = 0
    for heading, changes in sections:
        common.say(heading)
        for change in sorted(changes, key=lambda change: not change.worse):
            mark = "REGRESSED" if change.worse else "changed"
            common.say(f"{mark:<10} {change.case} ({change.place})\n{'':<10} {change.text}")
            worse, other = worse + change.worse, other + (not change.worse)
    counts = f"{counted(worse, 'regression')}, {counted(other, 'other change')}"
    common.say(f"{counts} in {counted(len(set(first).union(*later)), 'case')}")
    common.leave(Exit.FAILED if worse else Exit.OK)
