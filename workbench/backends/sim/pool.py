"""What a driver's pool holds. It follows CUDA's, but knows nothing of fragmentation."""

from workbench.checker.clocks import Clock, Lane
from workbench.resources.base import Stream

_CHUNK = 32 << 20


class SimPool:
    def __init__(self, device: int, release_threshold: int) -> None:
        self.device = device
        self.live = 0
        self.synced = False  # whether the host has waited since the last call
        self._held = 0
        self._threshold = release_threshold // _CHUNK * _CHUNK
        self._freed: dict[Lane, tuple[int, Clock]] = {}  # on each stream, and not yet waited for

    def _needed(self) -> int:
        self._freed = {at: each for at, each in self._freed.items() if each[1].tick > at.waited}
        return _whole_chunks(self.live + sum(size for size, _ in self._freed.values()))

    def held(self) -> int:
        if self.synced:  # only now has the checker heard of that wait
            self._held, self.synced = max(self._needed(), min(self._held, self._threshold)), False
        return self._held

    def allocate(self, size: int, stream: Stream) -> None:
        held, wanted = self.held(), size
        for lane, (freed, clock) in self._freed.items():
            if stream.queue.last.follows(lane, clock.tick):
                self._freed[lane], wanted = (max(freed - wanted, 0), clock), max(wanted - freed, 0)
        self.live += size
        self._held = max(held, self._needed())

    def free(self, size: int, stream: Stream | None) -> None:
        self.held()
        self.live -= size
        if stream:
            clock = stream.queue.last
            self._freed[clock.lane] = size + self._freed.get(clock.lane, (0, clock))[0], clock

    def trim(self, keep: int) -> None:
        self._held = max(self._needed(), min(self.held(), _whole_chunks(keep)))


def _whole_chunks(size: int) -> int:
    return size + -size % _CHUNK
