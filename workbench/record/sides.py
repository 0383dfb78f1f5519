"""A recorded access, as the checker's footprints."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from workbench.checker.clocks import Clock, StreamKind
from workbench.checker.flags import Coherence, FlagUse
from workbench.checker.footprint import ATOMIC, COPY, READ, WRITE, Footprint, Id
from workbench.checker.history import MANY_RUNS
from workbench.trace.addresses import Block, runs_in
from workbench.trace.events import CreateStream, Group

# With these modes, kernels can wait for each other or for the CPU: (coherence, loads, stores).
ATOMICS = {
    "atomic": (Coherence.ATOMIC, True, True),
    "reduction": (Coherence.ATOMIC, False, True),
    "system atomic": (Coherence.VOLATILE, True, True),
    "atomic load": (Coherence.VOLATILE, True, False),
    "atomic store": (Coherence.VOLATILE, False, True),
}
_LARGEST_FLAG = 8
# A kernel that loads through a tensor map may store through it too. Few do.
IN_PLACE = "may update"
IN_GRAPH = "a graph on "  # before the name of its stream
MODES = {
    "read": READ, "may read": READ, "atomic load": READ, "constant": READ,
    "write": WRITE, "may write": WRITE, "atomic store": WRITE, "block atomic": WRITE,
    "atomic": ATOMIC, "system atomic": ATOMIC, "reduction": ATOMIC,
}  # fmt: skip


def order_of(made: CreateStream) -> StreamKind:
    """A green context's default stream is not ordered with any other stream."""
    if made.kind == "per-thread":
        return "blocking"
    return "nonblocking" if made.kind == "green" else made.kind


class StreamNames:
    """What reports call each stream. Call it with each as it is created."""

    def __init__(self) -> None:
        self._created: Counter[str] = Counter()

    def __call__(self, made: CreateStream) -> str:
        if made.kind == "legacy":
            return "the default stream"
        nouns = {"per-thread": "per-thread stream", "green": "the default stream of green context"}
        noun = nouns.get(made.kind, "stream")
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
    doubt: str = ""  # why it may not have happened
    error: int = 0  # the driver's, if the kernel faulted
    counts: bool = False  # its work has no other access that could set a flag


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

    def flag_use(self) -> FlagUse | None:
        """A small copy counts too: it can stop a kernel that spins, or poll one."""
        side, groups = self.side, self.groups
        if not (use := ATOMICS.get(side.mode)):
            if (
                side.work == "kernel"
                or len(groups) > 1
                or groups[0][1] * groups[0][2] > _LARGEST_FLAG
            ):
                return None
            writes = side.mode == "write"  # by the CPU, that may be an exchange
            use = Coherence.PLAIN, not writes or side.work in ("cpu", "host function"), writes
        if sum(group[2] for group in groups) > MANY_RUNS:
            first, (start, size, rows, pitch) = groups[0][0], groups[-1]
            groups = [(first, start + (rows - 1) * pitch + size - first, 1, 0)]
        return FlagUse(self.clock, runs_in(self.block, groups), *use)
