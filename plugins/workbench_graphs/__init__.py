"""Graphs: capturing a stream's work, and launching it."""

from typing import Literal

from workbench import Context, Graph, Name, Released, Stream, hookimpl, operation


@operation("graph.begin")
def begin(ctx: Context, stream: Stream, mode: Literal["global", "relaxed"] = "global") -> None:
    """Begin a capture: the stream's later work goes into a graph, and does not run.

    A stream that waits for an event recorded inside the capture joins it. What the driver refuses
    during a capture is a `capture-violation`.

    Args:
        mode: `relaxed` lets the host allocate, and wait for streams and events outside the capture.
    """
    ctx.graphs.begin(stream, relaxed=mode == "relaxed")


@operation("graph.end")
def end(ctx: Context, name: Name, stream: Stream | None = None) -> None:
    """End a capture, and instantiate its graph. The stream must have waited for every branch.

    Args:
        stream: The one that began it; by default that of the one capture that is open.
    """
    ctx.graphs.end(name, stream)


@operation("graph.launch")
def launch(
    ctx: Context, graph: Graph, stream: Stream | None = None, device: int | None = None
) -> None:
    """Run a graph after the stream's earlier work, and after its own earlier launches.

    It touches the addresses that were captured, whatever has become of the buffers since. By
    default it runs on the device that it was captured on.
    """
    if device is None and (stream is None or stream.is_default):
        device = graph.device
    ctx.graphs.launch(graph, ctx.where(stream, device))


@operation("graph.destroy")
def destroy(ctx: Context, graph: Released[Graph]) -> None:
    """Destroy a graph. Launches that are queued still run."""
    ctx.graphs.destroy(graph)


@hookimpl
def workbench_operations() -> list[object]:
    return [begin, end, launch, destroy]
