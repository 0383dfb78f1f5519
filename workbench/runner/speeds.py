"""A measured step's speed, to compare with other GPUs' and other rounds'."""

from collections.abc import Mapping
from typing import Any

from workbench.findings.finding import Finding
from workbench.runner.events import CaseResult, StepResult, finding_data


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
