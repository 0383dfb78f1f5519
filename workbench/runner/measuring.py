"""Measuring a step, and holding the result against its limits."""

import gc
from collections.abc import Mapping
from typing import Any

from workbench.base.text import time_text
from workbench.context.core import Core
from workbench.context.meter import Meter
from workbench.findings.finding import Finding
from workbench.scenario.settings import Measure, Share


class Measured:
    def __init__(self, core: Core, measure: Measure | None, *, loop: bool) -> None:
        self._core, self._measure, self._loop = core, measure, loop
        self._meter: Meter | None = None

    def __enter__(self) -> "Measured":
        core = self._core
        if self._measure:
            core.check_unsafe("measuring", waits=True)
            # The meter's own kernel and a plugin's first context must not count as the step's time.
            for index in list(core.free_at_start) or [0]:
                core.compute.warm_up(core.device(index).default)
            core.drain()
            gc.disable()  # a collection stalls the host for tens of milliseconds
            runs, warmup = self._measure.runs, self._measure.warmup
            self._meter = Meter(core.driver, lambda: core.site.step, runs, warmup, loop=self._loop)
            core.meters.append(self._meter)
        return self

    def abandon(self) -> None:
        self._measure = None

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        core, meter, measure = self._core, self._meter, self._measure
        if not meter or meter not in core.meters:
            return
        core.meters.remove(meter)
        try:
            if error or not measure:
                return
            core.check_unsafe("measuring", waits=True)
            core.notes.metrics = {**meter.finish(core.drain), **core.notes.metrics}
        finally:
            meter.close()
            if not core.meters:
                gc.enable()
        # These two are judged by the run, which has the other GPUs' and the other rounds' figures.
        later = {"min_of_median": measure.min_of_median, "max_sag": measure.max_sag}
        if limits := {name: value for name, value in later.items() if value is not None}:
            core.notes.metrics = {**core.notes.metrics, "limits": limits}
        if not core.driver.has_clock and has_limits(measure):
            core.notes.unjudged = core.notes.unjudged or "the simulator cannot judge a speed limit"
            core.notes.blind_to += ("too-slow",)
        elif core.driver.has_clock:
            if isinstance(measure.min_rate, Share) and not core.driver.devices[0].peak_bandwidth:
                message = "this GPU's peak bandwidth is not known"
                raise Finding("unsupported", message, hint="give min_rate in GB/s")
            check_limits(measure, core.notes.metrics)


def has_limits(measure: Measure) -> bool:
    limits = measure.min_rate, measure.max_time, measure.min_overlap, measure.min_of_median
    return any(limits) or measure.max_sag is not None


def check_limits(measure: Measure, metrics: Mapping[str, Any]) -> None:
    """A step that times parts of its own lists them under `transfers`, and each must keep up."""
    for part in metrics.get("transfers") or [metrics]:
        if measure.min_rate and "seconds" in part:
            _check_rate(measure.min_rate, part)
    if measure.max_time and metrics["seconds"] > measure.max_time:
        took, limit = time_text(metrics["seconds"]), time_text(measure.max_time)
        raise Finding("too-slow", f"it took {took}, over the limit of {limit}")
    if measure.min_overlap and (overlap := metrics.get("overlap", 0)) < measure.min_overlap:
        raise Finding(
            "too-slow",
            f"the streams overlap {overlap:.2f} times, under {measure.min_overlap:g}",
            hint=metrics.get("note") or "look for waits, default-stream work and pageable copies",
        )


def _check_rate(least: float, metrics: Mapping[str, Any]) -> None:
    subject, rate = metrics.get("name", "it"), metrics["gb_per_s"]
    if not metrics["bytes"]:
        raise Finding("invalid-argument", "this step moves no bytes, so it has no rate")
    if not isinstance(least, Share):
        if rate * 1e9 < least:
            raise Finding(
                "too-slow", f"{subject} ran at {rate:.4g} GB/s, under {least / 1e9:.4g} GB/s"
            )
    elif "share_of_peak" not in metrics:
        raise Finding(
            "invalid-argument",
            "a share of the peak holds only for work within one device's memory",
            hint="give min_rate in GB/s",
        )
    elif (share := metrics["share_of_peak"]) < least:
        message = f"{subject} reached {share:.1%} of the peak bandwidth, under {least:.1%}"
        raise Finding("too-slow", message)
