"""Events: plain data, so that they cross processes, hosts and files alike.

Each is a dict with a `type`. `case` is a case's index in its run.

run_started    machine; cases: the `heading` of each; on a cluster also machines, one per node
case_started   case, heading, machine, source, outline; with detail also changed (see below)
step_started   case, step, n, line: only where a stepped case pauses, or the UI waits long
step           case, step (its id in the outline), n (steps run so far), op, line, status,
               finding, metrics, unjudged, label, and uncompiled if a kernel was. With detail: at
               and seconds (the host's clock), counters, and changed, gone and work, as
               `gpu.journal` describes them.
               Without detail a step in a loop is sent only once, and when it has news.
case_finished  case, result (as in the JSON report)
run_finished   summary, seconds, interrupted

Where a case runs more than once, its heading and result have a `round`, `device` or `node`.
A machine is: host, backend, vendor, simulated, fell_back, versions, devices, and a notice of
why if it fell back.
"""

from collections.abc import Callable, Iterable
from typing import Any

from workbench.model.findings import Finding
from workbench.scenario.loader import Case
from workbench.scenario.steps import Step

Event = dict[str, Any]
Listener = Callable[[Event], None]
STATUSES = ("passed", "failed", "skipped", "error")


def finding_data(finding: Finding, line: int) -> dict[str, Any]:
    sites = [site for site in dict.fromkeys(finding.related) if site.line != line or finding.detail]
    data = {
        "kind": finding.kind,
        "message": finding.message,
        "line": line,
        "related": sorted({site.line for site in sites}),
        "hint": finding.hint,
        "notes": [*map(list, sorted(sites)), [line, finding.note]],
    }
    return data | {key: value for key in ("log", "detail") if (value := getattr(finding, key))}


def heading(case: Case) -> dict[str, Any]:
    return {
        "name": case.name,
        "file": case.file,
        "params": case.params,
        "line": case.line,
        "end_line": case.end_line,
        "description": case.description,
        "tags": list(case.tags),
    }


def outline(steps: Iterable[Step]) -> list[dict[str, Any]]:
    return [{"op": step.op, "line": step.line, "end_line": step.end_line} for step in steps]


def summarize(results: Iterable[dict[str, Any]]) -> dict[str, int]:
    summary = dict.fromkeys((*STATUSES, "unjudged"), 0)
    for result in results:
        summary[result["status"]] += 1
        summary["unjudged"] += sum("unjudged" in step for step in result["steps"])
        if uncompiled := sum("uncompiled" in step for step in result["steps"]):
            summary["uncompiled"] = summary.get("uncompiled", 0) + uncompiled
    return summary
