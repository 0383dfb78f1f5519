"""A run's metrics, for node_exporter's textfile collector."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from workbench.base.text import printable
from workbench.node.gpus import Gpu, gpus_of
from workbench.reports.json_report import FileReport
from workbench.runner.events import CaseResult
from workbench.scenario.loader import title

_HELP = {
    "run_timestamp_seconds": "When the run ended.",
    "run_duration_seconds": "How long it took.",
    "run_interrupted": "Whether it was cut short.",
    "cases": "How many cases had each status.",
    "unjudged_steps": "How many steps could not be judged.",
    "case_status": "1 for each case, with its status and the kind of its finding.",
    "step_seconds": "The median time of a measured step.",
    "step_bytes_per_second": "The rate of a measured step, or of one of its transfers.",
    "step_flops": "Floating-point operations a second.",
    "verdict": "1 for the verdict on a GPU, or with no device on the node, and 0 for the others.",
    "gpu_info": "A GPU's identity.",
    "gpu_max_temperature_celsius": "The highest during the run.",
    "gpu_max_power_watts": "The highest during the run.",
    "gpu_errors": "How far a counter rose during the run. One that is not reported is absent.",
    "gpu_throttled": "Whether heat or a hardware slowdown held the clocks during the run.",
    "gpu_pcie_width": "The PCIe link's lanes, at the end of the run.",
    "gpu_pcie_max_width": "The most that it can have.",
}
_ERRORS = (
    "ecc_corrected", "ecc_uncorrected", "remapped_rows", "xids", "pcie_replays", "nvlink_errors",
)  # fmt: skip

_Metric = tuple[str, Mapping[str, object], float | None]


class PrometheusReport(FileReport):
    def text(self) -> str:
        registry, gauges = CollectorRegistry(), dict[str, Gauge]()
        for name, labels, value in _metrics(self.data):
            if value is not None:
                if name not in gauges:
                    gauges[name] = Gauge(
                        f"workbench_{name}", _HELP[name], labels, registry=registry
                    )
                texts = ["" if each is None else printable(str(each)) for each in labels.values()]
                (gauges[name].labels(*texts) if texts else gauges[name]).set(value)
        return generate_latest(registry).decode()


def _metrics(report: Mapping[str, Any]) -> Iterator[_Metric]:
    yield "run_timestamp_seconds", {}, time.time()
    yield "run_duration_seconds", {}, report["seconds"]
    yield "run_interrupted", {}, report["interrupted"]
    simulated = str(any(machine["simulated"] for machine in report["machines"])).lower()
    for status in ("passed", "failed", "skipped", "error"):
        yield "cases", {"status": status, "simulated": simulated}, report["summary"][status]
    yield "unjudged_steps", {}, report["summary"]["unjudged"]
    for gpu in gpus_of(report["machines"], report):
        yield from _of_gpu(gpu)
    for case in report["cases"]:
        yield from _of_case(case)


def _of_gpu(gpu: Gpu) -> Iterator[_Metric]:
    place, readings = {"host": gpu.node, "device": gpu.device, "uuid": gpu.uuid}, gpu.readings
    for verdict in ("good", "bad", "not judged") if gpu.verdict else ():
        yield "verdict", place | {"verdict": verdict}, verdict == gpu.verdict
    if gpu.device is None:
        return
    identity = {name: readings.get(name) for name in ("serial", "driver", "vbios", "firmware")}
    yield "gpu_info", place | {"name": gpu.info["name"], "bus_id": gpu.info["bus_id"]} | identity, 1
    for name, unit in (("temperature", "celsius"), ("power", "watts")):
        yield f"gpu_max_{name}_{unit}", place, gpu.samples.get(name, {}).get("max")
    for name in _ERRORS:
        yield "gpu_errors", place | {"counter": name}, readings.get(name)
    for name in ("throttled", "pcie_width", "pcie_max_width"):
        yield f"gpu_{name}", place, readings.get(name)


def _of_case(case: CaseResult) -> Iterator[_Metric]:
    row = {
        "host": case.get("node", case["host"]),
        "device": case.get("device"),
        "file": case["file"],
        "case": title(case["name"], case["params"]),
    }
    kind = case["finding"] and case["finding"]["kind"]
    outcome = {"status": case["status"], "kind": kind, "simulated": str(case["simulated"]).lower()}
    yield "case_status", row | outcome, 1
    for step in case["steps"]:
        if "timer" in (metrics := step["metrics"]):
            labels = row | {"line": step["line"], "step": step.get("label", step["op"])}
            yield "step_seconds", labels, metrics.get("seconds")
            yield "step_flops", labels, metrics.get("tflop_per_s", 0) * 1e12 or None
            for part in metrics.get("transfers") or [metrics]:
                rate = part.get("gb_per_s", 0) * 1e9 or None
                yield "step_bytes_per_second", labels | {"transfer": part.get("name")}, rate
