"""The report as one page: memory over time, and a flame graph of the peak."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from workbench import Frame, Origin, rough_size, time_text
from workbench_usage import stacks
from workbench_usage.analysis import Analysis, Part
from workbench_usage.history import Numbers
from workbench_usage.sections import Section
from workbench_usage.snapshot import KEPT, Snapshot

WIDTH, HEIGHT = 1000, 260
_COLOURS, _COLUMNS, _TICKS, _MOST_GPUS, _DEEPEST = 8, 400, 5, 16, 48
_PLUMBING = re.compile(r"(_wrapped)?_call_impl|wrapper|decorate_\w+|inner")


class Area(NamedTuple):
    name: str
    source: str
    colour: str
    points: str


class Chart(NamedTuple):
    areas: list[Area]  # from the bottom up
    reserved: str
    peak: float
    sizes: list[tuple[float, str]]  # the ticks, each with its share of the axis
    times: list[tuple[float, str]]


@dataclass
class Node:
    name: str
    colour: str
    source: str = ""
    bytes: int = 0
    children: "dict[tuple[str, str, str], Node]" = field(default_factory=dict)

    def add(self, path: "list[Node]", size: int) -> None:
        self.bytes += size
        if path:
            key = path[0].name, path[0].colour, path[0].source
            self.children.setdefault(key, path[0]).add(path[1:], size)


def page(analysis: Analysis, sections: list[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    environment.filters["size"] = rough_size
    pictures = []
    for part in [each for each in analysis.on_gpus if each.peak.reserved][:_MOST_GPUS]:
        colours = _colours(part)
        pictures.append((part, _chart(part, colours, analysis.began), _flames(part.peak, colours)))
    return environment.get_template("page.html").render(
        sections=sections, pictures=pictures, notes=analysis.notes, width=WIDTH, height=HEIGHT
    )


def _colours(part: Part) -> dict[str, str]:
    """For the lines that grow, and then for those that hold most at the peak."""
    calls = [*(row.call for row in part.growth[:2]), *(row.call for row in part.peak.held)]
    places = list(dict.fromkeys(stacks.line_of(call.origin) for call in calls))[:_COLOURS]
    return {place: f"c{number}" for number, place in enumerate(places)}


def _chart(part: Part, colours: dict[str, str], began: float | None) -> Chart:
    changes, total = part.changes, part.changes.in_use()
    reserved = np.frombuffer(changes.reserved, np.int64)
    # Each column has its least and its most, so that no spike is lost.
    columns = np.array_split(np.arange(len(total)), min(_COLUMNS, len(total)))
    at = np.unique([each[pick(total[each])] for each in columns for pick in (np.argmin, np.argmax)])
    top, xs = int(reserved.max()) * 1.04, np.append(at, len(total)) / len(total) * WIDTH

    def points(values: Numbers) -> list[str]:
        ys = HEIGHT - values / top * HEIGHT
        return [f"{x:.1f},{y:.1f}" for n, y in enumerate(ys) for x in xs[n : n + 2]]

    sources = {
        stacks.line_of(each.call.origin): each.call.origin.own
        for each in part.ledger.holders.values()
    }
    # What changes least lies lowest, where it makes no other line look as if it did.
    series = {place: changes.in_use(changes.lines[place])[at] for place in colours}
    order = sorted(series, key=lambda place: np.abs(np.diff(series[place])).sum())
    areas, below = [], np.zeros(len(at), np.int64)
    for place in (*order, ""):
        above = below + series[place] if place else total[at]
        if (above != below).any():
            outline, own = " ".join([*points(above), *points(below)[::-1]]), sources.get(place)
            areas.append(
                Area(
                    place or "other lines",
                    own.text if own else "",
                    colours.get(place, "rest"),
                    outline,
                )
            )
        below = above
    step = 1 << max(0, int(top / _TICKS).bit_length())
    times = [changes.time[(len(total) - 1) * n // _TICKS] for n in range(_TICKS + 1)]
    return Chart(
        areas,
        " ".join(points(reserved[at])),
        (part.ledger.peak.clock - 0.5) / len(total) * WIDTH,
        [(size / top, rough_size(size)) for size in range(0, int(top), step)],
        [
            (n / _TICKS, time_text(t - began) if t > began else "0")
            for n, t in enumerate(times)
            if began
        ],
    )


def _frames(origin: Origin) -> list[Frame]:
    frames = stacks.lines_of(origin) or [each for each in origin.frames[::-1] if each.users]
    return [each for each in frames if each.users or not _PLUMBING.fullmatch(each.function)][
        :_DEEPEST
    ]


def _flames(peak: Snapshot, colours: dict[str, str]) -> Node:
    root = Node("reserved", "rest")
    for line in peak.held:
        for row in line.stacks:
            origin, path, colour = row.call.origin, [], "rest"
            for frame in _frames(origin):
                colour = (
                    colours.get(stacks.line_of(origin), "rest") if frame == origin.own else colour
                )
                place = f"{frame.file.rpartition('/')[2]}:{frame.line}"
                name = f"{place} {frame.function}" if frame.line else frame.function
                path.append(
                    Node(
                        name, colour + " library" * (not frame.users), f"{frame.file}\n{frame.text}"
                    )
                )
            root.add(
                [Node("in use", "rest"), *(path or [Node(stacks.line_of(origin), "rest")])],
                row.bytes,
            )
    for reason, size in peak.kept.items():
        root.add([Node("kept", "kept"), Node(KEPT[reason], "kept")], size)
    for name, row in peak.libraries.items():
        root.add([Node("libraries", "kept"), Node(name, "kept")], row.bytes)
    return root
