"""A JSON report, read back as what each case did in each place."""

import json
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from workbench.reports.json_report import FORMAT
from workbench.reports.naming import place_text
from workbench.runner.suite import UsageError
from workbench.scenario.loader import title

RANKS = {"passed": 0, "skipped": 1, "failed": 2, "error": 2}


class Place(NamedTuple):
    node: str | None
    device: int | None

    def __str__(self) -> str:
        return place_text(self._asdict())


class Speed(NamedTuple):
    """Higher is faster: GB/s, or for work that moves no bytes, runs a second."""

    value: float
    spread: float  # as a share of the value
    is_rate: bool


def typical(speeds: Sequence[Speed]) -> Speed:
    """The median, with the wider of the spread within the timings and that between them."""
    values = [speed.value for speed in speeds]
    middle, spread = statistics.median(values), statistics.median(s.spread for s in speeds)
    if len(values) > 1:
        low, _, high = statistics.quantiles(values, method="inclusive")
        spread = max(spread, (high - low) / middle)
    return Speed(middle, spread, speeds[0].is_rate)


@dataclass
class Sample:
    """All the rounds of one case in one place. Its verdict is the worst of theirs."""

    model: str
    simulated: bool
    status: str = "passed"
    kind: str | None = None
    speeds: dict[str, list[Speed]] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        return f"{self.status} ({self.kind})" if self.kind else self.status

    def add(self, result: Mapping[str, Any]) -> None:
        if RANKS[result["status"]] > RANKS[self.status]:
            self.status, self.kind = result["status"], (result.get("finding") or {}).get("kind")
        for name, speed in _speeds(result["steps"]):
            self.speeds.setdefault(name, []).append(speed)


Run = dict[str, dict[Place, Sample]]  # by the case's file and title


def read_report(path: Path) -> Run:
    try:
        report = json.loads(path.read_bytes())
        if (version := report["format"]) == FORMAT:
            return _samples(report)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UsageError(f"{path} is not a report of workbench run --json") from None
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
        name = f"{result['file']}  {title(result['name'], result['params'])}"
        seen[key := (name, place, result.get("round"))] += 1
        name += f" #{seen[key]}" * (seen[key] > 1)
        devices = machines.get(result.get("node"), {}).get("devices")
        model = devices[result.get("ran_on", place.device or 0)]["name"] if devices else ""
        sample = Sample(model, result["simulated"])
        run.setdefault(name, {}).setdefault(place, sample).add(result)
    return run


def _speeds(steps: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Speed]]:
    """Not named by line, so that a comment added to a scenario changes nothing."""
    seen: Counter[str] = Counter()
    for step in steps:
        metrics, own = step["metrics"], step.get("label") or step["op"]
        parts = metrics.get("transfers")
        for part in parts if isinstance(parts, list) and parts else [metrics]:
            name = own if part is metrics else f"{own} {part['name']}"
            seen[name] += 1
            if part.get("seconds") and "gb_per_s" in part:
                rate = part["gb_per_s"]
                speed = Speed(rate or 1 / part["seconds"], part.get("spread", 0.0), bool(rate))
                yield name + f" #{seen[name]}" * (seen[name] > 1), speed
