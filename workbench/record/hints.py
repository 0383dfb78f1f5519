"""The fix for a finding, in the terms of the library that the program uses."""

from workbench.record.origins import Site
from workbench.record.sides import IN_GRAPH
from workbench.record.tally import FAULT
from workbench.record.verdict import Finding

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
