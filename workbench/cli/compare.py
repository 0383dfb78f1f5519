"""`workbench compare`."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.base.formats import Format, format_of, saved_format
from workbench.base.text import counted, listed
from workbench.cli import check, common
from workbench.cli.common import Exit
from workbench.cli.run import outputs_of

if TYPE_CHECKING:
    from workbench.base.outputs import Outputs
    from workbench.reports.samples import Run

_RECORDED = Format.RECORDING, Format.RECORDING_REPORT


def _share(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if 0 <= (percent := float(text.removesuffix("%"))) < 100:
            return percent / 100
    except ValueError:
        pass
    raise click.BadParameter("write a percentage under 100, such as 5%")


@click.command("compare", cls=common.Reporting, outputs=outputs_of)
@click.argument(
    "reports", nargs=-1, required=True, type=common.InputFile(Format.RUN_REPORT, *_RECORDED)
)
@click.option(
    "--tolerance",
    metavar="PERCENT",
    callback=_share,
    help="A speed passes if it is sure to have dropped by no more than this: "
    "by default its step's max_sag, or 5%.",
)
@click.option("--fleet", is_flag=True, help="The reports are of different nodes: compare these.")
@click.option(
    "--html",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write one page with the differences and the reports.",
)
@check.rule_options
def command(
    reports: tuple[Path, ...],
    tolerance: float | None,
    fleet: bool,
    html: Path | None,
    outputs: "Callable[[], Outputs]",
    **given: Any,
) -> None:
    """Find regressions between recordings, or in the JSON reports of `run` and `accept`.

    Given two recordings or their JSON reports, it lists the new, remaining and fixed findings.

    Otherwise each later report is compared with the first. In a single report, the nodes and
    devices are compared with each other. It also names a GPU whose driver, firmware or links
    differ.
    """
    formats = [saved_format(path) or format_of(path) for path in reports]
    if any(each in _RECORDED for each in formats):
        from workbench.cli.compare_recordings import compare

        if len(reports) != 2 or Format.RUN_REPORT in formats:
            raise click.UsageError("give two recordings or their JSON reports, the earlier first")
        if tolerance is not None or fleet or html:
            raise click.UsageError("--tolerance, --fleet and --html are for the reports of runs")
        common.leave(compare(reports[0], reports[1], given))
    if any(given.values()):
        raise click.UsageError("suppressions and plugins are for recordings")
    from workbench.reports.compare import (
        CHANGED,
        ODD,
        REGRESSED,
        UNDECIDED,
        among,
        between,
        odd_sections,
    )
    from workbench.reports.samples import read_report

    with common.exit_codes():
        outputs().claim(reports)
        read = [read_report(path) for path in reports]
    with _reading(reports):
        odd = odd_sections([report.data for report in read])
        runs = [report.run for report in read]
        first, *later = [_merged(reports, runs)] if fleet else runs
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
    found = [
        (f"{reports[0]} -> {path}", between(first, run, tolerance))
        for path, run in zip(reports[1:], later, strict=False)
    ] or [(f"Among the nodes and devices of {listed(reports)}", among(first, tolerance))]
    sections = [
        (heading, sorted(changes, key=lambda change: change.mark))
        for heading, changes in [*found, *odd]
    ]
    marks = Counter[str]()
    for heading, changes in sections:
        common.say(heading)
        for case, place, text, mark in changes:
            common.say(f"{mark:<10} {case} ({place})\n{'':<10} {text}")
            marks[mark] += 1
    for text in unfinished:
        common.say(f"{'UNFINISHED':<10} {text}")
    counts = [counted(marks[REGRESSED], "regression")]
    counts += [f"{counted(marks[UNDECIDED], 'speed')} undecided"] * bool(marks[UNDECIDED])
    counts += [counted(len(unfinished), "unfinished report")] * bool(unfinished)
    counts += [f"{marks[ODD]} odd"] * bool(marks[ODD])
    counts += [counted(marks[CHANGED], "other change")]
    summary = f"{', '.join(counts)} in {counted(len(set(first).union(*later)), 'case')}"
    common.say(summary)
    passed = not (unfinished or marks[REGRESSED] or marks[UNDECIDED])
    if html:
        from jinja2 import UndefinedError

        from workbench.reports.html.page import page

        with _reading(reports, UndefinedError):
            data = {str(path): report.data for path, report in zip(reports, read, strict=True)}
            text = page(data, sections, comparison=(summary, passed))
        outputs().by_option["html"].write(text)
        outputs().settle("html")
    common.leave(Exit.OK if passed else Exit.FAILED)


def _merged(reports: tuple[Path, ...], runs: "list[Run]") -> "Run":
    merged: Run = {}
    for path, run in zip(reports, runs, strict=True):
        for case, samples in run.items():
            for place in merged.setdefault(case, {}).keys() & samples.keys():
                common.leave(
                    Exit.USAGE, f"Error: {path} has {place} again, but --fleet takes each once"
                )
            merged[case] |= samples
    return merged


@contextmanager
def _reading(reports: tuple[Path, ...], *also: type[Exception]) -> Iterator[None]:
    """Around what looks at parts of the reports that loading them did not."""
    from workbench.reports.samples import DAMAGE

    errors: tuple[type[Exception], ...] = (*DAMAGE, *also)
    try:
        with common.exit_codes():
            yield
    except errors:
        common.leave(Exit.USAGE, f"Error: {listed(reports, 'or')} is damaged")
