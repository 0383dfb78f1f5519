"""A matrix's measurements side by side, and a `transfer` step's own table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from workbench.base.text import one_line, size_text, time_text
from workbench.runner.events import CaseResult, StepResult

Entry = Mapping[str, Any]
_FIGURES = {"GB/s": "gb_per_s", "TFLOP/s": "tflop_per_s", "seconds": "seconds"}


@dataclass(frozen=True)
class Sweep:
    """One measured step across a scenario's matrix.

    The x axis is the matrix axis with the most values. Each combination of the other axes is a
    series, with one value for each label: None where that case gave no figure.
    """

    title: str
    axis: str
    labels: list[str]
    series: dict[str, list[float | None]]
    unit: Literal["GB/s", "TFLOP/s", "seconds"]

    def text(self, value: float | None) -> str:
        if value is None:
            return "-"
        return time_text(value) if self.unit == "seconds" else _rate(value)


class _Point(NamedTuple):
    case: CaseResult
    step: StepResult


def sweeps(results: Iterable[CaseResult]) -> list[Sweep]:
    """From the cases of a JSON report. The simulator has no times, so it gives none."""
    groups: dict[tuple[object, ...], list[_Point]] = {}
    for case in filter(_counts, results):
        scenario = case.get("host"), case["file"], case.get("line", case["name"])
        for index, step in enumerate(case["steps"]):
            if {"seconds", "timer"} <= step["metrics"].keys():
                groups.setdefault((*scenario, index), []).append(_Point(case, step))
    return [_sweep(points) for points in groups.values() if len(points) > 1]


def by_place(
    results: Iterable[CaseResult], place: Callable[[CaseResult], str]
) -> dict[str, list[CaseResult]]:
    """The rows, grouped by place. Of a case that ran several rounds, only the last is kept."""
    places: dict[str, dict[tuple[str, int, str], CaseResult]] = {}
    for row in results:
        places.setdefault(place(row), {})[row["file"], row["line"], repr(row["params"])] = row
    return {name: list(rows.values()) for name, rows in places.items()}


def _counts(case: CaseResult) -> bool:
    """A slow case's figure is worth seeing, but not that of one whose bytes were wrong."""
    finding = case.get("finding")
    slow = finding is not None and finding["kind"] == "too-slow"
    return bool(case["params"]) and (case["status"] == "passed" or slow)


def _sweep(points: Sequence[_Point]) -> Sweep:
    case, step = points[0]
    rows = [{name: _label(value) for name, value in p.case["params"].items()} for p in points]
    axes = {name: list(dict.fromkeys(row[name] for row in rows)) for name in rows[0]}
    axis = max(axes, key=lambda name: len(axes[name]))
    unit: Literal["GB/s", "TFLOP/s", "seconds"] = "seconds"
    if all(p.step["metrics"].get("bytes") for p in points):
        unit = "GB/s"
    elif all("tflop_per_s" in p.step["metrics"] for p in points):
        unit = "TFLOP/s"
    slowest = max if unit == "seconds" else min  # of a loop's turns
    subject = step.get("label") or step["op"]
    if any(p.step.get("label") != step.get("label") for p in points):
        subject = step["op"]

    series: dict[str, list[float | None]] = {}
    for row, point in zip(rows, points, strict=True):
        name = ", ".join(f"{key}={value}" for key, value in row.items() if key != axis)
        values = series.setdefault(name or subject, [None] * len(axes[axis]))
        turns = point.step.get("turns") or [point.step["metrics"]]
        values[axes[axis].index(row[axis])] = slowest(turn[_FIGURES[unit]] for turn in turns)
    # A name that mentions a matrix variable fits only its own case.
    scenario = case["name"] if all(p.case["name"] == case["name"] for p in points) else case["file"]
    title = f"{scenario}: {subject}, line {step['line']}"
    return Sweep(title, axis, axes[axis], series, unit)


def _label(value: object) -> str:
    return "null" if value is None else str(value)


def sweep_lines(results: Iterable[CaseResult]) -> list[str]:
    """A table for each sweep, with an empty line before it."""
    lines = []
    for sweep in sweeps(results):
        columns = [[name, *map(sweep.text, values)] for name, values in sweep.series.items()]
        rows = zip([sweep.axis, *sweep.labels], *columns, strict=True)
        unit = "time" if sweep.unit == "seconds" else sweep.unit
        lines += ["", one_line(f"{sweep.title} ({unit})"), *(f"  {row}" for row in _table(rows))]
    return lines


def transfer_lines(metrics: Entry) -> list[str]:
    """Each transfer's rate or the reason it was skipped, and the total of a line of several."""
    transfers, totals = metrics.get("transfers"), metrics.get("totals")
    if not (isinstance(transfers, list) and isinstance(totals, list)):
        return []
    members: dict[int, list[Entry]] = {}
    for transfer in transfers:
        members.setdefault(transfer["line"], []).append(transfer)
    shown: list[tuple[str, Entry]] = []
    for total in totals:
        own = members[total["line"]]
        shown += [(f"{total['line']:>3}  {each['name']}", each) for each in own]
        if len(own) > 1 and "skipped" not in total:
            shown.append((f"{total['line']:>3}  total", total))
    rows = _table((name, *_figures(entry)) for name, entry in shown)
    return [f"{row}  {_remark(e)}".rstrip() for row, (_, e) in zip(rows, shown, strict=True)]


def _figures(entry: Entry) -> tuple[str, str, str]:
    size = size_text(entry["bytes"])
    if "seconds" not in entry:
        return size, "", ""
    return size, f"{_rate(entry['gb_per_s'])} GB/s", time_text(entry["seconds"])


def _remark(entry: Entry) -> str:
    if "skipped" in entry:
        return one_line(f"skipped: {entry['skipped']}")
    parts = [f"{entry['share_of_peak']:.0%} of peak"] if "share_of_peak" in entry else []
    parts += ["wall timer"] * (entry.get("timer") == "wall")
    parts += [entry["note"]] if "note" in entry else []
    return one_line(", ".join(parts))


def _rate(gb_per_s: float) -> str:
    return f"{gb_per_s:,.1f}" if gb_per_s >= 10 else f"{gb_per_s:.3g}"


def _table(rows: Iterable[Sequence[str]]) -> list[str]:
    """Names on the left, figures on the right. A column with nothing in it is left out."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if at else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
            if width
        )
        for row in cells
    ]
