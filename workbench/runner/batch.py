"""Running cases from start to end."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from workbench.base.errors import BackendUnavailable, UsageError
from workbench.base.text import counted
from workbench.context.monitors import Monitor
from workbench.findings.finding import Finding
from workbench.runner.events import CaseEvent, CaseListener, CaseResult, Listener, MachineData
from workbench.runner.rows import Repeated, Row, error_events, own_heading, plan
from workbench.runner.session import Session
from workbench.runner.speeds import AmongDevices
from workbench.runner.telemetry import Telemetry
from workbench.runner.worker import Worker, WorkerLost
from workbench.scenario.loader import Case

if TYPE_CHECKING:
    from workbench.runner.jobs import RunRow

Monitors = Callable[[], Sequence[type[Monitor]]]  # asked only if the run needs them

_PROBE_TIMEOUT = 60.0


@dataclass(frozen=True)
class Options:
    strict: bool = False
    unchecked: bool = False
    stop_early: bool = False
    detail: bool = False  # whether a listener wants every step, with what it changed
    count: int = 1
    jobs: int = 1  # 0 is one for each device
    each_device: bool = False
    expect_devices: int = 0
    duration: float = 0.0  # of a burn-in
    telemetry: bool = False
    accept: bool = False


def run_case(
    worker: Worker, case: Case, index: int, options: Options, listener: CaseListener
) -> CaseResult:
    return _run_row(options, None, worker, Row(case), index, listener)


def _run_row(
    options: Options,
    telemetry: Telemetry | None,
    worker: Worker,
    row: Row,
    index: int,
    listener: CaseListener,
) -> CaseResult:
    def label(event: CaseEvent) -> None:
        if event["type"] == "case_started":
            event["heading"] = row.heading
        listener(event)

    session = Session(worker, row.case, label, index, detail=options.detail, strict=options.strict)
    session.open(earlier=telemetry.readings() if telemetry and row.case.readings else None)
    session.advance()
    result: CaseResult = {**session.close(), **row.labels}
    for step, number in session.hazards.items() if options.unchecked else ():
        result["steps"][step]["driver"] = _ask_driver(worker, row.case, number)
    # Beside other jobs, the driver's figure would include their allocations.
    if row.round and options.jobs == 1 and not result["simulated"]:
        _add_free_memory(result, worker, row.device)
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


def _add_free_memory(result: CaseResult, worker: Worker, only: int | None) -> None:
    """What the driver has free on each device, and which process asked."""
    with suppress(BackendUnavailable, WorkerLost):  # the next case will report it
        worker.ready()
        reply = worker.call("free_memory", on_event=lambda event: None, timeout=_PROBE_TIMEOUT)
        free = enumerate(reply["free"]) if only is None else [(only, reply["free"][0])]
        result["free_memory"] = {str(device): size for device, size in free}
        result["pid"] = reply["pid"]


def run_machine(
    worker: Worker, cases: Sequence[Case], options: Options, listener: Listener, monitors: Monitors
) -> None:
    """One machine's part of a run: all its events but `run_finished`."""
    machine = worker.ready()
    if options.unchecked and machine["simulated"]:
        raise UsageError("--unchecked asks a real driver, and this is the simulator")
    rows = plan(cases, options.count, len(machine["devices"]) if options.each_device else 0)
    lacking = _missing_devices(machine, options.expect_devices)
    own = [own_heading(f"has {counted(options.expect_devices, 'GPU')}")] if lacking else []
    wanted = not machine["simulated"] and (options.telemetry or any(c.readings for c in cases))
    with ExitStack() as end:
        listener({
            "type": "run_started", "machine": machine, "cases": own + [row.heading for row in rows]
        })  # fmt: skip
        telemetry = Telemetry(monitors() if wanted else (), machine, listener)
        end.callback(telemetry.close)
        end.callback(worker.kill)
        for event in error_events(own[0], machine, lacking, 0) if lacking else ():
            listener(event)
        if lacking and options.stop_early:
            return
        send: CaseListener = listener
        if options.each_device:
            send = among = AmongDevices(machine, listener)
            end.callback(among.flush)
        rounds = Repeated(rows, len(own), options.duration)

        def on_event(event: CaseEvent) -> None:
            send(rounds.numbered(event))
            if event["type"] == "case_finished":
                telemetry.send_if_due()

        options = replace(options, jobs=options.jobs or len(machine["devices"]))
        _run_rows(worker, rounds, options, partial(_run_row, options, telemetry), on_event)


def _run_rows(
    worker: Worker, rows: Iterable[Row], options: Options, run_row: "RunRow", listener: CaseListener
) -> None:
    if options.jobs > 1 or options.each_device:
        from workbench.runner.jobs import Pool  # a plain run starts sooner without its threads

        Pool(worker, options.jobs, run_row, stop_early=options.stop_early).run(rows, listener)
        return
    for index, row in enumerate(rows):
        status = run_row(worker, row, index, listener)["status"]
        if options.stop_early and status in ("failed", "error"):
            return


def _missing_devices(machine: MachineData, expected: int) -> Finding | None:
    real = 0 if machine["simulated"] else len(machine["devices"])
    if real >= expected:
        return None
    found = "only the simulator" if machine["simulated"] else counted(real, "GPU")
    return Finding(
        "driver-error",
        f"{machine['host']} has {found}, and --expect-devices asks for {expected}",
        hint="check the cards, the driver, and CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES",
    )
