"""A recorded finding in words: what each site does, and why that is wrong."""

from collections.abc import Collection

from workbench.base.text import listed, one_line, rough_size, size_text
from workbench.checker.hazards import BadBytes, Race, Stale
from workbench.checker.kinds import FAULT
from workbench.checker.runs import size_of
from workbench.findings import places as lines
from workbench.findings.finding import Finding
from workbench.findings.sites import Site, block_of, is_reuse, lacks_record_stream
from workbench.trace.addresses import AddressRange
from workbench.trace.calls import Call, short_name
from workbench.trace.process import DEFAULT_STREAM, IN_GRAPH

_VERBS = {
    "read": "reads", "write": "writes", "allocate": "allocates", "free": "frees", "unmap": "unmaps",
    "atomic": "atomically updates", "system atomic": "atomically updates",
    "reduction": "atomically updates",
    "atomic load": "reads", "atomic store": "writes", "block atomic": "updates",
    "fault": "runs", "error": "gets the error",
}  # fmt: skip
_PAST = {"read": "read", "may read": "read", "write": "wrote", "may write": "wrote"}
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


def size(count: int) -> str:
    exact = size_text(count)
    return exact if len(exact.split()[0]) <= 4 else rough_size(count)


def memory(finding: Finding) -> AddressRange | None:
    """The allocation that the last site touches."""
    footprint = finding.sites[-1].footprint
    return footprint.allocation if footprint else None


def at_fault(finding: Finding) -> int:
    evidence = finding.evidence
    if isinstance(evidence, Stale):
        return evidence.size
    return size_of(evidence.runs) if isinstance(evidence, Race | BadBytes) else 0


def offset(finding: Finding, block: AddressRange) -> int:
    """At which the fault begins, in the finding's block."""
    return finding.sites[-1].first_byte - block.offset * (block.holder is memory(finding))


def process(finding: Finding, site: Site) -> str:
    """It is named only if the finding's sites are in several."""
    calls = [each.call for each in finding.sites]
    if len({call.process_index for call in calls}) < 2:
        return ""
    if site.call.rank is not None and len({call.rank for call in calls}) > 1:
        return f" of rank {site.call.rank}"
    return f" of process {site.call.process or site.call.process_index + 1}"


def noun(finding: Finding) -> str:
    allocator = block.allocator if (block := block_of(finding)) else ""
    return {"torch": "tensor", "cupy": "array", "program": "block"}.get(allocator, "memory")


def is_collective(call: Call) -> bool:
    """On a stream of PyTorch's own, since the program asked for one that does not block."""
    by_torch = any("ProcessGroupNCCL" in frame.function for frame in call.stack)
    own = call.launch or not (call.stream_origin.own or call.stream_name == DEFAULT_STREAM)
    return by_torch and call.kernel.startswith("nccl") and bool(own)


def stream(finding: Finding, call: Call, *, brief: bool = False) -> str:
    """By where it was made. It keeps its number if the other site's stream was made there too."""
    name, origin = call.stream_name.removeprefix(IN_GRAPH), call.stream_origin
    if not call.launch and is_collective(call):
        return "NCCL's stream"
    if not origin.own or not origin.own.line or origin.approximate:
        return name
    line = lines.in_library(origin) or origin.own
    for other in (site.call for site in finding.sites if site.call.stream != call.stream):
        theirs = other.stream_origin
        if (lines.in_library(theirs) or theirs.own) == line:
            if not (outer := lines.apart(origin, theirs)):
                return name if brief else f"{name}, made at {lines.place(line)}"
            line = outer
    return f"the stream made at {lines.place(line)}"


def on_ranks(ranks: Collection[int]) -> str:
    return f"on rank{'s' * (len(ranks) > 1)} {listed(sorted(ranks))}"


def means(call: Call) -> str:
    """Of work that is no kernel."""
    plain = {"value": "", "block": "", "cpu": "", "staged copy": "copy"}
    return plain.get(call.detail, call.detail) if call.accesses else short_name(call.name)


def _action(finding: Finding, site: Site, amount: str) -> str:
    call, whose = site.call, process(finding, site)
    where = f" {'in' if call.launch else 'on'} {call.stream_name}" * bool(call.stream_name) + whose
    if not site.mode:
        return f"{call.kind}{where}" + f" ({short_name(call.name)})" * bool(call.name)
    action = f"{_VERBS.get(site.mode, site.mode)} {amount}".rstrip()
    if call.detail == "cpu":
        return f"{action} on the CPU{whose}"
    if whose and not call.stream_name:
        where = f" on the host{whose}"
    how = short_name(call.kernel) or (means(call) if call.accesses else call.detail)
    return f"{action}{where}" + f" ({how})" * bool(how)


def amounts(finding: Finding) -> list[str]:
    amounts = [size(site.size) if site.footprint else "" for site in finding.sites]
    if block := memory(finding):
        if block.memory in ("pinned", "managed") and finding.kind != FAULT:
            amounts[0] += f" of {block.memory} memory"
        if len(amounts) > 1:
            amounts[1] = f"{size(at_fault(finding) or finding.sites[1].size)} of it"
    return amounts


