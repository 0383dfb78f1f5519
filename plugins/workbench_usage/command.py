"""workbench memory"""

from collections.abc import Iterator

import click

from workbench import Call, Report, parse_size, recording_command, rough_size

_ON_THE_PAGE = 30


def _size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except ValueError:
        raise click.BadParameter("write a size, such as 0, 64MiB or 1.5GiB") from None


@recording_command("memory", html=True)
@click.option(
    "--max-growth", callback=_size, metavar="SIZE", help="Fail if a GPU's memory grows by more."
)
@click.option(
    "--top",
    type=click.IntRange(1),
    default=6,
    metavar="N",
    help="Show this many lines. By default 6.",
)
@click.option("--stacks", is_flag=True, help="Show the peak by call stack, and not by line.")
def memory(calls: Iterator[Call], max_growth: int | None, top: int, stacks: bool) -> Report:
    """Show who holds a recording's GPU memory at its peak, what grows, and what is wasted."""
    from workbench_usage.analysis import analysed
    from workbench_usage.as_json import as_json
    from workbench_usage.sections import sections
    from workbench_usage.text import text

    analysis = analysed(calls)
    lines = ["the recording has no allocation"]
    if analysis.parts:
        lines = [*text(sections(analysis, top, by_stack=stacks), by_stack=stacks), *analysis.notes]
    grown = max((sum(row.bytes for row in part.growth) for part in analysis.parts), default=0)
    failed = max_growth is not None and grown > max_growth
    if max_growth is not None and failed:
        lines.append(f"{rough_size(grown)} of growth is over the limit of {rough_size(max_growth)}")

    def html() -> str:
        from workbench_usage.page import page

        return page(analysis, list(sections(analysis, max(top, _ON_THE_PAGE))))

    return Report(lines, as_json(analysis), html, failed, empty=not analysis.parts)
