"""From a long scenario that disagrees to a short one that fails under `workbench run`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from workbench.fuzz.reference import Defect, Disagreement, replay
from workbench.fuzz.script import Step
from workbench.fuzz.state import BYTES
from workbench.fuzz.target import Target, compare

_MOST_TRIALS = 1000
_COSTLY = ("crash", "timeout", "driver-error")  # each costs a new worker
_AS_A_STEP = {"bytes": "mismatch", "facts": "check-failed"}


class Failure(NamedTuple):
    steps: list[Step]
    disagreement: Disagreement


class Shrinker:
    def __init__(self, target: Target, failure: Failure) -> None:
        self._target = target
        self._best = failure
        self._tried: set[str] = set()
        self._left = _MOST_TRIALS

    def shrink(self) -> Failure | None:
        """None if the case does not disagree again."""
        if not self._accept(self._best.steps):
            return None
        if self._best.disagreement.kind in _COSTLY:
            self._cut_ends()
        self._reduce()
        if self._best.disagreement.name and any(map(self._accept_failing, self._with_assertion())):
            self._reduce()
        return self._best

    def _cut_ends(self) -> None:
        """Only a trial that fails costs a worker, so the shortest ones, which pass, come first."""
        steps = self._best.steps
        any(self._try(steps[:count]) for count in range(1, len(steps)))
        steps = self._best.steps
        any(self._try(steps[-count:]) for count in range(1, len(steps)))

    def _reduce(self) -> None:
        before = None
        while before != self._best.steps and self._left > 0:
            before = self._best.steps
            self._drop_steps()
            self._simplify_steps()

    def _drop_steps(self) -> None:
        """From the end, in ever smaller runs. What needed a dropped step goes with it."""
        size = len(self._best.steps)
        while size := size // 2:
            end = len(self._best.steps)
            while (end := min(end, len(steps := self._best.steps))) > 0 and self._left > 0:
                self._try([*steps[: max(0, end - size)], *steps[end:]])
                end -= size

    def _simplify_steps(self) -> None:
        at = 0
        while at < len(steps := self._best.steps) and self._left > 0:
            others = ([*steps[:at], step, *steps[at + 1 :]] for step in _simpler(steps[at]))
            at += not any(map(self._try, others))

    def _try(self, steps: Sequence[Step]) -> bool:
        # Once a step fails by itself, that is worth keeping: the file then needs no fuzzer.
        return self._accept(steps, failing=not self._best.disagreement.name)

    def _accept_failing(self, steps: Sequence[Step]) -> bool:
        return self._accept(steps, failing=True)

    def _accept(self, steps: Sequence[Step], *, failing: bool = False) -> bool:
        try:
            expected = replay(self._target.layout, steps)
        except Defect as defect:
            if alike := self._is_alike(defect.disagreement):
                self._best = Failure(defect.steps, defect.disagreement)
            return alike
        if (key := str(expected.steps)) in self._tried:
            return False
        self._tried.add(key)
        # On a GPU a race can be lost by luck, and the file should fail every time.
        for _ in range(1 if self._target.machine["simulated"] else 3):
            found = compare(expected.state, self._target.observe(expected))
            self._left -= 1
            if found and found.kind in _COSTLY:
                self._left -= 20
            if not found or (failing and found.name) or not self._is_alike(found):
                return False
            if found.kind in _COSTLY:
                break
        assert found
        self._best = Failure(expected.steps, found)
        return True

    def _is_alike(self, found: Disagreement) -> bool:
        """Another kind of fault must not take the place of the one that is being shrunk."""
        kinds = (found.kind, self._best.disagreement.kind)
        return len({_AS_A_STEP.get(kind, kind) for kind in kinds}) == 1

    def _with_assertion(self) -> Iterator[list[Step]]:
        """The steps, and then each way to assert what the simulator ends with."""
        steps, (_, _, name, fact) = self._best
        expected = replay(self._target.layout, steps, in_full=name)
        wanted = expected.state[name][fact]
        if fact != BYTES:
            yield [*steps, Step("check", {"of": name, fact: wanted})]
            return
        got = self._target.observe(expected, in_full=name)
        if isinstance(got, Disagreement):
            return
        right, seen = bytes.fromhex(wanted), bytes.fromhex(got[name][BYTES])
        wrong = [at for at, (a, b) in enumerate(zip(right, seen, strict=True)) if a != b]
        devices = range(len(self._target.layout.devices))
        waits = [Step("device.sync", {"device": device}) for device in devices]
        for at in wrong[len(wrong) // 2 :][:1]:
            claim = {"buffer": name, "pattern": [right[at]], "offset": at, "size": 1}
            for device in devices:
                verify = Step("verify", claim | {"stream": "default", "device": device})
                yield [*steps, *waits, verify]


def _simpler(step: Step) -> Iterator[Step]:
    if step.assumes:
        return
    if step.measured:
        yield step._replace(measured=False)
    for keys in (("stream", "device"), ("offset", "size"), *((key,) for key in step.args)):
        if all(key in step.args for key in keys):
            yield step._replace(args={k: v for k, v in step.args.items() if k not in keys})
    for key, value in step.args.items():
        yield from (step._replace(args=step.args | {key: less}) for less in _less(key, value))


def _less(key: str, value: Any) -> list[Any]:
    if key in ("count", "size") and value > 16:
        return [16, value // 16 * 8]
    if isinstance(value, list) and key in ("buffer", "resident", "mapped") and len(value) > 1:
        return [value[:-1], value[1:]]
    return []
