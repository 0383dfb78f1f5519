"""The task that runs a suite on one node of a Dask cluster."""

import json
import pickle
import tempfile
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from workbench.base.errors import BackendUnavailable, UsageError
from workbench.plugins import DISTRIBUTION
from workbench.runner.attachments import moved
from workbench.runner.batch import Options, run_machine
from workbench.runner.events import Event
from workbench.runner.plugins import Registry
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
