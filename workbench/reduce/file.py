"""Choosing the two scenarios, writing them as YAML, and trying them."""

import math
import re
import tempfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from workbench import api
from workbench.backends.choose import gpu_present
from workbench.backends.cpp.dialects import DIALECTS
from workbench.backends.cpp.listing import NotExportable
from workbench.base.errors import BackendUnavailable, UsageError
from workbench.base.files import Output
from workbench.base.text import counted, one_line, read_text
from workbench.export.program import export
from workbench.findings import fixes, words
from workbench.findings.excerpt import excerpt_of
from workbench.findings.finding import Finding
from workbench.reduce import memory, races
from workbench.reduce.steps import NotReducible, Pair, Step
from workbench.runner.plugins import Registry
from workbench.runner.suite import load_suite
from workbench.trace.reader import Recordings

_MOST_STEPS = 10
_WITHOUT_GPU = "Both pass on the simulator and can be exported to C++. They were not run on a GPU"
_WRITERS = {
    "stream-race": races.pairs,
    "use-after-free": memory.use_after_free,
    "out-of-bounds": memory.out_of_bounds,
    "uninitialized": memory.uninitialized,
    "capture-violation": memory.capture_violation,
    "overlap": memory.overlap,
    "unmapped": memory.unmapped,
}


class Reduced(NamedTuple):
    text: str
    summary: str


def pair_for(recording: Path, finding: Finding) -> Pair:
    if finding.kind not in _WRITERS or not finding.sites[-1].footprint:
        article = "an" if finding.kind[0] in "aeiou" else "a"
        raise NotReducible(f"{article} {finding.kind} cannot be written as a scenario")
    pairs = list(_WRITERS[finding.kind](excerpt_of(finding, Recordings([recording]))))
    return next((pair for pair in pairs if len(pair.bug) <= _MOST_STEPS), pairs[-1])


def reduce(recording: Path, finding: Finding, backend: str = "auto") -> Reduced:
    text = text_of(finding, pair := pair_for(recording, finding))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "reduced.yaml")).write_text(text, encoding="utf-8")
        tried = _try(path, backend)
    bug, fixed = (counted(len(steps), "step") for steps in pair)
    return Reduced(text, f"two scenarios, the bug ({bug}) and the fixed version ({fixed}). {tried}")


def _try(path: Path, backend: str) -> str:
    try:
        _run(path, "sim")
        registry = Registry([])
        for case in load_suite([path], registry)[0].cases:
            export(case, registry, DIALECTS["cuda"])
    except (UsageError, NotExportable) as error:
        raise NotReducible(str(error)) from None
    gpu = gpu_present() if backend == "auto" else backend
    if not gpu or gpu.startswith("sim"):
        return _WITHOUT_GPU
    try:
        _run(path, gpu)
    except BackendUnavailable as error:
        if backend != "auto":
            raise
        return f"{_WITHOUT_GPU}: {error}"
    return "Both pass on the simulator and on this machine's GPU, and can be exported to C++"


def _run(path: Path, backend: str) -> None:
    for case in api.run(path, backend, strict=True).cases:
        if case.status != "passed":
            why = case.finding.message if case.finding else case.reason
            raise NotReducible(f"the scenario made from it does not pass on {backend}: {why}")


def check_output(output: Output, inputs: list[Path]) -> None:
    output.check(inputs)
    if output.holds_earlier and not is_unedited(read_text(output.target)):
        raise UsageError(f"{output.path} has been edited, so it is not replaced: name another file")


def text_of(finding: Finding, pair: Pair) -> str:
    title = words.title(finding)
    documents = [
        (f"Bug: {title}", finding.message, pair.bug),
        (f"Fix: {title}", fixes.hint(finding), pair.fixed),
    ]
    text = "---\n".join(
        f"name: {_text(name.replace('$', '$$'))}\ndescription: {_text(description)}\n"
        f"steps:\n{''.join(map(_step, steps))}"
        for name, description, steps in documents
    )
    return _signed(text)


def _step(step: Step) -> str:
    arguments = _given(step.arguments)
    if len(arguments) == 1:
        (arguments,) = arguments.values()
    text = f"  - {step.operation}{f': {_yaml(arguments)}' if arguments else ':'}\n"
    text += f"    label: {_text(step.label.replace('$', '$$'))}\n"
    return text + f"    expect: {step.expect}\n" * bool(step.expect)


def _given(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _given(each) for key, each in value.items() if each is not None}
    return list(map(_given, value)) if isinstance(value, list) else value


def _yaml(value: object, style: str | None = None) -> str:
    options: dict[str, Any] = {"default_flow_style": True, "width": math.inf, "sort_keys": False}
    text: str = yaml.safe_dump(value, default_style=style, allow_unicode=True, **options)
    return text.removesuffix("...\n").strip()


def _text(text: str) -> str:
    quote = "'" if '"' in text else '"'
    return _yaml(re.sub("[\ufffd-\uffff]", "?", one_line(text)), quote)


def _signed(text: str) -> str:
    """By the checksum, a later run knows that replacing the file loses no edits."""
    return f"# Written by workbench reduce ({zlib.crc32(text.encode()):08x})\n{text}"


def is_unedited(text: str) -> bool:
    return text == _signed(text.partition("\n")[2])
