"""The files that a run was asked to write. None keeps an earlier run's report."""

import os
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from workbench.model.findings import Finding
from workbench.reports import files
from workbench.runner.dispatcher import Dispatcher
from workbench.runner.errors import UsageError
from workbench.runner.events import Event, Listener
from workbench.runner.rows import error_events, own_heading, unknown_machine

# By flag. Each is imported only if it is asked for.
WRITERS = {
    "json": "workbench.reports.json_report:JsonReport",
    "junit": "workbench.reports.junit:JunitReport",
    "trace": "workbench.reports.trace:TraceReport",
    "save": "workbench.reports.saved_run:SavedRun",
    "html": "workbench.reports.html.page:HtmlReport",
    "prometheus": "workbench.reports.prometheus:PrometheusReport",
}


class Outputs:
    def __init__(self, paths: Mapping[str, Path | None], backend: str, *, accept: bool) -> None:
        self.paths = {flag: path for flag, path in paths.items() if path}
        self._backend, self._accept = backend, accept
        self._checked = self._started = False

    def open(self, inputs: Iterable[Path]) -> list[Listener]:
        """The listeners that write them. `inputs` is read only if there is a file to replace."""
        paths = [path for path in self.paths.values() if not path.is_char_device()]
        real = [os.path.realpath(path) for path in paths]
        for name in real:
            if real.count(name) > 1:
                raise UsageError(f"two reports cannot both be written to {name}")
        known = list(inputs) if any(map(os.path.exists, paths)) else []
        for path in paths:
            files.check_spares(path, known)
        self._checked = True
        listeners = [resolve_name(WRITERS[flag])(path) for flag, path in self.paths.items()]
        # Now, since nothing can be written after SIGKILL.
        older = {flag: path for flag, path in self.paths.items() if files.holds_report(path)}
        # With no verdict, or a node would look bad for as long as it is being tested.
        self._write(older, Finding("crash", "the run did not get to write this report"), False)
        return [self._on_event, *listeners]

    def _on_event(self, event: Event) -> None:
        self._started = True

    def state(self, finding: Finding) -> None:
        """Say in each why the run did not start. If it did, they say what became of it."""
        if not self._started:
            free = {flag: path for flag, path in self.paths.items() if self._is_free(path)}
            self._write(free, finding, self._accept and finding.kind != "crash")

    def _is_free(self, path: Path) -> bool:
        """Before the inputs are known, any file but a report may be one of them."""
        if files.is_stream(path):
            return False
        return self._checked or files.holds_report(path) or not os.path.exists(path)  # noqa: PTH110

    def _write(self, paths: Mapping[str, Path], finding: Finding, accept: bool) -> None:
        machine, heading = unknown_machine(socket.gethostname(), self._backend), own_heading("runs")
        for flag, path in paths.items():
            try:
                with Dispatcher([resolve_name(WRITERS[flag])(path)], accept=accept) as dispatch:
                    dispatch({"type": "run_started", "machine": machine, "cases": [heading]})
                    for event in error_events(heading, machine, finding, 0):
                        dispatch(event)
            except (OSError, UsageError):
                with suppress(OSError):  # on a full disk, none is better than an old one
                    if files.holds_report(path):
                        path.resolve().unlink()
