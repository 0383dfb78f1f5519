"""Which of a recording's panels a terminal has room for."""

from textual.geometry import Size

from workbench.tui.layout import size_class

PANELS = (
    "findings", "memory", "streams", "timeline", "calls", "tensors", "ranks", "output", "plugins",
)  # fmt: skip
# Inner ones first.
GROUPS = {
    "left": ("findings", "detail"),
    "side": ("memory", "streams"),
    "top": ("left", "side"),
    "dock": ("timeline", "calls", "tensors", "life", "ranks", "plugins", "output"),
}


class Layout:
    def __init__(self, *, live: bool) -> None:
        self.size, self.front = "small", "findings"
        self._live = live
        self._lower = "memory" if live else "timeline"  # the last that was asked for, but findings
        self._dock = "timeline"  # and of those, the last that a large terminal does not always show

    def resize(self, size: Size) -> None:
        self.size = size_class(size)

    def bring_forward(self, name: str) -> None:
        self.front = name
        if name != "findings":
            self._lower = name
            self._dock = self._dock if name in (*GROUPS["side"], "output") else name

    def shown(self, *, finding: bool, remarks: bool) -> frozenset[str]:
        """Panels, and their groups."""
        top = {"findings", "detail"} if finding or remarks else {"findings"}
        if self.size == "large":
            names = {*GROUPS["left"], *GROUPS["side"], self._dock, *["output"] * self._live}
        elif self.size == "small" and self.front != "findings":
            names = {self.front}
        elif self.size == "small" and finding:
            names = top
        else:
            names = {*top, self._lower, *["output"] * (self._live and self._lower == "memory")}
        names |= {"life"} if "tensors" in names else set()
        for group, members in GROUPS.items():
            names |= set() if names.isdisjoint(members) else {group}
        return frozenset(names)
