"""The `transfer` operation, and what it reports."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from workbench import Context, Finding, Size, Timing, operation, read_text
from workbench_fill import lines, notation
from workbench_fill.notation import Line, Transfer
from workbench_fill.placement import indices, obstacle

_MOST_TEXT = 1 << 20

Entry = dict[str, Any]


class _Outcome(NamedTuple):
    line: Line
    skipped: str | None = None
    timings: tuple[Timing, list[Timing]] | None = None


def _several_devices(spec: list[str] | None = None, file: Path | None = None, **rest: Any) -> bool:
    """Whether a line names a GPU other than the first, as a wildcard does."""
    parsed = notation.parse(_text(spec, file), 4)
    places = (p for line in parsed for t in line.transfers for p in (t.executor, *t.places))
    return any(place.letter in "GD" and place.number for place in places)


@operation("transfer", one_of=("spec", "file"), checks=True, several_devices=_several_devices)
def transfer(
    ctx: Context, spec: list[str] | None = None, file: Path | None = None, size: Size = 64 << 20
) -> None:
    """Run, time and verify transfers that are written in TransferBench's notation.

    A line has the form `N SEs (src exe dst)...`, `-N (src exe dst SEs bytes)...` or just
    `src exe dst`. The N transfers of a line run at the same time. Each transfer adds its float32
    sources, and writes the sum to every destination. With no source it fills with 0x4B, and with no
    destination it only reads.

    `src` and `dst` are memory: G (device), C (pinned), H (pageable) or N (none). `exe` does the
    work: G (a kernel), D (DMA) or C (the CPU). Each letter is followed by an index, or by a
    wildcard such as `*`, `[0,2]` or `[1..3]`. `SEs` is the number of thread blocks or CPU threads,
    and 0 lets the workbench choose.

    A line that this machine cannot run is skipped, and the other lines run. The step frees all the
    memory that it allocates. [Transfers](transfers.md) has the details.

    Args:
        spec: One or more lines, such as `1 4 (G0->G0->G1)`, as text or as a list.
        file: A TransferBench configuration file.
        size: The number of bytes for each transfer that does not give its own. It must be a
            multiple of 4.
    """
    if (spec is None) == (file is None):
        raise Finding("invalid-argument", "give exactly one of spec and file")
    if notation.whole_floats(size) <= 0:
        raise Finding("invalid-argument", f"a transfer needs a size above 0, not {size}")
    ctx.check(None, after=range(len(ctx.devices)))  # it waits, which a capture does not allow
    origin = file.name if file else "the spec"
    parsed = notation.parse(_text(spec, file), size, origin, partial(indices, ctx))
    planned = [_plan(ctx, line, origin) for line in parsed]
    outcomes = [each if each.skipped else _run(ctx, each.line, origin) for each in planned]
    _report(ctx, outcomes)

    if skipped := [each for each in outcomes if each.skipped]:
        first = f"line {skipped[0].line.number} of {origin} was skipped: {skipped[0].skipped}"
        reason = first + f" ({len(skipped)} of {len(outcomes)} lines were)" * (len(outcomes) > 1)
        if len(skipped) == len(outcomes):
            raise Finding("unsupported", reason)
        ctx.unjudged(reason)


def _text(spec: list[str] | None, file: Path | None) -> str:
    if not file:
        return "\n".join(spec or ())
    try:
        text = read_text(file)
    except OSError as error:
        raise Finding("invalid-argument", f"cannot read {file.name}: {error.strerror}") from None
    if len(text) > _MOST_TEXT:
        raise Finding("invalid-argument", f"{file.name} is over 1 MiB", hint="split it into files")
    return text


def _plan(ctx: Context, line: Line, origin: str) -> _Outcome:
    try:
        reasons = [obstacle(ctx, each) for each in line.transfers]
    except Finding as finding:
        raise line.blamed(finding, origin) from None
    return _Outcome(line, next(filter(None, reasons), None))


def _run(ctx: Context, line: Line, origin: str) -> _Outcome:
    try:
        return _Outcome(line, timings=lines.run(ctx, line.transfers))
    except Finding as finding:
        if finding.kind == "unsupported":  # some limits only the driver knows
            return _Outcome(line, finding.message)
        raise line.blamed(finding, origin) from None


def _report(ctx: Context, outcomes: list[_Outcome]) -> None:
    transfers: list[Entry] = []
    totals: list[Entry] = []
    for line, skipped, timings in outcomes:
        own = [_entry(line, each.name, each.size, skipped) for each in line.transfers]
        total = _entry(line, line.text, sum(each.size for each in line.transfers), skipped)
        if timings:
            total |= _figures(total["bytes"], timings[0])
            for entry, each, timing in zip(own, line.transfers, timings[1], strict=True):
                entry |= _figures(each.size, timing) | _against_peak(ctx, each, timing)
        transfers += own
        totals.append(total)

    # The lines run one after another, so their times add up.
    step: Entry = {"bytes": sum(total["bytes"] for total in totals if "skipped" not in total)}
    if wholes := [each.timings[0] for each in outcomes if each.timings]:
        together = Timing(
            sum(whole.seconds for whole in wholes),
            "event" if all(whole.timer == "event" for whole in wholes) else "wall",
            wholes[0].runs,
            max(whole.spread for whole in wholes),
        )
        step |= _figures(step["bytes"], together)
    for name, value in (step | {"transfers": transfers, "totals": totals}).items():
        ctx.metric(name, value)


def _entry(line: Line, name: str, size: int, skipped: str | None) -> Entry:
    entry: Entry = {"line": line.number, "name": name, "bytes": size}
    return entry | {"skipped": skipped} if skipped else entry


def _figures(size: int, timing: Timing) -> Entry:
    return {**timing._asdict(), "gb_per_s": size / timing.seconds / 1e9}


def _against_peak(ctx: Context, each: Transfer, timing: Timing) -> Entry:
    """For a transfer within one device's memory: bytes read plus written, against its bandwidth."""
    device = each.executor.number
    if set(each.places) != {("G", device)}:
        return {}
    info, held = ctx.devices[device], each.size * len(each.places)
    # DMA reads its source again for each destination.
    rereads = len(each.sources) * (len(each.destinations) - 1) * (each.executor.letter == "D")
    found: Entry = {}
    if info.peak_bandwidth:
        found["share_of_peak"] = (held + rereads * each.size) / timing.seconds / info.peak_bandwidth
    if held <= info.l2_size:
        found["note"] = "the data fits in the L2 cache"
    return found
