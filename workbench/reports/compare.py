"""What changed between two runs, or differs among the nodes and devices of one."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from workbench.base.text import counted, listed, one_line, time_text
from workbench.node.gpus import Gpu, gpus_of
from workbench.reports.samples import Place, Run, Sample, Speed, typical
from workbench.runner.events import RANKS

REGRESSED, UNDECIDED, ODD, CHANGED = "REGRESSED", "UNDECIDED", "ODD", "changed"
_TOLERANCE = 0.05


class Change(NamedTuple):
    case: str
    place: Place
    text: str
    mark: str


_Found = Iterator[tuple[str, str]]


def _mark(worse: bool) -> str:
    return REGRESSED if worse else CHANGED


def between(before: Run, after: Run, tolerance: float | None) -> Iterator[Change]:
    for case in before | after:
        old, new = before.get(case, {}), after.get(case, {})
        for place, sample in new.items():
            for text, mark in _against(_counterparts(old, place), sample, tolerance):
                yield Change(case, place, text, mark)
        for place, sample in old.items():
            if _is_gone(place, old, new):
                text = f"{sample.verdict} -> not run"
                yield Change(case, place, text, _mark(sample.status != "skipped"))


def _counterparts(samples: Mapping[Place, Sample], place: Place) -> list[Sample]:
    """What to compare with: the same place, else that device on other nodes, else every place."""
    if place in samples:
        return [samples[place]]
    alike = [sample for other, sample in samples.items() if other.device == place.device]
    return alike or list(samples.values())


def _is_gone(place: Place, old: Mapping[Place, Sample], new: Mapping[Place, Sample]) -> bool:
    """The later run may use other machines than the first, but not fewer machines."""
    return place not in new and len(new) < len(old)


def _against(old: Sequence[Sample], new: Sample, tolerance: float | None) -> _Found:
    if not old:
        yield f"new: {new.verdict}", _mark(RANKS[new.status] > RANKS["skipped"])
        return
    best = min(old, key=lambda sample: RANKS[sample.status])
    erred = new.status == "error"  # which says nothing of the case, however often it happens
    if erred or new.verdict != best.verdict:
        worse = erred or RANKS[new.status] > RANKS[best.status]
        yield f"{best.verdict} -> {new.verdict}", _mark(worse)
    if new.simulated and not any(sample.simulated for sample in old):
        yield "ran on a GPU -> simulated", REGRESSED
    for name in _unjudged(new, old):
        yield f"{name}: judged -> unjudged", REGRESSED
    for name in dict.fromkeys(name for sample in old for name in sample.speeds):
        if name in new.speeds:
            usual, own = _usual(old, name), typical(new.speeds[name])
            if mark := _moved(usual, own, _tolerance(tolerance, new, name)):
                yield f"{name}: {_shown(usual)} -> {_shown(own)} ({_how(usual, own, mark)})", mark
        elif new.status == "passed" and not new.simulated:
            yield f"{name}: no longer measured", REGRESSED


def among(run: Run, tolerance: float | None) -> Iterator[Change]:
    nodes = {place.node for samples in run.values() for place in samples}
    for case, samples in run.items():
        everywhere = nodes == {place.node for place in samples}
        for place, sample in samples.items():
            # A row that not all nodes have is about the machine, as for a missing card.
            if sample.status == "error" or (sample.status == "failed" and not everywhere):
                yield Change(case, place, sample.verdict, REGRESSED)
                continue
            others = [other for other in samples.values() if other is not sample]
            for text, mark in _apart(others, sample, tolerance):
                yield Change(case, place, text, mark)


def _apart(others: Sequence[Sample], own: Sample, tolerance: float | None) -> _Found:
    if better := [other for other in others if RANKS[other.status] < RANKS[own.status]]:
        yield f"{own.verdict}, unlike {len(better)} of the {len(others)} others", REGRESSED
    if own.simulated and not all(other.simulated for other in others):
        yield "simulated, while others ran on a GPU", REGRESSED
    for name in _unjudged(own, others):
        yield f"{name}: unjudged, while others judged it", REGRESSED
    for name, speeds in own.speeds.items():
        # Another model of GPU is not slow for being what it is.
        if peers := [
            other for other in others if other.model == own.model and name in other.speeds
        ]:
            usual, speed = _usual(peers, name), typical(speeds)
            if (mark := _moved(usual, speed, _tolerance(tolerance, own, name))) and mark != CHANGED:
                shown = f"{_shown(speed)} against {_shown(usual)} on the others"
                yield f"{name}: {shown} ({_how(usual, speed, mark)})", mark


def _tolerance(given: float | None, sample: Sample, name: str) -> float:
    """A step's `max_sag` says how much its speed may vary, so it is the default tolerance."""
    return sample.sags.get(name, _TOLERANCE) if given is None else given


