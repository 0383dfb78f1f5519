"""What a case has left behind, as plain data that two back ends must agree on."""

import hashlib
import itertools
from collections.abc import Iterator
from typing import Any

from workbench.context.context import Context, core_of
from workbench.context.graphs import abandon_all
from workbench.context.journal import plain
from workbench.resources.base import Device
from workbench.resources.memory import Buffer, Span, span_of

State = dict[str, dict[str, Any]]  # the facts of each live resource, by name

BYTES = "bytes"  # stands among a buffer's facts


def facts(ctx: Context) -> State:
    state = {}
    for name, resource in core_of(ctx).names.items():
        if isinstance(resource, Device):
            # Not ctx.facts: `driver_used` is the driver's own affair, and asking makes a context.
            state[name] = resource.facts()
        elif resource.alive and name != "default":
            state[name] = {fact: plain(ask()) for fact, ask in ctx.facts(resource).items()}
            state[name].pop("held", None)  # like `driver_used`
    return state


def snapshot(ctx: Context, in_full: str | None = None) -> State:
    """The facts, and a digest of each buffer. The one named `in_full` gives its bytes, in hex."""
    abandon_all(core_of(ctx))
    core_of(ctx).drain()
    state = facts(ctx)
    for name, known in state.items():
        if isinstance(buffer := core_of(ctx).names[name], Buffer):
            digest, image = hashlib.sha256(), bytearray(buffer.size if name == in_full else 0)
            for offset, data in contents(ctx, span_of(buffer)):
                digest.update(offset.to_bytes(8, "little"))
                digest.update(data)
                if image:
                    image[offset : offset + len(data)] = data
            known[BYTES] = image.hex() or digest.hexdigest()[:16]
    return state


def contents(ctx: Context, span: Span) -> Iterator[tuple[int, bytes]]:
    """Each run of written bytes that some device or the host may read, with its offset."""
    core, buffer = core_of(ctx), span.buffer
    for start, end, mapping in span.stripes():
        reader = buffer.device
        if buffer.memory == "mapped":
            grants = mapping.grants if mapping else {}
            if not grants:
                continue
            reader = next((at for at in grants if at != "host"), None)
        stream = None if reader is None else core.devices[reader].default
        # Only the simulator tells a model's bytes from others, so that must not split a run.
        parts = Span(buffer, span.offset + start, end - start).contents()
        for written, group in itertools.groupby(parts, lambda part: part[2] is not None):
            starts, ends, _ = zip(*group, strict=True)
            if written:
                run = Span(buffer, span.offset + start + starts[0], ends[-1] - starts[0])
                yield run.offset, core.transfers.download(run, stream).tobytes()


def differences(expected: State, got: State) -> Iterator[tuple[str, str]]:
    """The name and the fact of each."""
    for name, known in expected.items():
        yield from ((name, fact) for fact in known if got.get(name, {}).get(fact) != known[fact])
