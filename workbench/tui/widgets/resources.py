"""Which buffers belong to which stream, and the facts of resources that have no panel."""

from collections import defaultdict

from rich.text import Text

from workbench.base.text import listed, rough_size
from workbench.tui.look import MUTED, and_more, fitted, flowed, plain, row
from workbench.tui.snapshot import Data
from workbench.tui.widgets.panel import Panel

_SIZES = ("size", "unit", "used", "held", "deferred", "free", "largest_free")
_MOST = 100


def _value(name: str, value: object) -> str:
    if name in _SIZES and isinstance(value, int):
        return rough_size(value)
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)


def _is_drawn_elsewhere(thing: Data) -> bool:
    stripe = thing["kind"] == "handle" and thing["facts"]["mappings"]
    return bool(stripe) or thing["kind"] in ("device", "stream", "buffer", "region")


def _is_wordy(value: object) -> bool:
    """A list of sentences, such as a cache's entries, gets a row for each."""
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


class Resources(Panel):
    TITLE = "5 Resources"

    def draw(self) -> list[Text] | str:
        things = [
            thing
            for thing in self.scene.snapshot.things.values()
            if not _is_drawn_elsewhere(thing) and thing["alive"]
        ]
        if not things:
            return self._associations() or (
                "Buffers' streams, the kernel cache, events, graphs and pools appear here."
            )
        shown = things[:_MOST]
        widths = [min(max(len(thing[key]) for thing in shown), 16) + 2 for key in ("name", "kind")]
        rows = [text for thing in shown for text in self._thing(thing, *widths)]
        return self._associations() + rows + and_more(len(things) - _MOST)

    def _associations(self) -> list[Text]:
        snapshot = self.scene.snapshot
        users: dict[tuple[str, str], list[str]] = defaultdict(list)

        def state(stream: int) -> str:
            return "live" if snapshot.things.get(stream, {}).get("alive") else "dangling"

        for buffer in snapshot.of_kind("buffer"):
            if buffer["alive"] and buffer["stream"]:
                users[buffer["facts"]["stream"], state(buffer["stream"])].append(buffer["name"])
            elif buffer["id"] in snapshot.resets:
                users[snapshot.resets[buffer["id"]], "reset"].append(buffer["name"])
        for device in snapshot.devices():
            if (current := device["facts"]["current_stream"]) != "default":
                users[current, state(device["current"])].append(
                    f"{device['name']}'s current stream"
                )
        endings = {
            "live": lambda name: row(" → ", (name, "bold")),
            "reset": lambda name: plain(f" → no stream, since {name} was destroyed", "green"),
            "dangling": lambda name: plain(f" → {name}: DANGLING (stream destroyed)", "bold red"),
        }
        rows = [
            part
            for (stream, how), names in list(users.items())[-_MOST:]
            for part in self.hanging(Text(), row(listed(names, most=5), endings[how](stream)))
        ]
        return rows + and_more(len(users) - _MOST, "streams")

    def _thing(self, thing: Data, name_width: int, kind_width: int) -> list[Text]:
        head = row(
            fitted(plain(thing["name"], "bold"), name_width),
            fitted(plain(thing["kind"], "cyan"), kind_width),
        )
        facts = {name: value for name, value in thing["facts"].items() if value != "live"}
        brief = [
            row((f"{name} ", MUTED), _value(name, value))
            for name, value in facts.items()
            if not _is_wordy(value)
        ]
        return flowed(head, brief, self.room) + [
            row((f"  {name}  ", MUTED), item)
            for name, value in facts.items()
            if _is_wordy(value)
            for item in value[:_MOST]
        ]
