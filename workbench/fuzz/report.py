"""What a campaign shows and saves."""

import sys
import textwrap
import time
from collections.abc import Sequence
from typing import Any

from workbench.base.text import counted
from workbench.fuzz.campaign import Outcome, Tally
from workbench.fuzz.reference import registry
from workbench.fuzz.script import scenario
from workbench.fuzz.state import BYTES
from workbench.fuzz.target import Target

_FROM_THE_DRIVER = (BYTES, "readers", "writers")


class Progress:
    """One line on a terminal, and a line every few seconds in a log."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._live = sys.stderr.isatty()
        self._began = self._shown = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def show(self, tally: Tally) -> None:
        due = time.monotonic() - self._shown > (0.1 if self._live else 5)
        if due or tally.cases in (1, self._total):
            self._shown = time.monotonic()
            line = f"{tally.cases} of {self._total} cases, {len(tally.failures)} disagree"
            print(line, end="\r" if self._live else "\n", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._live:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def summary(tally: Tally, seconds: float) -> str:
    known = [name for name, operation in registry().operations.items() if operation.built_in]
    used = tally.operations
    covered = ", ".join(f"{name}={used[name]}" for name in known if used[name])
    lines = [f"covered {len(used)} of {len(known)} operations: {covered}"]
    if missed := [name for name in known if not used[name]]:
        lines.append(f"not covered: {', '.join(missed)}")
    lines = [textwrap.fill(line, 100, subsequent_indent="  ") for line in lines]
    lines.append(f"two streams in flight: {tally.concurrent} of {counted(tally.cases, 'case')}")
    verdict = counted(len(tally.failures), "disagreement")
    lines.append(
        f"{counted(tally.cases, 'case')}, {used.total()} steps, {verdict}, {seconds:.1f} s"
    )
    return "\n".join(lines)


def reproducer(target: Target, seed: int, failure: Outcome) -> str:
    assert failure.disagreement
    kind, message, _, _ = failure.disagreement
    devices = [0]
    for step in failure.steps:
        for key in ("device", "from", "to", "location", "locations", "resident", "mapped"):
            given = step.args.get(key)
            devices += [d for d in (given if type(given) is list else [given]) if type(d) is int]
    return scenario(
        failure.steps,
        name=f"fuzz seed {seed} case {failure.number}",
        description=f"On {target.title}: {kind}: {message}",
        requires={"vendor": target.layout.vendor, "devices": max(devices) + 1},
    )


def record(target: Target, seed: int, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The scenarios, each with those parts of its final state that the back end gave."""
    machine = {key: target.machine[key] for key in ("backend", "simulated", "vendor", "versions")}
    cases = [
        {
            "number": outcome.number,
            "steps": list(map(str, outcome.steps)),
            "final": {
                name: {fact: known[fact] for fact in _FROM_THE_DRIVER if fact in known}
                for name, known in outcome.state.items()
                if BYTES in known
            },
        }
        for outcome in outcomes
        if outcome.state
    ]
    cards = [device.name for device in target.layout.devices]
    return {"format": 1, **machine, "cards": cards, "seed": seed, "cases": cases}
