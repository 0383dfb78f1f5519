"""The worker process. It takes commands, and answers each with batches of events and one reply."""

import faulthandler
import gc
import mmap
import os
import resource
import signal
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from workbench.backends.driver import Unavailable
from workbench.base.nodes import Problem
from workbench.context.inspect import inspect
from workbench.findings.finding import Finding
from workbench.runner.events import StepFinished, finding_data
from workbench.runner.execution import Execution, plugin_error
from workbench.runner.machine import Machine, unmet
from workbench.runner.plugins import Registry
from workbench.runner.worker import POSITION
from workbench.scenario.loader import Case
from workbench.scenario.steps import Step

_BATCH = 256
_FLUSH_EVERY = 0.03


def _end_group() -> None:
    """End this process, and whatever an operation has started."""
    os.killpg(os.getpid(), signal.SIGKILL)


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._events: list[StepFinished] = []
        self._lock = threading.Lock()
        threading.Thread(target=self._tend, args=(os.getppid(),), daemon=True).start()

    def emit(self, event: StepFinished, urgent: bool) -> None:
        self._events.append(event)
        if urgent or len(self._events) >= _BATCH:
            self.flush()

    def flush(self, reply: dict[str, Any] | None = None) -> None:
        with self._lock:
            batch = self._events[:]
            del self._events[: len(batch)]
            if batch or reply is not None:
                self._connection.send((batch, reply))

    def _tend(self, parent: int) -> None:
        """Send what a long step would hold back, and never outlive the parent."""
        with suppress(OSError):
            while os.getppid() == parent:
                time.sleep(_FLUSH_EVERY)
                self.flush()
        _end_group()


class Service:
    def __init__(self, outbox: Outbox, position: mmap.mmap) -> None:
        self._outbox = outbox
        self._position = position
        self._execution: Execution | None = None
        self._steps: Iterator[Step] = iter(())
        self._next: Step | None = None

    def start(self, backend: str, plugins: list[Path]) -> dict[str, Any]:
        try:
            self._machine = Machine(backend)
        except (Unavailable, Finding) as error:
            return {"unavailable": str(error)}
        self._registry = Registry(plugins)
        return {"machine": self._machine.describe(self._machine.backend)}

    def broken(self) -> dict[str, Any]:
        """For a parent that does not load the plugins itself."""
        return {"plugins": self._registry.complaints}

    def open(
        self, case: Case, detail: bool, unchecked: int | None, earlier: dict[str, Any] | None
    ) -> dict[str, Any]:
        struct.pack_into(POSITION, self._position, 0, -1, 0)
        backend = self._machine.backend_for(case.requires)
        reply: dict[str, Any] = {"machine": self._machine.describe(backend)}
        if reason := unmet(case.requires, backend):
            return reply | {"skip": reason}
        used = {step.op: step.line for step in case.walk()}
        for op in sorted(used.keys() - self._registry.operations.keys() - {"repeat"}):
            # The case was read where its plugin loaded, which may be another machine.
            why = "".join(f"; {p.name} did not load: {p.error}" for p in self._registry.broken)
            absent = Finding("plugin-error", f"no plugin here has the operation {op}{why}")
            ending = {"status": "error", "finding": finding_data(absent, used[op])}
            return reply | {"ending": ending}
        emit = self._outbox.emit
        self._execution = Execution(
            case, self._registry, backend, emit, detail=detail, unchecked=unchecked, earlier=earlier
        )
        self._steps = iter(self._execution)
        self._next = next(self._steps, None)
        if journal := self._execution.core.journal:
            reply["changed"] = journal.take()["changed"]
        return reply | self._where()

    def advance(self, count: int | None, until_line: int | None) -> dict[str, Any]:
        """Run `count` steps, or up to the step that holds a line, or to the end."""
        assert self._execution
        core, steps, step, done = self._execution.core, self._steps, self._next, 0
        while step and done != count:
            if (
                until_line
                and done
                and step.line <= until_line <= (step.line if step.body else step.end_line)
            ):
                break
            struct.pack_into(POSITION, self._position, 0, step.id, core.site.step + 1)
            step, done = next(steps, None), done + 1
        self._next = step
        return self._where()

    def execute(self, step: Step) -> dict[str, Any]:
        """Run a step that is not in the scenario. Whatever it finds, the case goes on."""
        assert self._execution
        for inner in self._execution.steps([step]):
            struct.pack_into(
                POSITION, self._position, 0, inner.id, self._execution.core.site.step + 1
            )
        return {"spoiled": self._execution.spoiled}

    def inspect(self, buffer: str, offset: int, dtype: str, cells: int) -> dict[str, Any]:
        assert self._execution
        return {"page": inspect(self._execution.core, buffer, offset, dtype, cells)}

    def free_memory(self) -> dict[str, Any]:
        """The driver's figure for each device, between cases."""
        backend = self._machine.backend
        free = [backend.free_memory(device) for device in range(len(backend.devices))]
        return {"free": free, "pid": os.getpid()}

    def _where(self) -> dict[str, Any]:
        execution = self._execution
        assert execution
        if self._next:
            return {"next": self._next.id, "n": execution.core.site.step + 1}
        return {"next": None, "ending": execution.ending, "driver": execution.driver_said}

    def close(self) -> dict[str, Any]:
        execution, self._execution, self._steps = self._execution, None, iter(())
        if not execution or execution.spoiled:
            return {"spoiled": bool(execution)}
        try:
            execution.close()
        except Exception as error:
            finding = error if isinstance(error, Finding) else plugin_error("the clean-up", error)
            finding.hint = (
                finding.hint
                or "this showed once all work had run, so an earlier step may be the cause"
            )
            return {"spoiled": True, "finding": finding_data(finding, execution.core.site.line)}
        return {}


def main() -> None:
    faulthandler.enable()
    gc.set_threshold(20_000)  # the default rescans a large case's resources over and over
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # a simulated handle is a file
    socket, position = map(int, sys.argv[1:])
    os.set_inheritable(socket, False)
    connection = Connection(socket)
    outbox = Outbox(connection)
    service = Service(outbox, mmap.mmap(position, struct.calcsize(POSITION)))
    with suppress(EOFError, BrokenPipeError, ConnectionResetError):
        while True:
            command, arguments = connection.recv()
            try:
                reply = getattr(service, command)(*arguments)
            except Problem as problem:
                finding = Finding("invalid-argument", problem.message, hint=problem.hint)
                reply = {
                    "ending": {"status": "failed", "finding": finding_data(finding, problem.line)}
                }
            outbox.flush(reply)
    _end_group()


if __name__ == "__main__":
    main()
