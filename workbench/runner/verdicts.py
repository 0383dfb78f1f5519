"""What an acceptance run says of each GPU: good, bad or not judged, and why."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from workbench.runner.events import (
    CaseResult,
    DeviceTelemetry,
    FindingData,
    GpuVerdict,
    MachineData,
    RunStarted,
)
from workbench.scenario.loader import title
from workbench.text import counted

# Any other finding is a scenario's or a plugin's mistake, and says nothing about the GPU.
FAULTS = ("mismatch", "check-failed", "too-slow", "unhealthy", "driver-error", "crash", "timeout")
LEAST_ROUNDS = 4  # of a burn-in, to show a sag
_BUSY = 10  # per cent
_HELD = 20

_Reason = tuple[bool, str]  # whether it is a fault, or else a doubt


def verdicts(
    started: RunStarted,
    results: Sequence[CaseResult],
    telemetry: Sequence[DeviceTelemetry],
    *,
    interrupted: bool,
) -> Iterator[GpuVerdict]:
    """A machine gets one of its own for what names no GPU."""
    planned = Counter(heading.get("node") for heading in started["cases"])
    for machine in started.get("machines", [started["machine"]]):
        node = machine.get("node")
        rows = [row for row in results if row.get("node") == node]
        read = {t["device"]: t["readings"] for t in telemetry if t.get("node") == node}
        devices = [] if machine["simulated"] else machine["devices"]
        reasons = [reason for row in rows if not devices or _unplaced(row) for reason in _of(row)]
        if machine["simulated"]:
            reasons = [each for each in reasons if each[0]]
            reasons.append((False, "this is the simulator, which stands for no GPU"))
        if reasons or not devices:
            yield _verdict(machine, None, reasons or [(False, "it did not start")])
        for device in range(len(devices)):
            own = [row for row in rows if row["line"] and row.get("device", device) == device]
            readings = read.get(device, {})
            reasons = [reason for row in own for reason in _of_device(row, device, readings)]
            reasons[:0] = _causes(readings, reasons)
            passed = _passed(own, readings)
            if interrupted or len(rows) < planned[node]:
                after = f", after it {passed}" if passed else ""
                reasons.append((False, f"the run was cut short{after}"))
            elif not (passed or reasons):
                reasons.append((False, "no case passed"))
            yield _verdict(machine, device, reasons, passed)


def _unplaced(row: CaseResult) -> bool:
    """Whether it failed and names no GPU, or could not be run at all."""
    finding = row["finding"] if row["status"] in ("failed", "error") else None
    return bool(finding and not (row["steps"] and ("device" in row or finding.get("devices"))))


def _of(row: CaseResult) -> Iterator[_Reason]:
    name = title(row["name"], row["params"])
    # A case that is skipped with no finding is for another kind of machine.
    if finding := row["finding"]:
        fault = finding["kind"] in FAULTS
        when = f" in round {row['round']}" if "round" in row else ""
        case = f"{name}{when}: " * bool(row["steps"])
        yield fault, f"{case}{finding['message']}{_flipped(finding)}"
    else:
        yield from ((False, step["unjudged"]) for step in row["steps"] if "unjudged" in step)


def _of_device(row: CaseResult, device: int, readings: Mapping[str, Any]) -> Iterator[_Reason]:
    finding = row["finding"]
    if finding and not row["steps"]:
        yield False, finding["message"]
        return
    if finding and "device" not in row and row["status"] != "skipped":
        if "devices" not in finding:
            yield False, f"{title(row['name'], row['params'])}: it failed, and names no GPU"
        if device not in finding.get("devices", ()):
            return
    busy = readings.get("utilization_before") or 0
    for fault, text in _of(row):
        if finding and finding["kind"] == "too-slow" and busy >= _BUSY:
            yield False, f"{text}, but another program kept it {busy}% busy before the run"
        else:
            yield fault, text


def _causes(readings: Mapping[str, Any], reasons: Sequence[_Reason]) -> list[_Reason]:
    """A GPU that takes its worker down may leave no case able to read its health."""
    faults = " ".join(text for fault, text in reasons if fault)
    causes = [f"it is lost: {readings['lost']}"] if readings.get("lost") else []
    if faults or causes:
        causes += [f"Xid {c}" if isinstance(c, int) else c for c in readings.get("xid_codes") or ()]
    return [(True, text) for text in causes if text not in faults]


def _flipped(finding: FindingData) -> str:
    with suppress(KeyError, ValueError):  # it is no mismatch, or not of integers
        detail = finding["detail"]
        at = detail["first"] - detail["window"]["start"]
        got, expected = (int(detail["window"][side][at], 0) for side in ("got", "expected"))
        if (bits := got ^ expected) > 0 and bits.bit_count() == 1:
            return f"; bit {bits.bit_length() - 1} is flipped"
    return ""


def _verdict(
    machine: MachineData, device: int | None, reasons: Sequence[_Reason], passed: str = ""
) -> GpuVerdict:
    faults = [text for fault, text in reasons if fault]
    verdict: GpuVerdict = {
        "host": machine["host"],
        "device": device,
        "verdict": "bad" if faults else "not judged" if reasons else "good",
        "reasons": list(dict.fromkeys(faults or [text for _, text in reasons] or [passed])),
    }
    return verdict | {"node": machine["node"]} if "node" in machine else verdict


def _passed(rows: Sequence[CaseResult], readings: Mapping[str, Any]) -> str:
    if not (passed := [row for row in rows if row["status"] == "passed"]):
        return ""
    text = f"passed {counted(len(passed), 'case')}"
    if rounds := min(row.get("rounds", 0) for row in passed):
        text += f" in {counted(rounds, 'round')}"
        text += ", too few to show a sag" * (rounds < LEAST_ROUNDS)
    if (held := readings.get("memory_used_before") or 0) >= _HELD:
        text += f"; another program held {held:.0f}% of its memory, which was not tested"
    skipped = sum(row["status"] == "skipped" for row in rows)
    return text + f"; {skipped} did not apply" * bool(skipped)
