"""The program's own names for things, as far as single lines of its source show them."""

import keyword
import re
from collections.abc import Iterator, Mapping
from functools import cache

from workbench.findings.excerpt import Access, Excerpt
from workbench.resources.names import check_name
from workbench.runner.plugins import Registry
from workbench.trace.calls import Origin
from workbench.trace.process import CudaStream

_NAME = r"([A-Za-z_]\w*)"
_NOT_CODE = re.compile(r""""[^"]*"|'[^']*'|//.*|#.*|<<<.*>>>""")
# Not a function, a keyword argument, a module or a constant.
_VARIABLE = re.compile(r"(?<!::)\b([a-z_]\w*)\b(?!\s*[(<]|::|=[^=])", re.ASCII)
_NOT_VARIABLES = frozenset([
    *keyword.kwlist, "self", "torch", "cupy", "cp", "np", "jnp", "cuda", "sys", "argc", "argv", "i",
    "auto", "char", "const", "double", "float", "int", "long", "size_t", "sizeof", "unsigned",
    "void",
])  # fmt: skip

_ASSIGNED = (rf"^(?:[\w.]*\.)?{_NAME}(?:\[.*\])? *[-+*/]?= ", rf"^(?:[\w.]*\.)?{_NAME}\.\w+_\(")
_ALLOCATED = (rf"[Aa]lloc\w*\((?:\([\w *]+\))? *&{_NAME}", _ASSIGNED[0])
_STREAM_USED = (
    rf"<<<(?:[^,]*,){{3}} *{_NAME} *>>>",
    rf"Async\(.*, *{_NAME}\)+ *;",
    rf"(?:stream=|\.on\(){_NAME}[,)]",
    rf"StreamWaitEvent\({_NAME},",
    rf"^{_NAME}\.wait_(?:stream|event)\(",
)
_STREAM_MADE = (rf"{_NAME} *= *[\w.]*Stream\(", rf"StreamCreate\w*\(&{_NAME}[,)]")
_EVENT = (rf"EventRecord\({_NAME}[,)]", rf"{_NAME}\.record\(", rf"{_NAME} *= .*record_event\(")


def _found(patterns: tuple[str, ...], text: str) -> Iterator[str]:
    for pattern in patterns:
        if len(names := re.findall(pattern, text, re.ASCII)) == 1:
            yield names[0]


def _variables(text: str) -> list[str]:
    return [
        name for name in _VARIABLE.findall(_NOT_CODE.sub(" ", text)) if name not in _NOT_VARIABLES
    ]


def of_buffer(excerpt: Excerpt) -> str:
    """A caching allocator's line is that of another tensor, so the accesses count for more."""
    sites = excerpt.finding.sites
    used = [_variables(site.origin.text) for site in sites]
    made = _found(_ALLOCATED, excerpt.memory.origin.text)
    allocated = [name for name in made if any(name in each for each in used)]
    streams = {name for site in sites for name in _found(_STREAM_USED, site.origin.text)}
    shared = [name for name in used[0][::-1] if name in used[-1] and name not in streams]
    written = [
        name
        for site in sites
        if "write" in site.mode and not site.origin.approximate
        for name in _found(_ASSIGNED, site.origin.text)
    ]
    if sites[0].origin.key == sites[-1].origin.key and len(set(shared)) > 1:
        shared = []  # it could be any of them
    shared.sort(key=lambda name: name not in allocated)
    return next(iter([*shared, *written, *allocated]), "data")


def of_allocation(origin: Origin, used_at: Origin, otherwise: str) -> str:
    names = _found(_ALLOCATED, origin.text)
    return next((name for name in names if name in _variables(used_at.text)), otherwise)


def of_stream(excerpt: Excerpt, made: CudaStream, used_at: Origin | None) -> str:
    names = list(_found(_STREAM_USED, used_at.text)) if used_at else []
    # PyTorch makes a pool of streams at once, and the line is about the first.
    if next(each for each in excerpt.streams if each.origin == made.origin) is made:
        names += _found(_STREAM_MADE, made.origin.text)
    fallback = re.sub(r"the |per-thread |\W", "", made.name)
    return next((name for name in names if not name.startswith("cudaStream")), fallback)


def of_node_stream(node: Access, otherwise: str) -> str:
    return next(_found(_STREAM_USED, node.site.origin.text), otherwise)


def of_event(recorded_at: Origin) -> str:
    return next(_found(_EVENT, recorded_at.text), "done")


def used_at(access: Access) -> Origin | None:
    """A node's line names the stream that it was captured on, not the one that it ran on."""
    return None if access.launch else access.site.origin


@cache
def _standing() -> Mapping[str, object]:
    return Registry([]).resources


def unused(name: str, taken: set[str]) -> str:
    made, count = name + "_" * bool(check_name(name, _standing())), 1
    while made in taken:
        made = f"{name}_{(count := count + 1)}"
    taken.add(made)
    return made
