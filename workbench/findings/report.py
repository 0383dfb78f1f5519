"""A verdict in words: what is wrong, and its fix."""

from workbench.base.text import counted, one_line, rough_size, signal_name, size_text
from workbench.findings.reasons import REASONS
from workbench.findings.verdict import Finding, Verdict
from workbench.record.origins import Origin, Site, origin_of, short_name
from workbench.record.sides import IN_GRAPH
from workbench.record.tally import FAULT

_WIDEST_TEXT = 56
_VERBS = {
    "read": "reads", "write": "writes", "allocate": "allocates", "free": "frees", "unmap": "unmaps",
    "atomic": "atomically updates", "system atomic": "atomically updates",
    "reduction": "atomically updates",
    "atomic load": "reads", "atomic store": "writes", "block atomic": "updates",
    "fault": "runs", "error": "gets the error",
}  # fmt: skip
# The driver's errors that leave a context unusable, each with what the kernel did.
ERRORS = {
    700: ("CUDA_ERROR_ILLEGAL_ADDRESS", "touched an illegal address"),
    702: ("CUDA_ERROR_LAUNCH_TIMEOUT", "ran for longer than the GPU allows"),
    710: ("CUDA_ERROR_ASSERT", "failed an assert"),
    714: ("CUDA_ERROR_HARDWARE_STACK_ERROR", "overflowed or corrupted its call stack"),
    715: ("CUDA_ERROR_ILLEGAL_INSTRUCTION", "executed an illegal instruction"),
    716: ("CUDA_ERROR_MISALIGNED_ADDRESS", "touched a misaligned address"),
    717: ("CUDA_ERROR_INVALID_ADDRESS_SPACE", "used an address in the wrong memory space"),
    718: ("CUDA_ERROR_INVALID_PC", "jumped to an invalid address"),
    719: ("CUDA_ERROR_LAUNCH_FAILED", "trapped, or raised another exception"),
    721: ("CUDA_ERROR_TENSOR_MEMORY_LEAK", "exited without freeing its tensor memory"),
}
PROFILER = "the program's profiler got no GPU activity, since CUDA allows only one tool at a time"


def _bytes(size: int) -> str:
    exact = size_text(size)
    return exact if len(exact.split()[0]) <= 4 else rough_size(size)


def _action(site: Site, amount: str) -> str:
    side = site.side
    action = f"{_VERBS.get(side.mode, side.mode)} {amount}".rstrip()
    if side.work == "cpu":
        return f"{action} on the CPU"
    means = short_name(site.kernel) or {"value": "", "staged copy": "copy"}.get(
        side.work, side.work
    )
    where = f" in {side.stream}" if side.stream.startswith(IN_GRAPH) else f" on {side.stream}"
    return f"{action}{where if side.stream else ''}{f' ({means})' if means else ''}"


def actions(finding: Finding) -> list[str]:
    if not finding.first.runs:  # a fault with no address
        return [_action(site, "") for site in finding.sites]
    amounts = [_bytes(site.size) for site in finding.sites]
    if (memory := finding.first.block.memory) in ("pinned", "managed") and finding.kind != FAULT:
        amounts[0] += f" of {memory} memory"
    if len(amounts) > 1:
        amounts[1] = f"{_bytes(finding.first.at_fault or finding.sites[1].size)} of it"
    return list(map(_action, finding.sites, amounts))


def _position(finding: Finding) -> str:
    """Of the last access, beside its allocation."""
    block, (start, end) = finding.first.block, finding.first.runs[-1]
    origin = origin_of(block.stack, finding.sources)
    allocation = f"the {_bytes(block.size)} allocated{f' at {origin.place}' * bool(origin.own)}"
    if start < 0:
        return f"{_bytes(-start)} before the start of {allocation}"
    if end > block.size:
        return f"{_bytes(end - block.size)} past the end of {allocation}"
    return f"{_bytes(start)} into {allocation}"


def fault_address(finding: Finding) -> int | None:
    first = finding.first
    return first.block.start + first.runs[-1][0] if first.runs else None


def _fault(finding: Finding) -> list[str]:
    last = finding.sites[-1].side
    name, deed = ERRORS.get(last.error, ("an unknown error", "failed"))
    which = "the kernel"
    if finding.kind == FAULT and len(finding.sites) > 1:
        which = "one of these kernels"
    elif last.mode == "error":
        which = "an earlier kernel, which was not measured,"
    found = [f"{which} {deed}, which the driver reports as {name} ({last.error})"]
    if (address := fault_address(finding)) is not None:
        near = finding.kind == FAULT and finding.first.block.kind != "other"
        found.append(f"the address is {address:#x}{f', {_position(finding)}' if near else ''}")
    return found


def _cause(finding: Finding) -> str:
    if finding.kind == "out-of-bounds":
        return f"the access reaches at least {_position(finding)}"
    return {
        "stream-race": "nothing orders the two",
        "use-after-free": "the memory is used after it was freed",
        "overlap": "the copy's source and destination overlap",
        "unmapped": f"no memory is mapped at {_bytes(finding.first.at_fault)} of those addresses",
    }[finding.kind]


