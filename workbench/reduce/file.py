"""Choosing the two scenarios, and trying them before they are written."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from workbench import api
from workbench.backends.choose import gpu_present
from workbench.backends.cpp.dialects import DIALECTS
from workbench.backends.cpp.listing import NotExportable
from workbench.base.errors import BackendUnavailable, UsageError
from workbench.base.files import Output
from workbench.base.text import counted, read_text
from workbench.export.program import export
from workbench.findings.finding import Finding
from workbench.reduce import memory, races
from workbench.reduce.excerpt import excerpt_of
from workbench.reduce.steps import NotReducible, Pair
from workbench.reduce.text import is_unedited, text_of
from workbench.runner.plugins import Registry
from workbench.runner.suite import load_suite
from workbench.trace.reader import Recordings

_MOST_STEPS = 10
_WITHOUT_GPU = "Both pass on the simulator and can be exported to C++. They were not run on a GPU"
_WRITERS = {
    "stream-race": races.pairs,
    "use-after-free": memory.use_after_free,
    "out-of-bounds": memory.out_of_bounds,
    "overlap": memory.overlap,
    "unmapped": memory.unmapped,
}


class Reduced(NamedTuple):
    text: str
    summary: str


def pair_for(recording: Path, finding: Finding) -> Pair:
    if finding.kind not in _WRITERS or not finding.sites[-1].footprint:
        raise NotReducible(f"a {finding.kind} cannot be written as a scenario")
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
