"""What the monitor needs of a vendor's library. Anywhere, None is what the GPU does not report."""

from typing import Any, Protocol

Values = dict[str, Any]


class Absent(Exception):
    """The library is not installed, does not start, or does not know this GPU."""


class Lost(Exception):
    """The library knows the GPU, and can no longer reach it."""


class Gpu(Protocol):
    def identity(self) -> Values: ...
    def sensors(self) -> Values: ...
    def state(self) -> Values: ...

    def counters(self) -> Values:
        """Totals, from whenever the driver began to count."""

    def throttle_reasons(self) -> set[str] | None:
        """Those that hold now."""

    def throttle_times(self) -> Values:
        """For each reason, a total that grows while it holds."""

    def events(self) -> list[int | str] | None:
        """The Xids, or AMD's faults and resets, since the last call."""

    def close(self) -> None: ...
