"""A measured step's speed, and comparing it with other GPUs' and other rounds'."""

import statistics
from collections.abc import Mapping
from typing import Any

from workbench.findings.finding import Finding
from workbench.runner.events import (
    CaseEvent,
    CaseListener,
    CaseResult,
    MachineData,
    StepResult,
    finding_data,
)


def speed_of(metrics: Mapping[str, Any]) -> tuple[float, str] | None:
    """With its unit. Higher is faster."""
    if "timer" not in metrics or not metrics.get("seconds"):
        return None
    if metrics.get("tflop_per_s"):
        return metrics["tflop_per_s"], "TFLOP/s"
    if metrics.get("gb_per_s"):
        return metrics["gb_per_s"], "GB/s"
    return 1 / metrics["seconds"], "a second"


def limit_of(metrics: Mapping[str, Any], name: str) -> float | None:
    limits = metrics.get("limits")
    return limits.get(name) if isinstance(limits, dict) else None


def fail_as_slow(result: CaseResult, step: StepResult, message: str, hint: str) -> None:
    """A finding that the case has already stays its own."""
    if step["status"] == "passed" and not step["finding"]:
        finding = finding_data(Finding("too-slow", message, hint=hint), step["line"])
        step["status"], step["finding"] = "failed", finding
        if result["status"] in ("passed", "skipped"):
            result["status"], result["finding"], result["reason"] = "failed", finding, None


class AmongDevices:
    """Holds back the rows of a case that has this limit, until all devices have run it."""

    def __init__(self, machine: MachineData, listener: CaseListener) -> None:
        self._models = [device["name"] for device in machine["devices"]]
        self._listener = listener
        self._held: list[CaseEvent] = []

    def __call__(self, event: CaseEvent) -> None:
        self._held.append(event)
        if event["type"] == "case_finished":
            steps = (step for result in self._results() for step in result["steps"])
            limited = any(limit_of(step["metrics"], "min_of_median") for step in steps)
            if not limited or event["result"].get("device") in (None, len(self._models) - 1):
                self.flush()

    def _results(self) -> list[CaseResult]:
        return [event["result"] for event in self._held if event["type"] == "case_finished"]

    def flush(self) -> None:
        results = [result for result in self._results() if "device" in result]
        for result in results:
            model = self._models[result["device"]]
            alike = [r for r in results if r is not result and self._models[r["device"]] == model]
            _judge(result, alike)
        held, self._held = self._held, []
        for event in held:
            self._listener(event)


def _judge(result: CaseResult, others: list[CaseResult]) -> None:
    for at, step in enumerate(result["steps"]):
        least, own = limit_of(step["metrics"], "min_of_median"), speed_of(step["metrics"])
        speeds = [found[0] for r in others if (found := speed_of(r["steps"][at]["metrics"]))]
        if least and own and speeds and own[0] < least * (usual := statistics.median(speeds)):
            message = (
                f"it ran at {own[0]:.4g} {own[1]}, which is {own[0] / usual:.0%} "
                f"of the other GPUs' {usual:.4g}, under {least:.0%}"
            )
            fail_as_slow(result, step, message, "check this GPU's clocks, cooling and link")
