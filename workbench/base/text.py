"""Text as people write and read it: files, sizes, times and suggestions."""

import difflib
import errno
import json
import re
import signal
from collections.abc import Iterable
from pathlib import Path

_SIZE_UNITS = (("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10))
_LARGEST_FILE = 16 << 20
_CLOSE = 0.7
_TIME = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(d|h|min|ms|m|s)")
_SECONDS = {"d": 86400, "h": 3600, "min": 60, "m": 60, "s": 1, "ms": 0.001}


def read_text(path: Path) -> str:
    """A file in UTF-8, -16 or -32, with any line ending. What cannot be read becomes U+FFFD."""
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise OSError(errno.EFBIG, "the file is larger than the limit of 16 MiB")
    text = data.decode(json.detect_encoding(data), errors="replace")
    for ending in ("\r\r\n", "\r\n", "\r"):  # the first comes of converting a file twice
        text = text.replace(ending, "\n")
    return text


def exact_size(size: int) -> str:
    """A byte position that loses nothing: `4 MiB`, or `4194305`."""
    for unit, scale in _SIZE_UNITS:
        if size and size % scale == 0:
            return f"{size // scale} {unit}"
    return str(size)


def size_text(size: int) -> str:
    """An exact amount with its unit: `4 MiB`, or `4194305 bytes`."""
    text = exact_size(size)
    return text if text.endswith("B") else counted(size, "byte")


def rough_size(size: float) -> str:
    for unit, scale in _SIZE_UNITS:
        if abs(size) >= scale:
            return f"{size / scale:.4g} {unit}"
    return f"{size:.0f} B"


def time_text(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:.0f} s"
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= scale * 0.9995:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def seconds_in(text: str) -> float | None:
    """Of a time such as 1h30m."""
    parts = _TIME.findall(text := text.strip().lower())
    is_time = parts and not _TIME.sub("", text)
    return sum(float(number) * _SECONDS[unit] for number, unit in parts) if is_time else None


def clock_text(seconds: float) -> str:
    """`3:05`, or `1:03:05`."""
    hours, rest = divmod(int(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"


def signal_name(number: int) -> str:
    return {each.value: each.name for each in signal.Signals}.get(number, f"signal {number}")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(items: Iterable[object], last: str = "and", most: int = 12) -> str:
    words = [str(item) for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    likeness = {name: _likeness(word.lower()[:100], name.lower()) for name in known}
    best = max(likeness, key=likeness.__getitem__, default=None)
    return f"did you mean {best}?" if best is not None and likeness[best] >= _CLOSE else None


def _likeness(word: str, name: str) -> float:
    """A shared family counts for nothing: `device.reset` is not like `device.sync`."""
    if word.rpartition(".")[0] == name.rpartition(".")[0]:
        word, name = word.rpartition(".")[2], name.rpartition(".")[2]
    ratio = difflib.SequenceMatcher(None, name, word).ratio()
    shortened = min(len(word), len(name)) > 3 and (word.startswith(name) or name.startswith(word))
    return max(ratio, _CLOSE) if shortened else ratio


def suggest_operation(word: str, known: Iterable[str]) -> str:
    """The nearest, or else those of the word's family."""
    names = list(known)
    family = sorted(name for name in names if name.startswith(f"{word.partition('.')[0]}."))
    others = f"its family has {listed(family)}; " * bool(family)
    return did_you_mean(word, names) or f"{others}workbench ops lists them all"


def suggest(word: str, known: Iterable[str]) -> str:
    """The nearest known word, or else all of them."""
    words = list(known)
    return did_you_mean(word, words) or f"use {listed(words, 'or', most=24)}"


_CONTROLS = {
    code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"
} | {0x2028: "\\u2028", 0x2029: "\\u2029"}


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()


def one_line(text: str) -> str:
    """For a name, which could otherwise start a line of its own and pose as a verdict."""
    return printable(text).replace("\n", "\\n")
