"""A rule that finds the places where a model's `forward` makes the host wait for the GPU.

workbench record --plugin examples/host_waits.py -- python train.py
"""

from workbench import Call, hookimpl, rule


@rule("sync-in-forward")
def no_sync(call: Call) -> str | None:
    """The GPU idles while the host catches up. Keep the value on the device, or read it later."""
    if call.kind != "sync" or not any(frame.function == "forward" for frame in call.stack):
        return None
    if call.detail == "implicit":
        return f"{call.name} makes the host wait for the GPU here"
    return "the host waits for the GPU here"


@hookimpl
def workbench_rules():
    return [no_sync]
