"""`workbench new`."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

import click

from workbench.base.files import Output
from workbench.cli import common

TEMPLATES = Path(__file__).with_name("templates")
SCHEMA_FILE = "workbench.schema.json"
_KEPT = ("memory", "graph")  # with the built-in operations' prefixes, for later built-ins


@click.group("new")
def command() -> None:
    """Write the start of a scenario or a plugin."""


@command.command("scenario")
@click.argument("name", type=click.Path(path_type=Path))
@common.plugin_option
def scenario(name: Path, plugins: tuple[Path, ...]) -> None:
    """Write NAME.yaml, and beside it the schema for editors."""
    from workbench.scenario.schema import schema

    if name.name in ("", ".."):
        raise click.BadParameter("give the name of a file", param_hint="NAME")
    path = name if name.suffix.lower() in (".yaml", ".yml") else Path(f"{name}.yaml")
    title = json.dumps(path.stem, ensure_ascii=False)
    files = {path: _filled("scenario.yaml", name=title, schema=SCHEMA_FILE)}
    if not os.path.lexists(beside := path.with_name(SCHEMA_FILE)):
        known = common.load_plugins(plugins).operations
        files[beside] = json.dumps(schema(known), indent=2) + "\n"
    _write(files)
    common.say(f"\nNext:\n  workbench run {shlex.quote(str(path))}")


@command.command("plugin")
@click.argument("name", type=click.Path(path_type=Path))
def plugin(name: Path) -> None:
    """Write a package in the folder NAME, with an operation, a scenario and a test."""
    word = name.name.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", word):
        reason = "use letters, digits, - and _, with a letter first"
        raise click.BadParameter(reason, param_hint="NAME")
    registry = common.load_plugins(())
    prefixes = {op.split(".")[0] for op in registry.operations if "." in op}
    if word in {*_KEPT, *prefixes, *(known.name for known in registry.plugins)}:
        raise click.BadParameter(f"{word} is taken by another plugin", param_hint="NAME")
    package = name / f"workbench_{word}"
    templates = {
        name / "pyproject.toml": "pyproject.toml",
        package / "__init__.py": "plugin.py",
        package / "scenarios" / "scale.yaml": "scale.yaml",
        name / "tests" / f"test_{word}.py": "test_plugin.py",
    }
    _write({path: _filled(template, name=word) for path, template in templates.items()})
    folder = shlex.quote(str(name) if name.is_absolute() else f"./{name}")
    common.say(f"\nNext:\n  pip install -e {folder} pytest\n  pytest {folder}")


def _filled(template: str, **values: str) -> str:
    text = (TEMPLATES / f"{template}.in").read_text(encoding="utf-8")
    return re.sub(r"<(\w+)>", lambda found: values[found[1]], text)


def _write(files: Mapping[Path, str]) -> None:
    for path in filter(os.path.lexists, files):
        common.leave(common.Exit.USAGE, f"Error: {path} exists, so nothing was written")
    for path, text in files.items():
        with common.exit_codes():
            Output(path).check()
        Output(path).write(text)
        common.say(f"wrote {path}")
