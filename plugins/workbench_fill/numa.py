"""The host's NUMA nodes. Linux puts a page on the node of the CPU that first touches it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_NODES = Path("/sys/devices/system/node")

Cpus = frozenset[int]


@cache
def nodes(root: Path = _NODES) -> dict[int, Cpus]:
    """The CPUs of each node that this process may run on. A host that tells of none has one."""
    if sys.platform != "linux":
        return {0: frozenset(range(os.cpu_count() or 1))}
    allowed = frozenset(os.sched_getaffinity(0))
    found = {
        int(file.parent.name.removeprefix("node")): allowed & _listed(file.read_text())
        for file in root.glob("node[0-9]*/cpulist")
    }
    return found if len(found) > 1 else {0: allowed}


def _listed(text: str) -> Cpus:
    """From a list such as `0-3,8`."""
    ranges = (part.split("-") for part in text.replace(",", " ").split())
    return frozenset(cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1))


@contextmanager
def on_node(node: int) -> Iterator[None]:
    """Keep this thread, and so the pages that it is the first to touch, on a node."""
    if sys.platform != "linux" or len(nodes()) == 1 or not nodes().get(node):
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, nodes()[node])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
