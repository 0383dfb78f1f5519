"""A recorded access, as the checker's footprints."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from workbench.model.clocks import Clock
from workbench.model.footprint import ATOMIC, COPY, READ, WRITE, Footprint, Id
from workbench.record.addresses import Block, runs_in
from workbench.record.events import CreateStream, Group

# With these, kernels can wait for each other or for the CPU.
ATOMICS = frozenset({"atomic", "atomic load", "atomic store", "system atomic"})
# A kernel that loads through a tensor map may store through it too. Few do.
IN_PLACE = "may update"
IN_GRAPH = "a graph on "  # before the name of its stream
MODES = {
    "read": READ, "may read": READ, "atomic load": READ, "constant": READ,
    "write": WRITE, "may write": WRITE, "atomic store": WRITE,
    "atomic": ATOMIC, "system atomic": ATOMIC,
}  # fmt: skip


class StreamNames:
    """What reports call each stream. Call it with each as it is created."""

    def __init__(self) -> None:
        self._created: Counter[str] = Counter()

    def __call__(self, made: CreateStream) -> str:
        if made.kind == "legacy":
            return "the default stream"
        noun = "per-thread stream" if made.kind == "per-thread" else "stream"
        self._created[noun] += 1
        return f"{noun} {self._created[noun]}"


class Side(Struct, frozen=True, gc=False):
    """One access of a call: the label of its footprint."""

    stack: int
    mode: str
    work: str = ""
    stream: str = ""  # in words
    kernel: int = 0
    at: int = 0  # which event of its process


class Part(Struct, gc=False):
    """What an access touches in one allocation."""

    side: Side
    block: Block
    groups: list[Group]
    stream: Id
    clock: Clock

    def footprints(self) -> tuple[Footprint, ...]:
        side, block, runs = self.side, self.block, runs_in(self.block, self.groups)
        mode = COPY if (side.work, side.mode) == ("copy", "read") else MODES[side.mode]
        footprint = Footprint(mode, block, runs, side)
        if side.mode == "may read":  # as an atomic, it hides no earlier write
            return footprint, Footprint(ATOMIC, block, runs, replace(side, mode=IN_PLACE))
        return (footprint,)
