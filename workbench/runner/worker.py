"""A worker process, as its parent sees it. It imports little, so that it can be started early."""

import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from workbench.base.errors import BackendUnavailable
from workbench.base.text import signal_name
from workbench.runner.events import MachineData, StepFinished

POSITION = "qq"  # the id and the number of the step that the worker is on
_START_TIMEOUT = 120
_MOST_OUTPUT = 16 << 10
_POLL = 0.25


class WorkerLost(Exception):
    """The worker crashed, or was killed for taking too long. `step` is -1 outside any step."""

    def __init__(self, kind: str, cause: str, step: int, number: int) -> None:
        super().__init__(cause)
        self.kind, self.step, self.number = kind, step, number


class Worker:
    """Starts at once, is reused while healthy, and starts again when next needed."""

    def __init__(
        self,
        backend: str,
        plugins: Sequence[Path] = (),
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.backend = backend
        self.plugins = [Path(plugin).absolute() for plugin in plugins]
        self.environment = dict(environment or {})
        self._process: subprocess.Popen[bytes] | None = None
        self._machine: MachineData | None = None
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - lives as long as the worker
        self._position = tempfile.TemporaryFile()  # noqa: SIM115
        self._spawn()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _spawn(self) -> None:
        os.pwrite(self._position.fileno(), struct.pack(POSITION, -1, 0), 0)
        ours, theirs = socket.socketpair()
        shared = (theirs.fileno(), self._position.fileno())
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-Pu", "-m", "workbench.runner.service", *map(str, shared)],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=shared,
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ, **self.environment},
                start_new_session=True,  # Ctrl-C is for the parent, which then ends the whole group
            )
        self._connection = Connection(ours.detach())
        self._connection.send(("start", (self.backend, self.plugins)))

    def ready(self) -> MachineData:
        """Wait for the back end and describe it, or raise BackendUnavailable."""
        if not self._process:
            self._spawn()
        if not self._machine:
            try:
                reply = self._reply(lambda event: None, _START_TIMEOUT)
            except WorkerLost as lost:
                reply = {"unavailable": f"its worker {lost}\n{self.output()}".strip()}
            if "unavailable" in reply:
                self.stop()
                raise BackendUnavailable(reply["unavailable"])
            self._machine = reply["machine"]
            self.output()
        assert self._machine
        return self._machine

    def call(
        self,
        command: str,
        *arguments: Any,
        on_event: Callable[[StepFinished], None],
        timeout: float,
        on_wait: Callable[[int, int], None] | None = None,
    ) -> dict[str, Any]:
        """While the worker is silent, `on_wait` gets the id and the number of its step."""
        with suppress(OSError):  # a worker that has died shows in the reply
            self._connection.send((command, arguments))
        return self._reply(on_event, timeout, on_wait)

    def _reply(
        self,
        on_event: Callable[[StepFinished], None],
        timeout: float,
        on_wait: Callable[[int, int], None] | None = None,
    ) -> dict[str, Any]:
        deadline = time.monotonic() + timeout
        while process := self._process:
            if (left := deadline - time.monotonic()) <= 0:
                raise self._lost("timeout")
            try:
                if not self._connection.poll(min(left, _POLL)):
                    if process.poll() is not None:  # a child of its own may hold the socket open
                        break
                    if on_wait:
                        on_wait(*self._step())
                    continue
                events, reply = self._connection.recv()
            except (EOFError, OSError):
                break
            began = time.monotonic()
            for event in events:
                on_event(event)
            deadline += time.monotonic() - began  # a slow listener is not the case's fault
            if reply is not None:
                return dict(reply)
        raise self._lost("crash")

    def _lost(self, kind: str) -> WorkerLost:
        cause = "did not answer in time"
        if kind == "crash" and (process := self._process):
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            code = process.returncode or 0
            cause = f"died of {signal_name(-code)}" if code < 0 else f"exited with status {code}"
        self.stop()
        return WorkerLost(kind, cause, *self._step())

    def _step(self) -> tuple[int, int]:
        return struct.unpack(
            POSITION, os.pread(self._position.fileno(), struct.calcsize(POSITION), 0)
        )

    def output(self) -> str:
        """The end of what the worker has printed since this was last called."""
        size = os.fstat(self._output.fileno()).st_size
        if not size:
            return ""
        text = os.pread(self._output.fileno(), _MOST_OUTPUT, max(0, size - _MOST_OUTPUT))
        self._output.truncate(0)
        self._output.seek(0)
        return text.decode(errors="replace").rstrip()

    def kill(self) -> None:
        """Safe from another thread: a call in progress then raises WorkerLost."""
        if process := self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def stop(self) -> None:
        self.kill()
        process, self._process, self._machine = self._process, None, None
        if process:
            self._connection.close()
            with suppress(subprocess.TimeoutExpired):  # one stuck in a driver must not hold us too
                process.wait(10)

    def close(self) -> None:
        self.stop()
        self._output.close()
        self._position.close()
