"""workbench check, and what the other commands on recordings share with it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.base.formats import Format
from workbench.cli.common import Exit, InputFile, Reporting, exit_codes, leave, say

if TYPE_CHECKING:
    from workbench.findings.outputs import RecordOutputs
    from workbench.findings.verdict import Verdict

_OUTPUT = click.Path(path_type=Path)

recording_argument = click.argument("recording", type=InputFile(Format.RECORDING))
json_option = click.option("--json", type=_OUTPUT, help="Also write the report as JSON.")
junit_option = click.option("--junit", type=_OUTPUT, help="Also write the report as JUnit XML.")
suppress_option = click.option(
    "--suppress", multiple=True, type=InputFile(), help="Silence the findings that this file lists."
)
no_defaults_option = click.option(
    "--no-default-suppressions",
    "no_defaults",
    is_flag=True,
    help="Also report what is known to be harmless in vendors' libraries.",
)
strict_option = click.option("--strict", is_flag=True, help="Fail if anything is unjudged.")


def outputs_of(given: Mapping[str, Any]) -> "RecordOutputs":
    from workbench.findings.outputs import RecordOutputs

    return RecordOutputs(given)


@contextmanager
def reading(recording: Path, verb: str) -> Iterator[None]:
    from workbench.trace.events import Damaged

    try:
        with exit_codes():
            yield
    except Damaged as error:
        leave(Exit.USAGE, f"Error: cannot {verb} {recording}: {error}")


def conclude(
    verdict: "Verdict",
    outputs: "RecordOutputs",
    *,
    strict: bool,
    err: bool = False,
    interrupted: bool = False,
) -> Exit:
    from workbench.findings import report

    try:
        say(report.text(verdict), err=err)
    finally:  # even if that went to a closed pipe
        outputs.write(verdict, strict=strict, interrupted=interrupted)
    if interrupted:
        return Exit.INTERRUPTED
    if verdict.findings or verdict.exit or (strict and verdict.unjudged):
        return Exit.FAILED
    return Exit.OK if verdict.recorded and not verdict.blind else Exit.NOTHING


@click.command("check", cls=Reporting, outputs=outputs_of)
@recording_argument
@json_option
@junit_option
@suppress_option
@no_defaults_option
@strict_option
def command(
    recording: Path,
    suppress: tuple[Path, ...],
    no_defaults: bool,
    strict: bool,
    outputs: "Callable[[], RecordOutputs]",
    **paths: Path | None,
) -> None:
    """Check a recording again. It needs no GPU."""
    from workbench.findings import suppressions
    from workbench.findings.verdict import judge
    from workbench.trace import file

    with reading(recording, "check"):
        outputs().claim([recording, *suppress])
        verdict = judge(
            file.records(recording), suppressions.load(suppress, defaults=not no_defaults)
        )
        leave(conclude(verdict, outputs(), strict=strict))
