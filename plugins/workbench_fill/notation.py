"""TransferBench's notation, from text to lines of transfers. It knows nothing of the machine."""

import re
from typing import NamedTuple

from workbench import Finding
from workbench_fill import wildcards
from workbench_fill.wildcards import Indices

MOST_PLACES = 16  # sources, or destinations, of one transfer
MOST_THREADS = 1024
MOST_BLOCKS = 1 << 20

_OTHER_MEMORY = {
    "P": "pinned memory on the node nearest a GPU",
    "B": "coherent pinned memory",
    "D": "non-coherent pinned memory",
    "K": "uncached pinned memory",
    "F": "fine-grained device memory",
    "M": "managed memory",
    "S": "storage",
}
_OTHER_EXECUTORS = {
    "I": "a network card",
    "N": "the nearest network card",
    "B": "batched DMA",
    "T": "a tensor data mover",
    "F": "file I/O",
}
_SCALES = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}

_INDEX = "[0-9]{1,9}"
_PLACE = re.compile(rf"([A-Z])({_INDEX})?")
_MEMORY = re.compile(rf"(?:[A-Z]{_INDEX}|N)+")
_EXECUTOR = re.compile(rf"(?:R({_INDEX}))?([A-Z])({_INDEX})(?:\.({_INDEX}))?")
# The nearest network card needs no index, and may have slots.
_NEAREST = re.compile(r"(?:R[^A-Z]+)?N[0-9A-Z*{},.]*")
_PING_PONG = re.compile(r"\+[0-9]*")
_COUNT = re.compile(r"-?[0-9]{1,9}")
_BYTES = re.compile(r"([0-9]{1,18})([KMG]?)")
_DECORATION = re.compile(r"[()\[\]>:]|-(?![0-9])")
_FORMS = "write `N SEs (src exe dst)...`, `-N (src exe dst SEs bytes)...` or `src exe dst`"


class Place(NamedTuple):
    """Memory (G, C or H) or an executor (G, D or C), with its device or NUMA node."""

    letter: str
    number: int

    def __str__(self) -> str:
        return f"{self.letter}{self.number}"


class Transfer(NamedTuple):
    name: str
    sources: tuple[Place, ...]
    executor: Place
    engine: int | None
    destinations: tuple[Place, ...]
    workers: int  # thread blocks or CPU threads; 0 is tuned
    size: int
    unsupported: str | None  # why no machine runs it. Its places may then be incomplete

    @property
    def places(self) -> tuple[Place, ...]:
        return self.sources + self.destinations


class Line(NamedTuple):
    number: int
    text: str
    transfers: tuple[Transfer, ...]

    def blamed(self, finding: Finding, origin: str) -> Finding:
        """The finding, saying that it comes from this line."""
        text = self.text if len(self.text) <= 80 else f"{self.text[:77]}..."
        finding.message = f"line {self.number} of {origin}, `{text}`: {finding.message}"
        finding.note, finding.args = finding.message, (finding.message,)
        return finding


def _two_gpus(letter: str, device: int) -> range:
    return range(2 if letter in "GD" else 1)


def parse(
    text: str, size: int, origin: str = "the spec", indices: Indices = _two_gpus
) -> list[Line]:
    """`size` is for the transfers that state none, and `indices` says what `*` stands for."""
    lines = []
    for number, written in enumerate(text.split("\n"), 1):
        line = Line(number, written.partition("#")[0].strip(), ())
        if line.text:
            try:
                lines.append(line._replace(transfers=_transfers(line.text, size, indices)))
            except Finding as finding:
                raise line.blamed(finding, origin) from None
    if not lines:
        raise _invalid(f"{origin} has no transfers", _FORMS)
    return lines


def _invalid(message: str, hint: str) -> Finding:
    return Finding("invalid-argument", message, hint=hint)


