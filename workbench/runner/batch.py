"""Running cases from start to end."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.runner import events
from workbench.runner.events import Event, Listener
from workbench.runner.session import Session
from workbench.runner.suite import UsageError
from workbench.runner.worker import Worker
from workbench.scenario.loader import Case


@dataclass(frozen=True)
class Options:
    strict: bool = False
    unchecked: bool = False
    stop_early: bool = False
    detail: bool = False  # whether a listener wants every step, with what it changed


def run_case(
    worker: Worker, case: Case, index: int, options: Options, listener: Listener
) -> dict[str, Any]:
    session = Session(worker, case, listener, index, detail=options.detail, strict=options.strict)
    session.open()
    session.advance()
    result = session.close()
    for step, number in session.hazards.items() if options.unchecked else ():
        result["steps"][step]["driver"] = _ask_driver(worker, case, number)
    listener({"type": "case_finished", "case": index, "result": result})
    return result


def _ask_driver(worker: Worker, case: Case, number: int) -> str:
    """Run the case again up to one hazard, and let that one through.

    Each gets a fresh worker: what the driver does cannot colour a verdict or the next answer.
    """
    worker.stop()
    session = Session(worker, case, lambda event: None)
    session.open(unchecked=number)
    session.advance()
    worker.stop()
    worker.output()
    return session.driver_said or "not asked"


def run_batch(
    worker: Worker, cases: Sequence[Case], options: Options, listeners: Sequence[Listener]
) -> list[dict[str, Any]]:
    """`run_finished` is sent whatever happens, so that reports hold what did finish."""

    def tell(event: Event) -> None:
        for listener in listeners:
            listener(event)

    machine = worker.ready()
    if options.unchecked and machine["simulated"]:
        raise UsageError("--unchecked asks a real driver, and this is the simulator")
    began, interrupted = time.perf_counter(), True
    results: list[dict[str, Any]] = []
    try:
        tell({"type": "run_started", "machine": machine, "cases": list(map(events.heading, cases))})
        for index, case in enumerate(cases):
            results.append(run_case(worker, case, index, options, tell))
            if options.stop_early and results[-1]["status"] in ("failed", "error"):
                break
        interrupted = False
    finally:
        worker.kill()
        summary, seconds = events.summarize(results), time.perf_counter() - began
        tell(
            {
                "type": "run_finished",
                "summary": summary,
                "seconds": seconds,
                "interrupted": interrupted,
            }
        )
    return results
