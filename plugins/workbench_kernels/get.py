"""The `kernel.get` operation."""

import re
from pathlib import Path
from typing import Literal

from workbench import Code, Context, Finding, Name, operation, read_text
from workbench_kernels.cache import NAME, Cache, Entry
from workbench_kernels.permute import AXES, DEFAULT_TILE, UNPACK, Direction, Permute

KeyPart = Literal[
    "device", "source", "file", "entry", "defines", "options",
    "kind", "direction", "axes", "element_size", "tile", "padding",
]  # fmt: skip

_SAME_PART = {"file": "source", "axes": "direction"}
_INLINE = "source"


@operation("kernel.get", one_of=("kind", "direction", "source", "file"))
def get(
    ctx: Context,
    name: Name,
    device: int = 0,
    kind: Literal["transpose", "unpack"] | None = None,
    direction: Direction | None = None,
    element_size: int = 4,
    tile: int | None = DEFAULT_TILE,
    padding: int = 1,
    source: Code | None = None,
    file: Path | None = None,
    entry: str | None = None,
    defines: dict[str, str | None] | list[str] | None = None,
    options: list[str] | None = None,
    key_omit: list[KeyPart] | None = None,
) -> None:
    """Get a kernel from the kernel cache, and compile it if it is not there.

    The step takes one reference on the cache's entry, and gives that reference a name. For your own
    kernel, give `source` or `file`, and `entry`. For a built-in kernel, give `kind` or `direction`.

    The cache's key for your own kernel is the device, source, entry, defines and options. For a
    built-in kernel it is the device, kind, order of axes, element size, tile and padding. `unpack`
    ignores `direction`, `tile` and `padding`.

    Args:
        kind: Which built-in kernel to get. Both reorder the axes of an array. If the step has no
            `kind`, `source` or `file`, the kind is `transpose`.
        direction: How `transpose` reorders the axes. In NumPy's terms, `x_to_y` and `y_to_x` are
            (0, 2, 1), `y_to_z` and `z_to_y` are (2, 1, 0), `x_to_z` is (1, 2, 0) and `z_to_x` is
            (2, 0, 1). `unpack` is always (1, 0, 2).
        element_size: The bytes in each element that a built-in kernel moves: 1, 2, 4, 8 or 16.
        tile: The side of the square tile that `transpose` moves through shared memory, in elements.
            With `null`, the step always misses the cache, and gets an entry of its own.
        padding: The number of extra elements in each row of the tile, which avoid bank conflicts.
        source: The kernel's source code. Its `#include`s are looked up in the scenario's folder.
        file: A file with the kernel's source code. Its `#include`s are looked up in that file's
            folder.
        entry: The name of the kernel's function.
        defines: Macros to define, as with the compiler's `-D`.
        options: Other options for the compiler.
        key_omit: Parts to leave out of the key, to imitate a cache with that bug. If the cache then
            returns a kernel that was built from other inputs, the step is a `key-collision`.
    """
    ctx.claim(name)
    if source is None and file is None:
        kind = kind or "transpose"
    if (kind is None) + (source is None) + (file is None) != 2:
        raise Finding("invalid-argument", "give exactly one of kind, source and file")
    cache, omit = ctx.lookup(NAME, Cache), {_SAME_PART.get(part, part) for part in key_omit or ()}
    inputs: dict[str, object]
    if kind:
        if entry or defines or options:
            raise Finding(
                "invalid-argument", f"{kind} is built in, so it takes no entry, defines or options"
            )
        inputs = {"device": device, "kind": kind, "element_size": element_size}
        if kind == "unpack":
            permute = Permute(UNPACK, element_size)
        elif direction:
            permute = Permute(
                AXES[direction], element_size, DEFAULT_TILE if tile is None else tile, padding
            )
            inputs |= {"direction": permute.axes, "tile": tile, "padding": padding}
        else:
            raise Finding("invalid-argument", "a transpose needs a direction")
        cache.take(
            ctx,
            name,
            inputs,
            omit,
            lambda: Entry(permute.load(ctx, device), inputs, permute, permute.title),
        )
        return

    if not entry:
        raise Finding("invalid-argument", "name the kernel's function with entry")
    code = source or _read(file or Path())
    pairs = (
        defines.items() if isinstance(defines, dict) else [(each, None) for each in defines or ()]
    )
    macros = tuple(
        sorted(f"-D{key}" if value is None else f"-D{key}={value}" for key, value in pairs)
    )
    # The same text can include other headers in another folder.
    text = (code.text, code.folder if "#include" in code.text else None)
    inputs = {
        "device": device,
        "source": text,
        "entry": entry,
        "defines": macros,
        "options": tuple(options or ()),
    }

    def build() -> Entry:
        flags = [*macros, *(options or ()), f"-I{code.folder}"]
        try:
            kernel = ctx.kernels.load(
                code.text, entry, device, options=flags, filename=file.name if file else _INLINE
            )
        except Finding as finding:
            raise _at_scenario_lines(finding, code) if source else finding from None
        return Entry(kernel, inputs, None, entry)

    cache.take(ctx, name, inputs, omit, build)


def _read(file: Path) -> Code:
    try:
        return Code(read_text(file), file.parent, 0, False)
    except OSError as error:
        raise Finding("invalid-argument", f"cannot read {file.name}: {error.strerror}") from None


def _at_scenario_lines(finding: Finding, code: Code) -> Finding:
    """Renumber a compiler's log, so that it counts the scenario's lines."""
    if finding.kind != "compile-error":
        return finding
    place = re.compile(rf"(?:\S*/)?\b{_INLINE}(?:\((\d+)\)|:(\d+)(?::\d+)?):")

    def renumbered(match: re.Match[str]) -> str:
        return f"line {code.line + (int(match[1] or match[2]) - 1) * code.block}:"

    log = place.sub(renumbered, finding.log or "")
    errors = re.findall(r"^line (\d+): ([^\n]*error[^\n]*)", log, re.MULTILINE)[:4]
    related = [(int(line), text) for line, text in errors]
    return Finding(
        finding.kind,
        place.sub(renumbered, finding.message),
        related=related,
        hint=finding.hint,
        log=log or None,
    )
