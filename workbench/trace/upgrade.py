"""Format 1, with what its stacks tell of the calls that were made."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from workbench.record.origins import origin_of
from workbench.trace import events as e

_PEER_EVENT = -1  # no handle of the driver's


def upgraded(records: Iterable[e.Record], sources: dict[int, e.Sources]) -> Iterator[e.Record]:
    processes = {number: _Process(each) for number, each in sources.items()}
    for record in records:
        if isinstance(record, e.Events) and (process := processes.get(record.process)):
            record.events = [new for old in record.events for new in process.upgrade(old)]
        yield record


class _Process:
    def __init__(self, sources: e.Sources) -> None:
        self._sources = sources
        self._calls = {number: stack.call for number, stack in sources.stacks.items()}
        self._legacy: list[int] = []  # the default stream of each context
        self._mapped: set[int] = set()  # where each mapping starts

    def upgrade(self, event: e.Event) -> list[e.Event]:
        call = self._calls.get(getattr(event, "stack", 0), "")
        match event:
            case e.Work(kind="cpu"):  # only the first access to pending bytes was watched
                return [event, e.Unwatched(event.stack)]
            case e.Work() if call in ("cuMemcpyPeer", "cuMemcpy3DPeer"):
                others = [each for each in self._legacy if each != event.stream]
                before = (part for each in others for part in _order(each, event.stream))
                after = (part for each in others for part in _order(event.stream, each))
                return [*before, event, *after]
            case e.Work():
                if self._mapped and any(map(self._is_cut, event.accesses)):
                    return [event, e.Unjudged(event.stack, "tensor map")]
            case e.Map():
                self._mapped.add(event.address)
            case e.CreateStream(kind="legacy"):
                self._legacy.append(event.stream)
            case e.DestroyStream() if event.stream in self._legacy:
                self._legacy.remove(event.stream)
            case e.Allocate():
                registered = call == "cuMemHostRegister"
                return [replace(event, registered=registered, private=self._by_nccl(event.stack))]
            case e.Unjudged(stack, "cpu unwatched" | "host node") if self._by_nccl(stack):
                return []
            case e.SyncStream() if call.endswith("BatchAsync"):  # a batch of copies never waits
                return []
            case e.RecordEvent() if call == "cuLaunchKernelEx":  # it does not say which attribute
                return [replace(event, port="trigger")]
        return [event]

    def _is_cut(self, access: e.Access) -> bool:
        """A tensor was taken to end with the mapping that held its base."""
        ends = (start + (rows - 1) * pitch + size for start, size, rows, pitch in access.groups)
        return access.mode.startswith("may") and not self._mapped.isdisjoint(ends)

    def _by_nccl(self, stack: int) -> bool:
        frames = origin_of(stack, self._sources).frames
        for_user = any("ncclMemAlloc" in frame.function for frame in frames)
        return not for_user and any("libnccl" in frame.file for frame in frames)


def _order(first: int, then: int) -> list[e.Event]:
    return [e.RecordEvent(_PEER_EVENT, first), e.WaitEvent(then, _PEER_EVENT)]
