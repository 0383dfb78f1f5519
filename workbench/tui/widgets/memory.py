"""Each device's use and history, and maps of what lies where."""

from collections import defaultdict
from itertools import accumulate, groupby

from rich.text import Text

from workbench.text import rough_size
from workbench.tui.look import MUTED, SERIES, and_more, flowed, plain, row, spread
from workbench.tui.snapshot import Data
from workbench.tui.widgets.panel import Panel
from workbench.tui.widgets.scale import Span, sparkline, strip

_MARGIN = 9
_MOST_NAMED = 10
_MOST_MAPS = 8
_MOST_SPANS = 500


def _place(location: int | str | None) -> str:
    return f"device{location}" if isinstance(location, int) else "host"


def _head(word: str) -> Text:
    return plain(f" {word}".ljust(_MARGIN), MUTED)


def _colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


class Memory(Panel):
    TITLE = "3 Memory"

    @property
    def _width(self) -> int:
        return max(self.room - _MARGIN, 10)

    def draw(self) -> list[Text] | str:
        machine, snapshot = self.scene.machine, self.scene.snapshot
        if not machine:
            return "Each device's memory appears here once a back end is up."
        regions = snapshot.of_kind("region")
        held, blocks = self._holdings(regions), defaultdict(list)
        for buffer in snapshot.of_kind("buffer"):
            if buffer["alive"] and not buffer["view"]:
                blocks[buffer["region"]].append(buffer)
        peaks = [device["facts"]["peak"] for device in snapshot.devices()]
        most = max((sum(size for _, size in items) for items in held.values()), default=0)
        rows, idle = [], []
        for index, info in enumerate(machine["devices"]):
            peak = peaks[index] if index < len(peaks) else 0
            if index and not peak and machine["simulated"]:
                idle.append(plain(f"device{index}", MUTED))
                continue
            rows += self._device(index, info["memory"], peak) + self._map(held[_place(index)], most)
            carved = [r for r in regions if r["device"] == index and _is_carved(r, blocks[r["id"]])]
            for region in carved[:_MOST_MAPS]:
                rows += self._zone(region, blocks[region["id"]])
            rows += and_more(len(carved) - _MOST_MAPS, "zones")
        if host := held["host"]:
            total = rough_size(sum(size for _, size in host))
            rows += [row(("host".ljust(_MARGIN), "bold"), total), *self._map(host, most)]
        mapped = [region for region in regions if region["memory"] == "mapped"]
        for region in mapped[:_MOST_MAPS]:
            rows += self._mapped(region)
        rows += and_more(len(mapped) - _MOST_MAPS, "mapped ranges")
        return rows + (
            flowed(plain("unused".ljust(_MARGIN), MUTED), idle, self.room) if idle else []
        )

    def _holdings(self, regions: list[Data]) -> dict[str, list[tuple[str, int]]]:
        """The physical memory at each place: allocations, mapped stripes, and unmapped handles."""
        held = defaultdict(list)
        for region in regions:
            for mapping in region["mappings"]:
                held[_place(mapping["location"])].append((region["name"], mapping["size"]))
            if region["memory"] != "mapped":
                kind = f" ({region['memory']})" * (region["memory"] != "device")
                held[_place(region["device"])].append((region["name"] + kind, region["size"]))
        for handle in self.scene.snapshot.of_kind("handle"):
            if handle["alive"] and not (facts := handle["facts"])["mappings"]:
                held[_place(facts["location"])].append(
                    (f"{handle['name']} (handle)", facts["size"])
                )
        return held

    def _device(self, index: int, total: int, peak: int) -> list[Text]:
        snapshot, polled, machine = self.scene.snapshot, self.scene.driver_used, self.scene.machine
        used = snapshot.used[index] if index < len(snapshot.used) else 0
        driver = polled[index] if index < len(polled) else None
        if driver is not None:
            against = row(("▒ ", "yellow"), f"driver {rough_size(driver)}")
        else:
            against = plain(
                "simulated" if machine and machine["simulated"] else "no driver figure", MUTED
            )
        title = row(
            (f"device{index}".ljust(_MARGIN), "bold"),
            ("■ ", "blue"),
            f"scenario {rough_size(used)}  ",
            against,
        )
        ours, theirs = (min(-(-n * self._width // total), self._width) for n in (used, driver or 0))
        bar = row(
            _head("use"),
            ("█" * ours, "blue"),
            ("▒" * (theirs - ours), "yellow"),
            ("─" * (self._width - max(ours, theirs)), MUTED),
        )
        rows = [spread(title, plain(f"of {rough_size(total)}", MUTED), self.room), bar]
        if peak:
            label = plain(f"peak {rough_size(peak)}", MUTED)
            values = [step[index] for step in snapshot.usage]
            history = sparkline(values, max(self._width - label.cell_len - 1, 1))
            rows.append(spread(row(_head("history"), (history, "cyan")), label, self.room))
        return rows

    def _map(self, items: list[tuple[str, int]], most: int) -> list[Text]:
        """To one scale for all places. Events hold no addresses, so the oldest comes first."""
        if not items:
            return []
        ends = list(accumulate(size for _, size in items))
        spans = [
            Span(end - size, end, name, _colour(at))
            for at, ((name, size), end) in enumerate(zip(items[:_MOST_SPANS], ends, strict=False))
        ]
        if len(items) > _MOST_SPANS:
            spans.append(Span(spans[-1].end, ends[-1], "others", MUTED))
        return [
            row(_head("map"), strip(spans, most, self._width, " ")),
            *self._key(spans, len(items)),
        ]

    def _key(self, spans: list[Span], count: int) -> list[Text]:
        names = [
            row(("■ ", span.colour), span.label, (f" {rough_size(span.end - span.start)}", MUTED))
            for span in spans[:_MOST_NAMED]
        ]
        names += and_more(count - _MOST_NAMED)
        return flowed(_head(""), names, self.room) if names else []

    def _zone(self, region: Data, blocks: list[Data]) -> list[Text]:
        spans = sorted(
            Span(b["offset"], b["offset"] + b["facts"]["size"], b["name"], _colour(b["id"]))
            for b in blocks
        )
        taken = rough_size(sum(block["facts"]["size"] for block in blocks))
        about = f" {taken} in blocks, of {rough_size(region['size'])}; dots are holes"
        return [
            row(_head("zone"), (region["name"], "bold"), (about, MUTED)),
            row(_head(""), strip(spans, region["size"], self._width)),
            *self._key(spans, len(spans)),
        ]

    def _mapped(self, region: Data) -> list[Text]:
        mappings, size = region["mappings"], region["size"]
        spans = [
            Span(m["offset"], m["offset"] + m["size"], _place(at), _stripe_colour(at))
            for m in mappings
            for at in [m["location"]]
        ]
        mapped = sum(mapping["size"] for mapping in mappings)
        about = f" {rough_size(mapped)} mapped of {rough_size(size)} reserved"
        rows = [
            row(("mapped".ljust(_MARGIN), "bold"), (region["name"], "bold"), (about, MUTED)),
            row(_head("stripes"), strip(spans, size, self._width)),
        ]
        runs = [(grants, list(run)) for grants, run in groupby(mappings, _grants)]
        for at, (grants, run) in enumerate(runs[:_MOST_MAPS]):
            start, end = run[0]["offset"], run[-1]["offset"] + run[-1]["size"]
            part = f"{rough_size(start)} to {rough_size(end)}: " * (len(runs) > 1)
            parts = self.wrapped(part + grants, indent=_MARGIN)
            rows += [row(_head("" if at or n else "access"), text) for n, text in enumerate(parts)]
        return rows + and_more(len(runs) - _MOST_MAPS, "runs of grants")


def _is_carved(region: Data, blocks: list[Data]) -> bool:
    """Whether it is a pool of blocks, rather than one buffer's own memory."""
    return region["memory"] == "device" and [b["name"] for b in blocks] != [region["name"]]


def _stripe_colour(location: int | str) -> str:
    return _colour(location) if isinstance(location, int) else "white"


def _grants(mapping: Data) -> str:
    parts = [
        f"{word} {', '.join(places)}"
        for mode, word in (("rw", "read and write:"), ("r", "read only:"))
        if (places := [_place(who) for who, given in mapping["grants"] if given == mode])
    ]
    return "; ".join(parts) or "nobody"
