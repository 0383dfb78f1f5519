"""workbench check"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.common import Exit, exit_codes, leave, say

if TYPE_CHECKING:
    from workbench.record.verdict import Verdict

json_option = click.option(
    "--json", "json_path", type=click.Path(path_type=Path), help="Also write the report as JSON."
)
strict_option = click.option("--strict", is_flag=True, help="Fail if anything is unjudged.")


def check_output(path: Path | None, inputs: Iterable[Path]) -> None:
    from workbench.reports.files import check_spares, check_writable

    if path:
        check_spares(path, inputs)
        check_writable(path)


def conclude(verdict: "Verdict", json_path: Path | None, *, strict: bool, err: bool) -> Exit:
    from workbench.record import report
    from workbench.reports.files import replacing

    say(report.text(verdict), err=err)
    if json_path:
        with replacing(json_path) as file:
            file.write(json.dumps(report.as_json(verdict), indent=1) + "\n")
    if verdict.findings or verdict.exit or (strict and verdict.unjudged):
        return Exit.FAILED
    return Exit.OK if verdict.recorded else Exit.NOTHING


@click.command("check")
@click.argument("recording", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
@strict_option
def command(recording: Path, json_path: Path | None, strict: bool) -> None:
    """Check a recording again. It needs no GPU."""
    from workbench.record import file
    from workbench.record.events import Damaged
    from workbench.record.verdict import judge

    with exit_codes():
        check_output(json_path, [recording])
        try:
            with recording.open("rb") as opened:
                verdict = judge(file.read(opened))
        except Damaged as error:
            leave(Exit.USAGE, f"Error: cannot check {recording}: {error}")
        leave(conclude(verdict, json_path, strict=strict, err=False))
