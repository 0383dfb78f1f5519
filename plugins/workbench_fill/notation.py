"""TransferBench's notation, from text to lines of transfers. It knows nothing of the machine."""

import re
from typing import NamedTuple

from workbench import Finding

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
}
_OTHER_EXECUTORS = {
    "I": "a network card",
    "N": "the nearest network card",
    "B": "batched DMA",
    "T": "a tensor data mover",
}
_SCALES = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}

_INDEX = r"(?:[0-9]{1,9}|\*)"
_PLACE = re.compile(rf"([A-Z])({_INDEX})?")
_MEMORY = re.compile(rf"(?:[A-Z]{_INDEX}|N)+")
_EXECUTOR = re.compile(rf"(R{_INDEX})?([A-Z])({_INDEX})[A-Z]?(?:\.({_INDEX})[A-Z]?)?")
_COUNT = re.compile(r"-?[0-9]{1,9}")
_BYTES = re.compile(r"([0-9]{1,18})([KMG]?)")
_INDEX_LIST = re.compile(r"(?<=[A-Z.])\[[0-9,.]+\]")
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


def parse(text: str, size: int, origin: str = "the spec") -> list[Line]:
    """`size` is for the transfers that state none."""
    lines = []
    for number, written in enumerate(text.split("\n"), 1):
        line = Line(number, written.partition("#")[0].strip(), ())
        if line.text:
            try:
                lines.append(line._replace(transfers=_transfers(line.text, size)))
            except Finding as finding:
                raise line.blamed(finding, origin) from None
    if not lines:
        raise _invalid(f"{origin} has no transfers", _FORMS)
    return lines


def _invalid(message: str, hint: str) -> Finding:
    return Finding("invalid-argument", message, hint=hint)


def _transfers(text: str, size: int) -> tuple[Transfer, ...]:
    words = _DECORATION.sub(" ", _INDEX_LIST.sub("*", text.upper())).split()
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
    return tuple(_transfer(*group[:5], default_size=size) for group in groups)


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
        elif letter == "R" or index == "*":
            reasons.append(_plural(word))
        elif letter != "N":
            places.append(Place(letter, int(index)))
    if len(places) > MOST_PLACES:
        message = f"a transfer has up to {MOST_PLACES} sources and as many destinations"
        raise _invalid(message, "split it into several transfers")
    return tuple(places)


def _executor(word: str, reasons: list[str]) -> tuple[Place, int | None]:
    match = _EXECUTOR.fullmatch(word)
    # Only a network card takes a slot letter.
    slotted = match and match[2] != "N" and re.search(r"[A-Z](\.|$)", word)
    if not match or slotted or match[2] not in {"C", "G", "D", *_OTHER_EXECUTORS}:
        hint = "an executor is C (CPU), G (kernel) or D (DMA) with an index, such as G0 or D0.2"
        raise _invalid(f"{word[:40]} does not name an executor", hint)
    rank, letter, index, engine = match.groups()
    if rank or "*" in word:
        reasons.append(_plural(word))
        return Place(letter, 0), None
    if letter in _OTHER_EXECUTORS:
        reasons.append(
            f"the executor {letter} is {_OTHER_EXECUTORS[letter]}, which is not supported"
        )
    elif engine and letter != "D":
        reasons.append(f"{word} asks for a part of its executor, and only DMA lets one be chosen")
    return Place(letter, int(index)), int(engine) if engine else None


def _plural(word: str) -> str:
    return f"{word[:40]} has a rank or a wildcard: name each device of this machine instead"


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
        raise _invalid(message, "SEs are thread blocks or CPU threads, and 0 means tuned")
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
