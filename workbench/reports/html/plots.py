"""The geometry of a line plot. The template draws it as SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench.base.text import clock_text

WIDTH, HEIGHT = 360, 190
LEFT, RIGHT, TOP, BOTTOM = 44, 338, 10, 166
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MOST_LABELS = 6

Points = Sequence[Sequence[float]]
Ticks = list[tuple[float, str]]


class Line(NamedTuple):
    name: str
    colour: int
    points: list[tuple[float, float]]


class Plot(NamedTuple):
    title: str
    unit: str
    x_ticks: Ticks
    y_ticks: Ticks
    lines: list[Line]
    joined: bool = True


def over_time(title: str, unit: str, series: Mapping[tuple[str, int], Points]) -> Plot:
    """A series is known by its name and its colour."""
    end = max(max(x for points in series.values() for x, _ in points), 1)
    hours = 3600 * math.ceil(end / 3600 / 4)
    step = next((step for step in _TIME_STEPS if end / step < 5), hours)
    ticks = [(float(at), clock_text(at)) for at in range(0, int(end) + 1, step)]
    return _plot(title, unit, series, ticks, end)


def by_label(
    title: str, unit: str, labels: Sequence[str], series: Mapping[tuple[str, int], Points]
) -> Plot:
    """An x is the index of a label. Nothing lies between words, so no line joins them."""
    ticks = [(float(at), label) for at, label in enumerate(labels)]
    every = math.ceil(len(labels) / _MOST_LABELS)
    plot = _plot(title, unit, series, ticks[::every], max(len(labels) - 1, 1))
    return plot._replace(joined=all(label[:1].isdigit() for label in labels))


def _plot(
    title: str, unit: str, series: Mapping[tuple[str, int], Points], ticks: Ticks, end: float
) -> Plot:
    """The y axis starts at 0, so that noise does not look like a trend."""
    most = max((y for points in series.values() for _, y in points), default=0)
    most = most if most > 0 else 1
    scale = 10.0 ** math.floor(math.log10(most / 5))
    step = next(scale * n for n in (1, 2, 5, 10, 20) if most / (scale * n) <= 5)
    count = math.ceil(most / step)

    def across(x: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * x / end, 1)

    def up(y: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * y / (count * step), 1)

    lines = [
        Line(name, colour, [(across(x), up(y)) for x, y in points])
        for (name, colour), points in series.items()
    ]
    y_ticks = [(up(n * step), f"{n * step:,g}") for n in range(count + 1)]
    return Plot(title, unit, [(across(x), text) for x, text in ticks], y_ticks, lines)
