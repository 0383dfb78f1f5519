"""What the monitor needs of a vendor's library. Anywhere, None is what the GPU does not report."""

from typing import Any, Literal, Protocol

Values = dict[str, Any]
Check = Literal[
    "lost", "ecc", "remapped_rows", "xids", "recovery", "temperature", "throttled", "pcie",
    "nvlink", "fabric", "queries",
]  # fmt: skip

TRIES = 2  # of a query that fails. A burn-in makes very many, and one may meet a busy driver.


def credible(limit: int | None) -> int | None:
    """A driver that has no temperature limit may give 0 or 255 for it."""
    return limit if limit is not None and 50 <= limit <= 150 else None


class Absent(Exception):
    """The library is not installed, does not start, or does not know this GPU."""


class Lost(Exception):
    """The library knows the GPU, and can no longer reach it."""


class Gpu(Protocol):
    # For each check, the first of its queries that failed. "Not supported" is no failure.
    failed: dict[Check, str]

    def identity(self) -> Values: ...
    def sensors(self) -> Values: ...
    def state(self) -> Values: ...
    def link(self) -> Values: ...

    def temperature_limits(self) -> Values:
        """The temperatures at which the GPU slows down to protect itself."""

    def counters(self) -> Values:
        """Totals, from whenever the driver began to count."""

    def throttle_reasons(self) -> set[str] | None:
        """Those that hold now."""

    def throttle_times(self) -> Values:
        """For each reason, a total that grows while it holds."""

    def listen(self) -> None:
        """Start to collect events, until `close`."""

    def events(self) -> list[int | str] | None:
        """The Xids, or AMD's faults and resets, since the last call. None if some may be lost."""

    def close(self) -> None: ...
