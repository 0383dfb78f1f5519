"""What the page shows of one machine."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from workbench.node.gpus import SENSORS, Gpu, gpus_of, node_name
from workbench.reports.html import plots
from workbench.reports.html.plots import Plot, Points
from workbench.reports.sweeps import Sweep, by_place, sweeps
from workbench.runner.events import CaseResult
from workbench.runner.speeds import limit_of
from workbench.scenario.loader import title

_Series = dict[tuple[str, int], Points]


class Matrix(NamedTuple):
    title: str
    devices: list[int]
    cells: dict[tuple[int, int], Mapping[str, Any]]
    fastest: float  # between two devices


class Node(NamedTuple):
    name: str
    machine: Mapping[str, Any]
    gpus: list[Gpu]
    cases: list[CaseResult]

    @property
    def failures(self) -> list[CaseResult]:
        return [case for case in self.cases if case["status"] in ("failed", "error")]

    @property
    def readings(self) -> dict[str, list[Any]]:
        """By name, with a value for each GPU."""
        read = [gpu.readings for gpu in self.gpus if gpu.device is not None]
        names = dict.fromkeys(name for each in read for name in each)
        return {name: [_flat(each.get(name)) for each in read] for name in names}

    def telemetry(self) -> Iterator[Plot]:
        for name in dict.fromkeys(name for gpu in self.gpus for name in gpu.samples):
            series: _Series = {
                (f"GPU {gpu.device}", gpu.device or 0): gpu.samples[name]["points"]
                for gpu in self.gpus
                if name in gpu.samples
            }
            yield plots.over_time(*SENSORS.get(name, (name, "")), series)

    def speeds(self) -> Iterator[Plot]:
        """Over the rounds of a burn-in, but for those that may sag to nothing."""
        found = defaultdict[tuple[str, str, int, str], _Series](dict)
        for case in self.cases:
            for at, step in enumerate(case["steps"]):
                if (history := step.get("history")) and limit_of(step["metrics"], "max_sag") != 1:
                    name = f"{title(case['name'], case['params'])}: {step.get('label', step['op'])}"
                    key = case["file"], name, at, history["unit"]
                    found[key][_device_name(case), case.get("device", 0)] = history["points"]
        return (plots.over_time(name, unit, each) for (_, name, _, unit), each in found.items())

    def sweeps(self) -> Iterator[Plot]:
        found = defaultdict[str, list[tuple[str, Sweep]]](list)
        for place, cases in by_place(self.cases, _device_name).items():
            for sweep in sweeps(cases):
                found[sweep.title].append((place, sweep))
        return (_sweep_plot(name, each) for name, each in found.items())

    def matrices(self) -> Iterator[Matrix]:
        found = {}
        for case in self.cases:
            for step in case["steps"]:
                transfers = step["metrics"].get("transfers")
                parts = (
                    transfers if isinstance(transfers, list) and "timer" in step["metrics"] else []
                )
                if cells := {(t["from"], t["to"]): t for t in parts if _is_timed_pair(t)}:
                    between = [t["gb_per_s"] for (a, b), t in cells.items() if a != b]
                    name, devices = title(case["name"], case["params"]), sorted({*sum(cells, ())})
                    found[name, step["line"]] = Matrix(
                        name, devices, cells, max(between, default=1)
                    )
        return iter(found.values())


def nodes(report: Mapping[str, Any]) -> Iterator[Node]:
    cases = defaultdict[str | None, list[CaseResult]](list)
    for case in report["cases"]:
        cases[case.get("node")].append(case)
    gpus = defaultdict[str | None, list[Gpu]](list)
    for gpu in gpus_of(report["machines"], report):
        gpus[gpu.machine.get("node")].append(gpu)
    for machine in report["machines"]:
        node = machine.get("node")
        yield Node(node_name(machine), machine, gpus[node], cases[node])


def _flat(reading: Any) -> Any:
    return list(dict.fromkeys(map(str, reading.values()))) if isinstance(reading, dict) else reading


def _is_timed_pair(transfer: Mapping[str, Any]) -> bool:
    return {"from", "to", "gb_per_s", "latency"} <= transfer.keys()


def _device_name(case: CaseResult) -> str:
    return f"GPU {case['device']}" if "device" in case else ""


def _sweep_plot(name: str, places: Sequence[tuple[str, Sweep]]) -> Plot:
    labels = max((sweep.labels for _, sweep in places), key=len)
    labels = list(dict.fromkeys([*labels, *(each for _, s in places for each in s.labels)]))
    series: _Series = {}
    for place, sweep in places:
        for own, values in sweep.series.items():
            points = zip(map(labels.index, sweep.labels), values, strict=True)
            shown = ", ".join(filter(None, [place, own if len(sweep.series) > 1 else ""]))
            series[shown, len(series)] = sorted((x, y) for x, y in points if y is not None)
    first = places[0][1]
    return plots.by_label(name, f"{first.unit} by {first.axis}", labels, series)
