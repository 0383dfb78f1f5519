"""`workbench list`."""

from pathlib import Path

import click

from workbench.base.text import one_line
from workbench.cli import common


@click.command("list")
@common.paths_argument
@common.plugin_option
@common.set_option
@common.keyword_option
@common.tag_option
def command(
    paths: tuple[Path, ...],
    plugins: tuple[Path, ...],
    variables: dict[str, str],
    keyword: str,
    tags: tuple[str, ...],
) -> None:
    """List the cases that `workbench run` would run."""
    from workbench.runner.suite import select

    files = common.load_files(paths, common.load_plugins(plugins), variables)
    with common.exit_codes():
        cases = select(files, keyword, tags, bundled=not paths)
    for case in cases:
        tagged = f"  ({', '.join(case.tags)})" if case.tags else ""
        common.say(one_line(f"{case.file}:{case.line}  {case.title}{tagged}"))
