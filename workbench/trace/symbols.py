"""From the addresses and frames that the shim saw to files and lines, and whose they are."""

import math
import os
import re
import subprocess
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from msgspec.structs import astuple

from workbench.base.text import printable, read_text
from workbench.trace import events
from workbench.trace.calls import Frame


class PythonFrame(events.Tagged):
    number: int
    file: bytes
    line: int
    function: bytes


class NativeFrame(events.Tagged):
    number: int
    module: bytes
    offset: int
    symbol: bytes


class Name(events.Tagged):
    """Of a kernel."""

    number: int
    name: bytes


class Nvtx(events.Tagged):
    names: list[bytes]


# What the shim sends in place of the recording's frames, stacks, kernels and ranges.
Raw = PythonFrame | NativeFrame | events.Stack | Name | Nvtx
_Inlined = list[tuple[str, int, str]]  # each function's path, line and name, innermost first
_OURS = ("/workbench/blocks.py", "/workbench/record/startup/sitecustomize.py")
_WITH_STREAM = re.compile(r"with (?:.*, )?[\w.]*\b(?:stream|StreamContext)\(([\w.\[\]]+)\)")
_WITH_NAME = re.compile(r"with ([\w.]+):")
_NO_ADDRESS = b"0xffffffffffffffff\n"

# Each matches up to the part of a path that is worth keeping.
_INSTALLED = re.compile(
    r"""
    .*/(site|dist)-packages/ | .*/lib(64)?/python3[\d.t]*/ | .*/(torchinductor_[^/]*|\.triton)/
    | .*/targets/x86_64-linux/(include|lib)/ | (/usr/local|/opt)/cuda[\d.-]*/(include|lib64)/
    | /usr(/local)?/include/ | (/usr)?/lib(64)?/(.*/)?
    | .*/include/(?=c\+\+/|cccl/|crt/|cub/|thrust/|cuda_runtime)
    | .*/(?=tmpxft_|[^/]*\.cudafe1\.|libcudart\.so|libpython3|python[\d.t]*$)
    | (?=<(?!string>|stdin>|ipython))
    """,
    re.VERBOSE,
)


