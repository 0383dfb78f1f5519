"""A suite on the nodes of a cluster: the task that each runs, and merging what they send."""

import json
import pickle
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from workbench.base.errors import BackendUnavailable, UsageError
from workbench.findings.finding import Finding
from workbench.plugins import DISTRIBUTION
from workbench.runner.attachments import moved
from workbench.runner.batch import Options, run_machine
from workbench.runner.events import (
    CaseEvent,
    Event,
    Listener,
    MachineData,
    RunStarted,
    TelemetryTaken,
)
from workbench.runner.plugins import Registry
from workbench.runner.rows import error_events, own_heading, plan, unknown_machine
from workbench.runner.worker import Worker
from workbench.scenario.loader import Case


class Order(NamedTuple):
    """All that a node needs, since it may share no file system with the sender."""

    backend: str
    cases: list[Case]
    options: Options
    plugins: list[Path]
    files: dict[Path, bytes]


class _Unwanted(Exception):
    pass


def run_node(version: str, packed: bytes, queue_name: str, number: int) -> str | None:
    """Put the events on the queue, a case at a time. Returns why it could not run, if so."""
    import distributed

    if (own := metadata.version(DISTRIBUTION)) != version:
        return f"has {DISTRIBUTION} {own}, and the suite was read by {version}"
    order: Order = pickle.loads(packed)
    dask: Any = distributed
    state = dask.get_worker().state.tasks[dask.get_worker().get_current_task()]
    held: list[Event] = []

    def send(event: Event) -> None:
        held.append(event)
        if event["type"] in ("run_started", "case_finished", "telemetry"):
            queue.put(json.dumps([number, held]))
            held.clear()
            if state.state == "cancelled":  # Dask cannot stop a task that has begun
                raise _Unwanted

    with closing(dask.Queue(queue_name)) as queue, tempfile.TemporaryDirectory() as folder:
        plugins = _unpack(order, Path(folder))
        try:
            with Worker(order.backend, plugins) as worker:
                run_machine(
                    worker, order.cases, order.options, send, lambda: Registry(plugins).monitors
                )
        except (BackendUnavailable, UsageError) as error:
            return f"cannot run the suite: {error}"
        except _Unwanted:
            return "was called off"
    return None


def _unpack(order: Order, root: Path) -> list[Path]:
    for case in order.cases:
        case.path = moved(case.path, root)
        case.path.parent.mkdir(parents=True, exist_ok=True)
    for path, content in order.files.items():
        moved(path, root).parent.mkdir(parents=True, exist_ok=True)
        moved(path, root).write_bytes(content)
    return [moved(plugin, root) for plugin in order.plugins]


class Node:
    """What is known of one node. Until it answers, that is what it was asked to run."""

    def __init__(self, name: str, host: str, order: Order) -> None:
        self.name = name
        self.machine: MachineData = {"node": name, **unknown_machine(host, order.backend)}
        rows = plan(order.cases, order.options.count)
        self.headings = [row.heading | {"node": name} for row in rows]
        self.started = self.ended = False
        self.heard = time.monotonic()
        self.pending: deque[CaseEvent | TelemetryTaken] = deque()
        self._finished = 0  # in a burn-in, of the latest round
        self._burn_in = bool(order.options.duration)
        self._stop_early, self._failed = order.options.stop_early, False

    def receive(self, events: Sequence[Event]) -> None:
        self.heard = time.monotonic()
        for event in events:
            if self.ended:
                return
            if event["type"] == "run_started":
                self._start(event)
            elif event["type"] == "telemetry":
                for device in event["devices"]:
                    device["node"] = self.name
                self.pending.append(event)
            elif event["type"] != "run_finished" and event["type"] != "progress":
                if event["type"] == "case_started":
                    event["heading"]["node"] = event["machine"]["node"] = self.name
                elif event["type"] == "case_finished":
                    event["result"]["node"] = self.name
                    self._finished = event["case"] + 1
                    self._failed |= event["result"]["status"] in ("failed", "error")
                self.pending.append(event)

    def _start(self, event: RunStarted) -> None:
        if self.started:  # it came back at the same address, and Dask ran the task again
            self.lose("crash", "was restarted")
            return
        self.started = True
        self.machine = event["machine"] | {"node": self.name}
        self.headings = [heading | {"node": self.name} for heading in event["cases"]]

    def end(self) -> None:
        """Its task has returned. Only -x excuses rows that it has not sent."""
        self.ended |= self._finished == len(self.headings) or (self._stop_early and self._failed)
        self.lose("crash", "ended without sending this result")

    def lose(self, kind: str, what: str) -> None:
        """Each row that it still owes becomes an error."""
        if not self.ended:
            finding = Finding(kind, f"node {self.name} {what}")
            rows = list(enumerate(self.headings))
            for index, heading in rows[self._finished :] or rows * self._burn_in:
                self.pending += error_events(heading, self.machine, finding, index)
        self.ended = True


def absent(number: int, order: Order, what: str) -> Node:
    """One that was expected and never joined, so that nobody knows its name."""
    node = Node(f"missing-{number}", "unknown", order)
    node.headings = [own_heading("joins the cluster") | {"node": node.name}]
    node.lose("timeout", what)
    return node


class Fleet:
    """Passes on the nodes' rows, one node after the other if `in_order`."""

    def __init__(self, nodes: Sequence[Node], listener: Listener, *, in_order: bool) -> None:
        self._in_order = in_order
        self._nodes = nodes
        self._listener = listener
        self._announced = False

    def flush(self, *, last: bool = False) -> None:
        """Send what can be sent in order. The last time, that is all there is."""
        if not self._announced:
            # How many rows a node has depends on its devices.
            if not (last or all(node.started or node.ended for node in self._nodes)):
                return
            self._announce()
        first = 0
        for node in self._nodes:
            while node.pending:
                event = node.pending.popleft()
                if event["type"] != "telemetry":
                    event["case"] += first
                self._listener(event)
            if self._in_order and not (node.ended or last):
                return
            first += len(node.headings)

    def _announce(self) -> None:
        self._announced = True
        self._listener({
            "type": "run_started",
            "machine": max(self._nodes, key=lambda node: node.started).machine,
            "machines": [node.machine for node in self._nodes],
            "cases": [heading for node in self._nodes for heading in node.headings],
        })  # fmt: skip
