"""The analysis as JSON."""

from typing import Any

from workbench import Call
from workbench_usage.analysis import Analysis, Part
from workbench_usage.growth import Growth
from workbench_usage.snapshot import Row, Snapshot
from workbench_usage.waste import Wasted

_NO_PEAK = {"bytes": 0, "reserved": 0, "held": [], "libraries": [], "kept": []}


def _place(call: Call) -> dict[str, Any]:
    own = call.origin.own if call.origin.own and call.origin.own.line else None
    return {"file": own and own.file, "line": own and own.line}


def _row(call: Call, size: int, blocks: int) -> dict[str, Any]:
    stack = [{"file": f.file, "line": f.line or None, "function": f.function} for f in call.stack]
    more = {"approximate": call.origin.approximate, "bytes": size, "blocks": blocks, "stack": stack}
    return _place(call) | more


def _whose(part: Part) -> dict[str, Any]:
    call = part.ledger.first
    memory = "pinned" if part.ledger.on_host else "device"
    return {
        "memory": memory,
        "device": part.ledger.device,
        "rank": call.rank,
        "process": call.process,
    }


def _held(row: Row) -> dict[str, Any]:
    stacks = [_row(each.call, each.bytes, each.blocks) for each in row.stacks]
    return _row(row.call, row.bytes, row.blocks) | {"stacks": stacks}


def _snapshot(then: Snapshot) -> dict[str, Any]:
    return {
        "bytes": then.bytes,
        "reserved": then.reserved,
        "at": _place(then.call) | {"time": then.call.time, "ranges": then.call.ranges},
        "held": list(map(_held, then.held)),
        "libraries": [{"library": name} | _held(row) for name, row in then.libraries.items()],
        "kept": [{"reason": reason, "bytes": size} for reason, size in then.kept.items()],
    }


def _peak(part: Part) -> dict[str, Any]:
    most = {key: value for key, value in _snapshot(part.most_reserved).items() if key != "held"}
    return _whose(part) | _snapshot(part.peak) | {"unjudged": part.unjudged, "most_reserved": most}


def _growth(row: Growth) -> dict[str, Any]:
    return _row(row.call, row.bytes, row.blocks) | {
        "kept": row.kept,
        "rounds": row.rounds,
        "bytes_per_round": round(row.per_round),
        "bytes_per_second": row.per_second and round(row.per_second),
    }


def _wasted(row: Wasted) -> dict[str, Any]:
    data = _row(row.call, row.bytes, row.blocks) | {"saves": row.saves}
    return data | ({"when": row.when, "used_at": _place(row.used_at)} if row.used_at else {})


def as_json(analysis: Analysis) -> dict[str, Any]:
    def rows(name: str, convert: Any) -> list[dict[str, Any]]:
        every = (convert(row) | _whose(p) for p in analysis.parts for row in getattr(p, name))
        return sorted(every, key=lambda row: -row["bytes"])

    peaks = list(map(_peak, analysis.parts))
    has_peak = bool(analysis.on_gpus)
    return {
        "peak": peaks[0] if has_peak else _NO_PEAK,
        "other_peaks": peaks[has_peak:],
        "growth": rows("growth", _growth),
        "untouched": rows("untouched", _wasted),
        "idle": rows("idle", _wasted),
        "out_of_memory": [
            _place(failure.call) | _whose(part) | {"message": failure.message, "hint": failure.fix}
            for part in analysis.parts
            if (failure := part.failure)
        ],
        "notes": analysis.notes,
    }
