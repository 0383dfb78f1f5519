"""How samples of queued work are taken and summed up."""

import statistics
from collections.abc import Sequence

# Before a timed stretch the stream is kept busy, for long enough to queue the whole stretch.
_GATE = 200e-6
_GATE_PER_CALL = 40e-6
_MOST_GATE = 20e-3
_SAMPLE = 2e-3  # short work is batched up to this, so that the events' own cost vanishes
_MOST_BATCH = 8


def gate_time(calls: int = 0) -> float:
    return min(_GATE + _GATE_PER_CALL * calls, _MOST_GATE)


def batch_size(seconds: float) -> int:
    return max(1, min(_MOST_BATCH, round(_SAMPLE / max(seconds, 1e-9))))


def spread(samples: Sequence[float]) -> float:
    """The interquartile range, as a share of the median."""
    if len(samples) < 2:
        return 0.0
    low, middle, high = statistics.quantiles(samples, method="inclusive")
    return (high - low) / middle
