"""The command line. Each command has a module, which imports heavy things only when it runs."""

import importlib
import sys

import click

# Each is the `command` of the module of that name.
COMMANDS = (
    "tui", "run", "view", "compare", "list", "validate", "ops", "plugins", "devices", "schema",
    "new", "fuzz", "export",
)  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"workbench.cli.{cmd_name}").command
        return command


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="gpu-workbench")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Run scenarios of GPU operations, and get a verdict that names the line.

    With no command, this opens the terminal UI. With no terminal either, it is `workbench run`.
    """
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if ctx.invoked_subcommand is None:
        interactive = sys.stdin.isatty() and sys.stdout.isatty()
        ctx.invoke(
            importlib.import_module(f"workbench.cli.{'tui' if interactive else 'run'}").command
        )
