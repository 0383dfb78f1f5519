"""Recordings that are written here. An event's stack is its line."""

import random

from checking import check, saved
from workbench.trace import events as e

START = e.Start(["a"], "cuda", "a boot")
A, PINNED, RESERVED = 0x1000, 0x2000, 0x10000
BEFORE = [
    e.CreateStream(1, 0, "nonblocking"),
    e.CreateStream(2, 0, "nonblocking"),
    e.CreateStream(3, 0, "legacy"),
    e.CreateStream(4, 0, "per-thread"),
    e.Allocate(0, "device", A, 1000, 0),
    e.Allocate(0, "pinned", PINNED, 64, 0),
    e.Allocate(0, "mapped", RESERVED, 0x2000, 0),
    e.CreateHandle(9),
    e.Map(0, RESERVED, 0x1000, 9),
]


def work(line, stream, mode, start=A, size=8, rows=1, pitch=0, kind="kernel"):
    return e.Work(line, stream, kind, 0, [e.Access(mode, ((start, size, rows, pitch),))], 0)


def copy(line, source, target, stream=1):
    accesses = [e.Access("read", ((source, 8, 1, 0),)), e.Access("write", ((target, 8, 1, 0),))]
    return e.Work(line, stream, "copy", 0, accesses, 0)


def unfinished(line, stream, begun=True):
    """A kernel whose context an assert has ended."""
    return e.Work(line, stream, "kernel", 0, [], 0, error=710, begun=begun)


def graph(after, *nodes, stream=1):
    inside = [part for at, node in enumerate(nodes) for part in (e.Node(at), node)]
    return [
        *[e.CreateGraph(1, after)] * bool(after),
        e.LaunchGraph(1, stream),
        *inside,
        e.EndGraph(),
    ]


def lines(file="a.cu", text="", kernels=None):
    """Their definitions. `text` is that of all lines, or a list of each from line 1 on."""
    texts = [text] * 99 if isinstance(text, str) else ["", *text]
    return [
        *(e.Frame(line, file, line, "main", True, each) for line, each in enumerate(texts)),
        *(e.Stack(line, "cuLaunchKernel", [line], []) for line in range(1, len(texts))),
        *(e.Kernel(*each) for each in (kernels or {0: texts[0]}).items()),
    ]


def recording(events, folder, *naming, **named):
    whole = [*lines(*naming, **named), *BEFORE, *events, e.EndProcess()]
    return saved([START, e.Events(0, whole), e.End(0)], folder)


def checked(events, folder, *naming):
    return check(recording(events, folder, *naming), folder)


def random_events(seed, count):
    """Each has a line of its own."""
    draw, managed, pooled = random.Random(seed), 0x3000, 0x4000
    events = [e.Allocate(0, "managed", managed, 64, 0), e.CreateStream(5, 1, "legacy")]
    for line in range(1, count + 1):
        stream, event = draw.randint(1, 5), draw.randint(1, 2)
        base = draw.choice([A, A, PINNED, managed, RESERVED, pooled, 0x900000])
        start, size = base + draw.randrange(24), draw.randint(1, 16)
        mode = draw.choice(["read", "write", "atomic", "may read", "may write", "atomic load"])
        plain, on_host = draw.choice(["read", "write"]), draw.choice([PINNED, managed])
        choices = [
            *[[work(line, stream, mode, start, size)]] * 5,
            [work(line, stream, plain, start, 2, 3, 8)],
            [work(line, stream, "write", start, size, kind="fill")],
            [work(line, stream, "write", start, size, kind="staged copy")],
            [work(line, 0, plain, on_host + draw.randrange(24), 4, kind="cpu")],
            [work(line, stream, plain, on_host, size, kind="host function")],
            [copy(line, start, draw.choice([A, PINNED]) + 20, stream)],
            graph([[]], work(line, stream, plain, start, size), stream=stream),
            graph([[], []], *[work(line, 0, m, start, size) for m in (mode, plain)], stream=stream),
            *[[e.RecordEvent(event, stream, line)], [e.WaitEvent(stream, event, line)]] * 3,
            [e.SyncEvent(event, line)],
            [e.SyncStream(stream, line)],
            [e.Allocate(line, "device", pooled, 32, stream)],
            [e.Free(line, pooled, stream)],
        ]
        events += draw.choice(choices)
    return [*events, e.Unmap(count + 1, RESERVED, 0x1000)]
