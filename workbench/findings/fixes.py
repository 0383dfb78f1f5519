"""The one fix that fits a recorded finding, and the line at which it works."""

from workbench.checker.hazards import Race, Stale
from workbench.checker.kinds import FAULT
from workbench.findings import places, words
from workbench.findings.finding import Finding
from workbench.findings.sites import block_of, lacks_record_stream
from workbench.trace.calls import Call, Origin

# How the host waits, and how a stream does.
_WAITS = {
    "torch": ("Stream.synchronize or Event.synchronize", "wait_stream"),
    "cupy": ("Stream.synchronize or Event.synchronize", "Stream.wait_event"),
    "": ("cudaStreamSynchronize or cudaEventSynchronize", "cudaEventRecord, cudaStreamWaitEvent"),
}
# The current stream, and how one stream waits for another.
_CODE = {
    "torch": ("torch.cuda.current_stream()", "{}.wait_stream({})"),
    "cupy": ("cupy.cuda.get_current_stream()", "{}.wait_event({}.record())"),
}
_ZEROS = {"torch": "torch.zeros", "cupy": "cupy.zeros"}
_FAULTS = {
    700: "check the kernel's pointers and indexes, and that no offset overflows 32 bits",
    710: "read the assert's message in the program's output, and check the kernel's inputs",
    716: "align the address to the size of the access, or load and store narrower types",
}


def advice(finding: Finding) -> list[str]:
    if finding.evidence:
        return [f"fix: {hint(finding)}"]
    return [f"{'fix' if finding.result else 'rule'}: {finding.hint}"] * bool(finding.hint)


def hint(finding: Finding) -> str:
    last, block, noun = finding.sites[-1], block_of(finding), words.noun(finding)
    if finding.kind == FAULT:
        return _FAULTS.get(last.error, "find the instruction with cuda-gdb")
    if isinstance(finding.evidence, Race):
        return _for_race(finding)
    if isinstance(finding.evidence, Stale):
        return _for_stale(finding, finding.evidence)
    if finding.kind == "use-after-free" and last.call.launch:
        return f"keep the {noun} for as long as the graph is replayed, or capture the graph again"
    if finding.kind == "use-after-free" and block and block.allocator in _CODE:
        return f"keep the {noun} until after {last.origin.place}, and not only its address"
    size = f"the size of the {noun if block and block.allocator else 'allocation'}"
    return {
        "use-after-free": f"free the memory after {last.origin.place}, once that work has finished",
        "out-of-bounds": f"check the {last.call.kind or 'kernel'}'s bounds against {size}",
        "capture-violation": f"launch {last.origin.place} on the stream that is being captured"
        + ", which is torch.cuda.current_stream()" * bool(block and block.allocator == "torch"),
        "overlap": "copy through a temporary buffer",
        "unmapped": "map those addresses first, and keep them mapped while they are in use",
    }.get(finding.kind, "check the call's arguments")


def _for_stale(finding: Finding, stale: Stale) -> str:
    block, noun = block_of(finding), words.noun(finding)
    assert block
    made, (first, read) = _at(block.origin), (_at(site.origin) for site in finding.sites)
    if not stale.cause.overwrite and made == read and block.allocator not in _ZEROS:
        return f"give the kernel at {read} memory that is cleared, or make it write before it reads"
    if not stale.cause.overwrite:
        zeros = f"allocate it with {_ZEROS[block.allocator]}" if block.allocator in _ZEROS else ""
        return f"{zeros or 'clear it'} at {made}, or write all the bytes that {read} reads"
    if not block.in_pool:
        return f"keep the {noun} that {first} writes for as long as its graph is replayed"
    return (
        f"give the graphs separate pools; or, if the {noun} from {made} must last, allocate it "
        "before any capture, or clone it before the next replay"
    )


def _at(origin: Origin) -> str:
    return origin.place.removeprefix("near ")


