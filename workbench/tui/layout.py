"""Which panels a terminal has room for. workbench.tcss gives them their sizes."""

from textual.geometry import Size

PANELS = ("scenarios", "steps", "memory", "timeline", "resources", "results", "sweeps", "buffer")
_SIDE = ("memory", "resources")
_LEAST = {"large": (160, 40), "medium": (100, 30), "small": (0, 0)}


class Layout:
    def __init__(self) -> None:
        self.size = "small"
        self.front = "scenarios"  # the panel that was last asked for
        self.lower = "timeline"  # the last of those that go below the steps
        self._dock = "timeline"  # and of those, the last that a large terminal has not at its side

    def resize(self, size: Size) -> None:
        fits = (name for name, (w, h) in _LEAST.items() if size.width >= w and size.height >= h)
        self.size = next(fits)

    def bring_forward(self, name: str) -> None:
        self.front = name
        if name in PANELS[2:]:
            self.lower = name
            self._dock = self._dock if name in _SIDE else name

    def shown(self, *, finding: bool) -> frozenset[str]:
        found, front = {"finding"} if finding else set(), self.front
        if self.size == "large":
            names = {"scenarios", "steps", *_SIDE, self._dock, *found}
        elif front == "finding":
            names = {"steps", *found}
        elif self.size == "medium":
            names = {"scenarios", "steps", self.lower, *(() if self.lower == "buffer" else found)}
        elif front in ("scenarios", "steps"):
            names = {front, "steps", *found}
        elif front in ("buffer", "sweeps"):
            names = {front}
        else:  # a finding quotes its lines, so it can stand in for the steps
            names = {front, *(found or ({"steps"} if front != "results" else ()))}
        return frozenset(names)
