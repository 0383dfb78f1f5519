"""A burn-in's rounds, folded into one row for each case and place, so that memory stays flat."""

import statistics
import time
from collections import defaultdict, deque
from collections.abc import Iterator

from workbench.node.verdicts import FAULTS, LEAST_ROUNDS
from workbench.runner.events import RANKS, CaseEvent, CaseResult, Progress, StepResult
from workbench.runner.speeds import fail_as_slow, limit_of, speed_of
from workbench.runner.telemetry import Series

_SAG = 0.1
_ENDS = 5  # how many of the first and of the last rounds are compared


class _History:
    """One measured step's speeds."""

    def __init__(self) -> None:
        self.series = Series()
        self.unit = ""
        self._first: list[float] = []
        self._last = deque[float](maxlen=_ENDS)
        self._count = 0

    def add(self, at: float, speed: float, unit: str) -> None:
        self.series.add(at, speed)
        self._first += [speed] * (self._count < _ENDS)
        self._last.append(speed)
        self._count, self.unit = self._count + 1, unit

    def sag(self, most: float) -> str | None:
        """Every late round must be slow, compared with a speed that two early ones reached."""
        if self._count < LEAST_ROUNDS:
            return None
        count = min(self._count // 2, _ENDS)
        early, late = self._first[:count], list(self._last)[-count:]
        before, after = sorted(early)[-2], statistics.median(late)
        if max(late) >= before * (1 - most):
            return None
        return (
            f"it sagged by {1 - after / before:.0%} over {self._count} rounds, from {before:.4g} "
            f"to {after:.4g} {self.unit}, and the limit is {most:.0%}"
        )


class _Row:
    """It keeps the events of the first of its worst rounds, or else of its last."""

    def __init__(self) -> None:
        self.rounds = self.failed = 0
        self.running: list[CaseEvent] = []
        self._kept: list[CaseEvent] = []
        self._result: CaseResult | None = None
        self._histories = defaultdict[int, _History](_History)

    def finish(self, result: CaseResult, at: float) -> None:
        failed = result["status"] in ("failed", "error")
        self.rounds, self.failed = self.rounds + 1, self.failed + failed
        if failed:
            result["round"] = self.rounds
        kept = self._result
        if not kept or _severity(result) > _severity(kept) or not any(_severity(kept)):
            self._kept, self._result = self.running, result
        self.running = []
        for index, step in enumerate(result["steps"]):
            if speed := speed_of(step["metrics"]):
                self._histories[index].add(at, *speed)

    def events(self) -> list[CaseEvent]:
        if result := self._result:
            result["rounds"], result["failed_rounds"] = self.rounds, self.failed
            for index, step in enumerate(result["steps"]):
                if history := self._histories.get(index):
                    step["history"] = {**history.series.data(), "unit": history.unit}
                    if (most := _sag_limit(step)) is not None and (sag := history.sag(most)):
                        fail_as_slow(result, step, sag, "check the GPU's cooling and clocks")
        return self._kept


def _sag_limit(step: StepResult) -> float | None:
    """One timing a round is too noisy to judge, unless the step asks for that."""
    limit = limit_of(step["metrics"], "max_sag")
    return _SAG if limit is None and step["metrics"].get("runs", 1) > 1 else limit


def _severity(result: CaseResult) -> tuple[int, int]:
    """Nothing replaces the first fault, which later ones may only follow from."""
    if result["finding"] and result["finding"]["kind"] in FAULTS:
        return len(RANKS), 0
    return RANKS[result["status"]], sum("unjudged" in step for step in result["steps"])


class Rounds:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._rows = defaultdict[int, _Row](_Row)

    def add(self, event: CaseEvent) -> Progress | None:
        row = self._rows[event["case"]]
        row.running.append(event)
        if event["type"] != "case_finished":
            return None
        failed = row.failed
        row.finish(event["result"], time.monotonic() - self._began)
        first_failure = event["result"] if row.failed and not failed else None
        return {"type": "progress", "round": row.rounds, "first_failure": first_failure}

    def events(self) -> Iterator[CaseEvent]:
        for index in sorted(self._rows):
            yield from self._rows[index].events()
