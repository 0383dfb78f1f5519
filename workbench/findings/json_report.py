"""A verdict as JSON."""

from typing import Any

from workbench.base.command_line import names
from workbench.checker.footprint import Footprint, Mode
from workbench.findings import report, story, words
from workbench.findings.finding import Finding
from workbench.findings.rules import UNJUDGED
from workbench.findings.sites import Site, block_of, is_reuse
from workbench.findings.verdict import Doubt, Verdict
from workbench.findings.windows import asked_in
from workbench.trace.calls import Frame, Origin

FORMAT = 1
_ACCESSES = {
    "may read": "read", "atomic load": "read", "may write": "write", "atomic store": "write",
    "system atomic": "atomic", "block atomic": "atomic", "reduction": "atomic",
    "fault": None, "error": None, "": None,
}  # fmt: skip


def _place(origin: Origin) -> dict[str, Any]:
    own = origin.own if origin.own and origin.own.line else None
    return {"file": own and own.file, "line": own and own.line}


def _frame(frame: Frame) -> dict[str, Any]:
    return {"file": frame.file, "line": frame.line or None, "function": frame.function}


def _site(site: Site) -> dict[str, Any]:
    origin, call = site.origin, site.call
    return _place(origin) | {
        "access": _ACCESSES.get(site.mode, site.mode),
        "kernel": call.kernel or None,
        "call": origin.call or None,
        "stream": call.stream_name or None,
        "bytes": site.size,
        "measured": not site.mode.startswith("may"),
        "approximate": origin.approximate,
        **{
            key: getattr(call, key)
            for key in ("rank", "process", "thread", "device", "time", "ranges")
        },
        "library": _frame(library) if (library := origin.library) else None,
        "stack": list(map(_frame, origin.frames)),
    }


def _memory(finding: Finding) -> dict[str, Any] | None:
    block = block_of(finding)
    if not block or not (allocated := (block.original or block).allocated):
        return None
    freed = finding.sites[0 if finding.kind == "use-after-free" else -1]
    if is_reuse(finding) and block.freed:
        freed = Site(block.freed, "free", Footprint(Mode.FREE, block, ((0, block.size),)))
    return {
        "size": block.size,
        "offset": words.offset(finding, block),
        "allocated": _site(Site(allocated, "allocate")) | {"bytes": block.size},
        "freed": _site(freed) if freed.mode == "free" else None,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    data = {
        "kind": finding.kind,
        "key": finding.keys[0],
        "keys": finding.keys,
        "title": words.title(finding),
        "message": finding.message,
        "hint": finding.hint or "",
        "count": finding.count,
        "ranks": sorted(finding.ranks),
        "sites": list(map(_site, finding.sites)),
        "other_lines": story.other_lines(finding),
        "memory": _memory(finding),
    }
    if finding.result:
        data["related"] = [
            {"role": role, "note": note} | _site(Site(call, ""))
            for role, call, note in finding.result.related
        ]
    if error := finding.sites[-1].error:
        name = words.ERRORS[error][0] if error in words.ERRORS else None
        data["fault"] = {"error": error, "name": name, "address": words.fault_address(finding)}
    return data


def _excused(reason: str, doubt: Doubt) -> dict[str, Any]:
    assert doubt.suppression
    return {
        "kind": UNJUDGED,
        "message": report.unknown(reason, doubt),
        "hint": "",
        "count": doubt.count,
        "sites": [_site(doubt.first)],
        "reason": doubt.suppression.reason,
    }


def error_json(message: str) -> dict[str, Any]:
    """It has no counts, which a script would take for a pass."""
    return {"format": FORMAT, "program": [], "error": message}


def as_json(verdict: Verdict) -> dict[str, Any]:
    windows = [each.as_json() for each in verdict.windows.all]
    return {
        "format": FORMAT,
        "program": names(verdict.program),
        "exit": verdict.exit or (None if verdict.cut else 0),
        "cut": bool(verdict.cut),
        "incomplete": verdict.incomplete or None,
        "summary": {
            "findings": len(verdict.findings),
            "known": len(verdict.known),
            "fixed": sum(each.state == "fixed" for each in verdict.gone),
            "suppressed": len(verdict.suppressed) + len(verdict.excused),
            "launches": verdict.launches,
            "unjudged": sum(doubt.count for doubt in verdict.unjudged.values()),
        },
        "findings": list(map(_finding, verdict.findings)),
        "known": list(map(_finding, verdict.known)),
        "gone": [
            {"key": each.failure.keys[0], "title": each.failure.title, "fixed": not each.because}
            for each in verdict.gone
        ],
        "suppressed": [
            *(_finding(each) | {"reason": by.reason} for each, by in verdict.suppressed.items()),
            *(_excused(*each) for each in verdict.excused.items()),
        ],
        "unmatched": [
            {"kind": each.kind, "at": each.at, "reason": each.reason, "place": each.place}
            for each in verdict.suppressions.unmatched
        ],
        "windows": windows if asked_in(verdict.recordings) else None,
        "notes": report.notes(verdict),
        "unjudged": [
            {"reason": reason, "message": report.unknown(reason, doubt), "count": doubt.count}
            | _place(doubt.first.origin)
            for reason, doubt in verdict.unjudged.items()
        ],
    }
