"""Colours and marks. Panels name terminal colours, and each theme says what those look like."""

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual.binding import Binding
from textual.theme import Theme

from workbench.base.text import printable

MUTED = "bright_black"
# Three of the bright colours are spent on backgrounds, which must be faint in either theme.
ON_CURSOR, ON_BAD, ON_RELATED = "on bright_blue", "on bright_red", "on bright_yellow"
SELECTED = "bold black on white"  # the foreground and the background, swapped
SERIES = ("blue", "green", "magenta", "cyan", "yellow")

# Each status has a shape of its own, so that none rests on colour.
MARKS = {
    "passed": ("✓", "green"),
    "failed": ("✗", "bold red"),
    "error": ("!", "bold magenta"),
    "skipped": ("↷", "yellow"),
    "invalid": ("⚠", "bold red"),
    "running": ("▶", "bold cyan"),
    "paused": ("‖", "bold cyan"),
    "queued": ("…", "cyan"),
    "cancelled": ("■", "yellow"),
    "new": ("·", MUTED),
}


def plain(text: object, style: str = "") -> Text:
    """One row of a user's text, read neither as markup nor as terminal escapes."""
    return Text(printable(str(text)).replace("\n", " ").replace("\t", " "), style)


def row(*parts: Text | str | tuple[object, str]) -> Text:
    """Pieces of text, each perhaps with a style."""
    joined = Text()
    for part in parts:
        piece = plain(*part) if isinstance(part, tuple) else part
        joined.append(piece if isinstance(piece, Text) else plain(piece))
    return joined


def and_more(count: int, what: str = "") -> list[Text]:
    """A row for what a panel leaves out, if it leaves any out."""
    return [plain(f"and {count:,} more {what}".rstrip(), MUTED)] * (count > 0)


def fitted(text: Text, width: int) -> Text:
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def spread(left: Text, right: Text, width: int) -> Text:
    """Both on one row. The left gives way."""
    return row(fitted(left, width - right.cell_len - 1), " ", right) if right else left


def flowed(head: Text, items: list[Text], width: int, gap: str = "  ") -> list[Text]:
    """Items after a heading, on as many rows as they need."""
    rows, fresh = [row(head)], True
    for item in items:
        if not fresh and rows[-1].cell_len + len(gap) + item.cell_len > width:
            rows, fresh = [*rows, Text(" " * head.cell_len)], True
        rows[-1].append(row("" if fresh else gap, item))
        fresh = False
    return rows


def hanging(head: Text, text: Text, console: Console, width: int) -> list[Text]:
    """All of the text, wrapped beside a heading."""
    parts = text.wrap(console, max(width - head.cell_len, 10))
    return [row(" " * head.cell_len if at else head, part) for at, part in enumerate(parts)]


def key(keys: str, action: str, name: str, about: str, display: str | None = None) -> Binding:
    """The help lists it by what it is `about`. If it has a `name`, so does the bottom row."""
    return Binding(keys, action, name, bool(name), key_display=display, tooltip=about)


def _terminal(colours: str) -> TerminalTheme:
    """Background, foreground, red to cyan, then muted and the three faint backgrounds."""
    back, fore, *hues, muted, bad, related, cursor = (
        (int(word[:2], 16), int(word[2:4], 16), int(word[4:], 16)) for word in colours.split()
    )
    bright = [muted, bad, hues[1], related, cursor, hues[4], hues[5], fore]
    return TerminalTheme(back, fore, [back, *hues, fore], bright)


DARK_COLOURS = _terminal(
    "12161d d5dbe5 ff7b86 7fd48a e8c170 6cb2f7 c9a0f5 5fd0d0 7e8a9c 47222a 3a3320 243248"
)
LIGHT_COLOURS = _terminal(
    "fbfbf8 232a35 c2273a 1d7a37 94650a 1c64c4 8040c0 0b7580 66707f fbdde0 f8eecb dbe7f8"
)
DARK = Theme(
    "workbench-dark",
    primary="#6cb2f7",
    accent="#e8c170",
    foreground="#d5dbe5",
    background="#12161d",
    surface="#12161d",
    panel="#1e2530",
    error="#ff7b86",
    warning="#e8c170",
    success="#7fd48a",
)
LIGHT = Theme(
    "workbench-light",
    primary="#1c64c4",
    accent="#94650a",
    foreground="#232a35",
    background="#fbfbf8",
    surface="#fbfbf8",
    panel="#e8eaee",
    error="#c2273a",
    warning="#94650a",
    success="#1d7a37",
    dark=False,
)