class Symbols:
    """Those of one process. They are looked up at once, so that a recording can be cut anywhere."""

    def __init__(self, cells: Path) -> None:
        self._cells = cells  # a notebook's, each as its title and then its source
        self._known: dict[int, list[Frame]] = {}  # with inlining, one address is several frames
        self._numbers: dict[Frame, int] = {}
        self._sources: dict[str, tuple[str, list[str]]] = {}  # each one's name and lines
        self._addr2line: dict[str, subprocess.Popen[bytes]] = {}  # for each of the user's modules

    def close(self) -> None:
        for each in self._addr2line.values():
            each.kill()
            with suppress(OSError):
                each.__exit__(None, None, None)

    def define(self, raw: Raw) -> Iterator[events.Event]:
        match raw:
            case PythonFrame(number, file, line, function):
                ours = (path := os.fsdecode(file)).endswith(_OURS)
                self._known[number] = [] if ours else [self._frame(path, line, _text(function))]
            case NativeFrame():
                self._known[raw.number] = self._native_frames(raw)
            case events.Stack(number, call, frames, others):
                own = yield from self._numbered(frames)
                yield events.Stack(number, call, own, (yield from self._numbered(others)))
            case Name(number, name):
                yield events.Kernel(number, _text(name))
            case Nvtx(names):
                yield events.Ranges(tuple(map(_text, names)))

    def _numbered(self, raw: list[int]) -> Generator[events.Frame, None, list[int]]:
        frames = list(_without_stubs(each for n in raw for each in self._known.get(n, ())))
        for frame in frames:
            if frame not in self._numbers:
                self._numbers[frame] = len(self._numbers)
                yield events.Frame(self._numbers[frame], *astuple(frame))
        return [self._numbers[frame] for frame in frames]

    def _frame(self, path: str, line: int, function: str) -> Frame:
        if not path.startswith("<"):
            path = os.path.normpath(path)
        if (installed := _INSTALLED.match(path)) and not path.endswith(".py"):
            return Frame(printable(path[installed.end() :]), line, function)
        name = path[installed.end() :] if installed else path.removeprefix(f"{Path.cwd()}/")
        if path not in self._sources:
            cell = [] if installed else source_lines(self._cells / Path(path).name)
            self._sources[path] = (cell[0], cell[1:]) if cell else (name, source_lines(Path(path)))
        name, lines = self._sources[path]
        if not 0 < line <= len(lines):
            return Frame(printable(name), line, function, not installed)
        text = text_of(lines[line - 1])
        return Frame(printable(name), line, function, not installed, text, *_stream_at(lines, line))

    def _native_frames(self, raw: NativeFrame) -> list[Frame]:
        module = os.path.normpath(os.fsdecode(raw.module)) if raw.module else ""
        installed = _INSTALLED.match(module)
        users, inlined = bool(module) and not installed, _Inlined()
        file = printable(module[installed.end() :] if installed else Path(module).name)
        with suppress(OSError):  # there is no addr2line, and the report says so
            inlined = self._look_up(module, raw.offset) if users else []
        name = inlined[0][2] if inlined and inlined[0][2] != "??" else _text(raw.symbol)
        frames = [self._frame(*part) for part in inlined if part[1] and part[0] != "??"]
        return frames or [Frame(file, 0, name or f"{raw.offset:#x}", users)]

    def _look_up(self, module: str, offset: int) -> _Inlined:
        """It stays running, since it takes long to read a module."""
        if module not in self._addr2line:
            self._addr2line[module] = subprocess.Popen(
                [
                    "addr2line",
                    "--addresses",
                    "--functions",
                    "--inlines",
                    "--demangle",
                    "-e",
                    module,
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the program
            )
        tool = self._addr2line[module]
        assert tool.stdin and tool.stdout
        tool.stdin.write(b"%#x\n%s" % (offset, _NO_ADDRESS))  # whose echo ends the answer
        tool.stdin.flush()
        answer = os.fsdecode(b"".join(takewhile(_NO_ADDRESS.__ne__, tool.stdout)))
        pairs = re.findall(r"(.*)\n(.*):(\d*).*\n", re.split(r"(?m)^0x[0-9a-f]+\n", answer)[-1])
        return [(path, int(line or 0), printable(name)) for name, path, line in pairs]


def _text(name: bytes) -> str:
    return name.decode(errors="replace")


def text_of(line: str) -> str:
    return line.strip()[:200]


def source_lines(path: Path) -> list[str]:
    with suppress(OSError):
        if path.is_file():
            return read_text(path).split("\n")
    return []


def _stream_at(lines: list[str], line: int) -> tuple[str, int]:
    """The stream and the line of the innermost `with` around this one that makes one current."""
    depth = math.inf
    for number in range(line, 0, -1):
        text = (whole := lines[number - 1]).lstrip()
        if not text or text[0] in "#)" or len(whole) - len(text) >= depth:
            continue
        depth = len(whole) - len(text)
        if found := _WITH_STREAM.match(text):
            return found[1], number
        if (found := _WITH_NAME.match(text)) and _is_stream(lines, found[1]):
            return found[1], number
        if not depth or text.startswith(("def ", "async def ")):
            break
    return "", 0


def _is_stream(lines: list[str], name: str) -> bool:
    made = re.compile(rf"{re.escape(name)}\b[^=]*=.*Stream\(")
    return any(made.search(text) for text in lines if "Stream(" in text)


def _without_stubs(frames: Iterable[Frame]) -> Iterable[Frame]:
    """nvcc turns `kernel<<<...>>>` into a call of a host function that has the kernel's line."""
    stub = ""
    for frame in frames:
        name = re.search(r"\w+(?=[<(]|$)", frame.function)
        if "device_stub_" in frame.function or frame.file.endswith(".stub.c"):
            stub += frame.function
        elif not (name and f"{len(name[0])}{name[0]}" in stub):
            stub = ""
            yield frame
