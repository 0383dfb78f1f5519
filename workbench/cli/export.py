"""`workbench export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli import common
from workbench.cli.common import Exit

if TYPE_CHECKING:
    from workbench.scenario.loader import Case

_MOST_LISTED = 20


@click.command("export")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--to",
    "language",
    type=click.Choice(["cuda", "hip"], case_sensitive=False),
    help="By default hip if the scenario requires AMD, and else cuda.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the program here, and not to stdout.",
)
@common.keyword_option
@common.set_option
@common.plugin_option
@click.option("--mistake", is_flag=True, help="Make the first hazard for real, and end there.")
@click.option("--mistake-at", type=click.IntRange(1), metavar="LINE", help="Make this line's.")
@click.option(
    "--devices",
    type=click.IntRange(1, 64),
    help="What `all` and $devices mean. By default the fewest that will do.",
)
def command(
    file: Path,
    language: str | None,
    output: Path | None,
    keyword: str,
    variables: dict[str, str],
    plugins: tuple[Path, ...],
    mistake: bool,
    mistake_at: int | None,
    devices: int | None,
) -> None:
    """Turn a scenario into one C++ file that needs only the vendor's toolkit."""
    from workbench.backends.cpp.dialects import DIALECTS
    from workbench.backends.cpp.listing import NotExportable
    from workbench.base.files import Output
    from workbench.base.formats import Format
    from workbench.export.program import export

    registry = common.load_plugins(plugins)
    files = common.load_files([file], registry, variables)
    cases = files[0].cases
    if output:
        with common.exit_codes():
            Output(output, Format.EXPORT).check(common.inputs_of(files, registry))
    if mistake_at:
        cases = [case for case in cases if case.line <= mistake_at <= case.end_line] or cases
    case = _choose(cases, keyword)
    try:
        with common.exit_codes():
            program = export(
                case,
                registry,
                DIALECTS[language or ("hip" if case.requires.vendor == "amd" else "cuda")],
                mistake=mistake_at or ("first" if mistake else None),
                devices=devices,
                filename=output.name if output else None,
            )
    except NotExportable as reason:
        common.leave(Exit.USAGE, f"Error: {file}: {reason}")
    if output:
        Output(output, Format.EXPORT).write(program)
    else:
        click.echo(program.encode(errors="backslashreplace"), nl=False)


def _choose(cases: "list[Case]", keyword: str) -> "Case":
    from workbench.runner.suite import matching

    with common.exit_codes():
        chosen = matching(cases, keyword)
    # A whole title wins, or a case whose title begins another's could never be chosen.
    wanted = keyword.lower()
    in_title = [case for case in chosen if wanted in case.title.lower()]
    chosen = [case for case in in_title if wanted == case.title.lower()] or in_title or chosen
    if len(chosen) > 1:
        problem = f"Error: a program holds one case, and there are {len(chosen)}."
        advice = "Choose one with -k TEXT or --set NAME=VALUE:"
        common.leave(Exit.USAGE, f"{problem} {advice}{_titles(chosen)}")
    return chosen[0]


def _titles(cases: "list[Case]") -> str:
    titles = [case.title for case in cases]
    if len(titles) > _MOST_LISTED:
        titles[_MOST_LISTED:] = [f"and {len(titles) - _MOST_LISTED} more"]
    return "".join(f"\n  {title}" for title in titles)
