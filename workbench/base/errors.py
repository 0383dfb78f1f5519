"""Why a command cannot start, and what went wrong in a plugin."""

import traceback
from pathlib import Path


class UsageError(ValueError):
    """What was asked for makes no sense, and nothing has run."""


class BackendUnavailable(RuntimeError):
    pass


def describe(error: BaseException) -> str:
    """With the innermost line that is not the workbench's own."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if "importlib" not in f.filename]
    frames = [f for f in frames if Path(f.filename).parent.name != "pluggy"]
    own = [f for f in frames if not f.filename.startswith(f"{Path(__file__).parents[1]}/")]
    place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"
