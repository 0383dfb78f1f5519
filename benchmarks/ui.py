"""The terminal UI's first paint, key latency and memory: python benchmarks/ui.py [PART]

`start` times the first paint, beside that of a bare Textual app, and takes some 20 seconds. `keys`
times keys during long runs, and takes minutes. With no argument it does both. `live` needs a
GPU, PyTorch and transformers, and times keys while a training job is recorded.

It starts the real command in a pseudo-terminal of 200x50, with scenarios on the simulator. It times
what a terminal would see: from a key going in to the bytes of its answer coming out.
"""

import argparse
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

from workbench import read_recording
from workbench.trace import events
from workbench.trace.file import Writer

BODY = (
    "alloc: {name: a, size: 4 KiB, stream: s}",
    "fill: {buffer: a, stream: s}",
    "stream.sync: s",
    "free: a",
)
# Each key, and words that the screen shows only once it has been answered.
KEYS = (("b", "looking back"), (">", "running"), ("/", "filter by file"), ("\r", "┏━ 1 Scenarios"))
# Zoom in, select, pan, select another, zoom in, and show all. Each key must change the screen.
TIMELINE_KEYS = (
    ("+", "calls "),
    ("\x1b[H", "▼"),
    ("l", "calls "),
    ("\x1b[F", "▼"),
    ("+", "calls "),
    ("0", "calls "),
)
ENDED, CHECKED = "1 passed", "✓ 0 findings"
ROOT = Path(__file__).parents[1]
TUI = ("-m", "workbench", "tui", "--backend", "sim")
VIEW = ("-m", "workbench", "view")
RECORD = ("-m", "workbench", "record")
BARE = """
from textual.app import App
from textual.widgets import Static

class Bare(App):
    def compose(self):
        yield Static("painted")

Bare().run()
"""
# Each command, and the words that show that it has come to each stage.
STARTS = {
    "a bare Textual app": (("-c", BARE), {"first paint": "painted"}),
    "workbench tui": (
        TUI,
        {"first paint": "┏━ 1 Scenarios", "scenarios listed": "steps:", "ready": "SIMULATED"},
    ),
    "workbench view, a recording": (
        (*VIEW, ROOT / "examples/prefetch/train.rec"),
        {"first paint": "┏━ 1 Findings", "findings listed": "1. stream-race"},
    ),
    "workbench view, a saved run": (
        (*VIEW, ROOT / "screenshots/gpu-run.jsonl"),
        {"first paint": "┏━ 1 Scenarios"},
    ),
}
# Bytecode is cached, as it is in an installed package.
_SETTINGS = {"TERM": "xterm", "COLUMNS": "200", "LINES": "50", "PYTHONDONTWRITEBYTECODE": ""}
_ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]")


def recording_keys(kernel: str) -> tuple[tuple[str, str], ...]:
    """Each panel, a search, and its next match. The search ends in the timeline."""
    panels = "2 Memory", "3 Streams", "5 Calls", "6 Tensors", "7 Ranks", "1 Findings"
    return (
        *((panel[0], f"┏━ {panel}") for panel in panels),
        ("/", "Type a line such"),
        (f"{kernel}\r", "match 1 of"),
        ("n", "match 2 of"),
    )


def looped(steps: int) -> str:
    body = "".join(f"        - {step}\n" for step in BODY)
    return _scenario(f"  - repeat:\n      times: {steps // len(BODY)}\n      steps:\n{body}")


