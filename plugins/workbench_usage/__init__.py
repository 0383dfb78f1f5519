"""Who holds a recorded program's GPU memory: a command, a panel and the rule `out-of-memory`."""

from typing import Any

from workbench import Call, RuleResult, hookimpl, rule
from workbench_usage.out_of_memory import explained
from workbench_usage.panel import MemoryPanel
from workbench_usage.usage import Usage


@hookimpl
def workbench_rules() -> list[Any]:
    usage = Usage()

    @rule("out-of-memory")
    def out_of_memory(call: Call) -> RuleResult | None:
        (process := usage[call.process_index]).add(call)
        return explained(process) if process.died and call.kind == "exit" else None

    return [out_of_memory]


@hookimpl
def workbench_panels() -> list[MemoryPanel]:
    return [MemoryPanel()]
