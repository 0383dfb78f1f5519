"""Graphs: capturing a stream's work, and launching it."""

from typing import Literal

from workbench import Context, Graph, Name, Released, Stream, hookimpl, operation


@operation("graph.begin")
def begin(ctx: Context, stream: Stream, mode: Literal["global", "relaxed"] = "global") -> None:
    """Begin a capture: the stream's later work goes into a graph, and does not run.

    Another stream joins the capture by waiting for an event that was recorded inside it. A call
    that the driver does not allow during a capture is a `capture-violation`.

    Args:
        mode: `relaxed` lets the host allocate memory during the capture, and wait for streams and
            events that are not part of the capture.
    """
    ctx.graphs.begin(stream, relaxed=mode == "relaxed")


@operation("graph.end")
def end(ctx: Context, name: Name, stream: Stream | None = None) -> None:
    """End a capture, and instantiate its graph.

    The stream that began the capture must first have waited for the work of every stream that
    joined it.

    Args:
        stream: The stream that began the capture. It can be left out if only one capture is open.
    """
    ctx.graphs.end(name, stream)


@operation("graph.launch")
def launch(
    ctx: Context, graph: Graph, stream: Stream | None = None, device: int | None = None
) -> None:
    """Launch a graph on a stream.

    The graph uses the addresses that were captured, even if the buffers have since been freed or
    moved. By default it runs on the device that it was captured on.

    On NVIDIA GPUs, the launch also runs after the graph's earlier launches on other streams. On AMD
    GPUs it does not, so two launches of one graph can race.
    """
    if device is None and (stream is None or stream.is_default):
        device = graph.device
    ctx.graphs.launch(graph, ctx.where(stream, device))


@operation("graph.destroy")
def destroy(ctx: Context, graph: Released[Graph]) -> None:
    """Destroy a graph. Launches that are already queued still run."""
    ctx.graphs.destroy(graph)


@hookimpl
def workbench_operations() -> list[object]:
    return [begin, end, launch, destroy]
