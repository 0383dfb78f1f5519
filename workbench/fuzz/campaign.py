"""Many cases, in order, over one worker or several."""

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from workbench.fuzz.moves import generate
from workbench.fuzz.reference import Defect, Disagreement
from workbench.fuzz.script import Step
from workbench.fuzz.state import State
from workbench.fuzz.target import Target, compare

_AHEAD = 32  # cases queued for each job, so that one slow case holds up no other job


class Outcome(NamedTuple):
    number: int
    steps: list[Step]
    disagreement: Disagreement | None
    concurrent: bool = False
    state: State | None = None  # as the back end under test gave it


@dataclass
class Tally:
    cases: int = 0
    concurrent: int = 0
    operations: Counter[str] = field(default_factory=Counter)
    failures: list[Outcome] = field(default_factory=list)

    def add(self, outcome: Outcome) -> None:
        self.cases += 1
        self.concurrent += outcome.concurrent
        self.operations.update(step.op for step in outcome.steps)
        if outcome.disagreement:
            self.failures.append(outcome)


def run_one(target: Target, seed: int, number: int) -> Outcome:
    try:
        expected = generate(target.layout, seed, number)
    except Defect as defect:
        return Outcome(number, defect.steps, defect.disagreement)
    got = target.observe(expected)
    state = None if isinstance(got, Disagreement) else got
    return Outcome(number, expected.steps, compare(expected.state, got), expected.concurrent, state)


def outcomes(
    target: Target, seed: int, numbers: range, jobs: int
) -> Generator[Outcome, None, None]:
    if jobs == 1:
        yield from (run_one(target, seed, number) for number in numbers)
        return
    # Generating costs about as much as running, so each job is a process with a worker of its own.
    context = multiprocessing.get_context("spawn")
    watched, lifeline = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(jobs, context, _start_job, (watched,))
    plugins = tuple(target.plugins)
    queued: deque[Future[Outcome]] = deque()
    with watched, lifeline:
        try:
            for number in numbers:
                queued.append(pool.submit(_in_job, target.backend, plugins, seed, number))
                if len(queued) > _AHEAD * jobs:
                    yield queued.popleft().result()
            while queued:
                yield queued.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _start_job(watched: Connection) -> None:
    """A job ends with its lifeline: a pool whose shutdown is interrupted would leave it waiting."""

    def watch() -> None:
        watched.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


_own_target = cache(Target)


def _in_job(backend: str, plugins: Sequence[Path], seed: int, number: int) -> Outcome:
    return run_one(_own_target(backend, plugins), seed, number)
