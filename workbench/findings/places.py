"""The lines of a stack that a report names, besides the user's innermost."""

import re
from functools import lru_cache

from workbench.base.text import one_line
from workbench.trace.calls import Frame, Origin

# Their own lines say no more than the user's line that calls them.
_FRAMEWORK = re.compile(
    r"(torch|triton|cupyx?|jax|jaxlib|numpy|IPython|ipykernel|_pytest|pluggy|concurrent|asyncio)/"
    r"|[^/]+/[a-z0-9]{52}\.py|(contextlib|functools|threading|runpy)\.py"
)


def place(frame: Frame) -> str:
    return one_line(f"{frame.file}:{frame.line}")


@lru_cache(1 << 12)
def in_library(origin: Origin) -> Frame | None:
    """The innermost line of an installed package that the user's line has called."""
    for frame in origin.frames:
        if frame.users and frame.line:
            break
        if frame.file.endswith(".py") and not _FRAMEWORK.match(frame.file):
            return frame
    return None


@lru_cache(1 << 12)
def on_stream(origin: Origin) -> Frame | None:
    """The line in the `with` block that chose the call's stream."""
    return next((frame for frame in origin.frames if frame.stream), None)


def users(origin: Origin) -> list[Frame]:
    """Innermost first."""
    own = [frame for frame in origin.frames if frame.users and frame.line]
    return own or ([origin.own] if origin.own and origin.own.line else [])


def apart(origin: Origin, other: Origin) -> Frame | None:
    """The innermost line that the other call did not come through, as it would a shared helper."""
    choices = (*users(origin), in_library(origin))
    others = {(frame.file, frame.line) for frame in (*other.frames, other.own) if frame}
    return next((f for f in choices if f and (f.file, f.line) not in others), None)


def callers(origins: list[Origin]) -> list[Frame]:
    """If one helper makes both calls, the lines that tell them apart."""
    if len(origins) != 2 or origins[0].key != origins[1].key:
        return []
    return [*filter(None, (apart(*origins), apart(*origins[::-1])))]


def lines(origin: Origin) -> tuple[object, ...]:
    """What makes two calls the same mistake."""
    more = in_library(origin), on_stream(origin)
    return origin.key, *(frame and (frame.file, frame.line) for frame in more)
