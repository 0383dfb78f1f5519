"""workbench record"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli.check import check_output, conclude, json_option, strict_option
from workbench.cli.common import Exit, exit_codes, leave

if TYPE_CHECKING:
    from workbench.record.events import Record
    from workbench.record.file import Writer


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("program", nargs=-1, required=True, metavar="-- PROGRAM [ARGS]...")
@click.option("--save", type=click.Path(path_type=Path), help="Keep the recording in this file.")
@click.option("--calls-only", is_flag=True, help="Leave what kernels touch unmeasured.")
@json_option
@strict_option
def command(
    program: tuple[str, ...],
    save: Path | None,
    calls_only: bool,
    json_path: Path | None,
    strict: bool,
) -> None:
    """Run a CUDA program as it is, and find the races between its streams and with the CPU.

    The report goes to stderr.
    """
    from workbench.backends.driver import Unavailable
    from workbench.record.file import Writer
    from workbench.record.program import Program
    from workbench.record.verdict import judge
    from workbench.reports.files import replacing_bytes

    if save and json_path and save.resolve() == json_path.resolve():
        raise click.UsageError("--save and --json name the same file")
    with exit_codes(), ExitStack() as saving:
        for path in (save, json_path):
            check_output(path, map(Path, program))
        try:
            running = Program(program, calls_only=calls_only)
            records: Iterable[Record] = saving.enter_context(closing(running.run()))
            if save:
                file = saving.enter_context(replacing_bytes(save))
                records = _saved(records, saving.enter_context(closing(Writer(file))))
            verdict = judge(records)
        except Unavailable as error:
            leave(Exit.UNAVAILABLE, f"Recording is unavailable: {error}")
        try:
            code = conclude(verdict, json_path, strict=strict, err=True)
        finally:
            saving.close()  # the recording is kept even if the report cannot be written
    leave(Exit.INTERRUPTED if running.interrupted else code)


def _saved(records: "Iterable[Record]", writer: "Writer") -> "Iterator[Record]":
    for record in records:
        writer.write(record)
        yield record
