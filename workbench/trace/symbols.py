"""From the addresses and frames that the shim saw to files and lines, and whose they are."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from workbench.base.text import printable, read_text
from workbench.trace.events import CallStack, Frame, Sources, Tagged


class PythonFrame(Tagged):
    number: int
    file: bytes
    line: int
    function: bytes


class NativeFrame(Tagged):
    number: int
    module: bytes
    offset: int
    symbol: bytes


class Stack(Tagged):
    number: int
    call: str
    frames: list[int]
    other_thread: list[int]


class Kernel(Tagged):
    number: int
    name: bytes


Definition = PythonFrame | NativeFrame | Stack | Kernel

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


def look_up(process: int, definitions: Sequence[Definition]) -> Sources:
    known: dict[int, list[Frame]] = {}  # with inlining, one address is several frames
    modules: dict[str, list[NativeFrame]] = defaultdict(list)
    for each in definitions:
        if isinstance(each, PythonFrame):
            known[each.number] = [_frame(os.fsdecode(each.file), each.line, _text(each.function))]
        elif isinstance(each, NativeFrame):
            modules[os.fsdecode(each.module)].append(each)
    for module, addresses in modules.items():
        known |= _native_frames(module, addresses)

    indexes: dict[Frame, int] = {}

    def listed(numbers: list[int]) -> list[int]:
        frames = (frame for number in numbers for frame in known.get(number, ()))
        return [indexes.setdefault(frame, len(indexes)) for frame in _without_stubs(frames)]

    stacks = {
        each.number: CallStack(each.call, listed(each.frames), listed(each.other_thread))
        for each in definitions
        if isinstance(each, Stack)
    }
    kernels = {each.number: _text(each.name) for each in definitions if isinstance(each, Kernel)}
    _lines.cache_clear()
    return Sources(process, list(indexes), stacks, kernels)


def _text(name: bytes) -> str:
    return name.decode(errors="replace")


def _frame(path: str, line: int, function: str) -> Frame:
    if not path.startswith("<"):
        path = os.path.normpath(path)
    if installed := _INSTALLED.match(path):
        return Frame(printable(path[installed.end() :]), line, function)
    lines = _lines(path)
    text = lines[line - 1].strip()[:200] if 0 < line <= len(lines) else ""
    return Frame(printable(path.removeprefix(f"{Path.cwd()}/")), line, function, True, text)


@cache
def _lines(path: str) -> list[str]:
    with suppress(OSError):
        if Path(path).is_file():
            return read_text(Path(path)).split("\n")
    return []


def _native_frames(module: str, addresses: list[NativeFrame]) -> dict[int, list[Frame]]:
    installed = _INSTALLED.match(module := module and os.path.normpath(module))
    users = bool(module) and not installed
    file = printable(module[installed.end() :] if installed else Path(module).name)
    lines = _addr2line(module, [each.offset for each in addresses]) if users else {}
    found = {}
    for each in addresses:
        inlined = lines.get(each.offset, [])
        name = inlined[0][2] if inlined and inlined[0][2] != "??" else _text(each.symbol)
        bare = Frame(file, 0, name or f"{each.offset:#x}", users)
        frames = [_frame(*part) for part in inlined if part[1] and part[0] != "??"]
        found[each.number] = frames or [bare]
    return found


def _addr2line(module: str, offsets: list[int]) -> dict[int, list[tuple[str, int, str]]]:
    try:
        done = subprocess.run(
            ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "-e", module],
            input="\n".join(map(hex, offsets)).encode(),
            capture_output=True,
        )
    except OSError:  # the report says so, where a site has no line
        return {}
    _, *parts = re.split(r"(?m)^0x([0-9a-f]+)\n", os.fsdecode(done.stdout))
    pairs = re.compile(r"(.*)\n(.*):(\d*).*\n")
    return {
        int(offset, 16): [
            (path, int(line or 0), printable(name)) for name, path, line in pairs.findall(answer)
        ]
        for offset, answer in zip(parts[::2], parts[1::2], strict=True)
    }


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
