"""The race checker against a brute-force happens-before graph, through whole scenarios.

The graph knows only the five ordering rules. Each step that it finds racing gets an `expect`, so a
race that is missed and one that is invented both fail the scenario.
"""

import random
from dataclasses import dataclass, field

import pytest

from support import results

DEVICES = (0, 1)
SIZE = 8


@dataclass(eq=False)
class Queue:
    name: str
    device: int
    blocking: bool
    work: list = field(default_factory=list)

    @property
    def where(self):
        return f"stream: {self.name}, device: {self.device}"


@dataclass(eq=False)
class Memory:
    name: str
    kind: str
    device: int | None
    cells: list  # for each byte, all its accesses: (node, is a write)
    stream: Queue | None = None
    slot: int | None = None


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.edges = []  # for each node, the nodes that it directly follows
        self.waited = set()
        self.defaults = [Queue("default", device, True) for device in DEVICES]
        self.every_queue = list(self.defaults)
        self.queues = list(self.defaults)
        self.events = {f"e{device}{n}": [device, None] for device in DEVICES for n in (0, 1)}
        self.buffers = []
        self.zone = [[[] for _ in range(SIZE)] for _ in range(2)]
        self.races = 0
        self.steps = [f"event.create: {{name: {e}, device: {e[1]}}}" for e in self.events]
        self.steps += ["peer.enable: {from: 0, to: 1}", "peer.enable: {from: 1, to: 0}"]
        self.steps.append(f"zone.create: {{name: z, size: {2 * SIZE}, unit: {SIZE}}}")

    def past(self, nodes):
        seen, stack = set(), [*nodes, *self.waited]
        while stack:
            if (node := stack.pop()) not in seen:
                seen.add(node)
                stack += self.edges[node]
        return seen

    def work_of(self, devices, blocking_only=False):
        queues = [q for q in self.every_queue if q.device in devices]
        return [node for q in queues if q.blocking or not blocking_only for node in q.work]

    def follows(self, queue):
        if queue in self.defaults:
            return self.work_of([queue.device], blocking_only=True)
        return queue.work + (self.defaults[queue.device].work if queue.blocking else [])

    def attempt(self, text, queue, accesses=(), after=()):
        """Add the step, and do it unless it races. A queue of None is the host."""
        before = [*after, *(self.follows(queue) if queue else ())]
        past = self.past(before)
        if any(
            (write or wrote) and node not in past
            for cells, write in accesses
            for cell in cells
            for node, wrote in cell
        ):
            self.steps.append(f"{text}\n    expect: stream-race")
            self.races += 1
            return False
        self.steps.append(text)
        node = len(self.edges)
        self.edges.append([*before, *self.waited])
        if queue:
            queue.work.append(node)
        else:
            self.waited.add(node)
        for cells, write in accesses:
            for cell in cells:
                cell.append((node, write))
        return True

    def name(self, prefix):
        return f"{prefix}{len(self.steps)}"

    def part(self):
        size = self.random.choice((1, 3, SIZE))
        return size, *(self.random.randint(0, SIZE - size) for _ in range(2))

    def create(self, queue):
        new = Queue(self.name("s"), queue.device, self.random.random() < 0.5)
        options = f"device: {new.device}, nonblocking: {not new.blocking}"
        self.steps.append(f"stream.create: {{name: {new.name}, {options}}}")
        self.queues.append(new)
        self.every_queue.append(new)

    def destroy(self, queue):
        if queue not in self.defaults:
            self.steps.append(f"stream.destroy: {queue.name}")
            self.queues.remove(queue)
            for buffer in self.buffers:
                buffer.stream = None if buffer.stream is queue else buffer.stream

    def alloc(self, queue):
        kind = self.random.choice(("device", "ordered", "pinned", "pageable", "zone"))
        new = Memory(self.name("b"), kind, queue.device, [[] for _ in range(SIZE)])
        extent = f"name: {new.name}, size: {SIZE}"
        if kind == "zone":
            free = sorted({0, 1} - {buffer.slot for buffer in self.buffers})
            if not free:
                return
            new.slot, new.cells, new.device = free[0], self.zone[free[0]], 0
            self.steps.append(f"zone.alloc: {{{extent}, zone: z}}")
        elif kind == "ordered":
            new.stream = queue
            self.attempt(f"alloc: {{{extent}, {queue.where}}}", queue, [(new.cells, True)])
        else:
            self.steps.append(f"alloc: {{{extent}, memory: {kind}, device: {queue.device}}}")
            new.device = queue.device if kind == "device" else None
        self.buffers.append(new)

    def free(self, queue, buffer):
        named = buffer.device is not None and queue not in self.defaults
        named = named and self.random.random() < 0.4
        text = f"free: {{buffer: {buffer.name}{f', stream: {queue.name}' * named}}}"
        queue = queue if named else buffer.stream
        if not queue and buffer.kind == "ordered":
            queue = self.defaults[buffer.device]
        waits = {"device": [buffer.device], "pinned": DEVICES}.get(buffer.kind, [])
        after = () if queue else self.work_of(waits)
        if buffer.kind == "zone":
            self.steps.append(text)
        elif not self.attempt(text, queue, [(buffer.cells, True)], after):
            return
        self.buffers.remove(buffer)

    def write(self, queue, buffer):
        size, at, _ = self.part()
        text = (
            f"write: {{buffer: {buffer.name}, value: 1, offset: {at}, size: {size}, {queue.where}}}"
        )
        executor = None if buffer.device is None else queue
        self.attempt(text, executor, [(buffer.cells[at : at + size], True)])

    def copy(self, queue, source):
        to = self.random.choice(self.buffers)
        if to is source:
            return
        size, a, b = self.part()
        ranges = f"from_offset: {a}, to_offset: {b}, size: {size}"
        text = f"copy: {{from: {source.name}, to: {to.name}, {ranges}, {queue.where}}}"
        accesses = [(to.cells[b : b + size], True)]
        if source.kind != "pageable":
            accesses.append((source.cells[a : a + size], False))
        synchronous = to.kind == "pageable" or (to.device is None and source.device is None)
        if self.attempt(text, queue, accesses) and synchronous:
            self.waited.add(queue.work[-1])

    def record(self, queue):
        event = f"e{queue.device}{self.random.randint(0, 1)}"
        self.attempt(f"event.record: {{event: {event}, stream: {queue.name}}}", queue)
        self.events[event][1] = queue.work[-1]

    def wait(self, queue):
        event, (_, node) = self.random.choice(list(self.events.items()))
        if node is not None:
            self.attempt(f"stream.wait: {{event: {event}, {queue.where}}}", queue, after=[node])

    def sync(self, queue):
        event, (_, node) = self.random.choice(list(self.events.items()))
        covered = self.follows(queue) if queue in self.defaults else queue.work
        options = [
            (f"stream.sync: {{{queue.where}}}", covered),
            (f"device.sync: {queue.device}", self.work_of([queue.device])),
            *[(f"event.sync: {event}", [node])] * (node is not None),
        ]
        text, nodes = self.random.choice(options)
        self.attempt(text, None, after=nodes)

    def grow(self, length):
        while len(self.steps) < length:
            queue = self.random.choice(self.queues)
            moves = [self.record] * 3 + [self.wait] * 4 + [self.sync, self.destroy]
            moves += [self.create] * 2 * (len(self.queues) < 6)
            moves += [self.alloc] * 3 * (len(self.buffers) < 4)
            if self.buffers and self.random.random() < 0.5:
                use = self.random.choice([self.write] * 3 + [self.copy] * 6 + [self.free])
                use(queue, self.random.choice(self.buffers))
            else:
                self.random.choice(moves)(queue)
        return "steps:\n" + "".join(f"  - {step}\n" for step in self.steps)


@pytest.mark.parametrize("batch", range(4))
def test_no_race_is_missed_and_none_is_invented(sim, batch):
    races = 0
    for seed in range(batch * 60, batch * 60 + 60):
        program = Program(seed)
        text = program.grow(140)
        (result,) = results(sim, text)
        assert result["status"] == "passed", (seed, result["finding"], text)
        races += program.races
    assert races > 300
