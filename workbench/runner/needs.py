"""How much of a machine a case needs, as far as its text tells."""

import re
from collections.abc import Iterator

from workbench.base.nodes import Node
from workbench.scenario.loader import Case

_DEVICES = re.compile(r"\$devices\b|\$\{[^}]*\bdevices\b")


def needs_machine(case: Case) -> bool:
    """Whether it would mean something else if it saw only one of the devices."""
    if case.requires.fewest_devices > 1 or case.several_devices:
        return True
    # `all` means the devices unless an operation says otherwise: to see too few is a false pass.
    return any(
        _DEVICES.search(text) or (text.lower() == "all" and key not in case.not_devices)
        for key, text in _values(case)
    )


def needs_quiet(case: Case) -> bool:
    """Whether another case on the same device could change its figures or its verdict."""
    if case.measured or case.requires.memory or case.uses_memory or case.readings:
        return True
    # Of the facts that the core gives a device, this one counts other processes' memory too.
    return any(key == "driver_used" for key, _ in _values(case))


def texts(key: str, node: Node) -> Iterator[tuple[str, str]]:
    """Every single value under a node, with the nearest key."""
    if isinstance(node.value, dict):
        for name, item in node.value.items():
            yield from texts(name.lower(), item)
    elif isinstance(node.value, list):
        for item in node.value:
            yield from texts(key, item)
    elif node.value is not None:
        yield key, node.value


def _values(case: Case) -> Iterator[tuple[str, str]]:
    for given in (case.variables, *(step.arguments for step in case.walk())):
        for key, node in given.items():
            yield from texts(key, node)
