"""The report for a terminal."""

from collections.abc import Iterable, Iterator

from workbench import rough_size
from workbench_usage import stacks
from workbench_usage.sections import Line, Section

_WIDEST_SOURCE = 40


def text(sections: Iterable[Section], *, by_stack: bool) -> Iterator[str]:
    for section in sections:
        yield section.heading
        cells = [_cells(line) for line in section.lines]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for line, own in zip(section.lines, cells, strict=True):
            place = "  ".join(filter(None, map(str.ljust, own, widths))) + "  " if line.call else ""
            yield f"  {line.label:9}{rough_size(line.bytes):>10}  {place}{line.detail}"
            if by_stack and line.call and line.label == "in use":
                for frame in stacks.lines_of(line.call.origin)[::-1]:
                    yield f"{'':25}{frame.file}:{frame.line} in {frame.function}"
        if section.fix:
            yield f"  fix: {section.fix}"


def _cells(line: Line) -> tuple[str, str]:
    if not line.call:
        return "", ""
    origin = line.call.origin
    source = f"in {line.inside}" if line.inside else origin.own.text if origin.own else ""
    if len(source) > _WIDEST_SOURCE:
        source = source[: _WIDEST_SOURCE - 3] + "..."
    return origin.place, source
