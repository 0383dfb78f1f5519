"""A verdict in words, and as JSON."""

import re
from typing import Any

from workbench.record.hints import hint
from workbench.record.sides import IN_GRAPH
from workbench.record.verdict import Finding, Origin, Site, Verdict
from workbench.text import counted, one_line, rough_size, signal_name, size_text

FORMAT = 1
_WIDEST_TEXT = 56
_VERBS = {
    "read": "reads", "write": "writes", "allocate": "allocates", "free": "frees", "unmap": "unmaps",
    "atomic": "atomically updates", "system atomic": "atomically updates",
    "atomic load": "reads", "atomic store": "writes",
}  # fmt: skip
_ACCESSES = {
    "may read": "read", "atomic load": "read", "may write": "write", "atomic store": "write",
    "system atomic": "atomic",
}  # fmt: skip
REASONS = {
    "calls only": "what a kernel touches, because of --calls-only",
    "not patched": "a kernel that could not be patched, or no room for the table of accesses",
    "not announced": "a launch of which NVIDIA's sanitizer library said nothing",
    "unfinished": "work that had not run to its end",
    "too scattered": "accesses too many or too scattered to keep",
    "flags": "accesses that only a flag in memory can order",
    "cpu unwatched": "the CPU's accesses while work on pinned or managed memory was pending",
    "shared page": "the CPU's accesses to the first or last page of registered memory",
    "tensor map": "stores through tensor maps that are not among a kernel's arguments",
    "in place": "whether a kernel also stores to a tensor that it loads through a tensor map",
    "constant": "whether a kernel reads a __constant__ variable that is set with no order to it",
    "texture": "textures, surfaces and CUDA arrays",
    "device heap": "memory from malloc in a kernel",
    "device launch": "kernels and graphs that the device launches",
    "host node": "what a graph's host node touches",
    "copy node": "a graph's copy whose addresses the driver did not give",
    "graph order": "the order of a node that could not be matched with its graph",
    "context event": "the order that an event of a whole context makes",
    "other process": "memory or events shared with another process or API",
    "decompression": "what the decompression engine touches",
    "outlived": "the rest of a process that outlived the program",
}


def _bytes(size: int) -> str:
    exact = size_text(size)
    return exact if len(exact.split()[0]) <= 4 else rough_size(size)


def _place(origin: Origin) -> str:
    if not (own := origin.own):
        return origin.call or "an unknown place"
    place = f"{own.file}:{own.line}" if own.line else f"{_short(own.function)} in {own.file}"
    return f"near {place}" if origin.approximate else place


def _short(function: str) -> str:
    """Without its type, namespaces, template arguments and parameters."""
    name = re.split(
        r"[<(]", function.replace("(anonymous namespace)", "").replace("<unnamed>", "")
    )[0]
    return re.split(r"[ :]", name)[-1] or function


def _action(site: Site, amount: str) -> str:
    side = site.side
    action = f"{_VERBS.get(side.mode, side.mode)} {amount}"
    if side.work == "cpu":
        return f"{action} on the CPU"
    means = _short(site.kernel) or {"value": "", "staged copy": "copy"}.get(side.work, side.work)
    where = f" in {side.stream}" if side.stream.startswith(IN_GRAPH) else f" on {side.stream}"
    return f"{action}{where if side.stream else ''}{f' ({means})' if means else ''}"


def _actions(finding: Finding) -> list[str]:
    amounts = [_bytes(site.size) for site in finding.sites]
    if finding.memory in ("pinned", "managed"):
        amounts[0] += f" of {finding.memory} memory"
    if len(amounts) > 1:
        amounts[1] = f"{_bytes(finding.at_fault or finding.sites[1].size)} of it"
    return list(map(_action, finding.sites, amounts))


def _causes(finding: Finding) -> list[str]:
    at_fault = _bytes(finding.at_fault)
    causes = [
        {
            "stream-race": "nothing orders the two",
            "use-after-free": "the memory has been freed by then",
            "out-of-bounds": f"it goes at least {at_fault} past the end of its allocation",
            "overlap": "the copy's source and destination share bytes",
            "unmapped": f"nothing is mapped at {at_fault} of it",
        }[finding.kind]
    ]
    sides = [site.side for site in finding.sites]
    if sides[0].work == "staged copy":
        causes.append(
            "cudaMemcpy from pageable memory may return before the data has landed "
            '("API synchronization behavior" in the CUDA manual)'
        )
    if any(side.mode.startswith("may") for side in sides):
        causes.append(
            "a kernel has a tensor map of these bytes, which shows only what it may touch"
        )
    if any(site.origin.approximate for site in finding.sites):
        causes.append("a library's thread did it, so its line is where Python last called CUDA")
    if not all(site.origin.own and site.origin.own.line for site in finding.sites):
        causes.append("for line numbers, compile with -g and have addr2line installed")
    return causes


def _finding_lines(finding: Finding) -> list[str]:
    times = f", {finding.count} times" if finding.count > 1 else ""
    places = [one_line(_place(site.origin)) for site in finding.sites]
    texts = [one_line(site.origin.own.text if site.origin.own else "") for site in finding.sites]
    texts = [
        text if len(text) <= _WIDEST_TEXT else text[: _WIDEST_TEXT - 3] + "..." for text in texts
    ]
    widths = max(map(len, places)), max(map(len, texts))
    rows = [
        f"{place:{widths[0]}}   {text:{widths[1]}}  {action}"
        for place, text, action in zip(places, texts, _actions(finding), strict=True)
    ]
    body = [*rows, *_causes(finding), f"fix: {hint(finding)}"]
    return [finding.kind + times, *(f"  {one_line(line)}" for line in body), ""]


def _ending(code: int) -> str:
    if code > 0:
        return f"the program exited with {code}"
    return f"the program was killed by {signal_name(-code)}"


def text(verdict: Verdict) -> str:
    lines = [line for finding in verdict.findings.values() for line in _finding_lines(finding)]
    for reason, count in verdict.unjudged.items():
        origin = verdict.first_unjudged[reason]
        first = f", first at {_place(origin)}" if origin.frames else ""
        lines.append(one_line(f"unjudged ({count}{first}): {REASONS.get(reason, reason)}"))
    launches = f"{verdict.launches} launch{'es' * (verdict.launches != 1)}"
    summary = [f"{counted(len(verdict.findings), 'finding')} in {launches}"]
    if not verdict.recorded:
        summary = ["nothing was recorded: the program made no CUDA call that uses a GPU"]
    elif verdict.unjudged:
        summary.append(f"{verdict.unjudged.total()} unjudged")
    if verdict.exit:
        summary.append(_ending(verdict.exit))
    return "\n".join([*lines, "; ".join(summary)])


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
    places = (_place(site.origin) for site in finding.sites)
    accesses = ", and ".join(map("{} {}".format, places, _actions(finding)))
    return {
        "kind": finding.kind,
        "message": f"{accesses}: {'; '.join(_causes(finding))}",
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
            "suppressed": 0,
            "launches": verdict.launches,
            "unjudged": verdict.unjudged.total(),
        },
        "findings": [_finding_json(finding) for finding in verdict.findings.values()],
        "unjudged": [
            {"reason": reason, "message": REASONS.get(reason, reason), "count": count}
            | _origin_json(verdict.first_unjudged[reason])
            for reason, count in verdict.unjudged.items()
        ],
    }
