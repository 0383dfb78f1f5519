"""Using the terminal UI as a person does: pressing keys and reading the screen."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key

from workbench.tui.app import Workbench

_PATIENCE = 60
SIZES = [(80, 24), (120, 36), (200, 50)]


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    def rows(self, panel=None):
        rows = [strip.text for strip in self.app.screen._compositor.render_strips()]
        if panel:
            x, y, width, height = self.app.screen.query_one(f"#{panel}").content_region
            rows = [row[x : x + width] for row in rows[y : y + height]]
        return rows

    def reads(self, panel=None):
        """The screen or one panel, with runs of spaces and line breaks made one space."""
        return " ".join(" ".join(self.rows(panel)).split())

    def finds(self, text):
        """The column and the row of the screen where it starts."""
        return next((row.index(text), y) for y, row in enumerate(self.rows()) if text in row)

    async def sees(self, *texts, panel=None, gone=None):
        deadline = time.monotonic() + _PATIENCE
        while True:
            await asyncio.sleep(0.02)
            shown = self.reads(panel)
            if all(text in shown for text in texts) and not (gone and gone in shown):
                return shown
            assert time.monotonic() < deadline, f"{texts} without {gone}, in: {shown}"

    async def presses(self, *keys):
        await self.pilot.press(*keys)

    async def types(self, text):
        """All at once, as the fastest typist would."""
        for character in text:
            name = {"\n": "enter", " ": "space"}.get(character) or _character_to_key(character)
            self.app.post_message(events.Key(name, None if character == "\n" else character))
        await self.pilot.pause()


@asynccontextmanager
async def using(app, size=(180, 50)):
    async with app.run_test(size=size, notifications=True) as pilot:
        yield User(app, pilot)


@asynccontextmanager
async def opened(folder, size=(180, 50), plugins=(), backend="sim"):
    async with using(Workbench([folder], backend, plugins), size) as user:
        await user.sees("SIMULATED" if backend == "sim" else backend.upper())
        yield user
