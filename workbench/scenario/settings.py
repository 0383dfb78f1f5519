"""The format's own small records: `requires`, `measure` and `expect`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from workbench.base.nodes import Node, Problem
from workbench.checker.kinds import KINDS
from workbench.scenario.kinds import BOOLEAN, INTEGER, NOTHING, Kind, choice, kind_of, record, union
from workbench.scenario.scope import Scope
from workbench.scenario.types import Rate, Seconds, Size


def at_least(kind: Kind, least: float) -> Kind:
    def convert(node: Node, scope: Scope) -> Any:
        value = kind.convert(node, scope)
        if not value >= least:
            bound = "above 0" if 0 < least < 1 else f"{least} or more"
            raise Problem(node, f"this must be {bound}, not {value}", of_value=True)
        return value

    return kind._replace(convert=convert)


POSITIVE_SIZE = at_least(kind_of(Size), 1)
POSITIVE_TIME = at_least(kind_of(Seconds), 1e-12)
REQUIRES = record({
    "devices": at_least(INTEGER, 1),
    "vendor": kind_of(Literal["nvidia", "amd"]),
    "memory": POSITIVE_SIZE,
    "peer": BOOLEAN,
    "hardware": BOOLEAN,
    "exclusive": BOOLEAN,
})  # fmt: skip
EXPECT = union(
    [choice({kind: kind for kind in KINDS})._replace(title="a kind of finding"), NOTHING]
)


class Requirements(NamedTuple):
    devices: int = 1
    vendor: str | None = None
    memory: int = 0
    peer: bool = False
    hardware: bool = False
    exclusive: bool = False  # no other case runs on the machine meanwhile

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Requirements":
        nodes = {key: Node(str(value), 0, 0, key=Node(key, 0, 0)) for key, value in given.items()}
        try:
            return cls(**REQUIRES.read(Node(nodes, 0, 0), Scope({}, {}, Path())))
        except Problem as error:
            raise ValueError(f"requires: {error.message}") from None

    @property
    def fewest_devices(self) -> int:
        return max(self.devices, 2 if self.peer else 1)

    def and_(self, other: "Requirements") -> "Requirements":
        vendors = sorted({self.vendor or "", other.vendor or ""} - {""})
        return Requirements(
            max(self.devices, other.devices),
            " and ".join(vendors) or None,
            max(self.memory, other.memory),
            self.peer or other.peer,
            self.hardware or other.hardware,
            self.exclusive or other.exclusive,
        )


class Share(float):
    """A fraction of the device's peak bandwidth."""


class Measure(NamedTuple):
    runs: int = 20
    warmup: int = 3
    min_rate: float | None = None  # bytes a second, or a Share
    max_time: float | None = None
    min_overlap: float | None = None
    min_of_median: float | None = None  # of the speeds of the machine's other GPUs
    max_sag: float | None = None  # over a burn-in


def _share(text: str, node: Node, scope: Scope) -> float:
    return float(kind_of(float).read(node.with_text(text.removesuffix("%")), scope)) / 100


def _percent(node: Node, scope: Scope) -> float:
    text = scope.text(node).strip()
    if text.endswith("%") and 0 <= (share := _share(text, node, scope)) <= 1:
        return share
    raise Problem(node, f"this must be from 0% to 100%, not {text}", "write it like 85%")


def _rate_or_share(node: Node, scope: Scope) -> float:
    text = scope.text(node).strip()
    if text.endswith("%"):
        return Share(_share(text, node, scope))
    return float(kind_of(Rate).convert(node, scope))


_PERCENT = kind_of(str)._replace(title="a percentage", convert=_percent)
_MEASURE = union([
    BOOLEAN,
    record({
        "runs": at_least(INTEGER, 1),
        "warmup": at_least(INTEGER, 0),
        "min_rate": at_least(kind_of(Rate)._replace(convert=_rate_or_share), 1e-12),
        "max_time": POSITIVE_TIME,
        "min_overlap": at_least(kind_of(float), 1e-12),
        "min_of_median": _PERCENT,
        "max_sag": _PERCENT,
    }),
])  # fmt: skip


def _measure(node: Node, scope: Scope) -> Measure | None:
    given = _MEASURE.convert(node, scope)
    return Measure(**given) if isinstance(given, dict) else Measure() if given else None


MEASURE = _MEASURE._replace(convert=_measure)
