"""From a case to the text of its program."""

import re
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from workbench.backends.cpp import spelling
from workbench.backends.cpp.dialects import Dialect
from workbench.backends.cpp.listing import NotExportable
from workbench.backends.sim import driver as sim
from workbench.base.text import counted, listed, size_text
from workbench.export import library
from workbench.export.translation import Mistake, Translation
from workbench.runner.machine import unmet
from workbench.runner.plugins import Registry
from workbench.scenario.loader import Case

_STANDARD_HEADERS = ("cmath", "cstdio", "cstdlib", "cstring", "type_traits", "vector")


def export(
    case: Case,
    registry: Registry,
    dialect: Dialect,
    *,
    mistake: int | Literal["first"] | None = None,
    devices: int | None = None,
    filename: str | None = None,
) -> str:
    """`mistake` is the line of a hazard to make for real. Raises NotExportable."""
    translation = _translate(case, registry, dialect, devices)
    if mistake:
        chosen = _choose(translation.mistakes, mistake)
        translation = Translation(
            case, registry, translation.driver.simulator, dialect, mistake=chosen
        )
        translation.run()
    elif translation.ending and (finding := translation.ending["finding"]):
        message = f"line {finding['line']}: the scenario stops with {finding['kind']}: "
        message += finding["message"]
        if any(each.number == translation.core.site.step for each in translation.mistakes):
            message += f"\nTo export that very mistake, add --mistake-at {finding['line']}"
        raise NotExportable(message)
    return _text(translation, filename or f"repro{dialect.suffix}")


def _translate(
    case: Case, registry: Registry, dialect: Dialect, devices: int | None
) -> Translation:
    requires = case.requires._replace(hardware=False)
    least = min(requires.fewest_devices, sim.MOST_DEVICES)
    # The fewest devices that will do, so that `all` and `$devices` ask no more of a machine.
    for count in [devices] if devices else range(least, sim.MOST_DEVICES + 1):
        simulator = sim.Simulator(dialect.vendor, count, max(sim.MEMORY, requires.memory))
        if reason := unmet(requires, simulator):
            raise NotExportable(f"cannot export to {dialect.name}: the scenario {reason}")
        fresh = partial(Translation, case, registry, simulator, dialect)
        (translation := fresh()).run()
        if translation.wants_guards:
            (translation := fresh(guarded=True)).run()
        finding = translation.ending["finding"] if translation.ending else None
        if not finding or "no device" not in finding["message"]:
            break
    return translation


def _choose(mistakes: list[Mistake], wanted: int | Literal["first"]) -> Mistake:
    for mistake in mistakes:
        if wanted in ("first", mistake.line):
            return mistake
    if not mistakes:
        raise NotExportable("no step of this case meets a hazard, so there is no mistake to make")
    lines = listed(dict.fromkeys(f"{each.line} ({each.kind})" for each in mistakes), "or")
    raise NotExportable(f"no hazard is met at line {wanted}: choose line {lines}")


def _text(translation: Translation, filename: str) -> str:
    out = translation.out
    statements = [*_opening(translation), *out.body(), *_closing(translation)]
    main = "\n".join(["int main() {", *(f"  {line}".rstrip() for line in statements), "}"])
    helpers = library.needed_by("\n".join([*out.definitions, main]), out.dialect)
    includes = [f"#include <{name}>" for name in (*out.dialect.headers, *_STANDARD_HEADERS)]
    # A kernel may have had this behind an #if, for the other vendor.
    includes += [f"#if __has_include(<{name}>)\n#include <{name}>\n#endif" for name in out.headers]
    heading = "\n".join(map(spelling.comment, _heading(translation, filename)))
    # Kernels come first, so that their macros and the helpers' cannot meet.
    parts = [heading, "\n".join(includes), *out.kernels, helpers, *out.definitions, main]
    return "\n\n".join(parts) + "\n"


def _heading(translation: Translation, filename: str) -> Iterator[str]:
    case, out = translation.case, translation.out
    yield case.title
    yield from case.description.strip().splitlines()
    yield ""
    yield f"Exported by gpu-workbench from {case.path.name}. To build and run it:"
    source = f"./{filename}" if filename.startswith("-") else filename
    binary = re.sub(r"[^\w.]", "_", Path(filename).stem) + ("" if Path(filename).suffix else ".out")
    language = () if filename.endswith(out.dialect.suffix) else ("-x", out.dialect.suffix[1:])
    build = shlex.join([*out.dialect.compiler, *language, source, *out.flags, "-o", binary])
    yield f"  {build} && ./{binary}"
    yield "It exits with 0 if all is well, 1 if a check fails, 2 if a call fails, and 3 if this"
    yield "machine lacks what it needs. The scenario's steps are in main, at the end."
    if mistake := translation.mistake:
        yield ""
        yield f"It makes a mistake on purpose: the {mistake.kind} at scenario line {mistake.line}."


def _opening(translation: Translation) -> Iterator[str]:
    out = translation.out
    if out.dialect.name == "cuda":
        yield "// Loading a kernel at its first launch could wait for other work, and hide a race."
        yield 'setenv("CUDA_MODULE_LOADING", "EAGER", 0);'
    yield f'require(device_count() >= {out.devices}, "{counted(out.devices, "GPU")}");'
    yield out.dialect.spelled("CHECK(gpuSetDevice(0));")
    if any("= create_handle(" in line for line in out.lines):
        size = translation.context.mapping.granule
        yield f'require({size} % granule(0) == 0, "mappings in units of {size_text(size)}");'


def _closing(translation: Translation) -> Iterator[str]:
    if translation.out.dialect.name == "cuda":
        yield "CHECK(cudaDeviceReset());  // compute-sanitizer looks for leaks here"
    yield f'puts("{"no call or check noticed the mistake" if translation.mistake else "PASS"}");'
    yield "return 0;"
