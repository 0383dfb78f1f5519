"""A JSON report, read back as what each case did in each place."""

import json
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from workbench.base.errors import UsageError
from workbench.base.text import one_line
from workbench.context.sampling import spread
from workbench.reports.json_report import FORMAT
from workbench.runner.events import RANKS
from workbench.runner.rows import place_text
from workbench.runner.speeds import limit_of
from workbench.scenario.loader import title

DAMAGE = ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError


class Place(NamedTuple):
    node: str | None
    device: int | None

    def __str__(self) -> str:
        return place_text(self._asdict())


class Speed(NamedTuple):
    """Higher is faster: GB/s, or for work that moves no bytes, runs a second."""

    value: float
    margin: float  # how far the true median may lie from it, as a logarithm
    is_rate: bool


def margin(spread: float, count: int) -> float:
    """1.7 standard errors of a median, from the interquartile range. One time alone shows none."""
    return 1.58 * spread / math.sqrt(count - 1) if count > 1 else 0.0


def typical(speeds: Sequence[Speed]) -> Speed:
    """The median of rounds, as uncertain as the timings or as the rounds, whichever is more."""
    values = [speed.value for speed in speeds]
    middle = statistics.median(values)
    within = statistics.median(speed.margin for speed in speeds) / math.sqrt(len(speeds))
    return Speed(middle, max(within, margin(spread(values), len(values))), speeds[0].is_rate)


@dataclass
class Sample:
    """All the rounds of one case in one place. Its verdict is the worst of theirs."""

    model: str
    simulated: bool
    status: str = "passed"
    kind: str | None = None
    speeds: dict[str, list[Speed]] = field(default_factory=dict)
    sags: dict[str, float] = field(default_factory=dict)  # by step, its `max_sag`
    judged: dict[str, bool] = field(default_factory=dict)  # by step, in all rounds

    @property
    def verdict(self) -> str:
        return f"{self.status} ({self.kind})" if self.kind else self.status

    def add(self, result: Mapping[str, Any]) -> None:
        if RANKS[result["status"]] > RANKS[self.status]:
            self.status, self.kind = result["status"], (result.get("finding") or {}).get("kind")
        for name, judged, metrics in _parts(result["steps"]):
            if judged is not None:
                self.judged[name] = judged and self.judged.get(name, True)
            if metrics.get("seconds") and "gb_per_s" in metrics:
                self.speeds.setdefault(name, []).append(_speed(metrics))
                if (sag := limit_of(metrics, "max_sag")) is not None:
                    self.sags[name] = float(sag)


Run = dict[str, dict[Place, Sample]]  # by the case's file and title


class Report(NamedTuple):
    run: Run
    interrupted: bool
    not_run: int
    data: Mapping[str, Any]


def read_report(path: Path) -> Report:
    try:
        report = json.loads(path.read_bytes())
        if (version := report["format"]) == FORMAT:
            cut_short = bool(report.get("interrupted")), int(report.get("not_run", 0))
            return Report(_samples(report), *cut_short, report)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except DAMAGE:
        raise UsageError(f"{path} is damaged, or is not a report of workbench run --json") from None
    raise UsageError(f"{path} has format {version}, and this workbench reads {FORMAT}")


def _samples(report: Mapping[str, Any]) -> Run:
    machines = {machine.get("node"): machine for machine in report.get("machines", ())}
    hosts = Counter(machine["host"] for machine in machines.values())
    run: Run = {}
    seen: Counter[tuple[str, Place, int | None]] = Counter()
    for result in report["cases"]:
        # A host keeps its name from run to run, which a Dask worker need not.
        node = result.get("node") if hosts[result["host"]] > 1 else result["host"]
        place = Place(node, result.get("device"))
        name = f"{one_line(result['file'])}  {title(result['name'], result['params'])}"
        seen[key := (name, place, result.get("round"))] += 1
        name += f" #{seen[key]}" * (seen[key] > 1)
        devices = machines.get(result.get("node"), {}).get("devices")
        model = devices[result.get("ran_on", place.device or 0)]["name"] if devices else ""
        sample = Sample(model, result["simulated"])
        run.setdefault(name, {}).setdefault(place, sample).add(result)
    return run


def _parts(
    steps: Sequence[Mapping[str, Any]],
) -> Iterator[tuple[str, bool | None, Mapping[str, Any]]]:
    """Each step, transfer and turn: its name, whether it was judged if it ran, and its metrics.

    None is named by its line, so that a comment added to a scenario changes nothing.
    """
    seen: Counter[str] = Counter()

    def numbered(name: str) -> str:
        seen[name] += 1
        return one_line(name) + f" #{seen[name]}" * (seen[name] > 1)

    for step in steps:
        own = step.get("label") or step["op"]
        judged = False if "unjudged" in step else step["status"] == "passed" or None
        turns = [(f", turn {n}", each) for n, each in enumerate(step.get("turns", [])[:-1], 1)]
        name = numbered(own)
        for turn, metrics in (*turns, ("", step["metrics"])):
            if isinstance(parts := metrics.get("transfers"), list) and parts:
                yield name + turn, judged, {}
                for part in parts:
                    figures = {**part, "limits": metrics.get("limits")}
                    yield numbered(f"{own} {part['name']}{turn}"), "skipped" not in part, figures
            else:
                yield name + turn, None if turn else judged, metrics


def _speed(metrics: Mapping[str, Any]) -> Speed:
    rate = metrics["gb_per_s"]
    noise = margin(metrics.get("spread", 0.0), metrics.get("runs", 1))
    speed = Speed(1.0 * rate or 1 / metrics["seconds"], noise, bool(rate))
    if not (0 < speed.value < math.inf and 0 <= speed.margin < math.inf):
        raise ValueError
    return speed
