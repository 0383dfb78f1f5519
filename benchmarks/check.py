"""How the time of `workbench check` and `memory` grows with a recording. It needs no GPU.

It exits 1 if a target is missed.
"""

import gc
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from msgspec import Raw, msgpack
from msgspec.structs import replace
from table import Table

from workbench.findings import report, suppressions
from workbench.findings.verdict import Verdict
from workbench.trace import events as e
from workbench.trace.file import Writer, records
from workbench.trace.reader import Recordings
from workbench_usage.analysis import analysed

TRAINING = Path(__file__).parents[1] / "tests/recordings/sound_training.rec"
IN, OUT, KIB = 1 << 32, 1 << 33, 1 << 10


def streams(count):
    return [e.CreateStream(stream, 0, "nonblocking") for stream in range(1, count + 1)]


def kernel(line, stream, *accesses):
    """Each access is a mode, an address and a size, and perhaps rows and their pitch."""
    made = [e.Access(mode, ((*group, 1, 0)[:4],)) for mode, *group in accesses]
    return e.Work(line, stream, "kernel", 0, made, 0)


def sliding_window(launches, out=OUT):
    """Two streams read a window that moves on by one element with each launch."""
    yield from streams(2)
    for n in range(launches):
        written = out + n % 2 * 256 * KIB
        yield kernel(1, 1 + n % 2, ("read", IN + 4 * n, 256 * KIB), ("write", written, 256 * KIB))


def sliding_in_one_allocation(launches):
    """As with a caching allocator."""
    return sliding_window(launches, IN + (1 << 29))


def many_streams(count):
    """Each reads what they all read, and updates a slice of its own beside that."""
    yield from streams(count)
    for stream in [*range(1, count + 1)] * 2:
        own = IN + stream * KIB
        yield kernel(1, stream, ("read", IN, KIB), ("read", own, KIB), ("write", own, KIB))


def racing_slices(count):
    """One stream writes the slices. Another reads each, and then all at once."""
    yield from streams(2)
    yield from (kernel(1, 1, ("write", IN + n * KIB, KIB)) for n in range(count))
    yield from (kernel(2, 2, ("read", IN + n * KIB, KIB)) for n in range(count))
    yield kernel(3, 2, ("read", IN, count * KIB))


def findings(count):
    yield from streams(2)
    for n in range(count):
        yield kernel(2 * n + 1, 1, ("write", IN + n * KIB, KIB))
        yield kernel(2 * n + 2, 2, ("read", IN + n * KIB, KIB))


