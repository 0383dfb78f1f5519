"""A line for each device, which opens into its maps and its use over the run."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.binding import BindingType

from workbench.base.text import rough_size
from workbench.tui.catalog import Scene
from workbench.tui.look import MUTED, and_more, key, plain, row, spread
from workbench.tui.maps import MARGIN, Maps, head, place
from workbench.tui.snapshot import Data
from workbench.tui.widgets.panel import ListPanel
from workbench.tui.widgets.scale import levels, plot, resampled

_MOST_MAPS = 8
_MOST_OPEN = 2  # with more devices in use, all start folded
_BAR = 10
_PLOT_HEIGHT = 3


class _Part(NamedTuple):
    name: str
    summary: Text
    inside: Callable[[], list[Text]]
    opens: bool  # by itself, if there is room


class Memory(ListPanel):
    TITLE = "3 Memory"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter,space", "fold", "Expand", "Expand or collapse a device", "enter")
    ]

    def __init__(self) -> None:
        super().__init__("memory")
        self._chosen: dict[str, bool] = {}  # whether each is open, once the user has said
        self._revealed = ""
        self._owners: list[tuple[str, bool]] = []  # of each row, and whether that is open

    def show(self, scene: Scene) -> None:
        if scene.entry is not self.scene.entry:
            self._chosen, self.cursor = {}, 0
        super().show(scene)

    def item(self, index: int) -> Text:
        return self._rows[index].copy()

    def line(self, index: int) -> Text:
        return super().line(index) if self.has_focus else self.item(index)

    def settle(self) -> None:
        if (name := self._ran_out()) != self._revealed:
            self._revealed, own = name, [at for at, (o, _) in enumerate(self._owners) if o == name]
            if own:
                self.cursor = own[0]
                self.call_after_refresh(self._reveal_part)

    def on_resize(self) -> None:
        self.call_after_refresh(self._reveal_part)  # a finding takes rows away as it appears

    def _reveal_part(self) -> None:
        """The cursor's row, and the rest of its device."""
        below = self._owners[self.cursor :]
        self.reveal(self.cursor, below.count(below[0]) if below else 1)

    def action_fold(self) -> None:
        if self.cursor < len(self._owners):
            name, is_open = owner = self._owners[self.cursor]
            self._chosen[name], self.cursor = not is_open, self._owners.index(owner)
            self.redraw()

    def clicked(self) -> None:
        self.action_fold()

    def draw(self) -> list[Text] | str:
        machine, snapshot = self.scene.machine, self.scene.snapshot
        if not machine:
            return "Each device's memory appears here once the back end has started."
        self._maps, self._regions = Maps(self.room, self.hanging), snapshot.of_kind("region")
        self._held = held = self._holdings()
        self._most = max((sum(size for _, size in items) for items in held.values()), default=0)
        peaks = [device["facts"]["peak"] for device in snapshot.devices()]
        few, parts = sum(map(bool, peaks)) <= _MOST_OPEN, list[_Part]()
        for index, info in enumerate(machine["devices"]):
            peak = peaks[index] if index < len(peaks) else 0
            summary, inside = (
                self._summary(index, info["memory"], peak),
                partial(self._device, index, peak),
            )
            parts.append(_Part(place(index), summary, inside, few and bool(peak)))
        if host := held["host"]:
            inside = partial(self._maps.side_by_side, "map", host, self._most, " ")
            parts.append(
                _Part("host", plain(rough_size(sum(size for _, size in host))), inside, few)
            )
        mapped = [region for region in self._regions if region["memory"] == "mapped"]
        for region in mapped[:_MOST_MAPS]:
            size, taken = region["size"], sum(mapping["size"] for mapping in region["mappings"])
            about = plain(f"{rough_size(taken)} mapped of {rough_size(size)} reserved")
            parts.append(
                _Part(region["name"], about, partial(self._maps.stripes, region, 0, size), few)
            )
        return self._folded(parts) + and_more(len(mapped) - _MOST_MAPS, "mapped ranges")

    def _folded(self, parts: list[_Part]) -> list[Text]:
        """Unless the user has said otherwise, one is open, and as many more as hide no other."""
        first = self._ran_out() or next((part.name for part in parts if part.opens), "")
        spare = self.scrollable_content_region.height - len(parts)
        rows, self._owners = list[Text](), []
        for part in parts:
            chosen = self._chosen.get(part.name, part.name == first or None)
            inside = part.inside() if chosen or (chosen is None and part.opens) else []
            inside *= bool(chosen) or len(inside) <= spare
            spare -= len(inside)
            name = f"{part.name} ".ljust(MARGIN - 2)
            rows += [row(("▾ " if inside else "▸ ", MUTED), (name, "bold"), part.summary), *inside]
            self._owners += [(part.name, bool(inside))] * (1 + len(inside))
        self.cursor = min(self.cursor, len(rows) - 1)
        return rows

    def _ran_out(self) -> str:
        """The device of a zone that the step could not allocate from."""
        finding = self.scene.finding
        lines = finding["related"] if finding and finding["kind"] == "out-of-memory" else ()
        zones = (zone for zone in self.scene.snapshot.of_kind("zone") if zone["line"] in lines)
        return next((place(zone["facts"].get("device")) for zone in zones), "")

    def _holdings(self) -> dict[str, list[tuple[str, int]]]:
        """The physical memory at each place: allocations, mapped stripes, and unmapped handles."""
        held = defaultdict(list)
        for region in self._regions:
            for mapping in region["mappings"]:
                held[place(mapping["location"])].append((region["name"], mapping["size"]))
            if region["memory"] != "mapped":
                kind = f" ({region['memory']})" * (region["memory"] != "device")
                held[place(region["device"])].append((region["name"] + kind, region["size"]))
        for handle in self.scene.snapshot.of_kind("handle"):
            if handle["alive"] and not (facts := handle["facts"])["mappings"]:
                held[place(facts["location"])].append((f"{handle['name']} (handle)", facts["size"]))
        return held

    def _use(self, index: int, width: int) -> list[int]:
        return resampled([step[index] for step in self.scene.snapshot.usage], max(width, 1))

    def _summary(self, index: int, total: int, peak: int) -> Text:
        snapshot, polled = self.scene.snapshot, self.scene.driver_used
        used = snapshot.used[index] if index < len(snapshot.used) else 0
        driver = polled[index] if index < len(polled) else None
        ours, theirs = (min(-(-n * _BAR // total), _BAR) for n in (used, driver or 0))
        text = row(
            ("█" * ours, "blue"),
            ("▒" * (theirs - ours), "yellow"),
            ("─" * (_BAR - max(ours, theirs)), MUTED),
            f"{rough_size(used):>10}",
            (f" of {rough_size(total)} ", MUTED),
        )
        if driver is not None:
            text.append(row((" driver ", MUTED), (f"{rough_size(driver):<10}", "yellow")))
        elif self.scene.machine and not self.scene.machine["simulated"]:
            text.append(" no driver figure ", MUTED)
        if peak and (width := self.room - MARGIN - text.cell_len - 1) > 3:
            text.append(row(" ", (levels(self._use(index, width), peak), "cyan")))
        return text

    def _device(self, index: int, peak: int) -> list[Text]:
        snapshot, maps, items = self.scene.snapshot, self._maps, self._held[place(index)]
        blocks, pooled = defaultdict(list), defaultdict(list)
        for buffer in snapshot.of_kind("buffer"):
            if buffer["alive"] and not buffer["view"]:
                blocks[buffer["region"]].append(buffer)
        for region in self._regions:
            pooled[region.get("pool")].append((region["name"], region["size"]))
        zones = {zone["name"]: zone["facts"] for zone in snapshot.of_kind("zone") if zone["alive"]}
        carved = [
            r for r in self._regions if r["device"] == index and _is_carved(r, blocks[r["id"]])
        ]
        pools = [p for p in snapshot.of_kind("pool") if p["alive"] and _is_pool_of(p, index)]
        rows = maps.side_by_side("map", items, self._most, " ") if items else []
        for region in carved[:_MOST_MAPS]:
            rows += maps.zone(region, blocks[region["id"]], zones.get(region["name"], {}))
        rows += and_more(len(carved) - _MOST_MAPS, "zones")
        for pool in pools[:_MOST_MAPS]:
            rows += maps.pool(pool, pooled[pool["id"]])
        rows += and_more(len(pools) - _MOST_MAPS, "pools")
        return rows + self._plot(index, peak) if peak else rows or [row(head(""), "unused")]

    def _plot(self, index: int, peak: int) -> list[Text]:
        drawn = plot(self._use(index, self.room - MARGIN), peak, _PLOT_HEIGHT)
        heads = [rough_size(peak), *[""] * (_PLOT_HEIGHT - 2), "0"]
        steps = (plain(f"step {at:,}", MUTED) for at in (0, self.scene.snapshot.position))
        return [
            *(
                row((f"{word:>{MARGIN - 1}}┤", MUTED), (line, "cyan"))
                for word, line in zip(heads, drawn, strict=True)
            ),
            spread(row(head(""), next(steps)), next(steps), self.room),
        ]


def _is_carved(region: Data, blocks: list[Data]) -> bool:
    """Whether it is a pool of blocks, rather than one buffer's own memory."""
    return region["memory"] == "device" and [b["name"] for b in blocks] != [region["name"]]


def _is_pool_of(pool: Data, device: int) -> bool:
    """A plugin's resource may be of the kind `pool` too."""
    facts = pool["facts"]
    sized = all(isinstance(facts.get(name), int) for name in ("held", "used"))
    return sized and facts.get("device") == device
