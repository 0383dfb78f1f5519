"""Running the program with the shim in it."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from workbench.backends.driver import Unavailable
from workbench.record import build
from workbench.record.events import End, Record, Start
from workbench.record.receiver import Receiver
from workbench.record.verdict import Question
from workbench.runner.errors import UsageError
from workbench.text import printable

_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM")


class Program:
    def __init__(self, command: Sequence[str], *, calls_only: bool) -> None:
        if other := os.environ.get("CUDA_INJECTION64_PATH"):
            raise _taken_by(other)
        architectures = build.architectures()
        self._command = command
        self._shim = build.shim()
        self._patches = None if calls_only else build.patches(architectures)
        self.interrupted = False

    def run(self) -> Generator[Record | Question, None, None]:
        yield Start([printable(word) for word in self._command], "cuda")
        # A socket's path has room for 107 bytes, which rules out some values of TMPDIR.
        short = len(os.fsencode(tempfile.gettempdir())) < 60
        with (
            tempfile.TemporaryDirectory(
                prefix="workbench-", dir=None if short else "/tmp"
            ) as folder,
            closing(Receiver(Path(folder))) as receiver,
        ):
            child = self._start(Path(folder))
            with self._forwarding(child):
                try:
                    yield from receiver.receive(lambda: child.poll() is not None)
                finally:  # whatever became of us, the program runs to its end
                    receiver.close()
                    child.wait()
            if (note := Path(folder, "displaced")).is_symlink():
                raise _taken_by(note.readlink())
        yield End(child.returncode)

    def _start(self, folder: Path) -> "subprocess.Popen[bytes]":
        preload = self._shim.preload
        if {" ", ":"} & set(str(preload)):  # LD_PRELOAD would split it there
            (preload := folder / preload.name).symlink_to(self._shim.preload)
        environment = os.environ | {
            "CUDA_INJECTION64_PATH": str(self._shim.library),
            "WORKBENCH_RECORD_SOCKET": f"{folder}/socket",
            "WORKBENCH_RECORD_DISPLACED": f"{folder}/displaced",
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {preload}".strip(),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
        }
        if self._patches:
            environment["WORKBENCH_RECORD_PATCHES"] = str(self._patches)
        try:
            return subprocess.Popen(self._command, env=environment, close_fds=False)
        except OSError as error:
            raise UsageError(f"cannot run {self._command[0]}: {error.strerror}") from None

    @contextmanager
    def _forwarding(self, child: "subprocess.Popen[bytes]") -> Iterator[None]:
        def forward(number: int, _: object) -> None:
            self.interrupted |= number == signal.SIGINT
            if number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_keyboard():
                child.send_signal(number)

        numbers = [signal.Signals[name] for name in _FORWARDED]
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, forward) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _taken_by(tool: object) -> Unavailable:
    return Unavailable(
        f"another tool is attached to CUDA ({tool}), and there can be only one: "
        "run without it; unset CUDA_INJECTION64_PATH if it is set"
    )


def _has_the_keyboard() -> bool:
    """Then the terminal has sent its signal to the program as well."""
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
