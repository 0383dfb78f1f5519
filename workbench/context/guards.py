"""Guard bytes beside the arguments of a user's kernel on a GPU, which show an overrun."""

from collections.abc import Sequence
from functools import partial

from workbench.base.text import listed, size_text
from workbench.context.core import Core, LateCheck
from workbench.findings.finding import Finding
from workbench.resources.base import Stream
from workbench.resources.memory import Region, Span

_GUARD = bytes.fromhex("a7c35e91d2b86f14")


def arm(core: Core, args: Sequence[Span], kernel: str, line: int, stream: Stream) -> None:
    for region, made in {s.region: s.buffer.line for s in args}.items():
        if region.guard:
            if not region.armed:
                for pointer in _sides(region):
                    core.compute.fill(pointer, region.guard, _GUARD, stream)()
                region.armed = True
                core.driver.sync_stream(stream)
            check = partial(_check, core, region, made, stream)
            core.late_checks.setdefault((region, stream), LateCheck(check, {})).launches[line] = (
                kernel
            )


def _sides(region: Region) -> tuple[int, int]:
    return region.pointer - region.guard, region.pointer + region.size


def _check(core: Core, region: Region, made: int, stream: Stream, launches: dict[int, str]) -> None:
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
            kernels = listed(dict.fromkeys(launches.values()), "or")
            raise Finding(
                "out-of-bounds",
                f"kernel {kernels} wrote up to {where} of {region.name}",
                related=[
                    (made, f"makes {region.name}, {size_text(region.size)}"),
                    *((line, "launches it") for line in launches),
                ],
                hint="check the kernel's bounds against its grid",
            )
