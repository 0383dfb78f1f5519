"""workbench reduce"""

from pathlib import Path

import click

from workbench.cli.check import no_defaults_option, reading, recording_argument, suppress_option
from workbench.cli.common import Exit, backend_option, leave, say


@click.command("reduce")
@recording_argument
@click.option(
    "--finding",
    "number",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Which one, as the report numbers them. By default the first.",
)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Write them here, and not to stdout."
)
@suppress_option
@no_defaults_option
@backend_option
def command(
    recording: Path,
    number: int,
    output: Path | None,
    suppress: tuple[Path, ...],
    no_defaults: bool,
    backend: str,
) -> None:
    """Write a finding of a recording as two short scenarios: the bug, and its fix."""
    from workbench.base.files import Output
    from workbench.base.formats import Format
    from workbench.base.text import counted
    from workbench.findings import report, suppressions
    from workbench.findings.verdict import judge
    from workbench.reduce.file import check_output, reduce
    from workbench.reduce.steps import NotReducible
    from workbench.trace import file

    with reading(recording, "reduce"):
        if output:
            check_output(Output(output, Format.REDUCED), [recording, *suppress])
        verdict = judge(
            file.records(recording), suppressions.load(suppress, defaults=not no_defaults)
        )
        if not (findings := list(verdict.findings.values())):
            leave(Exit.NOTHING, f"There is nothing to reduce: {report.summary(verdict)}")
        if number > len(findings):
            has = counted(len(findings), "finding")
            leave(Exit.USAGE, f"Error: there is no finding {number}: {recording} has {has}")
        try:
            reduced = reduce(recording, findings[number - 1], backend)
        except NotReducible as reason:
            leave(Exit.FAILED, f"Error: cannot reduce finding {number}: {reason}")
        if output:
            Output(output, Format.REDUCED).write(reduced.text)
        else:
            click.echo(reduced.text.encode(), nl=False)
        say(report.title(findings[number - 1]), err=not output)
        say(f"wrote {output}: " * bool(output) + reduced.summary, err=not output)
