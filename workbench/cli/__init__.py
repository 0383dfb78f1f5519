"""The command line. Each command has a module, which imports heavy things only when it runs."""

import importlib
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# Each is the `command` of the module of that name.
COMMANDS = (
    "record", "check", "provoke", "reduce", "tui", "run", "accept", "view", "compare", "list",
    "validate", "ops", "plugins", "devices", "schema", "new", "fuzz", "export",
)  # fmt: skip


def _command(name: str) -> click.Command:
    command: click.Command = importlib.import_module(f"workbench.cli.{name}").command
    return command


def _of_plugins() -> "dict[str, EntryPoint]":
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group="gpu_workbench.commands")}


def _load(point: "EntryPoint") -> click.Command:
    """A broken one must not break `--help`."""
    from workbench.base.errors import describe

    try:
        if isinstance(command := point.load(), click.Command):
            return command
        problem = f"{point.value} lacks @recording_command"
    except (Exception, SystemExit) as error:
        problem = describe(error)

    def refuse() -> None:
        raise click.UsageError(f"the command {point.name} did not load: {problem}")

    anything = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(point.name, anything, refuse, help="It did not load.")


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if getattr(sys, name) is None:  # it was closed, as by >&-
                setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
        try:
            return super().main(*args, **kwargs)
        except OSError as error:  # such as a full disk; click itself sees to a closed pipe
            subject = f"{error.filename}: " if error.filename else ""
            with suppress(OSError):
                click.echo(f"Error: {subject}{error.strerror or error}", err=True)
            sys.exit(1)
        finally:
            for stream in (sys.stdout, sys.stderr):
                try:
                    stream.flush()
                except OSError:  # or Python would try again as it exits, and complain
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS, *sorted(_of_plugins().keys() - set(COMMANDS))]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            return _command(cmd_name)
        return _load(point) if (point := _of_plugins().get(cmd_name)) else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        word = args[0]
        is_file = os.path.exists(word) or "." in word or "/" in word  # noqa: PTH110 - it never raises
        if is_file and not word.startswith("-") and not self.get_command(ctx, word):
            args = [_command_for(word), *args]
        return super().resolve_command(ctx, args)


def _command_for(file: str | None) -> str:
    from pathlib import Path

    from workbench.base.formats import Format, saved_format
    from workbench.cli.common import has_terminal

    found = saved_format(Path(file)) if file else None
    if has_terminal() or found is Format.SAVED_RUN:
        return "tui"
    return "check" if found else "run"


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND [ARGS]... | FILE]",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="gpu-workbench")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Record a CUDA program or run scenarios, and get a verdict that names the line.

    With no command, or with a file in its place, this opens the terminal UI. With no terminal
    either, it is `workbench run`, or for a recording `workbench check`.
    """
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if ctx.invoked_subcommand is None:
        command = _command(name := _command_for(None))
        with command.make_context(name, [], ctx) as inner:
            command.invoke(inner)
