"""Where a recorded call came from."""

import re
from typing import NamedTuple

from workbench.record.sides import Side
from workbench.trace.events import Damaged, Frame, Sources


class Origin(NamedTuple):
    call: str
    frames: list[Frame]
    own: Frame | None  # the innermost that is the user's
    approximate: bool  # `own` is where another thread last was

    @property
    def key(self) -> object:
        own = self.own
        return (own.file, own.line, "" if own.line else own.function) if own else self.call

    @property
    def place(self) -> str:
        if not (own := self.own):
            return self.call or "an unknown place"
        place = (
            f"{own.file}:{own.line}" if own.line else f"{short_name(own.function)} in {own.file}"
        )
        return f"near {place}" if self.approximate else place

    @property
    def text(self) -> str:
        return self.own.text if self.own else ""


class Site(NamedTuple):
    origin: Origin
    side: Side
    size: int
    kernel: str


def origin_of(number: int, sources: Sources) -> Origin:
    if not (stack := sources.stacks.get(number)):
        return Origin("", [], None, False)
    try:
        frames = [sources.frames[index] for index in stack.frames]
        others = [sources.frames[index] for index in stack.other_thread]
    except IndexError:
        raise Damaged("it is damaged (a stack names no frame)") from None
    lined = [frame for frame in frames if frame.line]
    choices = (
        # A library that came with its debug information seldom came with its source.
        [frame for frame in lined if frame.text],
        [frame for frame in lined if frame.users],
        borrowed := [frame for frame in others if frame.users],
        [frame for frame in frames if frame.users and not _is_runtime(frame)],
        lined,
    )
    chosen = next(filter(None, choices), [])
    return Origin(stack.call, frames, chosen[0] if chosen else None, chosen is borrowed)


def _is_runtime(frame: Frame) -> bool:
    """The CUDA runtime is usually linked into the program."""
    return frame.function.lstrip("_").startswith(("cuda", "libcudart", "0x"))


def short_name(function: str) -> str:
    """Without its type, namespaces, template arguments and parameters."""
    name, removed = function.replace("(anonymous namespace)", ""), 1
    while removed:  # the type may have arguments too
        name, removed = re.subn("<[^<>]*>", "", name)
    return re.split("[ :]", re.split("[<(]", name)[0].strip())[-1] or function
