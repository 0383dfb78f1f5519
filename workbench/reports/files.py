"""Writing an output so that no reader sees half of it, and no file of the user's is lost."""

import io
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from workbench.runner.errors import UsageError
from workbench.text import read_text

_REPORT = re.compile(
    rb'\s*(<\?xml|\{\s*"(format|kind|traceEvents)"|<!doctype html><!-- gpu-w|# HELP workbench_)'
)
_STREAMS = re.compile(r"/dev/(std\w+|fd/\d+)|/proc/\w+/fd/\d+")


class ReportError(OSError):
    """A report that could be written when the run began can no longer be."""


def is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which must not be replaced even where it leads to a file."""
    special = os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113 - they never raise
    return special or bool(_STREAMS.fullmatch(str(path)))


def holds_report(path: Path) -> bool:
    with suppress(OSError):
        if not is_stream(path):
            with path.open("rb") as file:
                return bool(_REPORT.match(file.read(64))) and not _is_scenario(path)
    return False


def _is_scenario(path: Path) -> bool:
    """Whatever its name, and though it may have errors."""
    try:
        text = read_text(path)
    except OSError:
        return False
    with suppress(ValueError, RecursionError, TypeError):
        return "steps" in map(str.lower, json.loads(text))
    return bool(re.search(r"""(?im)^(\{(.*, *)?)?["']?steps["']? *:( |$)""", text))


def check_spares(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that would replace an input, a scenario or a plugin."""
    if is_stream(path) or not os.path.exists(path):  # noqa: PTH110
        return
    suffixes = {path.suffix.lower(), path.resolve().suffix.lower()}
    if any(os.path.exists(each) and path.samefile(each) for each in inputs):  # noqa: PTH110
        what = "an input of this command"
    elif _is_scenario(path) or (suffixes & {".yaml", ".yml"} and not holds_report(path)):
        what = "a scenario"
    elif ".py" in suffixes:
        what = "a Python file"
    else:
        return
    raise UsageError(f"{path} is {what}, so it is not replaced: name another file to write")


def check_writable(path: Path) -> None:
    try:
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a folder")
        if not is_stream(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except ReportError:
        raise
    except OSError as error:
        raise ReportError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    with (
        replacing_bytes(path) as binary,
        io.TextIOWrapper(binary, "utf-8", "backslashreplace") as file,
    ):
        yield file


@contextmanager
def replacing_bytes(path: Path) -> Iterator[BinaryIO]:
    if is_stream(path):
        with writing(path), path.open("ab") as file:
            yield file
        return
    real = Path(os.path.realpath(path))
    draft = real.with_name(f".{real.name[:200]}.{os.getpid()}")
    try:
        with writing(path):
            with draft.open("wb") as file:
                yield file
            draft.replace(real)
    finally:
        with suppress(OSError):
            draft.unlink()
