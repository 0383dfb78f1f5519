"""The level above the driver's allocations: what an allocator handed out, and what it holds.

Races belong to physical bytes. Bounds, lifetime and what is written belong to a block, so a graph
can go on using one after another has been given its bytes.
"""

from typing import NamedTuple

from msgspec import Struct

from workbench.checker.byte_set import ByteSet
from workbench.checker.footprint import Footprint, Id
from workbench.checker.ranges import RangeMap
from workbench.checker.runs import Runs, extent
from workbench.checker.sites import Site

FRESH = ByteSet()  # stands for all of a block's bytes


class Cause(NamedTuple):
    """Why bytes hold nothing that their block's owner wrote."""

    block: "Block"  # whose bytes they were, before any copy
    overwrite: Site = None  # unless they were never written
    footprint: Footprint | None = None  # of that


class Block(Struct, eq=False):
    """A plain allocation is a block too. The checker sets the fields from `ended` on."""

    size: int
    holder: Id = None  # the allocation that it lies in
    offset: int = 0  # in that
    is_heap: bool = False  # an allocator's stock, of which only the blocks may be touched
    capture: Id = None  # that allocated it
    in_pool: bool = False  # a private one, whose bytes graphs use after their blocks are freed
    checked: bool = False  # all writes to it can be seen

    ended: Site = None
    temporary: bool = False  # its capture also freed it
    guarded: bool = False  # its allocator polls events before it hands the bytes out again
    unwritten: ByteSet | None = None
    causes: RangeMap[Cause] | None = None  # of those bytes, if it is not this block's allocation
    epoch: int = 0  # its process's, at which `unwritten` was right
    replay: Id = None  # of a temporary, the launch that `unwritten` is about

    def renew(self, epoch: int) -> None:
        self.unwritten, self.causes, self.epoch = FRESH if self.checked else None, None, epoch

    def uncheck(self) -> None:
        self.checked, self.unwritten = False, None

    def missing(self, runs: Runs) -> ByteSet:
        """Those of these bytes that are unwritten."""
        return self._unwritten().common(runs)

    def cause(self, byte: int) -> Cause:
        return (self.causes and self.causes.throughout(byte, byte + 1)) or Cause(self)

    def write(self, runs: Runs) -> None:
        if type(runs) is not tuple or runs != ((0, self.size),):
            (left := self._unwritten()).remove(runs)
            if left:
                return
        self.unwritten = self.causes = None

    def spoil(self, spoilt: ByteSet, shift: int, runs: Runs, cause: Cause) -> None:
        """These bytes, moved by the shift, lie within the runs and count as unwritten again."""
        if self.checked and spoilt:
            self._unwritten().update(spoilt, shift)
            self.causes = self.causes or RangeMap()
            self.causes.assign(*extent(runs), cause)

    def _unwritten(self) -> ByteSet:
        if self.unwritten is None or self.unwritten is FRESH:
            self.unwritten = ByteSet(((0, self.size),) * (self.unwritten is FRESH))
        return self.unwritten
