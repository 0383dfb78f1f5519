"""workbench check, and what the other commands on recordings share with it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.common import Exit, exit_codes, leave, say

if TYPE_CHECKING:
    from workbench.record.verdict import Verdict

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(path_type=Path)

recording_argument = click.argument("recording", type=_INPUT)
json_option = click.option(
    "--json", "json_path", type=_OUTPUT, help="Also write the report as JSON."
)
junit_option = click.option("--junit", type=_OUTPUT, help="Also write the report as JUnit XML.")
suppress_option = click.option(
    "--suppress", multiple=True, type=_INPUT, help="Silence the findings that this file lists."
)
no_defaults_option = click.option(
    "--no-default-suppressions",
    "no_defaults",
    is_flag=True,
    help="Also report what is known to be harmless in vendors' libraries.",
)
strict_option = click.option("--strict", is_flag=True, help="Fail if anything is unjudged.")


def check_outputs(outputs: dict[str, Path | None], inputs: Iterable[Path]) -> None:
    from workbench.reports.files import check_spares, check_writable, is_stream

    given, inputs = {option: path for option, path in outputs.items() if path}, list(inputs)
    for (option, path), (other, its) in combinations(given.items(), 2):
        if path.resolve() == its.resolve() and not is_stream(path):
            raise click.UsageError(f"{option} and {other} name the same file")
    for path in given.values():
        check_spares(path, inputs)
        check_writable(path)


@contextmanager
def reading(recording: Path, verb: str) -> Iterator[None]:
    from workbench.record.events import Damaged

    try:
        with exit_codes():
            yield
    except Damaged as error:
        leave(Exit.USAGE, f"Error: cannot {verb} {recording}: {error}")


def conclude(
    verdict: "Verdict",
    json_path: Path | None,
    junit: Path | None,
    *,
    strict: bool,
    err: bool = False,
    interrupted: bool = False,
) -> Exit:
    from workbench.record import report
    from workbench.record.json_report import as_json
    from workbench.record.junit import as_junit
    from workbench.reports.files import replacing

    say(report.text(verdict), err=err)
    if json_path:
        with replacing(json_path) as file:
            file.write(json.dumps(as_json(verdict), indent=1) + "\n")
    if junit:
        with replacing(junit) as file:
            file.write(as_junit(verdict, strict=strict, interrupted=interrupted))
    if interrupted:
        return Exit.INTERRUPTED
    if verdict.findings or verdict.exit or (strict and verdict.unjudged):
        return Exit.FAILED
    return Exit.OK if verdict.recorded and not verdict.blind else Exit.NOTHING


@click.command("check")
@recording_argument
@json_option
@junit_option
@suppress_option
@no_defaults_option
@strict_option
def command(
    recording: Path,
    json_path: Path | None,
    junit: Path | None,
    suppress: tuple[Path, ...],
    no_defaults: bool,
    strict: bool,
) -> None:
    """Check a recording again. It needs no GPU."""
    from workbench.record import file, suppressions
    from workbench.record.verdict import judge

    with reading(recording, "check"):
        check_outputs({"--json": json_path, "--junit": junit}, [recording, *suppress])
        verdict = judge(
            file.records(recording), suppressions.load(suppress, defaults=not no_defaults)
        )
        leave(conclude(verdict, json_path, junit, strict=strict))
