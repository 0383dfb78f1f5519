"""A recorded finding in words: what each site does, why that is wrong, and the fix."""

from workbench.base.text import one_line, rough_size, size_text
from workbench.checker.hazards import BadBytes, Race
from workbench.checker.kinds import FAULT
from workbench.checker.runs import size_of
from workbench.findings.finding import Finding
from workbench.findings.sites import Site
from workbench.trace.addresses import AddressRange
from workbench.trace.calls import short_name
from workbench.trace.process import IN_GRAPH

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


def _bytes(size: int) -> str:
    exact = size_text(size)
    return exact if len(exact.split()[0]) <= 4 else rough_size(size)


def memory(finding: Finding) -> AddressRange | None:
    """The allocation that the last site touches."""
    footprint = finding.sites[-1].footprint
    return footprint.allocation if footprint else None


def _at_fault(finding: Finding) -> int:
    evidence = finding.evidence
    return size_of(evidence.runs) if isinstance(evidence, Race | BadBytes) else 0


def _process(finding: Finding, site: Site) -> str:
    """It is named only if the finding's sites are in several."""
    calls = [each.call for each in finding.sites]
    if len({call.process_index for call in calls}) < 2:
        return ""
    if site.call.rank is not None and len({call.rank for call in calls}) > 1:
        return f" of rank {site.call.rank}"
    return f" of process {site.call.process or site.call.process_index + 1}"


def _action(finding: Finding, site: Site, amount: str) -> str:
    call, process = site.call, _process(finding, site)
    where = (
        f" {'in' if call.launch else 'on'} {call.stream_name}" * bool(call.stream_name) + process
    )
    if not site.mode:
        return f"{call.kind}{where}" + f" ({short_name(call.name)})" * bool(call.name)
    action = f"{_VERBS.get(site.mode, site.mode)} {amount}".rstrip()
    if call.detail == "cpu":
        return f"{action} on the CPU{process}"
    if process and not call.stream_name:
        where = f" on the host{process}"
    means = short_name(call.kernel) or {"value": "", "staged copy": "copy"}.get(
        call.detail, call.detail
    )
    return f"{action}{where}" + f" ({means})" * bool(means)


def actions(finding: Finding) -> list[str]:
    amounts = [_bytes(site.size) if site.footprint else "" for site in finding.sites]
    if block := memory(finding):
        if block.memory in ("pinned", "managed") and finding.kind != FAULT:
            amounts[0] += f" of {block.memory} memory"
        if len(amounts) > 1:
            amounts[1] = f"{_bytes(_at_fault(finding) or finding.sites[1].size)} of it"
    return [_action(finding, *each) for each in zip(finding.sites, amounts, strict=True)]


def _position(block: AddressRange, site: Site) -> str:
    """Of an access, beside its allocation."""
    (start, end), place = site.run, f" at {block.origin.place}" * bool(block.origin.own)
    allocation = f"the {_bytes(block.size)} allocated{place}"
    if start < 0:
        return f"{_bytes(-start)} before the start of {allocation}"
    if end > block.size:
        return f"{_bytes(end - block.size)} past the end of {allocation}"
    return f"{_bytes(start)} into {allocation}"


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


def _cause(finding: Finding) -> str:
    if finding.kind == "out-of-bounds" and (block := memory(finding)):
        return f"the access reaches at least {_position(block, finding.sites[-1])}"
    causes = {
        "stream-race": "nothing orders the two",
        "use-after-free": "the memory is used after it was freed",
        "overlap": "the copy's source and destination overlap",
        "unmapped": f"no memory is mapped at {_bytes(_at_fault(finding))} of those addresses",
    }
    return causes.get(finding.kind if memory(finding) else "", "CUDA does not allow this call here")


def causes(finding: Finding) -> list[str]:
    sites = finding.sites
    if not finding.evidence:  # a plugin's
        return [finding.message]
    found = [] if finding.kind == FAULT else [_cause(finding)]
    if sites[-1].error:
        found += _fault(finding)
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
    return " and ".join(site.origin.place for site in finding.sites)


def title(finding: Finding) -> str:
    return one_line(f"{finding.kind} at {places(finding)}")


def message(finding: Finding) -> str:
    places = (site.origin.place for site in finding.sites)
    accesses = ", and ".join(map("{} {}".format, places, actions(finding)))
    return f"{accesses}: {'; '.join(causes(finding))}"


def advice(finding: Finding) -> list[str]:
    if finding.evidence:
        return [f"fix: {hint(finding)}"]
    return [f"rule: {finding.hint}"] * bool(finding.hint)


def _library(finding: Finding) -> str:
    frames = [frame for site in finding.sites for frame in site.origin.frames if not frame.users]
    return next((name for name in _WAITS if any(name in frame.file for frame in frames)), "")


def _line(site: Site) -> str:
    own = site.origin.own
    return f"line {own.line}" if own and own.line else "the second access"


def _when(site: Site) -> str:
    return "the graph's launch" if site.call.launch else _line(site)


def hint(finding: Finding) -> str:
    last = _when(finding.sites[-1])
    if finding.kind == FAULT:
        return _FAULTS.get(finding.sites[-1].error, "find the instruction with cuda-gdb")
    if isinstance(finding.evidence, Race):
        return _for_race(finding)
    return {
        "use-after-free": f"free the memory after {last}, once that work has finished",
        "out-of-bounds": "check the kernel's bounds against the size of the allocation",
        "overlap": "copy through a temporary buffer",
        "unmapped": "map those addresses first, and keep them mapped while they are in use",
    }.get(finding.kind, "check the call's arguments")


def _for_race(finding: Finding) -> str:
    first, second = finding.sites
    library, when = _library(finding), _when(finding.sites[1])
    by_host, by_stream = _WAITS[library]
    earlier, later = (site.call.stream_name.removeprefix(IN_GRAPH) for site in finding.sites)
    if theirs := _process(finding, first):
        waiter = f"{later or 'the CPU'}{_process(finding, second)}"
        return (
            f"make {waiter} wait for {earlier}{theirs} before {when} "
            f"(share an interprocess event, or synchronize before telling the other process)"
        )
    same = first.call.stream_name == second.call.stream_name
    if first.call.detail == "staged copy" and later:
        return f"copy with cudaMemcpyAsync on {later}, or wait for {earlier} before {when}"
    if not later:
        return f"make the CPU wait for {earlier} before {when} ({by_host})"
    if first.mode == second.mode == "block atomic":
        return "use device-scope atomics, such as atomicAdd in place of atomicAdd_block"
    if same and not first.call.launch:
        if second.call.kind == "kernel":
            return (
                "call cudaGridDependencySynchronize in the second kernel before it touches memory"
            )
        return "put the two copies into separate batches, since a batch's copies run in any order"
    if same:
        wait = f"add a wait before {_line(finding.sites[1])} ({by_stream})"
        return f"add an edge between the nodes; if the graph is captured, {wait}"
    wait = f"make {later} wait for {earlier} before {when} ({by_stream})"
    pinned = (block := memory(finding)) and block.memory == "pinned"
    if library == "torch" and "read" not in second.mode and not pinned:
        return f"{wait}; if the tensor was freed in between, call record_stream on it"
    return wait