def tensors(count):
    """All stay alive. Each is written in two halves, and read with a page of one large cache."""
    yield from (e.StartProcess(1, None, True), *streams(1), e.CreateHeap(0, "torch", IN, 1 << 30))
    yield e.AllocateBlock(1, "torch", OUT, 1 << 30)
    for n in range(count):
        own, page = IN + n * 2 * KIB, OUT + n * 7919 % 500_000 * 2 * KIB
        yield e.AllocateBlock(1, "torch", own, KIB, 2 * KIB)
        yield kernel(1, 1, ("write", own, 4, KIB // 8, 8), ("write", page, KIB))
        yield kernel(1, 1, ("write", own + 4, 4, KIB // 8, 8))
        yield kernel(1, 1, ("read", own, KIB), ("read", page, KIB))
        yield from [e.SyncDevice(0)] * (n % 500 == 0)


def columns(rows):
    """Two streams share a matrix by columns, and update their halves ten times."""
    yield from streams(2)
    for stream in (1, 2) * 10:
        half = IN + 128 * (stream - 1), 128, rows, 256
        yield kernel(1, stream, ("read", *half), ("write", *half))


def training(steps):
    """The last whole step of a real recording, again and again, as the recorder writes it."""
    events = [event for each in records(TRAINING) for event in getattr(each, "events", ())]
    *_, first, end = (at for at, each in enumerate(events) if isinstance(each, e.WaitEvent))
    step = [each for each in events[first:end] if not isinstance(each, e.MemoryEvent)]
    yield from events[:end]
    for number, event in enumerate(step * steps, 1):
        yield e.Caller(1, number * 50_000, 9000, 0)
        if isinstance(event, e.Work) and event.kind == "kernel":
            yield replace(event, accesses=[], number=number)
            yield e.Measured(number, Raw(msgpack.encode(event.accesses)))
        else:
            yield event


def save(path, events):
    with path.open("wb") as file:
        writer, whole = Writer(file), [*events, e.EndProcess()]
        writer.write(e.Start(["benchmark"], "cuda", ""))
        for start in range(0, len(whole), 200):
            writer.write(e.Events(0, whole[start : start + 200]))
        writer.write(e.End(0))
        writer.close()
    return path


def recording(path, made):
    made = list(made)
    lines = sorted({each.stack for each in made if isinstance(each, e.Work)})
    events = [
        *(e.Frame(line, "src/train.py", line, "step", True, "launch()") for line in lines),
        *(e.Stack(line, "cuLaunchKernel", [line], []) for line in lines),
        *(e.Allocate(0, "device", address, 1 << 30, 0) for address in (IN, OUT)),
    ]
    return save(path, [*events, *made, e.SyncDevice(0)])


def timed(work, times=1):
    gc.collect()
    began = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - began) / times


def in_turns(small, large):
    """Ten small runs take as long as a large one, so a busy machine slows both alike."""
    turns = [(timed(large), timed(small, 10)) for _ in range(3)]
    return map(min, zip(*turns, strict=True))


def checking(folder, make, count, *, suppressed=False):
    """Without Python's start, which would hide the growth."""
    path, known = recording(folder / f"{count}.rec", make(count)), folder / f"{count}.yaml"
    entries = (
        f"- {{kind: stream-race, at: '*/train.py:{2 * n + 1}', reason: a}}" for n in range(count)
    )
    known.write_text("\n".join(entries) * suppressed)

    def check():
        verdict = Verdict(suppressions.load([known])).check(Recordings([path]))
        assert len(verdict.suppressed) == count * suppressed
        assert len(verdict.findings) == {findings: count * (not suppressed), racing_slices: 1}.get(
            make, 0
        )
        return report.text(verdict)

    return check


def command(path):
    words = [sys.executable, "-m", "workbench", "check", path]
    return lambda: subprocess.run(words, check=True, capture_output=True)


def growth(table, folder):
    for noun, make, count, more in (
        ("launches over a sliding window", sliding_window, 20_000, {}),
        ("of those, in one allocation", sliding_in_one_allocation, 2000, {}),
        ("streams", many_streams, 1000, {}),
        ("racing slices", racing_slices, 1000, {}),
        ("tensors", tensors, 1000, {}),
        ("findings", findings, 500, {}),
        ("findings and suppressions", findings, 500, {"suppressed": True}),
    ):
        large, small = in_turns(*(checking(folder, make, n, **more) for n in (count, 10 * count)))
        table.add(f"{10 * count:,} {noun}", large, "s", f"{count:,}", small, None, 12)


def leaking(steps):
    """Each step has a temporary, and keeps a block of which it touches only a part."""
    yield from (e.StartProcess(1, None, True), *streams(1))
    for n in range(steps):
        yield from (e.AllocateBlock(2, "torch", OUT, KIB), kernel(2, 1, ("write", OUT, KIB)))
        yield e.AllocateBlock(1, "torch", kept := IN + n * 2 * KIB, 2 * KIB)
        yield from (kernel(1, 1, ("write", kept, KIB)), e.FreeBlock(2, "torch", OUT))


def memory(table, folder):
    def analysing(steps):
        path = recording(folder / f"{steps}.rec", leaking(steps))
        return lambda: analysed(Recordings([path]).calls()).parts[0].growth[0]

    def megabytes(work):
        tracemalloc.start()
        work()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most / 1e6

    runs = analysing(5000), analysing(50_000)
    large, small = in_turns(*runs)
    table.add("`memory` of 50,000 steps that leak", large, "s", "5,000", small, None, 12)
    small, large = map(megabytes, runs)
    table.add("the memory that it takes", large, "MB", "5,000", small, None, 12)


def whole_commands(table, folder):
    windows = (recording(folder / f"{n}.rec", sliding_window(n)) for n in (2000, 20_000))
    large, small = in_turns(*map(command, windows))
    table.add("the command, 20,000 launches over that window", large, "s", "2,000", small, None, 12)
    seconds = timed(command(recording(folder / "columns.rec", columns(262_144))), 3)
    table.add("the command, columns of 262,144 rows", seconds, "s", "limit", 3, None, 1)
    path = save(folder / "training.rec", training(200))
    unpacking = timed(lambda: sum(1 for _ in records(path)), 3)
    seconds = timed(command(path), 3)
    table.add("the command, 200 training steps", seconds, "s", "unpacking alone", unpacking, None)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the command does
    results = Table()
    with tempfile.TemporaryDirectory() as scratch:
        growth(results, Path(scratch))
        memory(results, Path(scratch))
        whole_commands(results, Path(scratch))
    sys.exit(results.finish())
