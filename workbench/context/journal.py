"""What a step changed and queued, as plain data, kept only while someone listens."""

from collections.abc import Sequence
from typing import Any

from workbench.checker import calls
from workbench.checker.calls import Call, LaunchGraph, Work
from workbench.checker.footprint import Footprint
from workbench.context.touches import Touches
from workbench.resources.base import Device, Event, Resource, Stream
from workbench.resources.memory import Buffer, Handle, Region

_CORE = (Buffer, Stream, Event, Device, Handle)
_MOST_WATCHED = 64
_MOST_LISTED = 64


class Journal:
    def __init__(self) -> None:
        self.touches = Touches()
        self._changed: dict[Resource | Region, None] = {}
        self._gone: list[int] = []
        self._work: list[dict[str, Any]] = []
        # Plugins do not announce changes, so their newest resources are compared after each step.
        self._watched: dict[Resource, str | None] = {}

    def changed(self, thing: Resource | Region) -> None:
        if isinstance(thing, (*_CORE, Region)):
            self._changed[thing] = None
        else:
            self._watched[thing] = self._watched.pop(thing, None)

    def forget(self, thing: Resource | Region) -> None:
        self._changed.pop(thing, None)
        self._gone.append(thing.id if isinstance(thing, Region) else thing.workbench_id)

    def announce(self, call: Call) -> None:
        self.touches.note(call)
        match call:
            case Work():
                self._mark("work", call.stream, **touched(call.footprints))
            case LaunchGraph():
                graph = call.graph
                about = {"graph": graph.name, "nodes": len(graph.capture.nodes)}
                about["launches"] = graph.workbench_id
                about |= {} if call.in_turn else {"unordered": True}
                self._mark("work", call.stream, **touched(graph.footprints), **about)
            case calls.BeginCapture():
                self._mark("begin-capture", call.stream)
            case calls.EndCapture():
                self._mark("end-capture", call.stream)
            case calls.QueryStream():
                self._mark("query", call.stream)
            case calls.QueryEvent():
                self._mark("query", None, event=call.event.workbench_id)
            case calls.RecordEvent():
                self._mark("record", call.stream, event=call.event.workbench_id)
            case calls.WaitEvent():
                self._mark("wait", call.stream, event=call.event.workbench_id)
            case calls.SyncStream():
                self._mark("sync", call.stream)
            case calls.SyncDevice():
                self._mark("device-sync", None, device=call.device)
            case calls.SyncEvent():
                self._mark("event-sync", None, event=call.event.workbench_id)

    def _mark(self, kind: str, stream: Stream | None, **more: Any) -> None:
        if stream and stream.capturing:
            more |= {"captured": True, "into": stream.captures[stream].graph.workbench_id}
        self._work.append({"kind": kind, "stream": stream.workbench_id if stream else None, **more})

    def take(self) -> dict[str, Any]:
        """The `changed`, `gone` and `work` of a step event."""
        changed = [_region(t) if isinstance(t, Region) else _resource(t) for t in self._changed]
        for resource, before in list(self._watched.items()):
            now = self._watched[resource] = repr((resource.alive, _facts(resource)))
            if now != before and resource.workbench_id not in self._gone:
                changed.append(_resource(resource))
            if not resource.alive or (len(self._watched) > _MOST_WATCHED and resource.line):
                del self._watched[resource]
        taken = {"changed": changed, "gone": self._gone, "work": self._work}
        self._changed, self._gone, self._work = {}, [], []
        return taken


def touched(footprints: Sequence[Footprint]) -> dict[str, Any]:
    """Of pitched rows, `uses` has the range from the first byte to the last."""
    spans = [(each.mode.verb, each.label) for each in footprints[:_MOST_LISTED]]
    uses = [[verb, s.buffer.name, s.offset, (s.rows - 1) * s.pitch + s.size] for verb, s in spans]
    total = sum(each.label.total for each in footprints if each.mode.touches)
    return {"uses": uses, "bytes": total}


def plain(value: Any) -> Any:
    """A value as JSON can hold it."""
    if isinstance(value, float) and value - value != 0:
        return str(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def _facts(resource: Resource) -> dict[str, Any]:
    try:
        return resource.facts()
    except Exception as error:  # watching a case must not change its verdict
        return {"error": f"facts() raised {type(error).__name__}: {error}"}


def _resource(resource: Resource) -> dict[str, Any]:
    described = {
        "id": resource.workbench_id,
        "kind": resource.kind,
        "name": resource.name,
        "line": resource.line,
        "alive": resource.alive,
    }
    if isinstance(resource, Stream):
        # Its buffers can be many, and each of them names its stream anyway.
        facts = {"device": resource.device, "nonblocking": resource.nonblocking}
        return described | {"facts": facts}
    if isinstance(resource, Buffer):
        described["region"] = resource.block.region.id
        described["offset"] = resource.start
        described["view"] = resource.allocator is None
        described["stream"] = resource.stream.workbench_id if resource.stream else None
    if isinstance(resource, Device):
        described["current"] = resource.current.workbench_id
    facts = _facts(resource)
    return described | {"facts": facts if isinstance(resource, _CORE) else plain(facts)}


def _region(region: Region) -> dict[str, Any]:
    return {
        "id": region.id,
        "kind": "region",
        "name": region.name,
        "memory": region.kind,
        "device": region.device,
        "size": region.size,
        "pool": region.pool.workbench_id if region.pool else None,
        "mappings": [
            {
                "offset": mapping.offset,
                "size": mapping.handle.size,
                "location": mapping.handle.location,
                "grants": [list(grant) for grant in mapping.grants.items()],
            }
            for mapping in region.mappings
        ],
    }
