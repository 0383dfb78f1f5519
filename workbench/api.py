"""Running scenarios from Python."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.reports.json_report import Collector
from workbench.reports.wording import problems_text
from workbench.runner.batch import Options, run_batch
from workbench.runner.plugins import Registry
from workbench.runner.suite import UsageError, load_suite, select
from workbench.runner.worker import Worker

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Report:
    summary: dict[str, int]
    cases: list[dict[str, Any]]

    @property
    def ok(self) -> bool:
        return bool(self.summary["passed"]) and not (
            self.summary["failed"] or self.summary["error"]
        )


def run(
    paths: PathLike | Iterable[PathLike] = (),
    backend: str = "sim",
    *,
    plugins: Iterable[PathLike] = (),
) -> Report:
    """Run scenario files and folders, or the bundled scenarios."""
    given = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    registry = Registry(list(map(Path, plugins)))
    files = load_suite(given, registry)
    if invalid := [problems_text(file) for file in files if file.problems]:
        raise UsageError("\n".join(invalid))
    collector = Collector()
    with Worker(backend, registry.files) as worker:
        run_batch(worker, select(files, bundled=not given), Options(), [collector])
    return Report(collector.data["summary"], collector.data["cases"])
