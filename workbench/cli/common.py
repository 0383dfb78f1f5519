"""What several commands share."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from functools import cache, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from workbench.backends.choose import NAMES
from workbench.base.errors import BackendUnavailable, UsageError
from workbench.base.formats import Format, check_input
from workbench.base.text import printable

if TYPE_CHECKING:
    from workbench.base.outputs import Outputs
    from workbench.runner.plugins import Registry
    from workbench.scenario.loader import ScenarioFile

Command = TypeVar("Command", bound=Callable[..., None])


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    UNAVAILABLE = 3
    NOTHING = 5
    INTERRUPTED = 130


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda made, option: option(made), options[::-1], command)


class InputFile(click.Path):
    """If it is one of the workbench's own files, then in one of these formats."""

    def __init__(self, *formats: Format) -> None:
        super().__init__(exists=True, dir_okay=False, path_type=Path)
        self._formats = formats

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path: Any = super().convert(value, param, ctx)
        try:
            check_input(path, *self._formats)
        except UsageError as error:
            self.fail(str(error), param, ctx)
        return path


class Reporting(click.Command):
    """A command whose reports say why, if it ends with no verdict."""

    def __init__(
        self, *args: Any, outputs: "Callable[[Mapping[str, Any]], Outputs]", **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._outputs = outputs

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))
        except click.UsageError as error:
            lenient = click.Context(
                self, resilient_parsing=True, ignore_unknown_options=True, **self.context_settings
            )
            super().parse_args(lenient, args)
            self._outputs(lenient.params).fail(*_why(error))
            raise

    def invoke(self, ctx: click.Context) -> Any:
        """The callback gets `outputs`. It is a function, since its imports take a while."""
        outputs = cache(partial(self._outputs, dict(ctx.params)))
        ctx.params["outputs"] = outputs
        try:
            return super().invoke(ctx)
        except BaseException as error:
            outputs().fail(*_why(error))
            raise


def _why(error: BaseException) -> tuple[str, str]:
    """A kind of finding, and its message."""
    if isinstance(error, click.UsageError):
        return ("invalid-argument", error.format_message())
    if isinstance(error, Leaving) and error.message:
        kind = "driver-error" if error.code == Exit.UNAVAILABLE else "invalid-argument"
        return (kind, error.message.removeprefix("Error: "))
    reason = error if isinstance(error, Exception) else "it was interrupted"
    return ("crash", f"the run gave no verdict: {reason}")


def _variables(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    pairs = [item.partition("=") for item in given]
    if not all(name.isidentifier() and sign for name, sign, _ in pairs):
        raise click.BadParameter("write NAME=VALUE")
    return {name: value for name, _, value in pairs}


paths_argument = click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
backend_option = click.option(
    "--backend",
    type=click.Choice(NAMES, case_sensitive=False),
    default="auto",
    help="auto takes a GPU if the machine has one, else the simulator.",
)
plugin_option = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    type=InputFile(),
    help="Also load this Python file as a plugin.",
)
set_option = click.option(
    "--set",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_variables,
    help="Replace a variable, or the values of a matrix axis.",
)
keyword_option = click.option(
    "-k",
    "keyword",
    default="",
    metavar="TEXT",
    help="Only cases with this text in their file name, name or parameters.",
)
tag_option = click.option("--tag", "tags", multiple=True, help="Only cases with one of these tags.")


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


class Leaving(SystemExit):
    def __init__(self, code: Exit, message: str | None) -> None:
        super().__init__(int(code))
        self.message = message


def leave(code: Exit, message: str | None = None) -> NoReturn:
    if message:
        with suppress(OSError):  # the exit code must still be this one
            say(message, err=True)
    raise Leaving(code, message)


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def need_terminal(otherwise: str) -> None:
    if not has_terminal():
        leave(Exit.USAGE, f"Error: the UI needs a terminal; {otherwise}")


@contextmanager
def exit_codes() -> Iterator[None]:
    """Turn the ways in which a run cannot start, or is cut short, into messages and exit codes."""
    try:
        yield
    except UsageError as error:
        leave(Exit.USAGE, f"Error: {error}")
    except BackendUnavailable as error:
        leave(
            Exit.UNAVAILABLE,
            f"The back end is unavailable: {error}\nThe simulator runs anywhere: --backend sim",
        )
    except KeyboardInterrupt:
        leave(Exit.INTERRUPTED)


def load_plugins(files: Sequence[Path]) -> "Registry":
    from workbench.runner.plugins import Registry

    registry = Registry(files)
    for complaint in registry.complaints:
        say(complaint, err=True)
    return registry


def load_files(
    paths: Sequence[Path],
    registry: "Registry",
    variables: dict[str, str] | None = None,
    *,
    accept: bool = False,
) -> "list[ScenarioFile]":
    """Load scenarios, or show every problem and leave."""
    from workbench.base.text import counted
    from workbench.reports.wording import problems_text
    from workbench.runner.suite import load_suite

    with exit_codes():
        files = load_suite(paths, registry, variables, accept=accept)
    if invalid := [file for file in files if file.problems]:
        problems = "\n".join(map(problems_text, invalid))
        errors = counted(sum(len(file.problems) for file in invalid), "error")
        leave(Exit.USAGE, f"{problems}\n\n{errors} in {counted(len(invalid), 'file')}")
    return files


def inputs_of(files: "Sequence[ScenarioFile]", registry: "Registry") -> Iterator[Path]:
    """All that a run of these would read."""
    from workbench.runner.attachments import inputs

    yield from (file.path for file in files)
    cases = [case for file in files for case in file.cases]
    yield from inputs(cases, registry.operations, registry.files)
