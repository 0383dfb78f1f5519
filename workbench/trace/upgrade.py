"""Format 1 as format 2. It has each process's stacks at the end, and says less about its calls."""

from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from workbench.checker.runs import end_of
from workbench.trace import events as e

_PEER_EVENT = -1  # no handle of the driver's


class _Frame(Struct, array_like=True):
    file: str
    line: int
    function: str
    users: bool = False
    text: str = ""


class Sources(e.Tagged):
    """It ends a process."""

    process: int
    frames: list[_Frame]
    stacks: dict[int, tuple[str, list[e.Number], list[e.Number]]]
    kernels: dict[int, str]


decode = msgspec.msgpack.Decoder(e.Record | Sources).decode


def upgraded(read: Callable[[], Iterator[e.Record | Sources]], version: int) -> Iterator[e.Record]:
    """It reads the records twice, since it needs the stacks first."""
    processes = {each.process: _Process(each) for each in read() if isinstance(each, Sources)}
    for record in read():
        if isinstance(record, Sources):
            yield e.Events(record.process, [e.EndProcess()])
            continue
        if isinstance(record, e.Events) and (process := processes.get(record.process)):
            events, process.definitions = process.definitions, []
            for event in record.events:
                process.complete(event)
                events += process.correct(event) if version == 1 else (event,)
            record.events = events
        yield record


class _Process:
    def __init__(self, sources: Sources) -> None:
        self.definitions: list[e.Event] = [
            *(e.Frame(number, *astuple(each)) for number, each in enumerate(sources.frames)),
            *(e.Stack(number, *each) for number, each in sources.stacks.items()),
            *(e.Kernel(number, name) for number, name in sources.kernels.items()),
        ]
        self._sources = sources
        self._calls = {number: stack[0] for number, stack in sources.stacks.items()}
        self._legacy: list[int] = []  # the default stream of each context
        self._mapped: set[int] = set()  # where each mapping starts

    def complete(self, event: e.Event) -> None:
        if isinstance(event, e.Work):
            event.number = 0  # it has its accesses already
        elif isinstance(event, e.Sync):
            event.by = self._calls.get(event.stack, "")

    def correct(self, event: e.Event) -> list[e.Event]:
        """By what the stacks tell of the calls that were made."""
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
        ends = map(end_of, access.groups)
        return access.mode.startswith("may") and not self._mapped.isdisjoint(ends)

    def _by_nccl(self, stack: int) -> bool:
        known, numbers = self._sources.frames, self._sources.stacks.get(stack, ("", [], []))[1]
        frames = [known[number] for number in numbers if number < len(known)]
        for_user = any("ncclMemAlloc" in frame.function for frame in frames)
        return not for_user and any("libnccl" in frame.file for frame in frames)


def _order(first: int, then: int) -> list[e.Event]:
    return [e.RecordEvent(_PEER_EVENT, first), e.WaitEvent(then, _PEER_EVENT)]
