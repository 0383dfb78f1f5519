"""What the UI keeps from one start to the next. It works the same where that cannot be kept."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from platformdirs import user_state_path


class Remembered(msgspec.Struct):
    format: Literal[1] = 1
    dark: bool = True
    paths: list[str] = []  # that were last opened


def _file() -> Path:
    return user_state_path("gpu-workbench") / "ui.json"


def recall() -> Remembered:
    try:
        return msgspec.json.decode(_file().read_bytes(), type=Remembered)
    except (OSError, ValueError):
        return Remembered()


def remember(**changes: object) -> None:
    with suppress(OSError, UnicodeError):
        data = msgspec.json.encode(msgspec.structs.replace(recall(), **changes))
        _file().parent.mkdir(parents=True, exist_ok=True)
        _file().write_bytes(data)
