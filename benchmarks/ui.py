"""The terminal UI's first paint, key latency and memory: python benchmarks/ui.py

It starts `workbench tui` on the simulator in a pseudo-terminal of 200x50, and times what a terminal
would see: from a key going in to the bytes of its answer coming out.
"""

import os
import pty
import re
import select
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import psutil

BODY = (
    "alloc: {name: a, size: 4 KiB, stream: s}",
    "fill: {buffer: a, stream: s}",
    "stream.sync: s",
    "free: a",
)
# Each key, and words that the screen shows only once it has been answered.
KEYS = (("b", "looking back"), (">", "running"), ("/", "filter by file"), ("\r", "┏━ 1 Scenarios"))
ENDED = "1 passed"
# Bytecode is cached, as it is in an installed package.
_SETTINGS = {"TERM": "xterm", "COLUMNS": "200", "LINES": "50", "PYTHONDONTWRITEBYTECODE": ""}
_ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]")


def looped(steps: int) -> str:
    body = "".join(f"        - {step}\n" for step in BODY)
    return _scenario(f"  - repeat:\n      times: {steps // len(BODY)}\n      steps:\n{body}")


def written_out(steps: int) -> str:
    return _scenario("".join(f"  - {step}\n" for step in BODY) * (steps // len(BODY)))


def _scenario(steps: str) -> str:
    return f"name: Long\ntimeout: 1000 s\nsteps:\n  - stream.create: s\n{steps}"


class Terminal:
    def __init__(self, *paths: Path) -> None:
        self.fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        self.ended = False
        self.began = time.perf_counter()
        self.process = psutil.Popen(
            [sys.executable, "-m", "workbench", "tui", "--backend", "sim", *paths],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env=os.environ | _SETTINGS,
        )
        os.close(theirs)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *error: object) -> None:
        os.write(self.fd, b"\x11")  # Ctrl-Q
        try:
            self.read(None, 5)
        except OSError:  # the terminal has closed
            self.process.wait()
        else:
            self.process.kill()
        os.close(self.fd)

    def read(self, words: str | None, seconds: float) -> bool:
        """Until the words appear, or the run ends while they are awaited, or the time is up."""
        seen, deadline = b"", time.perf_counter() + seconds
        while select.select([self.fd], [], [], max(deadline - time.perf_counter(), 0))[0]:
            seen = seen[-1000:] + os.read(self.fd, 1 << 16)
            text = _ESCAPES.sub(b"", seen).decode(errors="replace")
            self.ended |= ENDED in text
            if words and (words in text or self.ended):
                return words in text
            if time.perf_counter() > deadline:
                break
        if words:
            raise subprocess.TimeoutExpired(f"waiting for {words!r}", seconds)
        return False

    def press(self, key: str, words: str) -> float | None:
        began = time.perf_counter()
        os.write(self.fd, key.encode())
        return time.perf_counter() - began if self.read(words, 30) else None

    def megabytes(self) -> float:
        return float(self.process.memory_info().rss) / 2**20


def first_paint(runs: int = 7) -> None:
    painted, listed = [], []
    for _ in range(runs):
        with Terminal() as terminal:
            terminal.read("1 Scenarios", 30)
            painted.append(time.perf_counter() - terminal.began)
            terminal.read("steps:", 30)
            listed.append(time.perf_counter() - terminal.began)
    for what, times in (("first paint", painted), ("bundled scenarios listed", listed)):
        print(
            f"{what}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s of {runs}"
        )


def long_run(name: str, source: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.yaml")
        path.write_text(source)
        with Terminal(path) as terminal:
            terminal.read("SIMULATED", 120)
            terminal.read(None, 1)
            before = peak = terminal.megabytes()
            began, waits = time.perf_counter(), []
            terminal.press("r", "━●")
            while not terminal.ended:
                for key, words in KEYS:
                    terminal.read(None, 0.11)
                    if not terminal.ended and (wait := terminal.press(key, words)):
                        waits.append(wait * 1000)
                peak = max(peak, terminal.megabytes())
            seconds = time.perf_counter() - began
    waits.sort()
    print(
        f"{name}: ran in {seconds:.1f} s; "
        f"{len(waits)} keys, median {statistics.median(waits):.0f} ms, "
        f"95% within {waits[len(waits) * 95 // 100]:.0f} ms, worst {waits[-1]:.0f} ms; "
        f"UI memory {before:.0f} MiB before, {peak:.0f} MiB at most"
    )


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    first_paint()
    long_run("100,000 steps in a loop", looped(100_000))
    long_run("400,000 steps in a loop", looped(400_000))
    long_run("100,000 steps written out", written_out(100_000))
