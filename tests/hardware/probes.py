"""A plugin that looks past the checker at what the CUDA driver did. It orders nothing."""

from workbench import Buffer, Context, Event, Finding, Stream, hookimpl, operation


def hold(ctx, what, ask, wanted):
    if ctx.simulated:
        ctx.unjudged("only a driver can say")
    elif (got := ask()) != wanted:
        raise Finding("check-failed", f"{what} is {got}, not {wanted}")


@operation("probe.reached")
def reached(ctx: Context, event: Event, is_: bool) -> None:
    """Whether the device has reached an event, which shows if a call before this has waited."""

    def ask():
        cu = ctx._core.driver.cu
        return cu.cuEventQuery(event.handle)[0] == cu.CUresult.CUDA_SUCCESS

    hold(ctx, f"whether {event.name} is reached", ask, is_)


@operation("probe.byte")
def byte(ctx: Context, buffer: Buffer, stream: Stream, is_: int) -> None:
    """The first byte as a stream sees it, even in a race or before it is written."""
    span = ctx.span(buffer, 0, 1)
    hold(ctx, str(span), lambda: int(ctx._core.transfers.download(span, stream)[0]), is_)


@operation("probe.upload")
def upload(ctx: Context, from_: Buffer, to: Buffer, stream: Stream) -> None:
    """The driver's copy alone."""
    if not ctx.simulated:
        ctx._core.driver.copy(ctx.span(to).pointer, ctx.span(from_).pointer, to.size, stream)


@hookimpl
def workbench_operations():
    return [reached, byte, upload]
