"""Traps around a user's kernel on a GPU: poison in its outputs, and guard bytes beside them."""

from collections.abc import Sequence
from functools import partial

from workbench.gpu.core import Core
from workbench.model.findings import Finding
from workbench.resources.base import Stream
from workbench.resources.memory import Region, Span
from workbench.text import size_text

# Far from zero in every dtype, so that no sane tolerance passes it.
POISON = b"\xed"
_GUARD = bytes.fromhex("a7c35e91d2b86f14")


def set_traps(
    core: Core, args: Sequence[Span], writes: Sequence[Span], stream: Stream, kernel: str
) -> None:
    for span in writes:
        for start, end, content in span.contents():
            if content is None:
                core.compute.fill(span.pointer + start, end - start, POISON, stream)()
    for region, line in {s.buffer.block.region: s.buffer.line for s in args}.items():
        if region.guard:
            if not region.armed:
                for pointer in _sides(region):
                    core.compute.fill(pointer, region.guard, _GUARD, stream)()
                region.armed = True
                core.driver.sync_stream(stream)
            core.late_checks.append(
                partial(_check, core, region, line, stream, kernel, core.site.line)
            )


def _sides(region: Region) -> tuple[int, int]:
    return region.pointer - region.guard, region.pointer + region.size


def _check(core: Core, region: Region, made: int, stream: Stream, kernel: str, line: int) -> None:
    for before, pointer in zip((True, False), _sides(region), strict=True):
        check = core.compute.compare_pattern(pointer, region.guard, _GUARD, 1, stream)
        check.run()
        if (found := check.result()).wrong:
            region.armed = False
            where = (
                f"{size_text(region.guard - found.first)} before the start"
                if before
                else f"{size_text(found.last + 1)} past the end"
            )
            raise Finding(
                "out-of-bounds",
                f"kernel {kernel} wrote up to {where} of {region.name}",
                related=[
                    (made, f"makes {region.name}, {size_text(region.size)}"),
                    (line, "launches it"),
                ],
                hint="check the kernel's bounds against its grid",
            )
