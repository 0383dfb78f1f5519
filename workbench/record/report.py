"""A verdict in words."""

from workbench.record.hints import hint
from workbench.record.origins import Site, short_name
from workbench.record.sides import IN_GRAPH
from workbench.record.verdict import Finding, Verdict
from workbench.text import counted, one_line, rough_size, signal_name, size_text

_WIDEST_TEXT = 56
_VERBS = {
    "read": "reads", "write": "writes", "allocate": "allocates", "free": "frees", "unmap": "unmaps",
    "atomic": "atomically updates", "system atomic": "atomically updates",
    "atomic load": "reads", "atomic store": "writes",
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


def _action(site: Site, amount: str) -> str:
    side = site.side
    action = f"{_VERBS.get(side.mode, side.mode)} {amount}"
    if side.work == "cpu":
        return f"{action} on the CPU"
    means = short_name(site.kernel) or {"value": "", "staged copy": "copy"}.get(
        side.work, side.work
    )
    where = f" in {side.stream}" if side.stream.startswith(IN_GRAPH) else f" on {side.stream}"
    return f"{action}{where if side.stream else ''}{f' ({means})' if means else ''}"


def actions(finding: Finding) -> list[str]:
    amounts = [_bytes(site.size) for site in finding.sites]
    if finding.first.block.kind in ("pinned", "managed"):
        amounts[0] += f" of {finding.first.block.kind} memory"
    if len(amounts) > 1:
        amounts[1] = f"{_bytes(finding.first.at_fault or finding.sites[1].size)} of it"
    return list(map(_action, finding.sites, amounts))


def causes(finding: Finding) -> list[str]:
    at_fault = _bytes(finding.first.at_fault)
    found = [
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
        found.append(
            "cudaMemcpy from pageable memory may return before the data has landed "
            '("API synchronization behavior" in the CUDA manual)'
        )
    if any(side.mode.startswith("may") for side in sides):
        found.append("a kernel has a tensor map of these bytes, which shows only what it may touch")
    if any(site.origin.approximate for site in finding.sites):
        found.append("a library's thread did it, so its line is where Python last called CUDA")
    if not all(site.origin.own and site.origin.own.line for site in finding.sites):
        found.append("for line numbers, compile with -g and have addr2line installed")
    return found


def title(finding: Finding) -> str:
    places = " and ".join(site.origin.place for site in finding.sites)
    return one_line(f"{finding.kind} at {places}")


def message(finding: Finding) -> str:
    places = (site.origin.place for site in finding.sites)
    accesses = ", and ".join(map("{} {}".format, places, actions(finding)))
    return f"{accesses}: {'; '.join(causes(finding))}"


def finding_lines(finding: Finding) -> list[str]:
    times = f", {finding.count} times" if finding.count > 1 else ""
    places = [one_line(site.origin.place) for site in finding.sites]
    texts = [one_line(site.origin.text) for site in finding.sites]
    texts = [
        text if len(text) <= _WIDEST_TEXT else text[: _WIDEST_TEXT - 3] + "..." for text in texts
    ]
    widths = max(map(len, places)), max(map(len, texts))
    rows = [
        f"{place:{widths[0]}}   {text:{widths[1]}}  {action}"
        for place, text, action in zip(places, texts, actions(finding), strict=True)
    ]
    body = [*rows, *causes(finding), f"fix: {hint(finding)}"]
    return [finding.kind + times, *(f"  {one_line(line)}" for line in body)]


def _ending(code: int) -> str:
    if code > 0:
        return f"the program exited with {code}"
    return f"the program was killed by {signal_name(-code)}"


def findings_lines(verdict: Verdict) -> list[str]:
    """Several have numbers, by which `reduce` knows them."""
    lines = []
    for number, finding in enumerate(verdict.findings.values(), 1):
        heading, *body = finding_lines(finding)
        lines += [f"{number}. " * (len(verdict.findings) > 1) + heading, *body, ""]
    return lines


def unjudged_line(verdict: Verdict, reason: str) -> str:
    origin = verdict.first_unjudged[reason]
    first = f", first at {origin.place}" if origin.frames else ""
    return one_line(f"unjudged ({verdict.unjudged[reason]}{first}): {REASONS.get(reason, reason)}")


def unmatched_lines(verdict: Verdict) -> list[str]:
    return [
        one_line(f"{each.place}: this suppression matched nothing: {each.kind} at {each.at}")
        for each in verdict.unmatched
    ]


def summary(verdict: Verdict) -> str:
    launches = f"{verdict.launches} launch{'es' * (verdict.launches != 1)}"
    parts = [f"{counted(len(verdict.findings), 'finding')} in {launches}"]
    if not verdict.recorded:
        parts = ["nothing was recorded: the program made no CUDA call that uses a GPU"]
    if verdict.suppressed:
        parts.append(f"{len(verdict.suppressed)} suppressed")
    if verdict.unjudged:
        parts.append(f"{verdict.unjudged.total()} unjudged")
    if verdict.exit:
        parts.append(_ending(verdict.exit))
    return "; ".join(parts)


def remarks(verdict: Verdict) -> list[str]:
    unjudged = [unjudged_line(verdict, reason) for reason in verdict.unjudged]
    return [*unjudged, *unmatched_lines(verdict)]


def text(verdict: Verdict) -> str:
    return "\n".join([*findings_lines(verdict), *remarks(verdict), summary(verdict)])
