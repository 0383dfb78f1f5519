"""A verdict as JSON."""

from typing import Any

from workbench.record.hints import hint
from workbench.record.origins import Origin, Site
from workbench.record.report import REASONS, message
from workbench.record.verdict import Finding, Verdict

FORMAT = 1
_ACCESSES = {
    "may read": "read", "atomic load": "read", "may write": "write", "atomic store": "write",
    "system atomic": "atomic",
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
    }


def as_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "program": verdict.program,
        "exit": verdict.exit,
        "summary": {
            "findings": len(verdict.findings),
            "suppressed": len(verdict.suppressed),
            "launches": verdict.launches,
            "unjudged": verdict.unjudged.total(),
        },
        "findings": [_finding_json(finding) for finding in verdict.findings.values()],
        "suppressed": [
            _finding_json(finding) | {"reason": finding.suppression.reason}
            for finding in verdict.suppressed.values()
            if finding.suppression
        ],
        "unmatched": [each._asdict() for each in verdict.unmatched],
        "unjudged": [
            {"reason": reason, "message": REASONS.get(reason, reason), "count": count}
            | _origin_json(verdict.first_unjudged[reason])
            for reason, count in verdict.unjudged.items()
        ],
    }
