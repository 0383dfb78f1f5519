"""The plugin through which the fuzzer looks into the worker under test."""

import itertools

from workbench import Context, hookimpl, operation
from workbench.context.context import core_of
from workbench.fuzz.state import snapshot


@operation("fuzz.peers")
def peers(ctx: Context) -> None:
    """Report the pairs of devices that can be peers."""
    pairs = itertools.permutations(range(len(ctx.devices)), 2)
    ctx.metric("peers", [pair for pair in pairs if ctx.memory.can_peer(*pair)])


@operation("fuzz.loads")
def loads(ctx: Context) -> None:
    """Report how many modules the back end has loaded so far."""
    ctx.metric("loads", core_of(ctx).driver.loads)


@operation("fuzz.state")
def state(ctx: Context, in_full: str | None = None) -> None:
    """Wait for all work, and report what it has left behind."""
    ctx.metric("state", snapshot(ctx, in_full))


@hookimpl
def workbench_operations() -> list[object]:
    return [peers, loads, state]
