"""Running scenarios the way a user does, and a quicker way for tests that run many."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from workbench.reports.wording import problems_text
from workbench.runner.batch import Options, run_case
from workbench.runner.plugins import Registry
from workbench.scenario.loader import load_file

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "workbench"]


def need(present, what):
    """Skip without it, but never in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def write(folder, text, name="scenario.yaml"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


@dataclass
class Outcome:
    code: int
    output: str
    report: dict | None = None

    @property
    def cases(self):
        return self.report["cases"]


def cli(*args, **options):
    """Run the command line. Its output is stdout, then stderr."""
    done = subprocess.run(
        [*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=300, **options
    )
    return Outcome(done.returncode, done.stdout + done.stderr)


def cli_run(path, *args, backend="sim", **options):
    """`workbench run` on a file in a scratch folder, with its JSON report."""
    report = path.parent / "report.json"
    outcome = cli("run", path, "--backend", backend, "--json", report, *args, **options)
    outcome.report = json.loads(report.read_text()) if report.exists() else None
    return outcome


@cache
def registry(*plugins):
    return Registry(plugins)


def load(text, folder=Path(), plugins=()):
    known = registry(*plugins)
    source = textwrap.dedent(text).lstrip("\n")
    return load_file(folder / "scenario.yaml", known.operations, known.resources, source=source)


def results(worker, text, folder=Path(), **options):
    """The report entry of each case, from a worker that is already up."""
    file = load(text, folder, tuple(worker.plugins))
    assert not file.problems, problems_text(file)
    return [
        run_case(worker, case, 0, Options(**options), lambda event: None) for case in file.cases
    ]


def assert_passes(worker, text, folder=Path()):
    for result in results(worker, text, folder):
        assert result["status"] == "passed", (result["params"], result["finding"], result["reason"])