def _library(finding: Finding) -> str:
    frames = [frame for site in finding.sites for frame in site.origin.frames if not frame.users]
    return next((name for name in _WAITS if any(name in frame.file for frame in frames)), "")


def _for_race(finding: Finding) -> str:
    sites, library = finding.sites, _library(finding)
    (first, second), (by_host, by_stream) = (site.call for site in sites), _WAITS[library]
    one_graph = first.launch is not None and first.launch is second.launch
    # Outside a graph, only its launch can wait or be waited for.
    calls = [call if one_graph else call.launch or call for call in (first, second)]
    origins = [c.origin if c is not s.call else s.origin for c, s in zip(calls, sites, strict=True)]
    line = places.on_stream(origins[1]) or places.apart(origins[1], origins[0])
    when = places.place(line) if line else _at(origins[1])
    earlier, later = (words.stream(finding, call, brief=True) for call in (first, second))
    if theirs := words.process(finding, sites[0]):
        waiter = f"{later or 'the CPU'}{words.process(finding, sites[1])}"
        return (
            f"make {waiter} wait for {earlier}{theirs} before {when} "
            f"(share an interprocess event, or synchronize before telling the other process)"
        )
    if words.is_collective(first) and (one_graph or not first.launch):
        return f"keep the work that {origins[0].place} returns, and call work.wait() before {when}"
    if lacks_record_stream(finding):
        return _record_stream(finding)
    if first.detail == "staged copy" and later:
        return f"copy with cudaMemcpyAsync on {later}, or wait for {earlier} before {when}"
    if not later:
        return f"make the CPU wait for {earlier} before {when} ({by_host})"
    if sites[0].mode == sites[1].mode == "block atomic":
        return "use device-scope atomics, such as atomicAdd in place of atomicAdd_block"
    if first.stream_name == second.stream_name and not first.launch:
        if second.kind == "kernel":
            return (
                "call cudaGridDependencySynchronize in the second kernel before it touches memory"
            )
        return "put the two copies into separate batches, since a batch's copies run in any order"
    code = _code(library, calls[0], calls[1], when) if library in _CODE else ""
    plain = f"before {when} ({by_stream})"
    if one_graph and code:
        return f"in the capture, add a wait {code}"
    if one_graph:
        return f"add an edge between the nodes; if the graph is captured, add a wait {plain}"
    wait, block = f"make {later} wait for {earlier} {code or plain}", block_of(finding)
    unfollowed = library == "torch" and block and not block.allocator and block.memory != "pinned"
    if unfollowed and "read" not in sites[1].mode:
        return f"{wait}; if the tensor was freed in between, call record_stream on it"
    return wait


def _code(library: str, first: Call, second: Call, when: str) -> str:
    """Where the wait goes, and its text, if the source shows the streams' names."""
    current, wait = _CODE[library]
    earlier, later = places.on_stream(first.origin), places.on_stream(second.origin)
    if later and not earlier:
        return f"before {later.file}:{later.stream_line}: {wait.format(later.stream, current)}"
    if not earlier or (later and later.stream == earlier.stream):
        return ""
    code = wait.format(later.stream if later else current, earlier.stream)
    if when.rpartition(":")[0] == earlier.file:
        return f"before {when}: {code}"
    block = f"{earlier.file}:{earlier.stream_line}"
    if later:
        return f"before {when}: {code}, where {earlier.stream} is as at {block}"
    return f"before {when}, such as right after the with block at {block}: {code}"


def _record_stream(finding: Finding) -> str:
    block, otherwise = block_of(finding), "or keep it until that stream has been waited for"
    assert block and block.freed
    if line := places.on_stream(finding.sites[0].origin):
        call = f"record_stream({line.stream})"
        return f"call {call} on the tensor after {places.place(line)}, {otherwise}"
    return (
        f"call record_stream(torch.cuda.current_stream()) on the tensor from {block.origin.place} "
        f"before {_at(finding.sites[0].origin)} uses it, {otherwise}"
    )
