"""A figure over time, in memory that does not grow with the time."""

import math

from workbench.runner.events import SeriesData

_MOST_POINTS = 256


class Series:
    """When it is full, each two points become their mean. The extremes stay exact."""

    def __init__(self) -> None:
        self._sums: list[tuple[int, float, float]] = []  # a count, and its times and values
        self._per_point = 1
        self._least, self._most = math.inf, -math.inf

    def add(self, at: float, value: float) -> None:
        self._least, self._most = min(self._least, value), max(self._most, value)
        sums = self._sums
        if sums and sums[-1][0] < self._per_point:
            sums[-1] = _merged(sums[-1], (1, at, value))
            return
        if len(sums) == _MOST_POINTS:
            sums[:] = map(_merged, sums[::2], sums[1::2])
            self._per_point *= 2
        sums.append((1, at, value))

    def data(self) -> SeriesData:
        points = [[round(at / n, 2), float(f"{value / n:.5g}")] for n, at, value in self._sums[:]]
        return {"min": self._least, "max": self._most, "points": points}


def _merged(a: tuple[int, float, float], b: tuple[int, float, float]) -> tuple[int, float, float]:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]
