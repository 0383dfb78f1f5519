"""A graph as a scenario names it."""

from collections.abc import Callable
from typing import Any

from workbench.checker.capture import Capture
from workbench.checker.footprint import Footprint
from workbench.checker.sites import Line, Site
from workbench.resources.base import Resource, Stream
from workbench.resources.memory import Buffer, Region, Span


class Graph(Resource):
    """Captured work, ready to launch. `handle` is the driver's raw executable graph."""

    kind = "graph"
    states = ("live", "destroyed")
    capture: Capture  # the checker's, to read

    def __init__(self, device: int) -> None:
        self.device = device
        self.handle = 0
        self.captured = 0  # the driver's graph, until it is instantiated
        self.payload = 0
        self.repeatable = True  # whether its work is of the kinds that `measure` may repeat
        self.poisons = False  # whether some of its nodes only poison its own allocations
        self.before_launch: list[Callable[[Stream], object]] = []
        self.at_destroy: list[Callable[[], object]] = []
        # Known once the capture has ended:
        self.footprints: tuple[Footprint, ...] = ()
        self.spans: list[tuple[Span, Site]] = []  # the first use of each block
        self.temporaries: list[tuple[Span, Site]] = []  # made and freed during the capture
        self.host_memory: dict[Region, tuple[Line | None, Site]] = {}  # as it was registered then
        self.peaks: dict[int, int] = {}  # the most that it allocates on each device
        self.outputs: dict[Region, Buffer | None] = {}  # its allocations that outlive a launch

    def facts(self) -> dict[str, Any]:
        return {
            "state": "live" if self.alive else "destroyed",
            "device": self.device,
            "nodes": len(self.capture.nodes),
            "launches": self.capture.launches,
        }
