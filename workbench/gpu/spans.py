"""From an offset and a size to a range that is known to lie in its buffer."""

from workbench.gpu.core import Core
from workbench.model import explain
from workbench.model.findings import Finding
from workbench.model.memory import Buffer, Span, range_text
from workbench.text import counted, size_text


def checked_span(core: Core, buffer: Buffer, offset: int, size: int | None, unit: int = 1) -> Span:
    if size is None:
        size = max(buffer.size - offset, 0)
    if offset < 0 or offset + max(size, 0) > buffer.size:
        beyond = offset + size - buffer.size
        how = "starts before" if offset < 0 else f"ends {size_text(beyond)} past the end of"
        finding = Finding(
            "out-of-bounds",
            f"{range_text(buffer.name, offset, size)} {how} {buffer.name}",
            related=[explain.made(buffer)],
            hint=f"stay within its {size_text(buffer.size)}; offset and size count bytes",
        )
        core.hazard(finding)
    span = Span(buffer, offset, max(size, 0))
    if unit > 1 and (size % unit or offset % unit or (buffer.start + offset) % unit):
        finding = Finding(
            "misaligned",
            f"{span} does not start and end on multiples of {unit} bytes",
            related=[explain.made(buffer)],
            hint="offset and size count bytes, not elements",
        )
        core.hazard(finding)
    if size < 0:
        raise Finding("invalid-argument", f"a size of {size} is negative")
    return span


def element_span(core: Core, buffer: Buffer, index: int) -> Span:
    width = buffer.dtype.itemsize
    if not -buffer.count <= index < buffer.count:
        finding = Finding(
            "out-of-bounds",
            f"{buffer.name} has {counted(buffer.count, 'element')}, so no index {index}",
            related=[explain.made(buffer)],
            hint="indices count from 0, and -1 is the last",
        )
        core.hazard(finding)
    return checked_span(core, buffer, (index + buffer.count * (index < 0)) * width, width, width)