def actions(finding: Finding) -> list[str]:
    return [_action(finding, *each) for each in zip(finding.sites, amounts(finding), strict=True)]


def _position(block: AddressRange, site: Site) -> str:
    """Of an access, beside its allocation."""
    (start, end), place = site.run, f" at {block.origin.place}" * bool(block.origin.own)
    allocation = f"the {size(block.size)} allocated{place}"
    if start < 0:
        return f"{size(-start)} before the start of {allocation}"
    if end > block.size:
        return f"{size(end - block.size)} past the end of {allocation}"
    return f"{size(start)} into {allocation}"


def fault_address(finding: Finding) -> int | None:
    return block.start + finding.sites[-1].run[0] if (block := memory(finding)) else None


def _fault(finding: Finding) -> list[str]:
    last = finding.sites[-1]
    name, deed = ERRORS.get(last.error, ("an unknown error", "failed"))
    which = "the kernel"
    if finding.kind == FAULT and len(finding.sites) > 1:
        which = "one of these kernels"
    elif last.mode == "error":
        which = "an earlier kernel, which was not measured,"
    found = [f"{which} {deed}, which the driver reports as {name} ({last.error})"]
    if block := memory(finding):
        near = (
            f", {_position(block, last)}" if finding.kind == FAULT and block.kind != "other" else ""
        )
        found.append(f"the address is {fault_address(finding):#x}{near}")
    return found


def headline(finding: Finding) -> str:
    """Why it is wrong."""
    if not finding.evidence or finding.kind == FAULT:
        return ""
    last, block, what = finding.sites[-1], memory(finding), noun(finding)
    one = what if what == "memory" else f"an {what}" if what == "array" else f"a {what}"
    if finding.kind == "out-of-bounds" and block:
        if block.is_heap:
            return "the access lies in an allocator's memory, but in no block that it handed out"
        return f"the access reaches at least {_position(block, last)}"
    if isinstance(stale := finding.evidence, Stale):
        copied = ", and that a copy brought here" * (stale.cause.block is not block)
        if stale.cause.overwrite:
            return f"a graph overwrote {one} through an earlier block with the same bytes"
        return f"a kernel reads bytes that nothing has written{copied}"
    if lacks_record_stream(finding):
        used = _PAST.get(finding.sites[0].mode, "used")
        return f"a tensor was freed while another stream still {used} it"
    if is_reuse(finding):
        return f"the bytes of {one} that was freed are used again, and nothing orders the two uses"
    if finding.kind == "use-after-free" and block and block.end and last.call.launch:
        return f"a graph uses {one} that was freed after its capture"
    causes = {
        "capture-violation": f"work outside a capture touches {one} that the capture allocated, "
        "so replays leave that work out",
        "stream-race": "nothing orders the two",
        "use-after-free": f"the {what} is used after it was freed",
        "overlap": "the copy's source and destination overlap",
        "unmapped": f"no memory is mapped at {size(at_fault(finding))} of those addresses",
    }
    return causes.get(finding.kind if memory(finding) else "", "CUDA does not allow this call here")


def causes(finding: Finding) -> list[str]:
    return [*filter(None, [headline(finding)]), *remarks(finding)]


def remarks(finding: Finding) -> list[str]:
    sites = finding.sites
    if not finding.evidence:  # a plugin's
        return [finding.message]
    found = _fault(finding) if sites[-1].error else []
    if sites[0].call.detail == "staged copy":
        found.append(
            "cudaMemcpy from pageable memory may return before the data reaches the device "
            '("API synchronization behavior" in the CUDA manual)'
        )
    if any(site.mode.startswith("may") for site in sites):
        found.append('"may": the kernel uses a tensor map, so only the whole tensor is known')
    if any(site.mode == "block atomic" for site in sites):
        found.append("a block-scope atomic is not atomic between two kernels")
    if any(site.origin.approximate for site in sites):
        found.append(
            '"near": a library\'s thread made the call, so this is where Python last called CUDA'
        )
    bare = [site.origin for site in sites if not (site.origin.own and site.origin.own.line)]
    if any(frame.function.startswith("_PyEval_") for origin in bare for frame in origin.frames):
        found.append("for line numbers, use CPython 3.10 to 3.15")
    elif any(origin.frames for origin in bare):
        found.append("for line numbers, compile with -g and have addr2line installed")
    return found


def places(finding: Finding) -> str:
    origins = [site.origin for site in finding.sites]
    if len(callers := lines.callers(origins)) == 2:
        return " and ".join(map(lines.place, callers))
    return " and ".join(origin.place for origin in origins)


def title(finding: Finding) -> str:
    return one_line(f"{finding.kind} at {places(finding)}")


def message(finding: Finding) -> str:
    places = (site.origin.place for site in finding.sites)
    accesses = ", and ".join(map("{} {}".format, places, actions(finding)))
    return f"{accesses}: {'; '.join(causes(finding))}"
