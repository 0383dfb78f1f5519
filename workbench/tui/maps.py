"""Maps of what lies where in memory, as rows of text."""

from collections.abc import Callable, Iterator
from itertools import accumulate, groupby

from rich.text import Text

from workbench.base.text import counted, listed, rough_size
from workbench.tui.look import MUTED, SERIES, and_more, flowed, plain, row
from workbench.tui.snapshot import Data
from workbench.tui.widgets.scale import Span, strip

MARGIN = 10
_MOST_NAMED = 10
_MOST_GRANTS = 8
_MOST_SPANS = 500


def place(location: int | str | None) -> str:
    return f"device{location}" if isinstance(location, int) else "host"


def head(word: str) -> Text:
    return plain(f"  {word}".ljust(MARGIN), MUTED)


def _colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


class Maps:
    def __init__(self, room: int, hanging: Callable[[Text, Text], list[Text]]) -> None:
        self._room, self._hanging = room, hanging
        self._width = max(room - MARGIN, 10)

    def side_by_side(
        self, title: str, items: list[tuple[str, int]], total: int, gap: str
    ) -> list[Text]:
        """Events hold no addresses, so the oldest comes first."""
        ends = list(accumulate(size for _, size in items))
        spans = [
            Span(end - size, end, name, _colour(at))
            for at, ((name, size), end) in enumerate(zip(items[:_MOST_SPANS], ends, strict=False))
        ]
        if len(items) > _MOST_SPANS:
            spans.append(Span(spans[-1].end, ends[-1], "others", MUTED))
        drawn = row(head(title), strip(spans, total, self._width, gap))
        return [drawn, *self._key(spans, len(items))]

    def _key(self, spans: list[Span], count: int) -> list[Text]:
        names = [
            row(("■ ", span.colour), span.label, (f" {rough_size(span.end - span.start)}", MUTED))
            for span in spans[:_MOST_NAMED]
        ]
        names += and_more(count - _MOST_NAMED)
        return flowed(head(""), names, self._room) if names else []

    def zone(self, region: Data, blocks: list[Data], facts: Data) -> list[Text]:
        """A plugin's own allocator may have no facts, and then its blocks tell all."""
        spans = sorted(
            Span(b["offset"], b["offset"] + b["facts"]["size"], b["name"], _colour(b["id"]))
            for b in blocks
        )
        holes = sorted(_holes(spans, region["size"], facts.get("unit", 1)), reverse=True)
        used = facts.get("used", sum(block["facts"]["size"] for block in blocks))
        about = f" holds {rough_size(region['size'])}, and {rough_size(used)} of it is used"
        free = f"{rough_size(sum(holes))} in {counted(len(holes), 'hole')}"
        free += f": {listed(map(rough_size, holes), most=6)}" * (len(holes) > 1)
        if deferred := facts.get("deferred"):
            free += f". {rough_size(deferred)} of that cannot be reused until the host synchronizes"
        return [
            *self._hanging(head("zone"), row((region["name"], "bold"), about)),
            row(head(""), strip(spans, region["size"], self._width)),
            *(self._hanging(head("free"), plain(free, "yellow")) if holes else ()),
            *self._key(spans, len(spans)),
        ]

    def pool(self, pool: Data, blocks: list[tuple[str, int]]) -> list[Text]:
        held, used = pool["facts"]["held"], pool["facts"]["used"]
        about = f" holds {rough_size(held)}, and {rough_size(used)} of it is used"
        free = f"{rough_size(held - used)} (the driver does not report where)"
        return [
            *self._hanging(head("pool"), row((pool["name"], "bold"), about)),
            *(self.side_by_side("", blocks, max(held, used), "·") if held else ()),
            *(self._hanging(head("free"), plain(free, "yellow")) if held > used else ()),
        ]

    def stripes(self, region: Data, start: int, size: int) -> list[Text]:
        """Of these bytes of a reserved range, with their grants."""
        parts = [
            (max(m["offset"] - start, 0), min(m["offset"] + m["size"] - start, size), m)
            for m in region["mappings"]
            if start - m["size"] < m["offset"] < start + size
        ]
        spans = [
            Span(low, high, place(at), _colour(at) if isinstance(at, int) else "white")
            for low, high, mapping in parts
            for at in [mapping["location"]]
        ]
        rows = [row(head("stripes"), strip(spans, size, self._width))]
        runs = [(grants, list(run)) for grants, run in groupby(parts, lambda p: _grants(p[2]))]
        for at, (grants, run) in enumerate(runs[:_MOST_GRANTS]):
            part = f"{rough_size(run[0][0])} to {rough_size(run[-1][1])}: " * (len(runs) > 1)
            rows += self._hanging(head("" if at else "access"), plain(part + grants))
        return rows + and_more(len(runs) - _MOST_GRANTS, "ranges with their own access")


def _holes(blocks: list[Span], size: int, unit: int) -> Iterator[int]:
    ends = [0, *(-(-int(block.end) // unit) * unit for block in blocks)]
    starts = [*(int(block.start) for block in blocks), size // unit * unit]
    return (start - end for end, start in zip(ends, starts, strict=True) if start > end)


def _grants(mapping: Data) -> str:
    parts = [
        f"{word} {', '.join(places)}"
        for mode, word in (("rw", "read and write:"), ("r", "read only:"))
        if (places := [place(who) for who, given in mapping["grants"] if given == mode])
    ]
    return "; ".join(parts) or "none granted"
