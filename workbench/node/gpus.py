"""Each GPU of a report, with its verdict and its readings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from workbench.base.text import counted

# The samples that have a known unit, and what to call them.
SENSORS = {
    "temperature": ("Temperature", "C"),
    "memory_temperature": ("Memory temperature", "C"),
    "power": ("Power", "W"),
    "clock": ("Clock", "MHz"),
    "utilization": ("Utilization", "%"),
    "memory_used": ("Memory in use", "%"),
}


class Gpu(NamedTuple):
    """With no `device`, it is a machine that has a verdict of its own."""

    machine: Mapping[str, Any]
    device: int | None
    info: Mapping[str, Any]
    readings: Mapping[str, Any]
    samples: Mapping[str, Any]
    verdict: str | None
    reasons: Sequence[str]
    parts: Mapping[str, int]
    next_steps: Sequence[str]

    @property
    def parts_text(self) -> str:
        return ", ".join(f"{part} ({counted(n, 'case')})" for part, n in self.parts.items())

    @property
    def node(self) -> str:
        return node_name(self.machine)

    @property
    def title(self) -> str:
        return self.node if self.device is None else f"{self.node} GPU {self.device}"

    @property
    def uuid(self) -> str:
        return str(self.readings.get("uuid") or self.info.get("uuid") or "")


def node_name(machine: Mapping[str, Any]) -> str:
    return str(machine.get("node", machine["host"]))


def gpus_of(machines: Iterable[Mapping[str, Any]], report: Mapping[str, Any]) -> Iterator[Gpu]:
    """`report` is the JSON report's data, or the event that ends the run."""
    telemetry, verdicts = (
        {(entry.get("node"), entry["device"]): entry for entry in report.get(key, ())}
        for key in ("telemetry", "verdicts")
    )
    for machine in machines:
        real = [] if machine["simulated"] else machine["devices"]
        for index, info in [*enumerate(real), (None, dict[str, Any]())]:
            read, said = (
                each.get((machine.get("node"), index), {}) for each in (telemetry, verdicts)
            )
            if index is not None or said:
                measured = read.get("readings", {}), read.get("samples", {})
                why = said.get("reasons", ()), said.get("parts", {}), said.get("next_steps", ())
                yield Gpu(machine, index, info, *measured, said.get("verdict"), *why)


def telemetry_text(gpu: Gpu) -> str:
    parts = [
        f"up to {gpu.samples[name]['max']:.0f} {SENSORS[name][1]}"
        for name in ("temperature", "power")
        if name in gpu.samples
    ]
    if clock := gpu.samples.get("clock"):
        ends = dict.fromkeys(f"{clock[end]:.0f}" for end in ("min", "max"))
        parts.append(f"{' to '.join(ends)} MHz")
    if reasons := gpu.readings.get("throttle_reasons"):
        parts.append(f"clocks limited by {', '.join(reasons)}")
    counters = {"xids": "Xid", "ecc_corrected": "corrected ECC error"}
    counters["ecc_uncorrected"] = "uncorrected ECC error"
    parts += [counted(n, noun) for name, noun in counters.items() if (n := gpu.readings.get(name))]
    parts += ["lost"] * bool(gpu.readings.get("lost"))
    return ", ".join(parts)