def _transfers(text: str, size: int, indices: Indices) -> tuple[Transfer, ...]:
    words = _DECORATION.sub(" ", wildcards.protected(text.upper())).split()
    if len(words) > 6 and any(map(_PING_PONG.fullmatch, words)):
        return (_unsupported(text, size, "a ping-pong measures latency, which is not supported"),)
    count, workers = max(len(words) // 3, 1), "0"
    if words and _COUNT.fullmatch(words[0]):
        count = int(words.pop(0))
        if count > 0 and words and _COUNT.fullmatch(words[0]):
            workers = words.pop(0)
    if not count:
        raise _invalid("a line has one transfer or more, not 0", "put # before it to leave it out")
    width, form = (3, "src exe dst") if count > 0 else (5, "src exe dst SEs bytes")
    if len(words) != abs(count) * width:
        wanted = f"{abs(count)} x ({form}) is {abs(count) * width} words"
        raise _invalid(f"{wanted}, but there are {len(words)}", _FORMS)
    groups = ([*words[at : at + width], workers, "0"] for at in range(0, len(words), width))
    return tuple(each for group in groups for each in _expanded(group, size, indices))


def _expanded(words: list[str], default_size: int, indices: Indices) -> list[Transfer]:
    triplet, (workers, size) = words[:3], words[3:5]
    if _NEAREST.fullmatch(triplet[1]):
        name, reason = wildcards.written("->".join(triplet)), _other_executor("N")
        return [_unsupported(name, _size(size) or default_size, reason)]
    return [
        _transfer(source, executor, destination, workers, size, default_size=default_size)
        for source, executor, destination in wildcards.expanded(triplet, indices)
    ]


def _unsupported(name: str, size: int, reason: str) -> Transfer:
    return Transfer(name, (), Place("C", 0), None, (), 0, size, reason)


def _transfer(
    source: str, executor: str, destination: str, workers: str, size: str, *, default_size: int
) -> Transfer:
    reasons: list[str] = []
    sources = _memory(source, reasons)
    runner, engine = _executor(executor, reasons)
    destinations = _memory(destination, reasons)
    name = f"{source}->{executor}->{destination}"
    if not reasons:
        _check_shape(name, len(sources), runner, len(destinations))
    return Transfer(
        name,
        sources,
        runner,
        engine,
        destinations,
        _workers(workers, runner),
        _size(size) or default_size,
        reasons[0] if reasons else None,
    )


def _memory(word: str, reasons: list[str]) -> tuple[Place, ...]:
    hint = "memory is letter-and-index pairs such as G0G1: G device, C pinned, H pageable, N none"
    if not _MEMORY.fullmatch(word):
        raise _invalid(f"{word[:40]} does not name memory", hint)
    places = []
    for letter, index in _PLACE.findall(word):
        if letter == "U":
            raise _invalid(
                "U is unpinned host memory in older versions of TransferBench, "
                "and uncached device memory in newer ones",
                "write H for pageable host memory",
            )
        if letter in _OTHER_MEMORY:
            reasons.append(f"{letter} is {_OTHER_MEMORY[letter]}, which is not supported")
        elif letter not in "GCHNR":
            raise _invalid(f"{letter} is not a kind of memory", hint)
        elif letter == "R":
            reasons += _other_rank(word, index)
        elif letter != "N":
            places.append(Place(letter, int(index)))
    if len(places) > MOST_PLACES:
        message = f"a transfer has up to {MOST_PLACES} sources and as many destinations"
        raise _invalid(message, "split it into several transfers")
    return tuple(places)


def _executor(word: str, reasons: list[str]) -> tuple[Place, int | None]:
    match = _EXECUTOR.fullmatch(word)
    if not match or match[2] not in {"C", "G", "D", *_OTHER_EXECUTORS}:
        hint = "an executor is C (CPU), G (kernel) or D (DMA) with an index, such as G0 or D0.2"
        raise _invalid(f"{word[:40]} does not name an executor", hint)
    rank, letter, index, engine = match.groups()
    reasons += _other_rank(word, rank or "0")
    if letter in _OTHER_EXECUTORS:
        reasons.append(_other_executor(letter))
    elif engine and letter != "D":
        reasons.append(f"{word} asks for a part of its executor, and only DMA lets one be chosen")
    return Place(letter, int(index)), int(engine) if engine else None


def _other_executor(letter: str) -> str:
    return f"the executor {letter} is {_OTHER_EXECUTORS[letter]}, which is not supported"


def _other_rank(word: str, rank: str) -> list[str]:
    return [f"{word[:40]} is on another machine: this one is rank 0"] * bool(int(rank))


def _check_shape(name: str, sources: int, executor: Place, destinations: int) -> None:
    if not sources and not destinations:
        raise _invalid(f"{name} has nothing to do", "give it a source, a destination or both")
    if executor.letter == "D" and (sources > 1 or not destinations):
        lack = "sum several sources" if sources > 1 else "read without writing"
        raise _invalid(f"DMA cannot {lack}, as {name} asks", f"use a kernel, G{executor.number}")


def _workers(word: str, executor: Place) -> int:
    most = MOST_THREADS if executor.letter == "C" else MOST_BLOCKS
    if not _COUNT.fullmatch(word) or not 0 <= int(word) <= most:
        message = f"{executor} takes from 1 to {most} SEs, not {word[:40]}"
        raise _invalid(message, "SEs are thread blocks or CPU threads, and 0 chooses for you")
    return int(word)


def _size(word: str) -> int:
    if not (match := _BYTES.fullmatch(word)):
        hint = "write a whole number, which may end in K, M or G; 0 means the step's size"
        raise _invalid(f"{word[:40]} is not a number of bytes", hint)
    return whole_floats(int(match[1]) * _SCALES[match[2]])


def whole_floats(size: int) -> int:
    if size % 4:
        message = f"{size} bytes is not a whole number of float32 values"
        raise Finding(
            "misaligned", message, hint=f"use a multiple of 4, such as {size + -size % 4}"
        )
    return size
