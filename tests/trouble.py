"""A plugin whose operations misbehave, or tell where and when they ran."""

import os
import signal
import time
from pathlib import Path

from workbench import Context, Finding, hookimpl, operation


@operation("crash_if")
def crash_if(ctx: Context, remainder: int) -> None:
    """Die as a bad pointer would, if this is 0."""
    if not remainder:
        os.kill(os.getpid(), signal.SIGSEGV)


@operation("signal")
def signal_(ctx: Context, number: int) -> None:
    """Die of a signal."""
    os.kill(os.getpid(), number)


@operation("complain")
def complain(ctx: Context) -> None:
    """Fail with text that XML does not like."""
    print("printed \x1b[31m\x00 ]]>")
    raise Finding("check-failed", '<a b="&\'"> ]]> \x00\x1b \ud800 \uffff é 🙂')


@operation("touch")
def touch(ctx: Context, file: Path) -> None:
    """Make a file, holding the id of the process that started this worker."""
    file.with_suffix(".new").write_text(str(os.getppid()))
    file.with_suffix(".new").rename(file)


@operation("once")
def once(ctx: Context, file: Path, kind: str) -> None:
    """Fail the first time only."""
    if not file.exists():
        file.touch()
        raise Finding(kind, "the first time")


@operation("await")
def await_(ctx: Context, file: Path) -> None:
    """Wait until a file exists."""
    while not file.exists():
        time.sleep(0.01)


@operation("hang_on")
def hang_on(ctx: Context, node: str, mark: Path) -> None:
    """On that node, say so and wait to be let go."""
    if os.environ.get("TEST_NODE") == node:
        touch(ctx, mark)
        await_(ctx, mark.with_suffix(".go"))


@operation("whereabouts")
def whereabouts(ctx: Context) -> None:
    """Stay a moment, and tell on which devices and when."""
    ctx.metric("visible", os.environ.get("HIP_VISIBLE_DEVICES", "all"))
    ctx.metric("from", time.monotonic())
    time.sleep(0.05)
    ctx.metric("until", time.monotonic())


@operation("lose")
def lose(ctx: Context) -> None:
    """Take 2 MiB behind the workbench's back."""
    ctx._core.driver.alloc(0, 2 << 20)


@hookimpl
def workbench_operations():
    return [crash_if, signal_, complain, touch, once, await_, hang_on, whereabouts, lose]