def causes(finding: Finding) -> list[str]:
    found = [] if finding.kind == FAULT else [_cause(finding)]
    if finding.sites[-1].side.error:
        found += _fault(finding)
    sides = [site.side for site in finding.sites]
    if sides[0].work == "staged copy":
        found.append(
            "cudaMemcpy from pageable memory may return before the data reaches the device "
            '("API synchronization behavior" in the CUDA manual)'
        )
    if any(side.mode.startswith("may") for side in sides):
        found.append('"may": the kernel uses a tensor map, so only the whole tensor is known')
    if any(side.mode == "block atomic" for side in sides):
        found.append("a block-scope atomic is not atomic between two kernels")
    if any(site.origin.approximate for site in finding.sites):
        found.append(
            '"near": a library\'s thread made the call, so this is where Python last called CUDA'
        )
    bare = [site.origin for site in finding.sites if not (site.origin.own and site.origin.own.line)]
    if any(frame.function.startswith("_PyEval_") for origin in bare for frame in origin.frames):
        found.append("for line numbers, use CPython 3.10 to 3.15")
    elif any(origin.frames for origin in bare):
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
    """If there are several, each has the number that `reduce --finding` takes."""
    lines = []
    for number, finding in enumerate(verdict.findings.values(), 1):
        heading, *body = finding_lines(finding)
        lines += [f"{number}. " * (len(verdict.findings) > 1) + heading, *body, ""]
    return lines


def unknown(reason: str, origin: Origin) -> str:
    call = f" ({origin.call})" if reason == "unknown call" else ""
    return REASONS.get(reason, reason) + call


def unjudged_line(verdict: Verdict, reason: str) -> str:
    """It ends with the reason's name, which the manual and suppressions use."""
    origin = verdict.first_unjudged[reason]
    first = f", first {'at ' * (not origin.approximate)}{origin.place}" if origin.frames else ""
    count = verdict.unjudged[reason]
    return one_line(f"unjudged ({count}{first}): {unknown(reason, origin)} [{reason}]")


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
    if verdict.blind and not verdict.findings:
        parts.append("no kernel could be measured")
    if suppressed := len(verdict.suppressed) + len(verdict.excused):
        parts.append(f"{suppressed} suppressed")
    if verdict.unjudged:
        parts.append(f"{verdict.unjudged.total()} unjudged")
    if verdict.exit:
        parts.append(_ending(verdict.exit))
    return "; ".join(parts)


def remarks(verdict: Verdict) -> list[str]:
    unjudged = [unjudged_line(verdict, reason) for reason in verdict.unjudged]
    return [*unjudged, *unmatched_lines(verdict), *[PROFILER] * verdict.profiler]


def text(verdict: Verdict) -> str:
    return "\n".join([*findings_lines(verdict), *remarks(verdict), summary(verdict)])


# How the host waits, and how a stream does.
_WAITS = {
    "torch": ("Stream.synchronize or Event.synchronize", "wait_stream"),
    "cupy": ("Stream.synchronize or Event.synchronize", "Stream.wait_event"),
    "": ("cudaStreamSynchronize or cudaEventSynchronize", "cudaEventRecord, cudaStreamWaitEvent"),
}
_FAULTS = {
    700: "check the kernel's pointers and indexes, and that no offset overflows 32 bits",
    710: "read the assert's message in the program's output, and check the kernel's inputs",
    716: "align the address to the size of the access, or load and store narrower types",
}


def _library(finding: Finding) -> str:
    frames = [frame for site in finding.sites for frame in site.origin.frames if not frame.users]
    return next((name for name in _WAITS if any(name in frame.file for frame in frames)), "")


def _line(site: Site) -> str:
    own = site.origin.own
    return f"line {own.line}" if own and own.line else "the second access"


def _when(site: Site) -> str:
    return "the graph's launch" if site.side.stream.startswith(IN_GRAPH) else _line(site)


def hint(finding: Finding) -> str:
    last = _when(finding.sites[-1])
    if finding.kind == FAULT:
        return _FAULTS.get(finding.sites[-1].side.error, "find the instruction with cuda-gdb")
    return {
        "use-after-free": f"free the memory after {last}, once that work has finished",
        "out-of-bounds": "check the kernel's bounds against the size of the allocation",
        "overlap": "copy through a temporary buffer",
        "unmapped": "map those addresses first, and keep them mapped while they are in use",
    }.get(finding.kind) or _for_race(finding)


def _for_race(finding: Finding) -> str:
    first, second = (site.side for site in finding.sites)
    library, when = _library(finding), _when(finding.sites[1])
    by_host, by_stream = _WAITS[library]
    earlier, later = (side.stream.removeprefix(IN_GRAPH) for side in (first, second))
    if first.work == "staged copy" and later:
        return f"copy with cudaMemcpyAsync on {later}, or wait for {earlier} before {when}"
    if not later:
        return f"make the CPU wait for {earlier} before {when} ({by_host})"
    if first.mode == second.mode == "block atomic":
        return "use device-scope atomics, such as atomicAdd in place of atomicAdd_block"
    if first.stream == second.stream and not first.stream.startswith(IN_GRAPH):
        if second.work == "kernel":
            return (
                "call cudaGridDependencySynchronize in the second kernel before it touches memory"
            )
        return "put the two copies into separate batches, since a batch's copies run in any order"
    if first.stream == second.stream:
        wait = f"add a wait before {_line(finding.sites[1])} ({by_stream})"
        return f"add an edge between the nodes; if the graph is captured, {wait}"
    wait = f"make {later} wait for {earlier} before {when} ({by_stream})"
    if library == "torch" and "read" not in second.mode and finding.first.block.memory != "pinned":
        return f"{wait}; if the tensor was freed in between, call record_stream on it"
    return wait
