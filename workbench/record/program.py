"""Running the program with the shim in it."""

import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from workbench.base.command_line import names
from workbench.base.errors import BackendUnavailable, UsageError
from workbench.base.text import printable
from workbench.record import build
from workbench.record.receiver import Received, Receiver, lineage
from workbench.record.window import MANUAL, Window
from workbench.trace.events import End, Start

_STARTUP = Path(__file__).with_name("startup")
_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM")
_PATIENCE = 5.0  # seconds between SIGTERM and SIGKILL


class Program:
    def __init__(
        self, command: Sequence[str], *, calls_only: bool, padding: int, window: Window | None
    ) -> None:
        if other := os.environ.get("CUDA_INJECTION64_PATH"):
            raise _taken_by(other)
        architectures = build.architectures()
        self._command = command
        self._padding = padding
        self._window = window
        self._shim = build.shim()
        self._patches = None if calls_only else build.patches(architectures)
        self._child: subprocess.Popen[bytes] | None = None
        self._stopped = self.interrupted = self.told_to_end = False
        self.outputs: tuple[int, int] | None = None  # in place of ours. It then has no input
        self.variables: dict[str, str] = {}

    def stop(self) -> None:
        if self._child and self._child.poll() is None:
            self._stopped = True
            _stop(self._child)

    def interrupt(self) -> None:
        """Stop it, and go on receiving what it does as it ends."""
        if self._child and self._child.poll() is None:
            self.interrupted = True
            threading.Thread(target=_stop, args=[self._child]).start()

    def run(self) -> Generator[Received, None, None]:
        program = [printable(word) for word in names(self._command)]
        epoch = time.time_ns() - (now := time.monotonic_ns())
        yield Start(program, "cuda", _boot(), epoch, str(self._window or ""), now)
        # A socket's path has room for 107 bytes, which rules out some values of TMPDIR.
        short = len(os.fsencode(tempfile.gettempdir())) < 60
        with (
            tempfile.TemporaryDirectory(
                prefix="workbench-", dir=None if short else "/tmp"
            ) as folder,
            closing(Receiver(Path(folder))) as receiver,
        ):
            child = self._child = self._start(Path(folder))
            with self._forwarding(child):
                try:
                    for each in receiver.receive(
                        partial(_has_ended, child, Path(folder), receiver)
                    ):
                        if self._window:
                            self._window.follow(each)
                        yield each
                except BackendUnavailable:
                    # Nothing can be recorded, so the rest of the run is no use.
                    _stop(child)
                    raise
                finally:  # whatever became of us, the program runs to its end
                    receiver.close()
                    child.wait()
            if _other_tool(Path(folder), receiver):
                yield receiver.unrecorded_process()
            profiler = Path(folder, "profiler").is_symlink()
        yield End(child.returncode, profiler, self._stopped)

    def _start(self, folder: Path) -> "subprocess.Popen[bytes]":
        preload = self._shim.preload
        if {" ", ":"} & set(str(preload)):  # LD_PRELOAD would split it there
            (preload := folder / preload.name).symlink_to(self._shim.preload)
        environment = os.environ | {
            "CUDA_INJECTION64_PATH": str(self._shim.library),
            "WORKBENCH_RECORD_SOCKET": f"{folder}/socket",
            "WORKBENCH_RECORD_DISPLACED": f"{folder}/displaced",
            "WORKBENCH_RECORD_PROFILER": f"{folder}/profiler",
            "WORKBENCH_RECORD_CELLS": f"{folder}/cells",
            "PYTHONPATH": ":".join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])),
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {preload}".strip(),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
        }
        environment.setdefault("NVTX_INJECTION64_PATH", str(self._shim.library))
        if self._window:
            environment |= self._window.start(folder)
        if self._patches:
            environment["WORKBENCH_RECORD_PATCHES"] = str(self._patches)
        environment["WORKBENCH_RECORD_PADDING"] = str(self._padding if self._patches else 0)
        # JAX's own allocator has no hook. With this one, each buffer comes from the driver.
        environment.setdefault("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async")
        try:
            return subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL if self.outputs else None,
                stdout=self.outputs[0] if self.outputs else None,
                stderr=self.outputs[1] if self.outputs else None,
                env=environment | self.variables,
                close_fds=False,
            )
        except OSError as error:
            # Reports hold this, and the word may be a whole command in quotes, or TOKEN=value.
            name = re.sub(r"(?s)([\s=]).+", r"\1...", self._command[0])
            raise UsageError(f"cannot run {name}: {error.strerror}") from None

    @contextmanager
    def _forwarding(self, child: "subprocess.Popen[bytes]") -> Iterator[None]:
        def forward(number: int, _: object) -> None:
            self.interrupted |= number == signal.SIGINT
            self.told_to_end |= number in (signal.SIGTERM, signal.SIGHUP)
            if number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_keyboard():
                child.send_signal(number)

        numbers = [signal.Signals[name] for name in _FORWARDED]
        if self._window and self._window.capture_range == MANUAL:
            numbers.remove(signal.SIGUSR1)
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, forward) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return os.uname().nodename


def _has_ended(child: "subprocess.Popen[bytes]", folder: Path, receiver: Receiver) -> bool:
    ended = child.poll() is not None
    _other_tool(folder, receiver)
    return ended


def _other_tool(folder: Path, receiver: Receiver) -> bool:
    """Whether one has taken CUDA in some process. If nothing is recorded, that ends the run."""
    note = folder / "displaced"
    tool = note.readlink() if note.is_symlink() else receiver.refusal
    if tool and not receiver.recorded:
        raise _taken_by(tool)
    return bool(tool)


def _stop(child: "subprocess.Popen[bytes]") -> None:
    """With its descendants: a tool that is stopped alone can leave its target waiting for ever."""
    running = (int(each.name) for each in Path("/proc").glob("[0-9]*"))
    family = [pid for pid in running if child.pid in lineage(pid)]
    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in family:
            with suppress(OSError):
                os.kill(pid, number)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_PATIENCE)


def _taken_by(tool: object) -> BackendUnavailable:
    return BackendUnavailable(
        f"another tool is attached to CUDA ({tool}), and there can be only one: "
        "if the program uses a profiler, run it without; unset CUDA_INJECTION64_PATH if it is set"
    )


def _has_the_keyboard() -> bool:
    """Then the terminal has sent its signal to the program as well."""
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