def written_out(steps: int) -> str:
    return _scenario("".join(f"  - {step}\n" for step in BODY) * (steps // len(BODY)))


def _scenario(steps: str) -> str:
    return f"name: Long\ntimeout: 1000 s\nsteps:\n  - stream.create: s\n{steps}"


class Terminal:
    def __init__(self, *arguments: str | Path) -> None:
        """The arguments are Python's."""
        self.fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 200))
        self.ended, self.awaited = False, None
        self.began = time.perf_counter()
        self.process = psutil.Popen(
            [sys.executable, *arguments],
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
            self.ended |= self.awaited is not None and self.awaited in text
            if words and (words in text or self.ended):
                return words in text
            if time.perf_counter() > deadline:
                break
        if words:
            raise subprocess.TimeoutExpired(f"waiting for {words!r}", seconds)
        return False

    def time_stages(self, stages: dict[str, str]) -> dict[str, float]:
        """Seconds from the start of the process until each stage's words appear."""
        seen, times = b"", dict[str, float]()
        while len(times) < len(stages):
            if not select.select([self.fd], [], [], 30)[0]:
                raise subprocess.TimeoutExpired(f"waiting for {stages}", 30)
            seen += os.read(self.fd, 1 << 16)
            now = time.perf_counter() - self.began
            text = _ESCAPES.sub(b"", seen).decode(errors="replace")
            times = {stage: now for stage, words in stages.items() if words in text} | times
        return times

    def press(self, key: str, words: str) -> float | None:
        began = time.perf_counter()
        os.write(self.fd, key.encode())
        return time.perf_counter() - began if self.read(words, 30) else None

    def press_all(self, keys: tuple[tuple[str, str], ...]) -> list[float]:
        waits = []
        for key, words in keys:
            self.read(None, 0.11)
            if not self.ended and (wait := self.press(key, words)):
                waits.append(wait)
        return waits

    def megabytes(self) -> float:
        return float(self.process.memory_info().rss) / 2**20


def start_up(runs: int = 7) -> None:
    """The commands take turns, so that a change in the machine's load affects them alike."""
    times: dict[str, list[dict[str, float]]] = {name: [] for name in STARTS}
    for _ in range(1 + runs):  # the first round only fills the caches
        for name, (command, stages) in STARTS.items():
            with Terminal(*command) as terminal:
                times[name].append(terminal.time_stages(stages))
    for name, (_, stages) in STARTS.items():
        for stage in stages:
            own = [run[stage] for run in times[name][1:]]
            median = statistics.median(own)
            print(f"{name}: {stage}, median {median:.2f} s, worst {max(own):.2f} s of {runs}")


def summary(waits: list[float]) -> str:
    waits = sorted(wait * 1000 for wait in waits)
    return (
        f"{len(waits)} keys, median {statistics.median(waits):.0f} ms, "
        f"95% within {waits[len(waits) * 95 // 100]:.0f} ms, worst {waits[-1]:.0f} ms"
    )


def long_run(name: str, source: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.yaml")
        path.write_text(source)
        with Terminal(*TUI, path) as terminal:
            terminal.awaited = ENDED
            terminal.read("SIMULATED", 120)
            terminal.read(None, 1)
            before = peak = terminal.megabytes()
            waits = terminal.press_all((("r", "running"),))
            terminal.read("━●", 30)
            while not terminal.ended:
                waits += terminal.press_all(KEYS)
                peak = max(peak, terminal.megabytes())
            terminal.ended, terminal.awaited = False, None
            os.write(terminal.fd, b"\r>")  # it may have ended between the keys of a pair
            after = terminal.press_all((("b", "looking back"), (">", "passed")) * 10)
            terminal.press("4", "┏━ 4 Timeline")
            terminal.press("0", "calls ")
            after += terminal.press_all(TIMELINE_KEYS * 5)
    print(f"{name}, running: {summary(waits)}; {before:.0f} MiB before, {peak:.0f} MiB at most")
    print(f"{name}, ended: {summary(after)}")


def write_recording(path: Path, calls: int, streams: int = 40) -> None:
    """Each stream in turn waits for the one before it, launches a kernel and records an event."""
    made = [events.CreateStream(stream, 0, "nonblocking") for stream in range(1, streams + 1)]
    made.append(events.Allocate(0, "device", 1 << 20, 1 << 20, 0))
    touched, lap = [events.Access("write", [(1 << 20, 4096, 1, 0)])], []
    for stream in range(1, streams + 1):
        lap += [events.WaitEvent(stream, 1, 1), events.Work(1, stream, "kernel", 0, touched, 0)]
        lap.append(events.RecordEvent(1, stream, 1))
    lap.append(events.SyncDevice(0, 1))
    frame = events.Frame(0, "long.cu", 1, "main", True, "stage<<<1, 32, 0, stream>>>(a);")
    made += frame, events.Stack(1, "cuLaunchKernel", [0], []), events.Kernel(0, "stage")
    with path.open("wb") as file:
        writer = Writer(file)
        writer.write(events.Start(["long"], "cuda", ""))
        for part in (made, *[lap * 10] * -(-calls // (10 * len(lap)))):
            writer.write(events.Events(0, part))
        writer.write(events.Events(0, [events.EndProcess()]))
        writer.write(events.End(0))
        writer.close()


def long_recording(calls: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_recording(path := Path(folder, "long.rec"), calls)
        with Terminal(*VIEW, path) as terminal:
            first = terminal.time_stages({"first": "calls 1 to"})["first"]
            terminal.awaited, checking = CHECKED, []
            while not terminal.ended:
                checking += terminal.press_all(recording_keys("stage"))
            verdict = time.perf_counter() - terminal.began
            terminal.ended, terminal.awaited = False, None
            for key in (b"\x1b", b"1"):  # it may have ended in any panel, or in a search
                os.write(terminal.fd, key)
                terminal.read(None, 0.5)
            after = terminal.press_all(recording_keys("stage") * 5)
            terminal.press("\x1b[F0", "calls 1 to")
            after, memory = after + terminal.press_all(TIMELINE_KEYS * 5), terminal.megabytes()
    name = f"a recording of {calls:,} calls"
    print(f"{name}: first screen with calls {first:.2f} s, verdict {verdict:.1f} s")
    print(f"{name}, checking: {summary(checking)}")
    print(f"{name}, checked: {summary(after)}; {memory:.0f} MiB")


def launch_rate(recording: Path) -> float:
    """Over the second half of the launches, which leaves out the start."""
    times = [call.time for call in read_recording(recording) if call.kind == "kernel"]
    return len(times) / 2 / (times[-1] - times[len(times) // 2])


def live(seconds: float, *options: str) -> None:
    """GPT-2 is trained under the UI, and then for as long under `record` alone."""
    name, keys = " ".join(["GPT-2, recorded", *options]), recording_keys("elementwise")
    program = "--", sys.executable, ROOT / "benchmarks/record_work.py", "1000000"
    with tempfile.TemporaryDirectory() as folder:
        watched, alone = Path(folder, "watched.rec"), Path(folder, "alone.rec")
        with Terminal(*RECORD, "--ui", "--save", watched, *options, *program) as terminal:
            terminal.read("step 2", 200)
            waits, end = [], time.perf_counter() + seconds
            while time.perf_counter() < end:
                waits += terminal.press_all(keys)
            lasted = time.perf_counter() - terminal.began
            ui = next(each for each in terminal.process.children() if "-Pm" in each.cmdline())
            memory = ui.memory_info().rss / 2**20
            terminal.press("x", "Stop the program")
            terminal.press("\r", "ENDED")
            after = terminal.press_all(keys * 3)
        with Terminal(*RECORD, "--save", alone, *options, *program) as terminal:
            terminal.read(None, lasted)
            terminal.process.terminate()
        rates = launch_rate(watched), launch_rate(alone)
    print(f"{name}, running: {summary(waits)}; {memory:.0f} MiB")
    print(f"{name}, ended: {summary(after)}")
    print("{}: {:,.0f} launches a second with --ui, {:,.0f} without".format(name, *rates))


def paging(size: str) -> None:
    """Between the two ends of a buffer, which are written."""
    steps = [f"alloc: {{name: a, size: {size}}}", "fill: {buffer: a, value: 11, size: 2 KiB}"]
    steps.append(f"fill: {{buffer: a, value: 22, offset: {size} - 2 KiB}}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "paged.yaml")
        path.write_text(_scenario("".join(f"  - {step}\n" for step in steps)))
        with Terminal(*TUI, path) as terminal:
            terminal.read("SIMULATED", 30)
            terminal.press("vi", "= 11")
            waits = terminal.press_all((("\x1b[F", "= 22"), ("\x1b[H", "= 11")) * 15)
    print(f"paging through {size}: {summary(waits)}")


def key_latency() -> None:
    long_run("100,000 steps in a loop", looped(100_000))
    long_run("400,000 steps in a loop", looped(400_000))
    long_run("100,000 steps written out", written_out(100_000))
    long_recording(1_000_000)
    paging("8 KiB")
    paging("8 GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("start", "keys", "live"))
    part = parser.parse_args().part
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    state = tempfile.TemporaryDirectory()  # so that it remembers nothing, and leaves nothing
    os.environ["XDG_STATE_HOME"] = state.name
    if part in (None, "start"):
        start_up()
    if part in (None, "keys"):
        key_latency()
    if part == "live":
        live(30)
        live(30, "--calls-only")
