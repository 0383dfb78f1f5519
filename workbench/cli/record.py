"""workbench record"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.base.errors import BackendUnavailable
from workbench.cli.check import (
    conclude,
    json_option,
    junit_option,
    no_defaults_option,
    outputs_of,
    strict_option,
    suppress_option,
)
from workbench.cli.common import Exit, Reporting, exit_codes, leave

if TYPE_CHECKING:
    from workbench.findings.outputs import RecordOutputs
    from workbench.findings.verdict import Question
    from workbench.trace.events import Record
    from workbench.trace.file import Writer


@click.command(
    "record", cls=Reporting, outputs=outputs_of, context_settings={"allow_interspersed_args": False}
)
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
    calls_only: bool,
    suppress: tuple[Path, ...],
    no_defaults: bool,
    strict: bool,
    outputs: "Callable[[], RecordOutputs]",
    **paths: Path | None,
) -> None:
    """Run a CUDA program, unmodified, and find the races between its streams and with the CPU.

    The report goes to stderr.
    """
    from workbench.findings import suppressions
    from workbench.findings.verdict import judge
    from workbench.record.program import Program
    from workbench.trace.file import Writer

    with exit_codes(), ExitStack() as saving:
        outputs().claim([*(Path(word.rpartition("=")[2]) for word in program), *suppress])
        entries = suppressions.load(suppress, defaults=not no_defaults)
        try:
            running = Program(program, calls_only=calls_only)
            records: Iterable[Record | Question] = saving.enter_context(closing(running.run()))
            if save := outputs().by_option.get("save"):
                file = saving.enter_context(save.open_bytes())
                records = _saved(records, saving.enter_context(closing(Writer(file))))
            verdict = judge(records, entries)
        except BackendUnavailable as error:
            leave(Exit.UNAVAILABLE, f"Recording is unavailable: {error}")
        try:
            code = conclude(
                verdict, outputs(), strict=strict, err=True, interrupted=running.interrupted
            )
        finally:
            saving.close()  # the recording is kept even if the report cannot be written
    leave(code)


def _saved(
    records: "Iterable[Record | Question]", writer: "Writer"
) -> "Iterator[Record | Question]":
    from workbench.findings.verdict import Question

    for record in records:
        if not isinstance(record, Question):
            writer.write(record)
        yield record
