"""Which bytes an access touches, and how."""

from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

from workbench.checker.runs import Runs

# Whatever the caller knows an object by: anything hashable that is not used for another one.
Id: TypeAlias = Any


class Mode(Enum):
    READ = "reads", "read", True
    COPY = "copies", "read", True  # a copy's source: unwritten bytes are passed on
    WRITE = "writes", "write", True
    ATOMIC = "updates", "atomic", True
    ALLOCATE = "allocates", "write", False
    FREE = "frees", "write", False
    UNMAP = "unmaps", "write", False
    CONSTANT = "may read", "read", True  # any kernel of a module may read its __constant__ bytes
    TILE = "loads", "tile", True  # by a tensor map, through which a few kernels store as well

    def __init__(self, verb: str, races_as: str, touches: bool) -> None:
        self.verb = verb
        self.races_as = races_as  # two reads do not race, and nor do two atomics
        self.touches = touches  # whether it needs access to the bytes


READ, COPY, WRITE, ATOMIC = Mode.READ, Mode.COPY, Mode.WRITE, Mode.ATOMIC


class Coherence(Enum):
    PLAIN = 0  # the CPU's access or a small copy, which can pair only with a volatile one
    ATOMIC = 1  # within the device
    VOLATILE = 2


class Flag(NamedTuple):
    """How an access could make other work wait for its own, or the reverse."""

    coherence: Coherence
    loads: bool
    stores: bool
    on_host: bool = False  # the CPU can reach the bytes
    only_atomic: bool = False  # its work has no other access that could set a flag


class Footprint(Struct, frozen=True):
    """Runs count from the allocation's start. `label` is the caller's, for wording a hazard."""

    mode: Mode
    allocation: Id
    runs: Runs
    label: Any = None
    flag: Flag | None = None
    doubt: str = ""  # why it may not have happened
