"""What changed between two runs, or differs among the nodes and devices of one."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from workbench.reports.samples import RANKS, Place, Run, Sample, Speed, typical
from workbench.text import time_text


class Change(NamedTuple):
    case: str
    place: Place
    text: str
    worse: bool


_Found = Iterator[tuple[str, bool]]


def between(before: Run, after: Run, tolerance: float) -> Iterator[Change]:
    for case in before | after:
        old, new = before.get(case, {}), after.get(case, {})
        for place, sample in new.items():
            for text, worse in _against(_counterparts(old, place), sample, tolerance):
                yield Change(case, place, text, worse)
        for place, sample in old.items():
            if _is_gone(place, old, new):
                yield Change(
                    case, place, f"{sample.verdict} -> not run", sample.status != "skipped"
                )


def _counterparts(samples: Mapping[Place, Sample], place: Place) -> list[Sample]:
    """The same place, else the same device of other nodes, else all there are."""
    if place in samples:
        return [samples[place]]
    alike = [sample for other, sample in samples.items() if other.device == place.device]
    return alike or list(samples.values())


def _is_gone(place: Place, old: Mapping[Place, Sample], new: Mapping[Place, Sample]) -> bool:
    """Other machines may stand in for those of the first run, but not fewer of them."""
    return place not in new and len(new) < len(old)


def _against(old: Sequence[Sample], new: Sample, tolerance: float) -> _Found:
    if not old:
        yield f"new: {new.verdict}", RANKS[new.status] > RANKS["skipped"]
        return
    best = min(old, key=lambda sample: RANKS[sample.status])
    if new.verdict != best.verdict:
        yield f"{best.verdict} -> {new.verdict}", RANKS[new.status] > RANKS[best.status]
    if new.simulated and not any(sample.simulated for sample in old):
        yield "ran on a GPU -> simulated", True
    for name in dict.fromkeys(name for sample in old for name in sample.speeds):
        if name in new.speeds:
            usual, own = _usual(old, name), typical(new.speeds[name])
            if _moved(usual, own, tolerance):
                text = f"{name}: {_shown(usual)} -> {_shown(own)} ({_percent(usual, own)})"
                yield text, own.value < usual.value
        elif new.status == "passed" and not new.simulated:
            yield f"{name}: no longer measured", True


def among(run: Run, tolerance: float) -> Iterator[Change]:
    nodes = {place.node for samples in run.values() for place in samples}
    for case, samples in run.items():
        everywhere = nodes == {place.node for place in samples}
        for place, sample in samples.items():
            if not everywhere and RANKS[sample.status] > RANKS["skipped"]:  # as for a missing card
                yield Change(case, place, sample.verdict, True)
                continue
            others = [other for other in samples.values() if other is not sample]
            for text, worse in _apart(others, sample, tolerance):
                yield Change(case, place, text, worse)


def _apart(others: Sequence[Sample], own: Sample, tolerance: float) -> _Found:
    if better := [other for other in others if RANKS[other.status] < RANKS[own.status]]:
        yield f"{own.verdict}, unlike {len(better)} of the {len(others)} others", True
    if own.simulated and not all(other.simulated for other in others):
        yield "simulated, while others ran on a GPU", True
    for name, speeds in own.speeds.items():
        # Another model of GPU is not slow for being what it is.
        if peers := [
            other for other in others if other.model == own.model and name in other.speeds
        ]:
            usual, speed = _usual(peers, name), typical(speeds)
            if speed.value < usual.value and _moved(usual, speed, tolerance):
                shown = f"{_shown(speed)} against {_shown(usual)} on the others"
                yield f"{name}: {shown} ({_percent(usual, speed)})", True


def _usual(samples: Sequence[Sample], name: str) -> Speed:
    """How places differ is what is looked for, so it does not widen the spread."""
    speeds = [typical(sample.speeds[name]) for sample in samples if name in sample.speeds]
    value = statistics.median(speed.value for speed in speeds)
    return Speed(value, statistics.median(speed.spread for speed in speeds), speeds[0].is_rate)


def _moved(old: Speed, new: Speed, tolerance: float) -> bool:
    return abs(new.value / old.value - 1) > max(tolerance, old.spread + new.spread)


def _shown(speed: Speed) -> str:
    return f"{speed.value:,.1f} GB/s" if speed.is_rate else time_text(1 / speed.value)


def _percent(old: Speed, new: Speed) -> str:
    change = new.value / old.value - 1
    return f"{abs(change):.1%} {'faster' if change > 0 else 'slower'}"
