"""A scenario's kernels as parts of the program, each with its own namespace and macros."""

import re
from collections.abc import Sequence
from pathlib import Path

from workbench.backends.cpp import spelling
from workbench.backends.cpp.listing import Listing, NotExportable
from workbench.backends.driver import Program

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">](.*)', re.MULTILINE)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
# The same names in two namespaces would collide if they kept C linkage.
_C_LINKAGE = re.compile(r'\bextern\s*"C"\s*(\{)?')


class Kernels:
    def __init__(self, listing: Listing) -> None:
        self._out = listing
        self._entries: dict[tuple[Program, int], str] = {}
        self._flags: list[str] | None = None

    def entry(self, program: Program, index: int) -> str:
        """The expression for a kernel's address."""
        if (program, index) not in self._entries:
            entry = program.entries[index]
            space = f"kernel{len(self._entries) + 1}_{spelling.identifier(entry)}"
            self._out.kernels.append(self._wrapped(program, entry, space))
            self._entries[program, index] = f"{space}::kernel_entry"
        return self._entries[program, index]

    def _wrapped(self, program: Program, entry: str, space: str) -> str:
        macros, folders, flags = [], [], []
        for option in program.options:
            if option.startswith("-D"):
                name, sign, value = option[2:].partition("=")
                macros.append(_define(name, value if sign else "1"))
            elif option.startswith("-I"):
                folders.append(Path(option[2:]))
            elif not re.match(r"--?(std|fmad)=", option):  # the program's own settings stand
                flags.append(option)
        if self._flags not in (None, flags):
            raise NotExportable("its kernel has other compiler options than an earlier one")
        self._flags = flags
        self._out.flags |= dict.fromkeys(flags)
        source = self._expanded(program.source, folders, []).strip("\n")
        source = _C_LINKAGE.sub(lambda found: 'extern "C++" {' if found[1] else "", source)
        # The empty line ends whatever a backslash at the end of the source would continue.
        text = "\n".join([*macros, source, "", f"auto* const kernel_entry = &{entry};"])
        undone = (f"#undef {name}" for name in dict.fromkeys(_DEFINE.findall(text)))
        return "\n".join([f"namespace {space} {{", text, *undone, "}"])

    def _expanded(self, source: str, folders: Sequence[Path], seen: list[Path]) -> str:
        """The source with its own headers pasted in. The toolkit's go to the top of the file."""

        def included(found: re.Match[str]) -> str:
            paths = (folder / found[1] for folder in folders)
            path = next((path.resolve() for path in paths if path.is_file()), None)
            if not path:
                self._out.headers[found[1]] = None
                return found[2]
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            guarded = _ONCE.search(text) or "#ifndef" in text
            if path in seen and (guarded or seen.count(path) > 16):
                return found[2]
            seen.append(path)
            pasted = self._expanded(_ONCE.sub("", text), [path.parent, *folders], seen)
            return f"{spelling.comment(f'From {found[1]}:')}\n{pasted}\n{found[2]}"

        return _INCLUDE.sub(included, source)


def _define(name: str, value: str) -> str:
    line = f"#define {name} {value}".rstrip()
    if not line.isprintable() or line.endswith(("\\", "??/")):
        raise NotExportable(f"the define {name!r} does not fit on one line")
    return line
