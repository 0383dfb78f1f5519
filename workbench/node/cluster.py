"""Running a suite on every node of a Dask cluster. Dask schedules and carries; this watches."""

import json
import logging
import pickle
import re
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from typing import Any, NamedTuple

from workbench.base.text import time_text
from workbench.node.dispatcher import Dispatcher
from workbench.node.fleet import Fleet, Node, Order, absent, run_node
from workbench.plugins import DISTRIBUTION
from workbench.runner.events import Listener

_LOCAL_NODES = 2
_LOOPBACK = "127.0.0.1"
_POLL = 0.1


class ClusterUnavailable(RuntimeError):
    pass


class Cluster(NamedTuple):
    address: str  # a scheduler's, or `local`
    nodes: int  # how many to wait for; 0 takes those that are there
    timeout: float  # how long a node may take to join, to start, or to answer past a case's timeout


class _Task(NamedTuple):
    node: Node
    address: str
    future: Any


def run_cluster(cluster: Cluster, order: Order, listeners: Sequence[Listener]) -> Dispatcher:
    with _connect(cluster) as (client, queue):
        with _reaching(cluster):
            workers = _workers(client, cluster)
        version, packed, tasks = metadata.version(DISTRIBUTION), pickle.dumps(order), []
        for number, (name, address, host) in enumerate(workers):
            # Unpinned, a dead node's task would pass on another node in its name.
            pinned = {"workers": [address], "allow_other_workers": False, "retries": 0}
            arguments = (version, packed, queue.name, number)
            with _reaching(cluster):
                future = client.submit(run_node, *arguments, pure=False, **pinned)
            tasks.append(_Task(Node(name, host, order), address, future))
        late = f"did not join within {time_text(cluster.timeout)}"
        nodes = [task.node for task in tasks]
        nodes += [absent(n + 1, order, late) for n in range(cluster.nodes - len(workers))]
        longest = max(case.timeout for case in order.cases)
        with Dispatcher(listeners, order.options) as dispatch:
            fleet = Fleet(nodes, dispatch, in_order=not order.options.duration)
            try:
                while not all(node.ended for node in nodes):
                    time.sleep(_POLL)
                    _poll(client, queue, tasks, cluster.timeout, longest)
                    fleet.flush()
            finally:
                fleet.flush(last=True)
    return dispatch


@contextmanager
def _connect(cluster: Cluster) -> Iterator[tuple[Any, Any]]:
    """A client, and the queue for the nodes' events."""
    try:
        import distributed
        from dask import config, utils
    except ImportError:
        raise ClusterUnavailable(f"Dask is missing: install {DISTRIBUTION}[cluster]") from None
    dask: Any = distributed
    # Their tracebacks repeat what the report says.
    for name in ("distributed", "distributed.client", "tornado"):
        logging.getLogger(name).handlers[:] = [logging.NullHandler()]
        logging.getLogger(name).propagate = False
    with ExitStack() as stack:
        target = cluster.address
        with _reaching(cluster):
            if target == "local":
                target = stack.enter_context(_local(dask, cluster.nodes or _LOCAL_NODES))
            configured = utils.parse_timedelta(config.get("distributed.comm.timeouts.connect"))
            patience = min(cluster.timeout, configured)
            client = dask.Client(target, timeout=patience, set_as_default=False)
            stack.callback(_quietly, client.close)
            queue = dask.Queue(client=client)
        stack.callback(_quietly, queue.close)
        yield client, queue


@contextmanager
def _reaching(cluster: Cluster) -> Iterator[None]:
    try:
        yield
    except ClusterUnavailable:
        raise
    except Exception as error:  # Dask has many ways to say that its scheduler has gone
        raise ClusterUnavailable(f"cannot reach {cluster.address}: {error}") from None


def _local(dask: Any, nodes: int) -> Any:
    # Its processes inherit this, and so leave Ctrl-C to this one, which closes them in order.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return dask.LocalCluster(
            n_workers=nodes,
            threads_per_worker=1,
            host=_LOOPBACK,
            # Dask serves HTTP even without a dashboard, by default on every interface.
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    finally:
        signal.signal(signal.SIGINT, handler)


def _quietly(close: Any) -> None:
    """A scheduler that has gone is in the report already."""
    with suppress(Exception):
        close()


def _workers(client: Any, cluster: Cluster) -> list[tuple[str, str, str]]:
    """Each node's name, address and host, with node2 before node10."""
    with suppress(TimeoutError):
        client.wait_for_workers(cluster.nodes or 1, timeout=cluster.timeout)
    known = client.scheduler_info(n_workers=-1)["workers"]  # some versions list five by default
    if not known:
        raise ClusterUnavailable(
            f"no node joined {cluster.address} in {time_text(cluster.timeout)}"
        )
    found = [(str(info["name"]), address, info["host"]) for address, info in known.items()]
    return sorted(found, key=lambda item: re.sub(r"\d+", lambda n: n[0].zfill(12), item[0]))


def _poll(client: Any, queue: Any, tasks: Sequence[_Task], timeout: float, longest: float) -> None:
    try:
        if client.status != "running":
            raise ConnectionError("the connection closed")
        # In this order, so that all a node sent before its end is read before its end is judged.
        done = [task.future.done() for task in tasks]
        present = client.nthreads(callback_timeout=timeout)
        for message in queue.get(batch=True, callback_timeout=timeout):
            number, events = json.loads(message)
            tasks[number].node.receive(events)
    except Exception as error:  # Dask has many ways to say that its scheduler has gone
        for task in tasks:
            task.node.lose("crash", f"is out of reach, as the scheduler was lost: {error!r}")
        return
    for (node, address, future), finished in zip(tasks, done, strict=True):
        if node.ended:
            continue
        limit = timeout + longest * node.started
        if address not in present:
            node.lose("crash", "died, or left the cluster")
        elif finished:
            _conclude(node, future, timeout)
        elif time.monotonic() - node.heard > limit:
            node.lose("timeout", f"did not answer for {time_text(limit)}")
        if node.ended:
            future.release()  # which calls off a task that still runs


def _conclude(node: Node, future: Any, timeout: float) -> None:
    try:
        if refusal := future.result(timeout):
            node.lose("driver-error", refusal)
    except Exception as error:  # whatever the node raised
        node.lose("crash", f"failed with {error!r}")
    node.end()
