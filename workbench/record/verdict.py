"""From records to findings: one for each kind and pair of lines, over all processes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.record.events import Damaged, End, Events, Frame, Record, Sources, Start
from workbench.record.replay import Replay
from workbench.record.sides import Side
from workbench.record.tally import Example, Tally


class Origin(NamedTuple):
    """Where a call came from."""

    call: str
    frames: list[Frame]
    own: Frame | None  # the innermost that is the user's
    approximate: bool  # `own` is where another thread last was

    @property
    def place(self) -> object:
        own = self.own
        return (own.file, own.line, "" if own.line else own.function) if own else self.call


class Site(NamedTuple):
    origin: Origin
    side: Side
    size: int
    kernel: str


@dataclass
class Finding:
    kind: str
    sites: list[Site]
    memory: str
    at_fault: int
    count: int = 0


@dataclass
class Verdict:
    program: list[str] = field(default_factory=list)
    exit: int = 0
    recorded: bool = False  # anything at all
    launches: int = 0
    findings: dict[object, Finding] = field(default_factory=dict)
    unjudged: Counter[str] = field(default_factory=Counter)
    first_unjudged: dict[str, Origin] = field(default_factory=dict)

    def add(self, tally: Tally, sources: Sources) -> None:
        self.launches += tally.launches
        for example, count in tally.end():
            self._finding(example, sources).count += count
        for (reason, stack), count in tally.unjudged.items():
            self.unjudged[reason] += count
            self.first_unjudged.setdefault(reason, _origin(stack, sources))

    def _finding(self, example: Example, sources: Sources) -> Finding:
        sites = [
            Site(_origin(side.stack, sources), side, size, sources.kernels.get(side.kernel, ""))
            for side, size in example.sides
        ]
        key = example.kind, frozenset(site.origin.place for site in sites)
        fresh = Finding(example.kind, sites, example.memory, example.at_fault)
        return self.findings.setdefault(key, fresh)


def _origin(number: int, sources: Sources) -> Origin:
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


def judge(records: Iterable[Record]) -> Verdict:
    verdict = Verdict()
    replays: dict[int, Replay] = defaultdict(Replay)
    for record in records:
        match record:
            case Start(program):
                verdict.program = program
            case Events(process, events):
                replays[process].play(events)
                verdict.recorded |= bool(events)
            case Sources(process) if process in replays:
                verdict.add(replays.pop(process).tally, record)
            case End(code):
                verdict.exit = code
    if replays:
        raise Damaged("it is damaged (a process has no end)")
    return verdict
