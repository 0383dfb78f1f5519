"""The wording of memory hazards, in the scenario's own names."""

from workbench.model.findings import Finding, Site
from workbench.model.history import Access
from workbench.model.memory import Buffer, Piece, Span, range_text
from workbench.model.resources import Stream
from workbench.model.shapes import telling_shape
from workbench.text import size_text


def made(buffer: Buffer) -> Site:
    return Site(buffer.line, f"makes {buffer.name}, {size_text(buffer.size)}")


def last_written(span: Span) -> list[Site]:
    """The latest write to any byte of the span, if there is one."""
    writes = (p.memory.history.last_write(p.start, p.end) for p in span._pieces if p.memory)
    found = [access for access in writes if access and access.verb == "writes"]
    latest = max(found, key=lambda access: access.step, default=None)
    return [Site(latest.line, _action(latest))] if latest else []


def _party(stream: Stream | None) -> str:
    return f"on {stream.title}" if stream else "on the host"


def _action(access: Access) -> str:
    part = range_text(access.name, access.offset, access.size)
    return f"{access.verb} {part} {_party(access.stream)}"


def race(other: Access, span: Span, verb: str, stream: Stream | None) -> Finding:
    if (other.name, other.offset, other.size) == (span.buffer.name, span.offset, span.size):
        part = "it"
    else:
        part = str(span) if other.name == span.buffer.name else f"the same bytes as {span}"
    return _race(other, f"{verb} {part} {_party(stream)}, and nothing orders the two", stream)


def revoked(other: Access) -> Finding:
    return _race(other, "takes away the access for that, and the host has not waited for it", None)


def _race(other: Access, note: str, stream: Stream | None) -> Finding:
    earlier = other.stream
    assert earlier  # what the host did is over, so it races with nothing later
    related = [Site(other.line, _action(other))]
    if earlier._ended:
        related.append(Site(earlier._ended.line, f"destroys {earlier.name}; its work still runs"))
        hint = f"put stream.sync: {earlier.name} before line {earlier._ended.line}"
    elif stream:
        hint = (
            f"record an event on {earlier.title} after line {other.line}, "
            f"and wait for it on {stream.title}"
        )
    else:
        hint = f"wait for {earlier.title} with stream.sync before this step"
    message = f"line {other.line} {_action(other)}; this step {note}"
    finding = Finding("stream-race", message, related=related, hint=hint)
    finding.note = note
    finding.detail = {
        "earlier": {"n": other.step, "stream": earlier._id},
        "stream": stream._id if stream else None,
    }
    return finding


def unwritten(span: Span, gaps: list[tuple[int, int]]) -> Finding:
    buffer, width = span.buffer, span.buffer.dtype.itemsize
    missing = sum(high - low for low, high in gaps)
    low, high = gaps[0]
    if missing == span.size:
        message = f"reads {span}, which was never written"
    else:
        gap = range_text(buffer.name, span.offset + low, high - low)
        others = f" ({size_text(missing)} in {len(gaps)} gaps)" if len(gaps) > 1 else ""
        message = f"reads {span}, but {gap} was never written{others}"
        first, last = low // width, (gaps[-1][1] - 1) // width
        if shape := telling_shape(first, last, -(-missing // width), span.size // width, width):
            message += f": {shape}"
    return Finding(
        "uninitialized",
        message,
        related=[made(buffer), *last_written(span)],
        hint=f"write those bytes of {buffer.name} first, or read only what was written",
    )


def unmapped(span: Span, piece: Piece) -> Finding:
    buffer = span.buffer
    return Finding(
        "unmapped",
        f"nothing is mapped at {range_text(buffer.name, piece.offset, piece.end - piece.start)}",
        related=[made(buffer), (buffer.block._region.unmapped_at, f"unmaps from {buffer.name}")],
        hint="map a handle there with vmm.map, then grant access with vmm.access",
    )


def no_grant(buffer: Buffer, piece: Piece, device: int, *, writing: bool) -> Finding:
    assert piece.mapping
    part = range_text(buffer.name, piece.offset, piece.end - piece.start)
    grants = ", ".join(f"{at}: {mode}" for at, mode in piece.mapping.grants.items())
    now = f"its grants are now {{{grants}}}" if grants else "it has no grants"
    return Finding(
        "no-access",
        f"device {device} has no grant to {'write' if writing else 'read'} {part}",
        related=[(piece.mapping.line, f"maps it; {now}")],
        hint=f"add vmm.access: {{buffer: {buffer.name}, locations: [{device}]}}",
    )


def no_peer(buffer: Buffer, device: int) -> Finding:
    return Finding(
        "no-access",
        f"device {device} has no peer access to {buffer.name}, which is on device {buffer.device}",
        related=[made(buffer)],
        hint=f"add peer.enable: {{from: {device}, to: {buffer.device}}}",
    )


def pageable(buffer: Buffer, device: int) -> Finding:
    return Finding(
        "no-access",
        f"device {device} cannot touch {buffer.name}, which is pageable host memory",
        related=[made(buffer)],
        hint=f"allocate {buffer.name} with memory: pinned, or use a driver copy",
    )


def not_host_memory(buffer: Buffer) -> Finding:
    return Finding(
        "no-access",
        f"the CPU cannot touch {buffer.name}, which is device memory",
        related=[made(buffer)],
        hint=f"copy {buffer.name} to a host buffer first",
    )