def _unjudged(own: Sample, others: Sequence[Sample]) -> list[str]:
    """The steps that only others judged."""
    names = (name for name, judged in own.judged.items() if not judged)
    return [name for name in names if any(other.judged.get(name) for other in others)]


def _usual(samples: Sequence[Sample], name: str) -> Speed:
    """Differences between places are what we look for, so they must not widen the margin."""
    speeds = [typical(sample.speeds[name]) for sample in samples if name in sample.speeds]
    value = statistics.median(speed.value for speed in speeds)
    return Speed(value, statistics.median(speed.margin for speed in speeds), speeds[0].is_rate)


def _ratios(old: Speed, new: Speed) -> tuple[float, float]:
    """The least and the most that the new speed may be, as shares of the old."""
    ratio, noise = new.value / old.value, math.exp(min(math.hypot(old.margin, new.margin), 99))
    return ratio / noise, ratio * noise


def _moved(old: Speed, new: Speed, tolerance: float) -> str | None:
    """A speed passes only if its whole range of uncertainty is within the tolerance."""
    least, most = _ratios(old, new)
    if least < 1 - tolerance:
        return REGRESSED if most < 1 - tolerance else UNDECIDED
    return CHANGED if least > 1 + tolerance else None


def _shown(speed: Speed) -> str:
    return f"{speed.value:,.1f} GB/s" if speed.is_rate else time_text(1 / speed.value)


def _how(old: Speed, new: Speed, mark: str) -> str:
    if mark != UNDECIDED:
        return _percent(new.value / old.value)
    least, most = map(_percent, _ratios(old, new))
    return f"too noisy to tell: from {least} to {most}; measure with more runs"


def _percent(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%} {'faster' if ratio > 1 else 'slower'}"


_FACTS = ("driver", "vbios", "firmware", "power_limit", "pcie_width", "nvlinks")
_MORE_IS_BETTER = ("pcie_width", "nvlinks")


def odd_sections(reports: Sequence[Mapping[str, Any]]) -> list[tuple[str, list[Change]]]:
    """One, with its heading, if any GPU is odd."""
    odd = list(_odd_ones(reports))
    return [("Unlike the other GPUs", odd)] if odd else []


def _odd_ones(reports: Sequence[Mapping[str, Any]]) -> Iterator[Change]:
    """A node counts as its last report has it. Where no value is the most common, all are odd."""
    every = (gpu for report in reports for gpu in gpus_of(report.get("machines", ()), report))
    gpus = {(gpu.node, gpu.device): gpu for gpu in every if gpu.device is not None}.values()
    for model in dict.fromkeys(gpu.info["name"] for gpu in gpus):
        alike = [gpu for gpu in gpus if gpu.info["name"] == model]
        for fact in _FACTS:
            known = [(gpu, value) for gpu in alike if (value := _value(gpu, fact)) is not None]
            counts = Counter(value for _, value in known)
            devices = defaultdict[tuple[str, str | float], list[int | None]](list)
            for gpu, value in known:
                devices[gpu.node, value].append(gpu.device)
            for (node, value), own in devices.items():
                usual = max(counts.keys() - {value}, key=lambda v: (counts[v], v), default=None)
                if usual is None or counts[usual] < counts[value]:
                    continue
                whole = len(own) == sum(gpu.node == node for gpu in alike)
                place = Place(node, own[0] if len(own) == 1 and not whole else None)
                some = f" on devices {listed(own)}" * (len(own) > 1 and not whole)
                others = f"{counted(counts[usual], 'other GPU')} of this model"
                text = f"{value}{some}, against {usual} on {others}"
                worse = fact in _MORE_IS_BETTER and float(value) < float(usual)
                yield Change(fact, place, one_line(text), REGRESSED if worse else ODD)


def _value(gpu: Gpu, fact: str) -> str | float | None:
    value: str | float | None = gpu.readings.get(fact)
    if fact == "driver" and not value:
        value = gpu.machine.get("versions", {}).get("driver")
    asleep = fact == "pcie_width" and gpu.readings.get("idle")
    return None if asleep or value == "unknown" else value
