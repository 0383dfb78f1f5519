"""The two kinds of panel: rows of text, and rows with a cursor. Only visible rows are drawn."""

from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from workbench.tui.catalog import Scene
from workbench.tui.look import MUTED, ON_CURSOR, fitted, hanging, plain
from workbench.tui.snapshot import Snapshot


class Panel(ScrollView, can_focus=True, inherit_bindings=False):
    ALLOW_SELECT = False
    ALLOW_MAXIMIZE = True
    TITLE = ""
    FOOT_AT_BOTTOM: ClassVar[bool] = False  # or else it follows the rows, if they end sooner
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "page(-1000000)", show=False),
        Binding("end", "page(1000000)", show=False),
    ]

    def __init__(self, name: str, title: str = "") -> None:
        super().__init__(id=name)
        self.border_title = self.TITLE = title or self.TITLE
        self.scene = Scene(None, Snapshot(), None)
        self._rows: list[Text] = []
        self.head: list[Text] = []  # these two stay in view while the rows scroll
        self.foot: list[Text] = []
        self._heading, self._caption = plain(self.TITLE), Text()
        self._painted: dict[int, Text] = {}  # what each row of the window last showed
        self._base = Style()
        self._tallest = 0  # within a case a panel never shrinks, so the layout does not jitter
        self.room = self._count = 0

    def show(self, scene: Scene) -> None:
        if scene.entry is not self.scene.entry:
            self._tallest = 0
        self.scene = scene
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_show(self) -> None:
        self.redraw()  # it was not drawn while hidden, and at the same size it gets no resize

    def redraw(self) -> None:
        room, height = self.scrollable_content_region.size
        if room > 0:
            self.room = room
            self._count = self.count_rows()
            rows = len(self.head) + self._count + len(self.foot)
            self.virtual_size = Size(self.room, max(rows, min(self._tallest, height)))
            self._tallest = max(self._tallest, rows)
            self.settle()
            # Painting costs far more than comparing, and from step to step few rows change.
            for y in range(height):
                if self._text_at(y) != self._painted.get(y):
                    self.refresh(Region(0, y, self.room, 1))

    def prepare(self) -> None:
        """For keys that come before it has been laid out."""
        self.room = self.room or self.app.size.width
        self._count = self.count_rows()

    def count_rows(self) -> int:
        """Work out the rows, and say how many there are."""
        rows = self.draw()
        self._rows = self.wrapped(rows, MUTED) if isinstance(rows, str) else rows
        return len(self._rows)

    def settle(self) -> None:
        """Scroll to what matters, now that the rows are known."""

    def draw(self) -> list[Text] | str:
        """The rows, or a sentence that says why there are none."""
        raise NotImplementedError

    def line(self, index: int) -> Text:
        return self._rows[index].copy()

    def wrapped(self, text: str, style: str = "", indent: int = 0) -> list[Text]:
        return list(plain(text, style).wrap(self.app.console, max(self.room - indent, 10)))

    def hanging(self, head: Text, text: Text) -> list[Text]:
        return hanging(head, text, self.app.console, self.room)

    def heading(self, detail: str) -> None:
        """Textual repaints the whole panel whenever its title is set, even to the same text."""
        if (text := plain(self.TITLE + f": {detail}" * bool(detail))) != self._heading:
            self._heading = self.border_title = text

    def caption(self, text: Text) -> None:
        if text != self._caption:
            self._caption = self.border_subtitle = text

    def _text_at(self, y: int) -> Text:
        head, foot, index = len(self.head), len(self.foot), y + self.scroll_offset.y
        lowest = max(self.scrollable_content_region.height - foot, head + 1) if foot else y + 1
        end = lowest if self.FOOT_AT_BOTTOM else min(head + self._count, lowest)
        if y < head:
            text = self.head[y].copy()
        elif y >= end:
            text = self.foot[y - end].copy() if y - end < foot else Text()
        else:
            text = self.line(index - head) if index - head < self._count else Text()
        fitted(text, self.room).stylize_before(text.style)
        return text

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        text = self._painted[y] = self._text_at(y)
        return Strip(text.render(self.app.console)).apply_style(self._base)

    def action_move(self, rows: int) -> None:
        self.scroll_to(y=self.scroll_offset.y + rows, animate=False, immediate=True)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - len(self.head) - len(self.foot) - 1, 1))


class ListPanel(Panel):
    cursor = 0

    def item(self, index: int) -> Text:
        raise NotImplementedError

    def moved(self) -> None:
        """The user has put the cursor somewhere."""

    def clicked(self) -> None:
        """They did so with the mouse."""

    def line(self, index: int) -> Text:
        text = self.item(index)
        if index == self.cursor:
            style = "underline" if self.app.no_color else ON_CURSOR
            fitted(text, self.room).stylize(f"bold {style}" if self.has_focus else style)
            if self.app.no_color and self.has_focus:
                text.stylize("reverse", 0, 2)  # over the whole row, it would turn plots inside out
        return text

    def on_resize(self) -> None:
        self.call_after_refresh(lambda: self.reveal(max(self.cursor, 0)))

    def on_show(self) -> None:
        self.on_resize()

    def reveal(self, first: int, count: int = 1) -> None:
        count += len(self.head) + len(self.foot)
        region = Region(0, first, 1, min(count, max(self.size.height, 1)))
        self.scroll_to_region(region, animate=False, immediate=True, force=True, x_axis=False)

    def action_move(self, rows: int) -> None:
        self.cursor = max(0, min(self.cursor + rows, self._count - 1))
        self.reveal(self.cursor)
        self.moved()
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is not None and at.y >= len(self.head):
            self.action_move(at.y - len(self.head) + self.scroll_offset.y - self.cursor)
            self.clicked()
