"""workbench check, and what the other commands on recordings share with it."""

import gc
import os
import platform
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.base.formats import Format, saved_format
from workbench.base.text import counted
from workbench.cli.common import (
    Exit,
    InputFile,
    Reporting,
    exit_codes,
    leave,
    plugin_option,
    say,
    together,
)

if TYPE_CHECKING:
    from workbench.findings.finding import Finding
    from workbench.findings.outputs import RecordOutputs
    from workbench.findings.saved_report import SavedReport
    from workbench.findings.verdict import Verdict


class OutputName(click.Path):
    """So that each process of a job can name a file of its own, as with NVIDIA's tools."""

    def __init__(self) -> None:
        super().__init__(path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        def expand(match: re.Match[str]) -> str:
            if not (name := match[1]):
                return {"%h": platform.node(), "%p": str(os.getpid()), "%%": "%"}[match[0]]
            return os.environ.get(name) or self.fail(f"the variable {name} is not set", param, ctx)

        return super().convert(re.sub(r"%q\{(\w+)\}|%[hp%]", expand, str(value)), param, ctx)


report_options = together(
    click.option("--json", type=OutputName(), help="Also write the report as JSON."),
    click.option("--junit", type=OutputName(), help="Also write the report as JUnit XML."),
    click.option("--sarif", type=OutputName(), help="Also write the report as SARIF."),
    click.option("--html", type=OutputName(), help="Also write the report as one HTML page."),
    click.option("--trace", type=OutputName(), help="Also write the calls as a Perfetto trace."),
    click.option("--strict", is_flag=True, help="Fail if anything is unjudged."),
)
finding_option = click.option(
    "--finding",
    "number",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Which one, as the report numbers them. By default the first.",
)
rule_options = together(
    click.option(
        "--suppress",
        multiple=True,
        type=InputFile(),
        help="Silence the findings that this file lists.",
    ),
    click.option(
        "--no-default-suppressions",
        "no_defaults",
        is_flag=True,
        help="Also report what is known to be harmless in vendors' libraries.",
    ),
    plugin_option,
)
judging_options = together(
    click.option(
        "--baseline",
        type=InputFile(Format.RECORDING, Format.RECORDING_REPORT),
        help="Report only the findings that this JSON report or recording lacks.",
    ),
    rule_options,
)


def new_verdict(given: Mapping[str, Any]) -> "Verdict":
    """By the judging options."""
    from workbench.checker.calls import Unseen
    from workbench.findings import suppressions
    from workbench.findings.verdict import Verdict
    from workbench.plugins import Plugins
    from workbench.trace.calls import NO_CALL

    gc.set_threshold(100_000)  # checking makes many objects, and next to no cycles
    plugins = Plugins(given["plugins"])
    if any(Path(each.origin) in plugins.files for each in plugins.broken):
        leave(Exit.USAGE, "Error: " + "\n".join(plugins.complaints))
    for complaint in plugins.complaints:
        say(complaint, err=True)
    entries = suppressions.load(given["suppress"], plugins.rules, defaults=not given["no_defaults"])
    earlier = given.get("baseline") and saved_report(given["baseline"], given)
    verdict = Verdict(
        entries, plugins.rules, plugins.panels, earlier.baseline() if earlier else None
    )
    verdict.judge([Unseen(NO_CALL, "plugin") for _ in plugins.broken])
    return verdict


def saved_report(path: Path, given: Mapping[str, Any]) -> "SavedReport":
    """A recording is judged afresh, by the same rules."""
    from workbench.findings.saved_report import read_report, report_of
    from workbench.trace.reader import Recordings

    if saved_format(path) is not Format.RECORDING:
        return read_report(path)
    with reading("read"):
        return report_of(new_verdict({**given, "baseline": None}).check(Recordings([path])))


def judging_inputs(given: Mapping[str, Any]) -> list[Path]:
    return [*given["suppress"], *given["plugins"], *filter(None, [given["baseline"]])]


def judging_arguments(given: Mapping[str, Any]) -> list[str]:
    """The judging options, for another process."""
    return [
        *(f"--suppress={path}" for path in given["suppress"]),
        *(f"--plugin={path}" for path in given["plugins"]),
        *[f"--baseline={given['baseline']}"] * bool(given["baseline"]),
        *["--no-default-suppressions"] * given["no_defaults"],
    ]


def numbered(verdict: "Verdict", number: int) -> "Finding":
    if number > len(verdict.findings):
        has = counted(len(verdict.findings), "finding")
        leave(Exit.USAGE, f"Error: there is no finding {number}: the report has {has}")
    return verdict.findings[number - 1]


def outputs_of(given: Mapping[str, Any]) -> "RecordOutputs":
    from workbench.findings.outputs import RecordOutputs

    return RecordOutputs(given)


@contextmanager
def reading(verb: str) -> Iterator[None]:
    from workbench.trace.events import Damaged

    try:
        with exit_codes():
            yield
    except Damaged as error:
        leave(Exit.USAGE, f"Error: cannot {verb} {error.path}: {error}")


def conclude(
    verdict: "Verdict",
    outputs: "RecordOutputs",
    *,
    strict: bool,
    live: bool = False,
    interrupted: bool = False,
    text: str | None = None,
) -> Exit:
    from workbench.findings import report

    try:
        say(text or report.text(verdict, printed=live), err=live)
    finally:  # even if that went to a closed pipe
        outputs.write(verdict, strict=strict, interrupted=interrupted)
    if interrupted:
        return Exit.INTERRUPTED
    if verdict.fails(strict=strict):
        return Exit.FAILED
    return Exit.NOTHING if verdict.is_broken else Exit.OK


@click.command("check", cls=Reporting, outputs=outputs_of)
@click.argument("recordings", nargs=-1, required=True, type=InputFile(Format.RECORDING))
@click.option(
    "--explain",
    type=click.IntRange(1),
    metavar="N",
    help="Show finding N with whole stacks, its memory's life and the waits that came near.",
)
@click.option("--feed", type=int, hidden=True, help="The socket of the UI that has started this.")
@report_options
@judging_options
def command(
    recordings: tuple[Path, ...],
    explain: int | None,
    feed: int | None,
    strict: bool,
    outputs: "Callable[[], RecordOutputs]",
    **given: Any,
) -> None:
    """Check a recording again, or those of all nodes of a job as one. It needs no GPU."""
    from workbench.findings.explain import explanation
    from workbench.trace.reader import Recordings

    with reading("check"):
        outputs().claim([*recordings, *judging_inputs(given)])
        verdict, text = outputs().follow(new_verdict(given)), None
        if feed is not None:
            from workbench.tui.feed.feed import check_for_ui

            check_for_ui(feed, verdict, Recordings(recordings))
            return
        verdict.check(Recordings(recordings))
        if explain:
            text = explanation(numbered(verdict, explain), explain, Recordings(recordings))
        leave(conclude(verdict, outputs(), strict=strict, text=text))
