"""The nodes and GPUs that differ from the others of their model, in software or in links."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from workbench.base.text import counted, listed, one_line
from workbench.node.gpus import Gpu, gpus_of
from workbench.reports.compare import ODD, REGRESSED, Change
from workbench.reports.samples import Place

_FACTS = ("driver", "vbios", "firmware", "power_limit", "pcie_width", "nvlinks")
_MORE_IS_BETTER = ("pcie_width", "nvlinks")


def odd_sections(reports: Sequence[Mapping[str, Any]]) -> list[tuple[str, list[Change]]]:
    """One, with its heading, if any GPU is odd."""
    odd = list(_odd_ones(reports))
    return [("Unlike the other GPUs", odd)] if odd else []


def _odd_ones(reports: Sequence[Mapping[str, Any]]) -> Iterator[Change]:
    """A node counts as its last report has it. Where no value is the most common, all are odd."""
    every = (gpu for report in reports for gpu in gpus_of(report.get("machines", ()), report))
    gpus = {(gpu.node, gpu.device): gpu for gpu in every if gpu.device is not None}.values()
    for model in dict.fromkeys(gpu.info["name"] for gpu in gpus):
        alike = [gpu for gpu in gpus if gpu.info["name"] == model]
        for fact in _FACTS:
            known = [(gpu, value) for gpu in alike if (value := _value(gpu, fact)) is not None]
            counts = Counter(value for _, value in known)
            devices = defaultdict[tuple[str, str | float], list[int | None]](list)
            for gpu, value in known:
                devices[gpu.node, value].append(gpu.device)
            for (node, value), own in devices.items():
                usual = max(counts.keys() - {value}, key=lambda v: (counts[v], v), default=None)
                if usual is None or counts[usual] < counts[value]:
                    continue
                whole = len(own) == sum(gpu.node == node for gpu in alike)
                place = Place(node, own[0] if len(own) == 1 and not whole else None)
                some = f" on devices {listed(own)}" * (len(own) > 1 and not whole)
                others = f"{counted(counts[usual], 'other GPU')} of this model"
                text = f"{value}{some}, against {usual} on {others}"
                worse = fact in _MORE_IS_BETTER and float(value) < float(usual)
                yield Change(fact, place, one_line(text), REGRESSED if worse else ODD)


def _value(gpu: Gpu, fact: str) -> str | float | None:
    value: str | float | None = gpu.readings.get(fact)
    if fact == "driver" and not value:
        value = gpu.machine.get("versions", {}).get("driver")
    asleep = fact == "pcie_width" and gpu.readings.get("idle")
    return None if asleep or value == "unknown" else value
