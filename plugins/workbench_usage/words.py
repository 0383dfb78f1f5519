"""The wording that the finding and the reports share."""

from workbench import Origin, counted, rough_size
from workbench_usage.growth import Growth
from workbench_usage.stacks import WORKSPACE, inside

UNTOUCHED, BEFORE, AFTER = "untouched", "before its first use", "after its last use"


def rate(growth: Growth) -> str:
    kept = f", {rough_size(growth.kept)} of it only cached" * bool(growth.kept)
    return f"{rough_size(growth.per_round)} a round for {counted(growth.rounds, 'round')}" + (
        ", only cached" if not growth.in_use else kept
    )


def fix(growth: Growth) -> str:
    place, allocator = growth.call.origin.place, growth.call.name
    if growth.kept:
        pytorch = ", or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
        return (
            f"use the same sizes, streams and graphs in each round at {place}, "
            "so that the allocator can use its cache"
        ) + pytorch * (allocator == "torch")
    if allocator == "torch":
        return (
            f"drop what keeps the tensors of {place} from round to round: "
            "store .item() or .detach() of a result, and break reference cycles"
        )
    return f"free what {place} allocates in each round, or allocate it once"


def fix_of_waste(when: str, origin: Origin) -> str:
    if inside(origin) == WORKSPACE:
        return (
            "set CUBLAS_WORKSPACE_CONFIG=:4096:2 for 8 MiB, and check that no product gets slower"
        )
    return {
        UNTOUCHED: "allocate only what is used",
        BEFORE: "allocate it just before its first use",
        AFTER: "free it after its last use" + ", as with del" * (".py:" in origin.place),
    }[when]
