"""workbench record"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.check import (
    check_outputs,
    conclude,
    json_option,
    junit_option,
    no_defaults_option,
    strict_option,
    suppress_option,
)
from workbench.cli.common import Exit, exit_codes, leave

if TYPE_CHECKING:
    from workbench.record.events import Record
    from workbench.record.file import Writer
    from workbench.record.verdict import Question


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("program", nargs=-1, required=True, metavar="-- PROGRAM [ARGS]...")
@click.option("--save", type=click.Path(path_type=Path), help="Keep the recording in this file.")
@click.option("--calls-only", is_flag=True, help="Leave what kernels touch unmeasured.")
@json_option
@junit_option
@suppress_option
@no_defaults_option
@strict_option
def command(
    program: tuple[str, ...],
    save: Path | None,
    calls_only: bool,
    json_path: Path | None,
    junit: Path | None,
    suppress: tuple[Path, ...],
    no_defaults: bool,
    strict: bool,
) -> None:
    """Run a CUDA program as it is, and find the races between its streams and with the CPU.

    The report goes to stderr.
    """
    from workbench.backends.driver import Unavailable
    from workbench.record import suppressions
    from workbench.record.file import Writer
    from workbench.record.program import Program
    from workbench.record.verdict import judge
    from workbench.reports.files import replacing_bytes

    with exit_codes(), ExitStack() as saving:
        outputs = {"--save": save, "--json": json_path, "--junit": junit}
        check_outputs(outputs, [*map(Path, program), *suppress])
        entries = suppressions.load(suppress, defaults=not no_defaults)
        try:
            running = Program(program, calls_only=calls_only)
            records: Iterable[Record | Question] = saving.enter_context(closing(running.run()))
            if save:
                file = saving.enter_context(replacing_bytes(save))
                records = _saved(records, saving.enter_context(closing(Writer(file))))
            verdict = judge(records, entries)
        except Unavailable as error:
            leave(Exit.UNAVAILABLE, f"Recording is unavailable: {error}")
        try:
            code = conclude(
                verdict, json_path, junit, strict=strict, err=True, interrupted=running.interrupted
            )
        finally:
            saving.close()  # the recording is kept even if the report cannot be written
    leave(code)


def _saved(
    records: "Iterable[Record | Question]", writer: "Writer"
) -> "Iterator[Record | Question]":
    from workbench.record.verdict import Question

    for record in records:
        if not isinstance(record, Question):
            writer.write(record)
        yield record
