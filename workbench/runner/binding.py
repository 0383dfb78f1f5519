"""Putting live resources in the place of their names."""

from typing import Any

from workbench.formula.formula import Formula
from workbench.gpu.core import Core
from workbench.model.findings import Finding
from workbench.resources.base import Resource
from workbench.resources.memory import Buffer
from workbench.scenario.kinds import Reference
from workbench.scenario.types import Mark

_NESTED = frozenset((list, tuple, dict, Formula))


def bind(core: Core, arguments: dict[str, Any]) -> dict[str, Any]:
    faults: list[Finding] = []
    bound, names = arguments.copy(), core.names
    for keyword, value in arguments.items():
        if type(value) is Reference:
            found = bound[keyword] = names.get(value.name)
            if not isinstance(found, value.resource) or found.workbench_end:
                bound[keyword] = _nested(core, value, faults)
        elif type(value) in _NESTED:
            bound[keyword] = _nested(core, value, faults)
    if faults:
        faults.sort(key=lambda finding: finding.rank)
        if core.unchecked and faults[-1].kind == "invalid-argument":
            raise faults[-1]  # with no resource there is nothing to hand to the driver
        core.hazard(faults[0])
    return bound


def _resource(
    core: Core, name: str, kind: type[Resource], mark: Mark | None, faults: list[Finding]
) -> Any:
    try:
        resource = core.lookup(name, kind)
    except Finding as finding:
        faults.append(finding)
        return None
    ended = resource.workbench_end and mark is not Mark.ANY_STATE
    if ended and (dead := core.judge_use(resource, releasing=mark is Mark.RELEASED)):
        faults.append(dead)
    return resource


def _nested(core: Core, value: Any, faults: list[Finding]) -> Any:
    if type(value) is Reference:
        return _resource(core, value.name, value.resource, value.mark, faults)
    if type(value) is Formula:
        for name in value.names:
            _resource(core, name, Buffer, None, faults)
    elif type(value) is dict:
        return {_nested(core, k, faults): _nested(core, v, faults) for k, v in value.items()}
    elif type(value) in (list, tuple):
        return type(value)([_nested(core, item, faults) for item in value])
    return value
