"""A verdict as JSON."""

from typing import Any

from workbench.base.command_line import names
from workbench.findings.report import ERRORS, PROFILER, fault_address, hint, message, unknown
from workbench.findings.suppressions import UNJUDGED
from workbench.findings.verdict import Excused, Finding, Verdict
from workbench.record.origins import Origin, Site

FORMAT = 1
_ACCESSES = {
    "may read": "read", "atomic load": "read", "may write": "write", "atomic store": "write",
    "system atomic": "atomic", "block atomic": "atomic", "reduction": "atomic",
    "fault": None, "error": None, "": None,
}  # fmt: skip


def _origin_json(origin: Origin) -> dict[str, Any]:
    own = origin.own if origin.own and origin.own.line else None
    return {"file": own and own.file, "line": own and own.line}


def _site_json(site: Site) -> dict[str, Any]:
    origin, side = site.origin, site.side
    return _origin_json(origin) | {
        "access": _ACCESSES.get(side.mode, side.mode),
        "kernel": site.kernel or None,
        "call": origin.call or None,
        "stream": side.stream or None,
        "bytes": site.size,
        "measured": not side.mode.startswith("may"),
        "approximate": origin.approximate,
        "stack": [
            {"file": frame.file, "line": frame.line or None, "function": frame.function}
            for frame in origin.frames
        ],
    }


def _finding_json(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "message": message(finding),
        "hint": hint(finding),
        "count": finding.count,
        "sites": [_site_json(site) for site in finding.sites],
    } | _fault_json(finding)


def _fault_json(finding: Finding) -> dict[str, Any]:
    if not (error := finding.sites[-1].side.error):
        return {}
    name = ERRORS[error][0] if error in ERRORS else None
    return {"fault": {"error": error, "name": name, "address": fault_address(finding)}}


def _excused_json(reason: str, excused: Excused) -> dict[str, Any]:
    return {
        "kind": UNJUDGED,
        "message": unknown(reason, excused.first.origin),
        "hint": "",
        "count": excused.count,
        "sites": [_site_json(excused.first)],
        "reason": excused.suppression.reason,
    }


def error_json(message: str) -> dict[str, Any]:
    """It has no counts, which a script would take for a pass."""
    return {"format": FORMAT, "program": [], "error": message}


def as_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "program": names(verdict.program),
        "exit": verdict.exit,
        "summary": {
            "findings": len(verdict.findings),
            "suppressed": len(verdict.suppressed) + len(verdict.excused),
            "launches": verdict.launches,
            "unjudged": verdict.unjudged.total(),
        },
        "findings": [_finding_json(finding) for finding in verdict.findings.values()],
        "suppressed": [
            _finding_json(finding) | {"reason": finding.suppression.reason}
            for finding in verdict.suppressed.values()
            if finding.suppression
        ]
        + [_excused_json(reason, excused) for reason, excused in verdict.excused.items()],
        "unmatched": [
            {"kind": each.kind, "at": each.at, "reason": each.reason, "place": each.place}
            for each in verdict.unmatched
        ],
        "notes": [PROFILER] * verdict.profiler,
        "unjudged": [
            {
                "reason": reason,
                "message": unknown(reason, origin),
                "count": verdict.unjudged[reason],
            }
            | _origin_json(origin)
            for reason, origin in verdict.first_unjudged.items()
        ],
    }
