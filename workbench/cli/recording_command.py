"""Plugins' commands on recordings. They compute a report, and we see to files and exit codes."""

import gc
import html
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from workbench.base.files import Output
from workbench.base.formats import Format
from workbench.base.outputs import Outputs
from workbench.base.text import one_line
from workbench.cli.check import OutputName, reading
from workbench.cli.common import Exit, InputFile, Reporting, leave, say

if TYPE_CHECKING:
    from workbench.trace.calls import Call

_FORMATS = {"json": Format.COMMAND_REPORT, "html": Format.HTML}
_OPTIONS = {"json": "as JSON", "html": "as one page that loads nothing"}


@dataclass
class Report:
    """What a plugin's command has found in a recording."""

    lines: Sequence[str]
    json: Mapping[str, Any]
    html: Callable[[], str] = str  # gives a whole page, if one is asked for
    failed: bool = False
    empty: bool = False  # the recording has nothing that the command looks at


class _Outputs(Outputs):
    def __init__(self, command: str, given: Mapping[str, Any]) -> None:
        self._command = command
        asked = filter(given.get, _FORMATS)
        super().__init__({option: Output(given[option], _FORMATS[option]) for option in asked})

    def write(self, option: str, data: Mapping[str, Any], page: Callable[[], str]) -> None:
        """Each starts in such a way that a later run knows that it may replace the file."""
        if option == "json":
            text = json.dumps({"format": 1, "command": self._command, **data}, indent=1) + "\n"
        else:
            text = "<!doctype html><!-- gpu-workbench -->" + re.sub(
                "(?i)^<!doctype html>", "", page()
            )
        self.by_option[option].write(text)

    def write_error(self, option: str, kind: str, message: str) -> None:
        self.write(
            option, {"error": message}, lambda: f'<meta charset="utf-8"><p>{html.escape(message)}'
        )


def recording_command(
    name: str, *, html: bool = False
) -> Callable[[Callable[..., Report]], click.Command]:
    """Declare a command. The function gets the calls, and the values of its own click options."""

    def declare(function: Callable[..., Report]) -> click.Command:
        def run(recordings: tuple[Path, ...], outputs: Callable[[], _Outputs], **own: Any) -> None:
            own = {key: value for key, value in own.items() if key not in _OPTIONS}
            with reading("read"):
                outputs().claim(recordings)
                _conclude(*_report(function, recordings, own), outputs())

        command = click.command(name, cls=Reporting, outputs=partial(_Outputs, name))(function)
        command.callback = run
        command.params[:0] = [
            click.Argument(
                ["recordings"], nargs=-1, required=True, type=InputFile(Format.RECORDING)
            ),
            *(
                click.Option([f"--{each}"], type=OutputName(), help=f"Also write the report {how}.")
                for each, how in _OPTIONS.items()
                if html or each != "html"
            ),
        ]
        return command

    return declare


def _report(
    function: Callable[..., Report], paths: Sequence[Path], options: Mapping[str, Any]
) -> tuple[Report, list[str]]:
    """With the recordings that were cut short."""
    from workbench.trace.reader import Recordings

    gc.set_threshold(100_000)  # reading makes many objects, and next to no cycles
    recordings, cut = Recordings(paths), list[str]()

    def calls() -> "Iterator[Call]":
        yield from recordings.calls()
        cut.extend(each.name for each in recordings.recordings if not each.end)

    return function(calls(), **options), cut


def _conclude(report: Report, cut: list[str], outputs: _Outputs) -> None:
    notes = [f"{name} is cut short, so later calls are unjudged" for name in cut]
    try:
        say("\n".join(map(one_line, [*report.lines, *notes])))
    finally:  # even if that went to a closed pipe
        for option in outputs.by_option:
            outputs.write(option, {**report.json, "cut": bool(cut)}, report.html)
            outputs.settle(option)
    leave(Exit.FAILED if report.failed else Exit.NOTHING if report.empty else Exit.OK)
