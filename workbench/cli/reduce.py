"""workbench reduce"""

from pathlib import Path
from typing import Any

import click

from workbench.base.formats import Format
from workbench.cli.check import (
    finding_option,
    judging_inputs,
    judging_options,
    new_verdict,
    numbered,
    reading,
)
from workbench.cli.common import Exit, InputFile, backend_option, leave, say


@click.command("reduce")
@click.argument("recording", type=InputFile(Format.RECORDING))
@finding_option
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Write them here, and not to stdout."
)
@judging_options
@backend_option
def command(recording: Path, number: int, output: Path | None, backend: str, **given: Any) -> None:
    """Write a finding of a recording as two short scenarios: the bug, and its fix."""
    from workbench.base.files import Output
    from workbench.findings import report, words
    from workbench.reduce.file import check_output, reduce
    from workbench.reduce.steps import NotReducible
    from workbench.trace.reader import Recordings

    with reading("reduce"):
        if output:
            check_output(Output(output, Format.REDUCED), [recording, *judging_inputs(given)])
        verdict = new_verdict(given).check(Recordings([recording]))
        if not verdict.findings:
            leave(Exit.NOTHING, f"There is nothing to reduce: {report.summary(verdict)}")
        finding = numbered(verdict, number)
        try:
            reduced = reduce(recording, finding, backend)
        except NotReducible as reason:
            leave(Exit.FAILED, f"Error: cannot reduce finding {number}: {reason}")
        if output:
            Output(output, Format.REDUCED).write(reduced.text)
        else:
            click.echo(reduced.text.encode(), nl=False)
        say(words.title(finding), err=not output)
        say(f"wrote {output}: " * bool(output) + reduced.summary, err=not output)
