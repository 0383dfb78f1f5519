"""The kinds of file that the workbench writes, told apart by how they start."""

import os
import re
import shlex
from contextlib import suppress
from enum import Enum
from pathlib import Path

from workbench.base.errors import UsageError

_HEAD = 64 << 10  # an exported program starts with its scenario's description
_JSON = rb'\s*\{\s*"format":\s*\d+,\s*"%s"'

_SARIF = (
    rb'\s*\{\s*"version":[^[]*\[\s*\{\s*"tool":\s*\{\s*"driver":\s*\{\s*"name":\s*"gpu-workbench"'
)


class Format(Enum):
    """Each has its name in messages, its first bytes, and the commands that read it."""

    RECORDING = "a recording", rb"gpu-workbench recording", ("check", "view")
    RECORDING_REPORT = "a JSON report of a recording", _JSON % b"program", ("compare",)
    SARIF = "a SARIF report of the workbench", _SARIF
    COMMAND_REPORT = "a JSON report of a plugin's command", _JSON % b"command"
    SAVED_RUN = "a saved run", rb'\{"kind": ?"gpu-workbench run"', ("view",)
    RUN_REPORT = "a JSON report of a run", _JSON % b"summary", ("compare",)
    JUNIT = "a JUnit report of the workbench", rb'<\?xml .*\s*<testsuites name="gpu-workbench"'
    TRACE = "a trace for Perfetto", rb'\{"traceEvents": \[\r?\n[{\]]'
    HTML = "an HTML report", rb"<!doctype html><!-- gpu-workbench"
    PROMETHEUS = "a metrics file of the workbench", rb"# HELP workbench_"
    EXPORT = "an exported program", rb"(//.*\n)*// Exported by gpu-workbench from "
    REDUCED = "a scenario from workbench reduce", rb"# Written by workbench reduce "
    FUZZED = "a scenario from workbench fuzz", rb'name: "?fuzz seed -?\d+ case \d+'
    FUZZ_RECORD = "a record of fuzzing", _JSON % b"backend"

    def __init__(self, title: str, start: bytes, readers: tuple[str, ...] = ()) -> None:
        self.title, self.start, self.readers = title, start, readers


SCENARIOS = (Format.REDUCED, Format.FUZZED)
SAVED = (Format.RECORDING, Format.SAVED_RUN)
_SUFFIXES = {".rec": Format.RECORDING, ".jsonl": Format.SAVED_RUN}


def format_of(path: Path) -> Format | None:
    with suppress(OSError):
        if os.path.isfile(path):  # noqa: PTH113 - a pipe can be read only once
            with path.open("rb") as file:
                head = file.read(_HEAD)
            return next((each for each in Format if re.match(each.start, head)), None)
    return None


def saved_format(path: Path) -> Format | None:
    """One that is too damaged to tell goes by its name, so that its reader says what is wrong."""
    found = format_of(path) or (None if path.is_dir() else _SUFFIXES.get(path.suffix))
    return found if found in SAVED else None


def check_input(path: Path, *readable: Format) -> None:
    """Refuse a file of ours that is for another command, and name that command."""
    found = format_of(path)
    if found and found not in readable:
        commands = [f"`workbench {name} {shlex.quote(str(path))}`" for name in found.readers]
        advice = f": open it with {' or '.join(commands)}" if commands else ""
        raise UsageError(f"{path} is {found.title}, which this command does not read{advice}")
