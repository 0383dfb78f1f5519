"""A matrix's measurements as bars: a column for each series, all to one scale."""

from rich.text import Text

from workbench.reports.sweeps import Sweep, sweeps
from workbench.tui.catalog import Catalog
from workbench.tui.look import MUTED, SERIES, fitted, plain, row
from workbench.tui.widgets.panel import Panel

_EIGHTHS = " ▏▎▍▌▋▊▉"
_NARROWEST = 24


class Sweeps(Panel):
    TITLE = "7 Sweeps"

    def __init__(self, catalog: Catalog) -> None:
        super().__init__("sweeps")
        self._catalog = catalog

    def of_scene(self) -> list[Sweep]:
        if not (entry := self.scene.entry) or not entry.heading["params"]:
            return []
        line = entry.heading["line"]
        return sweeps(
            other.result
            for other in self._catalog.entries
            if other.result and other.heading["line"] == line and other.file == entry.file
        )

    def draw(self) -> list[Text] | str:
        rows = [text for sweep in self.of_scene() for text in (*self._plot(sweep), Text())]
        return rows[:-1] or (
            "This panel compares the measured steps of a scenario across its matrix. "
            "Run such a scenario on a GPU: the simulator measures no times."
        )

    def _plot(self, sweep: Sweep) -> list[Text]:
        margin = min(max(map(len, [sweep.axis, *sweep.labels])), 20) + 2
        across = min(max((self.room - margin) // _NARROWEST, 1), len(sweep.series))
        width = (self.room - margin) // across
        figures = [value for values in sweep.series.values() for value in values if value]
        top, digits = max(figures, default=1), max(map(len, map(sweep.text, figures)), default=1)

        def bar(value: float | None, colour: str) -> Text:
            cells, part = divmod(round(8 * (width - digits - 3) * (value or 0) / top), 8)
            drawn = ("█" * cells + _EIGHTHS[part].strip()) or "▏" * bool(value)
            return fitted(row(f"{sweep.text(value):>{digits}} ", (drawn, colour)), width)

        rows = self.wrapped(f"{sweep.title} ({sweep.unit})", "bold")
        series = [(*item, SERIES[at % len(SERIES)]) for at, item in enumerate(sweep.series.items())]
        for first in range(0, len(series), across):
            group = series[first : first + across]
            names = (fitted(plain(name, colour), width) for name, _, colour in group)
            rows.append(row(fitted(plain(sweep.axis, MUTED), margin), *names))
            rows += [
                row(fitted(plain(label), margin), *(bar(v[at], colour) for _, v, colour in group))
                for at, label in enumerate(sweep.labels)
            ]
        return rows
