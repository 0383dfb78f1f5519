"""Why the allocation that ended a process failed, and what to do about it."""

from workbench import Memory, RuleResult, counted, rough_size
from workbench_usage import words
from workbench_usage.growth import Growth
from workbench_usage.snapshot import Snapshot
from workbench_usage.usage import Process

_MOST_LINES = 3


def explained(process: Process) -> RuleResult:
    assert process.failed and process.failed.failure
    then, growth = Snapshot(process.failed.failure), process.growth(process.failed)
    assert then.call.memory
    related = [
        *(
            ("holds", row.call, f"{rough_size(row.bytes)} in {counted(row.blocks, 'block')}")
            for row in then.held[:_MOST_LINES]
        ),
        *(("grows", each.call, words.rate(each)) for each in growth[:_MOST_LINES]),
    ]
    request = then.call.memory
    return RuleResult(_message(then, request), then.call, _fix(then, request, growth), related)


def _message(then: Snapshot, request: Memory) -> str:
    what = f"a request for {rough_size(request.size)}" if request.size else then.call.name
    gpu = f" on GPU {request.device or 0}" * bool(request.total)  # or there is no context yet
    where = " of pinned memory" if request.kind == "pinned" else gpu
    parts = [
        f"{what}{where} failed, with {rough_size(then.bytes)} in use "
        f"of {rough_size(then.reserved)} reserved"
    ]
    if then.call.detail == "block":
        parts.append(f"the largest free block is {rough_size(then.largest_free())}")
    if request.total and request.free is not None:
        parts.append(f"the GPU has {rough_size(request.free)} of {rough_size(request.total)} free")
    return "; ".join(parts)


def _fix(then: Snapshot, request: Memory, growth: list[Growth]) -> str:
    place, free, total = then.call.origin.place, request.free or 0, request.total or 0
    others = total - free - then.reserved if total else 0
    if total and request.size > total:
        return f"check the size at {place}: it is more than the whole GPU has"
    if request.kind != "pinned" and not total and not then.reserved:
        return "see with nvidia-smi what fills the GPU: there is no room for a context"
    if growth and 4 * sum(each.bytes for each in growth) >= then.reserved:
        return words.fix(growth[0])
    if others > max(then.reserved, request.size - free) and request.size > free:
        return (
            "see with nvidia-smi what else uses the GPU: "
            f"{rough_size(others)} are not this process's allocations"
        )
    if then.kept.get("graph pool", 0) >= max(request.size, then.reserved // 4, 1):
        return "let the graphs share one pool, or delete those that are no longer replayed"
    unusable = sum(then.kept.get(each, 0) for each in ("fragments", "other stream"))
    if then.call.name == "torch" and unusable >= max(request.size, then.reserved // 10):
        return (
            "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True: "
            f"{rough_size(unusable)} are free, but in pieces"
        )
    limit = "raise the allocator's limit, or " * (
        then.call.detail == "block" and request.size < free
    )
    if not then.held or request.size >= then.held[0].bytes:
        return f"{limit}ask for less at {place}, as with a smaller batch"
    return (
        f"{limit}hold less at {then.held[0].call.origin.place}, as with a smaller batch; "
        "`workbench memory` shows what is wasted"
    )
