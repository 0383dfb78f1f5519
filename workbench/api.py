"""Running scenarios from Python."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.backends.choose import NAMES
from workbench.base.errors import UsageError
from workbench.base.text import suggest
from workbench.node.dispatcher import run_batch
from workbench.reports.json_report import Collector
from workbench.reports.wording import problems_text
from workbench.runner.batch import Options
from workbench.runner.plugins import Registry
from workbench.runner.suite import load_suite, select
from workbench.runner.worker import Worker

PathLike = str | os.PathLike[str]


class Record(dict[str, Any]):
    """A mapping of the JSON report, whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True)
class Report:
    summary: Record
    cases: list[Record]
    machines: list[Record]

    @property
    def ok(self) -> bool:
        """Whether `workbench run` would exit with 0: something passed, and nothing failed."""
        return bool(self.summary.passed) and not (self.summary.failed or self.summary.error)

    def __bool__(self) -> bool:
        """So that `assert workbench.run(...)` cannot pass by accident."""
        return self.ok


def run(
    paths: PathLike | Iterable[PathLike] = (),
    backend: str = "sim",
    *,
    plugins: Iterable[PathLike] = (),
    variables: Mapping[str, object] | None = None,
    keyword: str = "",
    tags: Iterable[str] = (),
    strict: bool = False,
    stop_early: bool = False,
    count: int = 1,
    jobs: int = 1,
    each_device: bool = False,
    expect_devices: int = 0,
) -> Report:
    """Run scenario files and folders, or the bundled scenarios, as `workbench run` would.

    Raises ValueError if a file is invalid, and RuntimeError if the back end is unavailable.
    """
    if min(count, jobs) < 1:
        raise UsageError("count and jobs must be 1 or more")
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    registry = Registry(list(map(Path, plugins)))
    broken = registry.complaints
    for message in broken:
        warnings.warn(message, stacklevel=2)
    texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in (variables or {}).items()}
    files = load_suite(given, registry, texts)
    if invalid := [problems_text(file) for file in files if file.problems]:
        raise UsageError("\n".join(broken + invalid))
    wanted = [tags] if isinstance(tags, str) else list(tags)
    cases = select(files, keyword, wanted, bundled=not given)
    options = Options(
        strict=strict,
        stop_early=stop_early,
        detail=bool(registry.listeners),
        count=count,
        jobs=jobs,
        each_device=each_device,
        expect_devices=expect_devices,
    )
    collector = Collector()
    with Worker(check_backend(backend), registry.files) as worker:
        run_batch(
            worker, cases, options, [collector, *registry.listeners], lambda: registry.monitors
        )
    data = json.loads(json.dumps(collector.data), object_hook=Record)
    return Report(data.summary, data.cases, data.machines)


def check_backend(name: str) -> str:
    """A misspelled GPU back end must not run on the simulator."""
    if name.lower() not in NAMES:
        raise UsageError(f"{name} is not a back end: {suggest(name, NAMES)}")
    return name.lower()
