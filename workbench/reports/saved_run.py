"""A run's events in a file, for `workbench view`.

The file is JSON Lines: a header that names the format and its version, then one event a line.
From format 2, a case has no `source` if it is that of the last case from the same file.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TextIO, cast

from workbench.base.errors import UsageError
from workbench.base.files import Output
from workbench.runner.events import Event

KIND = "gpu-workbench run"
FORMAT = 2
_LONGEST_HEADER = 4096


class SavedRun:
    """A listener that wants detail. It streams, so a long run costs no memory."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._draft = ExitStack()
        self._file: TextIO | None = None
        self._sources: dict[str, str] = {}
        self._lost = False

    def __call__(self, event: Event) -> None:
        if self._lost or event["type"] == "progress":
            return
        data: Mapping[str, object] = event
        if event["type"] == "case_started":
            name, source = event["heading"]["file"], event["source"]
            if self._sources.get(name) == source:
                data = {key: value for key, value in event.items() if key != "source"}
            self._sources[name] = source
        try:
            if not self._file:
                self._file = self._draft.enter_context(self._output.open())
                self._file.write(_line({"kind": KIND, "format": FORMAT}))
            self._file.write(_line(data))
        except OSError:
            self._lost = True
            with self._draft:  # which drops the draft, and names the file
                raise
        if event["type"] == "run_finished":
            self._draft.close()


def _line(data: Mapping[str, object]) -> str:
    return json.dumps(data, separators=(",", ":")) + "\n"


def read_run(path: Path) -> Iterator[Event]:
    """The events, one at a time. Raises UsageError where the file stops making sense."""
    sources: dict[str, str] = {}
    try:
        with path.open("rb") as file:
            _check_header(path, _parsed(file.readline(_LONGEST_HEADER)))
            for number, line in enumerate(file, 2):
                event = _parsed(line)
                if "type" not in event:
                    raise UsageError(f"{path} is damaged: line {number} is not an event")
                if event["type"] == "case_started":
                    with suppress(KeyError, TypeError):  # whoever needs it will say what it lacks
                        name = event["heading"]["file"]
                        if "source" not in event:
                            event["source"] = sources[name]
                        sources[name] = event["source"]
                yield cast(Event, event)  # whoever reads it must expect damage
                if event["type"] == "run_finished":
                    return
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    raise UsageError(f"{path} is cut short: it stops before the end of the run")


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        data = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def _check_header(path: Path, header: dict[str, Any]) -> None:
    if header.get("kind") != KIND:
        raise UsageError(f"{path} is not a saved run: make one with workbench run --save FILE")
    if header.get("format") not in (1, FORMAT):
        raise UsageError(
            f"{path} is a saved run of format {header.get('format')}, and this workbench reads "
            f"up to {FORMAT}: upgrade gpu-workbench"
        )
